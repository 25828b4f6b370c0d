//! A tick: what a pipeline's sources gave in a moment, as bytes. `docs/recording-format.md` has the layout.

use crate::batch::Batch;
use crate::coder::{Decoder, Encoder};
use crate::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The kind of record that a tick is.
pub(super) const KIND: u8 = 2;
/// The kind, the time, and how many elements there have been.
pub(super) const HEAD: usize = 17;
const ENTRY: usize = 27;
/// A block is what one worker decodes at a time.
const BLOCK_ELEMENTS: u32 = 1024;

/// What a source says about time. It counts after the tick's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    Watermark(Timestamp),
    /// A partition had no backlog at this time.
    CaughtUp(u32, Timestamp),
    Partitions(u32),
    Backlog,
}

/// Blocks and marks all start with these fields, of which each uses those that it needs.
#[derive(Default)]
struct Entry {
    kind: u8,
    source: u16,
    partition: u32,
    count: u32,
    time: Timestamp,
    len: u64,
}

impl Entry {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.kind);
        out.extend(self.source.to_le_bytes());
        out.extend(self.partition.to_le_bytes());
        out.extend(self.count.to_le_bytes());
        out.extend(self.time.as_micros().to_le_bytes());
        out.extend(self.len.to_le_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Option<Entry> {
        Some(Entry {
            kind: u8::from_le_bytes(take(bytes)?),
            source: u16::from_le_bytes(take(bytes)?),
            partition: u32::from_le_bytes(take(bytes)?),
            count: u32::from_le_bytes(take(bytes)?),
            time: Timestamp::from_micros(i64::from_le_bytes(take(bytes)?)),
            len: u64::from_le_bytes(take(bytes)?),
        })
    }
}

pub(super) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// A tick's processing time, and how many elements the recording has up to its end.
pub(super) fn read_head(mut bytes: &[u8]) -> Option<(Timestamp, u64)> {
    take(&mut bytes).filter(|&kind| kind == [KIND])?;
    let time = Timestamp::from_micros(i64::from_le_bytes(take(&mut bytes)?));
    Some((time, u64::from_le_bytes(take(&mut bytes)?)))
}

/// The tick that is being gathered.
pub(super) struct Draft {
    bytes: Vec<u8>,
    /// Each source's last block, which can still grow.
    open: Vec<(Entry, Encoder)>,
    open_bytes: usize,
    marks: Vec<(usize, Mark)>,
    /// Of each source, if it is among the marks.
    watermarks: Vec<Timestamp>,
    time: Timestamp,
    elements: u64,
}

impl Draft {
    pub fn new(sources: usize) -> Draft {
        Draft {
            bytes: vec![0; HEAD],
            open: (0..sources).map(|_| Default::default()).collect(),
            open_bytes: 0,
            marks: Vec::new(),
            watermarks: vec![Timestamp::MIN; sources],
            time: Timestamp::MIN,
            elements: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.open_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes() == HEAD && self.marks.is_empty()
    }

    /// A watermark can wait for the end of its tick, unless an element behind it follows.
    #[inline]
    pub fn is_late(&self, source: usize, timestamp: Timestamp) -> bool {
        timestamp < self.watermarks[source]
    }

    #[inline]
    pub fn add(
        &mut self,
        source: usize,
        partition: u32,
        timestamp: Timestamp,
        encode: &dyn Fn(&mut Encoder) -> Result<()>,
    ) -> Result<()> {
        let block = &self.open[source].0;
        if block.partition != partition || block.count == BLOCK_ELEMENTS {
            self.close(source);
        }
        let (block, encoder) = &mut self.open[source];
        // An element that failed, or panicked, left a part of itself after this.
        encoder.truncate(block.len as usize);
        timestamp.as_micros().serialize(&mut *encoder)?;
        encode(encoder)?;
        let len = encoder.bytes().len() as u64;
        self.open_bytes += (len - block.len) as usize;
        let is_first = block.count == 0;
        block.time = if is_first {
            timestamp
        } else {
            block.time.max(timestamp)
        };
        (block.partition, block.count, block.len) = (partition, block.count + 1, len);
        self.elements += 1;
        Ok(())
    }

    fn close(&mut self, source: usize) {
        let (block, encoder) = &mut self.open[source];
        let block = Entry {
            source: source as u16,
            ..std::mem::take(block)
        };
        if block.count > 0 {
            block.write(&mut self.bytes);
            self.bytes.extend(&encoder.bytes()[..block.len as usize]);
            self.open_bytes -= block.len as usize;
        }
    }

    /// Replaces an earlier mark of the tick that says the same of an earlier time.
    pub fn mark(&mut self, source: usize, mut mark: Mark) {
        if let Mark::Watermark(time) = &mut mark {
            *time = self.watermarks[source].max(*time);
            self.watermarks[source] = *time;
        }
        let is_replaced = |old: Mark| match (old, mark) {
            (Mark::CaughtUp(old, _), Mark::CaughtUp(new, _)) => old == new,
            _ => std::mem::discriminant(&old) == std::mem::discriminant(&mark),
        };
        self.marks.retain(|it| it.0 != source || !is_replaced(it.1));
        self.marks.push((source, mark));
    }

    /// Gives the tick, and starts the next. Processing time never goes back, though the clock may.
    pub fn finish(&mut self, now: Timestamp) -> Vec<u8> {
        (0..self.open.len()).for_each(|source| self.close(source));
        for (source, mark) in self.marks.drain(..) {
            let none = Timestamp::default();
            let (kind, partition, time) = match mark {
                Mark::Watermark(time) => (1, 0, time),
                Mark::CaughtUp(partition, time) => (2, partition, time),
                Mark::Partitions(count) => (3, count, none),
                Mark::Backlog => (4, 0, none),
            };
            let entry = Entry {
                kind,
                source: source as u16,
                partition,
                time,
                ..Entry::default()
            };
            entry.write(&mut self.bytes);
        }
        self.watermarks.fill(Timestamp::MIN);
        self.time = self.time.max(now);
        self.bytes[0] = KIND;
        self.bytes[1..9].copy_from_slice(&self.time.as_micros().to_le_bytes());
        self.bytes[9..HEAD].copy_from_slice(&self.elements.to_le_bytes());
        let mut next = Vec::with_capacity(self.bytes.len() + self.bytes.len() / 8 + ENTRY);
        next.resize(HEAD, 0);
        std::mem::replace(&mut self.bytes, next)
    }
}

/// Elements of one partition of one source.
pub(crate) struct Block {
    pub source: usize,
    pub partition: u32,
    pub count: usize,
    /// The greatest of their timestamps.
    pub latest: Timestamp,
    bytes: Range<usize>,
}

pub(crate) struct Tick {
    /// Processing time moves to this before the elements come.
    pub time: Timestamp,
    pub blocks: Vec<Block>,
    pub marks: Vec<(usize, Mark)>,
    bytes: Vec<u8>,
}

impl Tick {
    /// More than any broker allows, and few enough to keep a list of.
    const MAX_PARTITIONS: u32 = 1 << 20;

    pub fn read(bytes: Vec<u8>) -> Option<Tick> {
        let (time, _) = read_head(&bytes)?;
        let (mut rest, mut blocks, mut marks) = (&bytes[HEAD..], Vec::new(), Vec::new());
        while !rest.is_empty() {
            let entry = Entry::read(&mut rest).filter(|it| it.partition <= Self::MAX_PARTITIONS)?;
            let (source, start) = (usize::from(entry.source), bytes.len() - rest.len());
            let len = rest.split_off(..usize::try_from(entry.len).ok()?)?.len();
            let mark = match entry.kind {
                0 if entry.count <= BLOCK_ELEMENTS => {
                    blocks.push(Block {
                        source,
                        partition: entry.partition,
                        count: entry.count as usize,
                        latest: entry.time,
                        bytes: start..start + len,
                    });
                    continue;
                }
                1 => Mark::Watermark(entry.time),
                2 => Mark::CaughtUp(entry.partition, entry.time),
                3 => Mark::Partitions(entry.partition),
                4 => Mark::Backlog,
                _ => return None,
            };
            marks.push((source, mark));
        }
        Some(Tick {
            time,
            blocks,
            marks,
            bytes,
        })
    }

    /// Stands before a block's element `first`.
    pub fn decoder(&self, block: usize, first: usize) -> Result<Decoder<'_>> {
        let mut decoder = Decoder::new(&self.bytes[self.blocks[block].bytes.clone()]);
        (0..2 * first).try_for_each(|_| decoder.skip())?;
        Ok(decoder)
    }
}

/// Appends a block's next element.
#[inline]
pub(crate) fn decode(decoder: &mut Decoder<'_>, batch: &mut Batch) -> Result<()> {
    let time = Timestamp::from_micros(i64::deserialize(&mut *decoder)?);
    batch.elements.decode(decoder).map_err(|why| {
        let name = crate::display::short_type_name(batch.elements.layout().type_name);
        Error::Invalid(format!("a recorded element is not a `{name}`: {why}"))
    })?;
    batch.stamps.times.push(time);
    Ok(())
}
