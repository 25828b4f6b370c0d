//! A collection's elements, in order, in chunks that are each in memory or on disk.

use super::Charge;
use super::spill::{SpillFile, Spilled, over_budget};
use crate::batch::{Batch, Elements};
use crate::engine::emitter::Outlet;
use crate::engine::failure;
use crate::engine::interrupt::check_interrupt;
use crate::engine::operator::{Order, Source, Splits};
use crate::engine::stage::map_in_parallel;
use crate::{Error, Result, options};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;

pub(crate) struct Stored {
    element: Arc<dyn Elements>,
    chunks: Vec<Chunk>,
    len: usize,
}

enum Chunk {
    /// The data of `create`, and first rows, are not charged to the budget.
    Memory(Batch, Option<Charge>),
    /// With the memory that it would take.
    Disk(Arc<Spilled>, u64),
}

impl Chunk {
    fn len(&self) -> usize {
        match self {
            Chunk::Memory(batch, _) => batch.len(),
            Chunk::Disk(spilled, _) => spilled.rows,
        }
    }

    /// About how much memory it takes, or would.
    fn weight(&self) -> u64 {
        match self {
            Chunk::Memory(_, Some(charge)) => charge.1,
            Chunk::Memory(batch, None) => batch.bytes(false) as u64,
            Chunk::Disk(_, bytes) => *bytes,
        }
    }
}

impl Stored {
    fn new(element: Arc<dyn Elements>, chunks: Vec<Chunk>) -> Stored {
        Stored {
            element,
            len: chunks.iter().map(Chunk::len).sum(),
            chunks,
        }
    }

    pub fn from_batch(batch: Batch) -> Stored {
        let element = batch.elements.new_empty().into();
        Stored::new(element, vec![Chunk::Memory(batch, None)])
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn element(&self) -> &(dyn Elements + 'static) {
        &*self.element
    }

    /// The bytes that it holds against the memory budget.
    pub fn memory(&self) -> u64 {
        let charged = |chunk: &Chunk| match chunk {
            Chunk::Memory(_, Some(charge)) => charge.1,
            _ => 0,
        };
        self.chunks.iter().map(charged).sum()
    }

    /// About how large it is, in memory and on disk together.
    pub fn bytes(&self) -> u64 {
        let bytes = |chunk: &Chunk| match chunk {
            Chunk::Memory(..) => chunk.weight(),
            Chunk::Disk(spilled, _) => spilled.bytes.1,
        };
        self.chunks.iter().map(bytes).sum()
    }

    pub fn is_on_disk(&self) -> bool {
        self.chunks.iter().any(|c| matches!(c, Chunk::Disk(..)))
    }

    /// A copy that is all on disk.
    pub(super) fn spilled(&self) -> Result<Stored> {
        let file = SpillFile::default();
        let spill = |chunk: &Chunk| match chunk {
            Chunk::Memory(batch, _) => {
                let spilled = file.write(&batch.stamps, &*batch.elements)?;
                Ok(Chunk::Disk(Arc::new(spilled), chunk.weight()))
            }
            Chunk::Disk(spilled, bytes) => Ok(Chunk::Disk(spilled.clone(), *bytes)),
        };
        let chunks = self.chunks.iter().map(spill).collect::<Result<_>>()?;
        Ok(Stored::new(self.element.clone(), chunks))
    }

    /// About how much memory all of it would take.
    pub(super) fn weight(&self) -> u64 {
        self.chunks.iter().map(Chunk::weight).sum()
    }

    /// A copy that is all in memory.
    pub(super) fn loaded(&self) -> Result<Stored> {
        let load = |index: usize| {
            check_interrupt()?;
            let chunk = &self.chunks[index];
            let batch = match chunk {
                Chunk::Disk(spilled, _) => read(spilled, &*self.element)?,
                Chunk::Memory(batch, _) => {
                    let mut copy = batch.new_empty();
                    copy.extend_cloned(batch, 0..batch.len());
                    copy
                }
            };
            Ok(Chunk::Memory(
                batch,
                Some(Charge::of_memory(chunk.weight())),
            ))
        };
        // This runs the element type's own code, which may panic.
        let load = |index| failure::catch(|| load(index)).unwrap_or(Err(Error::Interrupted));
        let chunks = map_in_parallel(options::read(|it| it.workers), self.chunks.len(), load)?;
        Ok(Stored::new(self.element.clone(), chunks))
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    pub fn with_chunk(&self, chunk: usize, work: impl FnOnce(&Batch) -> Result<()>) -> Result<()> {
        match &self.chunks[chunk] {
            Chunk::Memory(batch, _) => work(batch),
            Chunk::Disk(spilled, _) => work(&read(spilled, &*self.element)?),
        }
    }

    /// Calls `work` on the elements at these positions, a run at a time.
    pub fn for_each(
        &self,
        wanted: Range<usize>,
        mut work: impl FnMut(&Batch, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        for (index, chunk) in self.chunks.iter().enumerate() {
            let within = |row: usize| row.saturating_sub(start).min(chunk.len());
            let rows = within(wanted.start)..within(wanted.end);
            if !rows.is_empty() {
                self.with_chunk(index, |batch| work(batch, rows))?;
            }
            start += chunk.len();
        }
        Ok(())
    }

    /// Hands over every element, a chunk at a time.
    pub fn drain(self, mut work: impl FnMut(&mut Batch) -> Result<()>) -> Result<()> {
        self.chunks.into_iter().try_for_each(|chunk| match chunk {
            Chunk::Memory(mut batch, _) => work(&mut batch),
            Chunk::Disk(spilled, _) => work(&mut read(&spilled, &*self.element)?),
        })
    }

    /// Divides it finely enough that a slow step over few elements still uses every worker.
    pub fn splits(self: Arc<Self>, workers: usize) -> Arc<dyn Splits> {
        let size = self.len.div_ceil(workers * 32).clamp(1, 1 << 17);
        self.splits_of(size)
    }

    /// Divides it into splits of about `size` elements.
    pub fn splits_of(self: Arc<Self>, size: usize) -> Arc<dyn Splits> {
        let mut splits: Vec<Vec<(usize, Range<usize>)>> = Vec::new();
        let mut room = 0;
        for (index, chunk) in self.chunks.iter().enumerate() {
            let mut start = 0;
            while start < chunk.len() {
                if room == 0 {
                    splits.push(Vec::new());
                    room = size;
                }
                let end = match chunk {
                    Chunk::Memory(..) => chunk.len().min(start + room),
                    Chunk::Disk(..) => chunk.len(),
                };
                room = room.saturating_sub(end - start);
                let split = splits.last_mut().expect("one was just added");
                split.push((index, start..end));
                start = end;
            }
        }
        Arc::new(StoredSplits(self, splits))
    }
}

impl Source for Stored {
    fn is_in_memory(&self) -> bool {
        true
    }

    fn open(self: Arc<Self>, workers: usize) -> Result<Arc<dyn Splits>> {
        Ok(self.splits(workers))
    }
}

/// For each split, its ranges of rows by chunk.
struct StoredSplits(Arc<Stored>, Vec<Vec<(usize, Range<usize>)>>);

impl Splits for StoredSplits {
    fn stamp(&self) -> u128 {
        0
    }

    fn count(&self) -> usize {
        self.1.len()
    }

    fn read(&self, split: usize, mut out: Outlet<'_>) -> Result<()> {
        for (chunk, rows) in &self.1[split] {
            self.0.with_chunk(*chunk, |batch| {
                let mut start = rows.start;
                while start < rows.end {
                    let end = rows.end.min(start + out.limit);
                    out.batch.extend_cloned(batch, start..end);
                    out.send();
                    start = end;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// Gathers chunks from several workers.
pub(crate) struct StoredBuilder {
    element: Arc<dyn Elements>,
    chunks: Mutex<Vec<(Order, Chunk)>>,
    file: SpillFile,
}

impl StoredBuilder {
    pub fn new(element: Arc<dyn Elements>) -> StoredBuilder {
        StoredBuilder {
            element,
            chunks: Mutex::default(),
            file: SpillFile::default(),
        }
    }

    /// Says whether the batch was kept, as it always is if `required`.
    pub fn add(&self, order: Order, batch: Batch, required: bool) -> Result<bool> {
        if batch.len() == 0 {
            return Ok(true);
        }
        let bytes = batch.bytes(required) as u64;
        let chunk = if super::make_room(bytes) {
            Chunk::Memory(batch, Some(Charge::of_memory(bytes)))
        } else if !required && !super::trim_disk() {
            return Ok(false);
        } else {
            match self.file.write(&batch.stamps, &*batch.elements) {
                Ok(spilled) => Chunk::Disk(Arc::new(spilled), bytes),
                Err(_) if !required => return Ok(false),
                Err(cause) => return Err(over_budget(&*self.element, &cause)),
            }
        };
        self.chunks.lock().push((order, chunk));
        Ok(true)
    }

    pub fn clear(&self) {
        self.file.start_anew();
        let _dropped_outside_the_lock = std::mem::take(&mut *self.chunks.lock());
    }

    /// Leaves it empty, as for a stream's next round.
    pub fn finish(&self) -> Stored {
        self.file.start_anew();
        let mut chunks = std::mem::take(&mut *self.chunks.lock());
        chunks.sort_by_key(|chunk| chunk.0);
        let chunks = chunks.into_iter().map(|chunk| chunk.1).collect();
        Stored::new(self.element.clone(), chunks)
    }
}

fn read(spilled: &Spilled, element: &dyn Elements) -> Result<Batch> {
    spilled
        .read(element)
        .map(|(stamps, elements)| Batch { elements, stamps })
}
