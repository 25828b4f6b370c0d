//! Batches in Arrow's layout, which travel between the steps of queries.

use super::extension::{Frame, SQL};
use crate::Result;
use crate::batch::{Batch, Elements, Layout};
use crate::cache::Stored;
use crate::coder::{Decoder, Encoder};
use crate::windows::Stamps;
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// Each frame has the place of its input among those of the step that takes it.
#[derive(Default)]
pub(crate) struct Frames(pub(super) Vec<(usize, Frame)>);

const ONLY_FRAMES: &str = "the steps of a query pass frames";

impl Frames {
    pub(super) fn of(elements: &dyn Elements) -> &Frames {
        (elements as &dyn Any).downcast_ref().expect(ONLY_FRAMES)
    }

    pub(super) fn of_mut(elements: &mut dyn Elements) -> &mut Frames {
        (elements as &mut dyn Any)
            .downcast_mut()
            .expect(ONLY_FRAMES)
    }

    pub fn batch(frame: Frame) -> Batch {
        Batch::new(Box::new(Frames(vec![(0, frame)])))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|part| part.1.bytes()).sum()
    }

    fn slices(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, Frame)> {
        let mut start = 0;
        self.0.iter().filter_map(move |(side, frame)| {
            let (first, len) = (start, frame.rows());
            start += len;
            let within = |row: usize| row.saturating_sub(first).min(len);
            match within(rows.start)..within(rows.end) {
                rows if rows.is_empty() => None,
                rows if rows.len() == len => Some((*side, frame.clone())),
                rows => Some((*side, frame.slice(rows))),
            }
        })
    }

    /// Each frame of the batch, with its side and the contexts of its rows.
    pub(super) fn each(batch: &Batch) -> impl Iterator<Item = (usize, &Frame, Stamps)> {
        let mut start = 0;
        let frames = Frames::of(&*batch.elements).0.iter();
        frames.map(move |(side, frame)| {
            let mut stamps = Stamps::default();
            stamps.extend(0, &batch.stamps, start..start + frame.rows());
            start += frame.rows();
            (*side, frame, stamps)
        })
    }
}

impl Elements for Frames {
    fn len(&self) -> usize {
        self.0.iter().map(|part| part.1.rows()).sum()
    }

    fn truncate(&mut self, len: usize) {
        self.0 = self.slices(0..len).collect();
    }

    fn new_empty(&self) -> Box<dyn Elements> {
        Box::<Frames>::default()
    }

    fn append(&mut self, other: &mut dyn Elements, first: usize) {
        self.extend_cloned(other, first..usize::MAX);
        other.truncate(first);
    }

    fn extend_cloned(&mut self, other: &dyn Elements, rows: Range<usize>) {
        self.0.extend(Frames::of(other).slices(rows));
    }

    fn swap(&mut self, _: &mut dyn Any) {
        unreachable!("{ONLY_FRAMES}, which never leave it")
    }

    fn encode(&self, rows: Range<usize>, out: &mut Encoder) -> Result<()> {
        self.slices(rows).try_for_each(|(side, frame)| {
            (side, serde_bytes::ByteBuf::from(frame.encode()?)).serialize(&mut *out)
        })
    }

    /// Reads one frame.
    fn decode(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        let (side, bytes) = <(usize, serde_bytes::ByteBuf)>::deserialize(from)?;
        self.0.push((side, SQL.get()?.decode(&bytes)?));
        Ok(())
    }

    fn layout(&self) -> Layout {
        Layout {
            type_name: "SQL rows",
            size: 0,
            owns_heap: true,
        }
    }
}

/// All of an input, in memory or on disk.
#[derive(Clone)]
pub struct Held(pub(crate) Arc<Stored>);

impl Held {
    pub fn rows(&self) -> usize {
        self.0.len()
    }

    pub fn is_on_disk(&self) -> bool {
        self.0.is_on_disk()
    }

    pub fn chunks(&self) -> usize {
        self.0.chunks()
    }

    pub fn read(&self, chunk: usize) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        self.0.with_chunk(chunk, |batch| {
            frames.extend(Frames::of(&*batch.elements).0.iter().map(|it| it.1.clone()));
            Ok(())
        })?;
        Ok(frames)
    }
}
