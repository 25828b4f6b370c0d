//! What travels along an edge: a run of elements whose type is erased.
//!
//! Erasing per batch keeps the engine free of generics, so a cell compiles only its own loops.

use crate::coder::{Decoder, Encoder};
use crate::engine::failure::{Stop, stop};
use crate::schema::DataType;
use crate::windows::Stamps;
use crate::{Element, Error, Interval, Result, Window};
use std::any::Any;
use std::ops::Range;

pub(crate) struct Batch {
    pub elements: Box<dyn Elements>,
    pub stamps: Stamps,
}

/// The elements of a batch. An empty one also stands for its element type.
pub(crate) trait Elements: Any + Send + Sync {
    fn len(&self) -> usize;
    fn truncate(&mut self, len: usize);
    fn new_empty(&self) -> Box<dyn Elements>;
    /// Moves in the elements of `other`, which has the same type, from row `first` on.
    fn append(&mut self, other: &mut dyn Elements, first: usize);
    fn extend_cloned(&mut self, other: &dyn Elements, rows: Range<usize>);
    /// Trades places with a `Vec` of the element type.
    fn swap(&mut self, vec: &mut dyn Any);
    fn encode(&self, rows: Range<usize>, out: &mut Encoder) -> Result<()>;
    /// Reads one element, and appends it.
    fn decode(&mut self, from: &mut Decoder<'_>) -> Result<()>;
    fn layout(&self) -> Layout;
}

pub(crate) struct Layout {
    pub type_name: &'static str,
    pub size: usize,
    pub owns_heap: bool,
}

/// Never inlined, so that cells reuse the copies in the prebuilt library, with all they call.
#[inline(never)]
pub(crate) fn elements_of<T: Element>() -> Box<dyn Elements> {
    Box::new(Vec::<T>::new())
}

const MIXED_TYPES: &str = "an edge of the graph carries one element type";

impl dyn Elements {
    pub fn as_rows(&self) -> Option<&Vec<crate::Row>> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn as_data(&mut self) -> Option<&mut Vec<crate::portable::Datum>> {
        (self as &mut dyn Any).downcast_mut()
    }

    pub fn typed<T: 'static>(&self) -> &Vec<T> {
        (self as &dyn Any).downcast_ref().expect(MIXED_TYPES)
    }

    pub fn typed_mut<T: 'static>(&mut self) -> &mut Vec<T> {
        (self as &mut dyn Any).downcast_mut().expect(MIXED_TYPES)
    }

    pub fn same_type(&self, other: &dyn Elements) -> bool {
        (self as &dyn Any).type_id() == (other as &dyn Any).type_id()
    }

    pub fn data_type(&self) -> DataType {
        crate::coder::trace(&mut |decoder| self.new_empty().decode(decoder), false)
    }

    /// The same, with a field for each name under which one can be read.
    pub fn readable_type(&self) -> DataType {
        crate::coder::trace(&mut |decoder| self.new_empty().decode(decoder), true)
    }

    /// About how much memory the elements take. Unless `exact`, what they own is judged from a sample.
    pub fn bytes(&self, exact: bool) -> usize {
        const SAMPLE: usize = 16;
        if let Some(frames) = (self as &dyn Any).downcast_ref::<crate::sql::Frames>() {
            return frames.bytes();
        }
        let (layout, len) = (self.layout(), self.len());
        if !layout.owns_heap || len == 0 {
            return layout.size * len;
        }
        let (mut encoder, step) = (
            Encoder::measuring(),
            if exact { 1 } else { len.div_ceil(SAMPLE) },
        );
        for row in (0..len).step_by(step) {
            // An element that cannot be encoded is reported by whatever needs its bytes.
            let _ = self.encode(row..row + 1, &mut encoder);
        }
        (encoder.measured() / len.div_ceil(step)).max(layout.size) * len
    }
}

impl<T: Element> Elements for Vec<T> {
    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn truncate(&mut self, len: usize) {
        Vec::truncate(self, len);
    }

    fn new_empty(&self) -> Box<dyn Elements> {
        elements_of::<T>()
    }

    fn append(&mut self, other: &mut dyn Elements, first: usize) {
        self.extend(other.typed_mut().drain(first..));
    }

    fn extend_cloned(&mut self, other: &dyn Elements, rows: Range<usize>) {
        self.extend_from_slice(&other.typed()[rows]);
    }

    fn swap(&mut self, vec: &mut dyn Any) {
        std::mem::swap(self, vec.downcast_mut().expect(MIXED_TYPES));
    }

    fn encode(&self, rows: Range<usize>, out: &mut Encoder) -> Result<()> {
        for element in &self[rows] {
            element.serialize(&mut *out)?;
        }
        Ok(())
    }

    fn decode(&mut self, from: &mut Decoder<'_>) -> Result<()> {
        self.push(T::deserialize(from)?);
        Ok(())
    }

    fn layout(&self) -> Layout {
        Layout {
            type_name: std::any::type_name::<T>(),
            size: size_of::<T>(),
            owns_heap: std::mem::needs_drop::<T>(),
        }
    }
}

impl Batch {
    pub fn new(elements: Box<dyn Elements>) -> Batch {
        Batch {
            elements,
            stamps: Stamps::default(),
        }
    }

    pub fn new_empty(&self) -> Batch {
        Batch::new(self.elements.new_empty())
    }

    pub fn len(&self) -> usize {
        self.elements.len()
    }

    pub fn bytes(&self, exact: bool) -> usize {
        self.elements.bytes(exact) + self.stamps.bytes()
    }

    pub fn truncate(&mut self, len: usize) {
        self.elements.truncate(len);
        self.stamps.truncate(len);
    }

    pub fn append(&mut self, other: &mut Batch) {
        self.append_from(other, 0);
    }

    pub fn append_from(&mut self, other: &mut Batch, first: usize) {
        self.stamps
            .extend(self.len(), &other.stamps, first..other.len());
        self.elements.append(&mut *other.elements, first);
        other.stamps.truncate(first);
    }

    pub fn extend_cloned(&mut self, other: &Batch, rows: Range<usize>) {
        self.stamps.extend(self.len(), &other.stamps, rows.clone());
        self.elements.extend_cloned(&*other.elements, rows);
    }

    /// Fails the step that made it, if it lacks the windows that its collection has.
    pub fn require_windows(&self, window: &Window) {
        if self.stamps.places.is_empty() && !window.is_global() {
            let message = "an output has no window; in `finish_bundle`, use `emit_in` with the `context()` of an input";
            stop(Stop::Failed(Error::Step(message.into())));
        }
    }

    /// The stretches of rows that are in one window.
    pub fn runs_of_windows(&self) -> impl Iterator<Item = (Interval, Range<usize>)> {
        let (places, mut start) = (&self.stamps.places, 0);
        let global = places.is_empty().then(|| (Interval::GLOBAL, 0..self.len()));
        global.into_iter().chain(
            places
                .chunk_by(|a, b| a.window == b.window)
                .map(move |run| {
                    start += run.len();
                    (run[0].window, start - run.len()..start)
                }),
        )
    }
}
