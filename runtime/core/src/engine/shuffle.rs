//! Groups a bounded collection by key across workers, combining before anything is handed over.
//!
//! Each worker combines into a table small enough for its processor's cache. A full table is
//! scattered by hash into partitions, each again small enough, which one worker at a time merges.
//! Where keys hardly repeat, the first table is skipped. Past the memory budget, partitions go to
//! disk, and come back one at a time.

use super::emitter::Outlet;
use super::marks::{Mark, Marking};
use super::operator::{Operator, Splits};
use crate::batch::{Batch, Elements};
use crate::cache::{self, Charge, SpillFile, Spilled};
use crate::coder::Decoder;
use crate::transforms::key_index::Index;
use crate::windows::firing::{Op, Script};
use crate::{Result, Window};
use parking_lot::Mutex;
use std::hash::Hasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The typed half of a grouping.
pub(crate) trait Grouping: Send + Sync {
    fn table(self: Arc<Self>) -> Box<dyn Table>;
    /// Whether it has no key, and so gives a result even for no input.
    fn is_global(&self) -> bool;
    /// Whether an accumulator grows with its input.
    fn grows(&self) -> bool;
}

pub(crate) const PARTITIONS: usize = 256;

/// Entries, which are keys with their accumulators; and slots, which are accumulators alone.
pub(crate) trait Table: Send {
    /// Has the marks of the entries and of the next input.
    fn index(&mut self) -> &mut Index;
    fn len(&self) -> usize;
    /// Takes input elements. Without `look_up`, equal keys may get several entries.
    fn add(&mut self, input: &mut dyn Elements, look_up: bool);
    /// Takes the entries of a part.
    fn merge(&mut self, part: &mut dyn Elements);
    /// Moves every entry to the outgoing part for its partition, and notes which that is.
    fn scatter(&mut self, routes: &mut Vec<u8>);
    /// Takes an outgoing part if it has at least `min` entries, or with `None` the table's own.
    fn take_part(&mut self, partition: Option<usize>, min: usize) -> Option<Box<dyn Elements>>;
    /// Turns the entries into output elements.
    fn extract(&mut self) -> Box<dyn Elements>;
    fn hash_key(&self, entry: usize, hasher: &mut dyn Hasher);
    /// Reads a key, which gets the next number.
    fn decode_key(&mut self, from: &mut Decoder<'_>) -> Result<()>;
    /// A number for each element's key.
    fn key_ids(&mut self, input: &dyn Elements) -> Vec<u32>;
    /// Forgets the other keys, and numbers these anew, in their order.
    fn retain_keys(&mut self, is_kept: &[bool]);
    /// Moves each entry's accumulator to the slot at its position, and gives a number for its key.
    fn move_to_slots(&mut self) -> Vec<u32>;
    /// Gives the output, and for each `Fire` whether it had one.
    fn apply(
        &mut self,
        ops: &[Op],
        input: Option<&mut dyn Elements>,
    ) -> (Box<dyn Elements>, Vec<bool>);
}

impl dyn Table {
    pub fn perform(&mut self, script: &Script, input: Option<&mut dyn Elements>) -> Batch {
        let (elements, fired) = self.apply(&script.ops, input);
        let mut batch = Batch::new(elements);
        let contexts = script.contexts.iter().zip(fired).filter(|it| it.1);
        contexts
            .enumerate()
            .for_each(|(row, (&context, _))| batch.stamps.push(row, context));
        batch
    }
}

/// How many keys a worker's own table holds.
const LOCAL_KEYS: usize = 1 << 17;
/// How many entries make a part worth handing over.
const PART_ENTRIES: usize = 2048;
/// How many elements skip the table before it is tried again.
const SKIP_ELEMENTS: usize = 32 * LOCAL_KEYS;

const LARGE_BYTES: u64 = 4 << 20;

pub(crate) struct Shuffle {
    grouping: Arc<dyn Grouping>,
    marking: Marking,
    partitions: Vec<Mutex<Partition>>,
    file: SpillFile,
    /// How many bytes a worker may hold of its own.
    local_bytes: usize,
    received_bytes: AtomicU64,
}

type Part = (Vec<Mark>, Box<dyn Elements>);

#[derive(Default)]
struct Partition {
    table: Option<Box<dyn Table>>,
    table_charge: Option<Charge>,
    parts: Vec<(Part, Charge)>,
    waiting: usize,
    /// Each with an empty list of its type.
    spilled: Vec<(Spilled, Box<dyn Elements>)>,
}

impl Shuffle {
    pub(super) fn new(grouping: Arc<dyn Grouping>, window: Window, is_sliced: bool) -> Shuffle {
        let count = if grouping.is_global() { 1 } else { PARTITIONS };
        let settings = crate::options::settings();
        Shuffle {
            partitions: (0..count).map(|_| Mutex::default()).collect(),
            marking: Marking { window, is_sliced },
            file: SpillFile::default(),
            received_bytes: AtomicU64::new(0),
            local_bytes: (settings.memory_budget as usize / 16 / settings.workers)
                .clamp(1 << 20, 1 << 28),
            grouping,
        }
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    pub fn is_large(&self) -> bool {
        self.received_bytes.load(Relaxed) > LARGE_BYTES
    }

    fn table(&self) -> Box<dyn Table> {
        let mut table = self.grouping.clone().table();
        table.index().combiner = self.marking.window.combiner;
        table
    }

    pub(super) fn writer(self: &Arc<Self>) -> Box<dyn Operator> {
        Box::new(Writer {
            table: self.table(),
            shuffle: self.clone(),
            marks: vec![Vec::new(); self.partitions()],
            routes: Vec::new(),
            added: 0,
            to_skip: 0,
            scattered: 0,
            bytes: 0,
        })
    }

    /// Parts wait until they outweigh the table, so that a merge reads the table's memory once for
    /// many entries, and memory stays within a few times the number of distinct keys.
    fn receive(&self, partition: usize, part: Part) -> Result<()> {
        let grows = self.grouping.grows();
        let bytes = (part.1.bytes(grows) + size_of_val(&part.0[..])) as u64;
        self.received_bytes.fetch_add(bytes, Relaxed);
        let has_room = cache::make_room(bytes);
        let partition = &mut *self.partitions[partition].lock();
        partition.waiting += part.1.len();
        partition.parts.push((part, Charge::of_memory(bytes)));
        let merged = partition.table.as_ref().map_or(0, |table| table.len());
        if !has_room {
            return self.spill(partition);
        }
        if partition.waiting > (2 * merged).max(8 * PART_ENTRIES) {
            let charges = partition
                .parts
                .iter()
                .map(|part| &part.1)
                .chain(&partition.table_charge);
            let (bytes, entries) = (
                charges.map(Charge::bytes).sum::<u64>(),
                merged + partition.waiting,
            );
            let left = self.merge(partition).len();
            let bytes = if grows {
                bytes
            } else {
                bytes / entries as u64 * left as u64
            };
            partition.table_charge = Some(Charge::of_memory(
                bytes + (Index::BYTES_PER_KEY * left) as u64,
            ));
        }
        Ok(())
    }

    fn merge<'p>(&self, partition: &'p mut Partition) -> &'p mut dyn Table {
        let table = partition.table.get_or_insert_with(|| self.table());
        for ((marks, mut entries), _) in partition.parts.drain(..) {
            table.index().batch_marks = marks;
            table.merge(&mut *entries);
        }
        partition.waiting = 0;
        &mut **table
    }

    fn spill(&self, partition: &mut Partition) -> Result<()> {
        let own = partition.table.take().and_then(|mut table| {
            Some((
                std::mem::take(&mut table.index().marks),
                table.take_part(None, 1)?,
            ))
        });
        for (marks, entries) in own
            .into_iter()
            .chain(partition.parts.drain(..).map(|part| part.0))
        {
            let spilled = self.file.write(&marks, &*entries);
            let spilled = spilled.map_err(|cause| cache::over_budget(&*entries, &cause))?;
            partition.spilled.push((spilled, entries.new_empty()));
        }
        (partition.waiting, partition.table_charge) = (0, None);
        Ok(())
    }

    /// Once every writer has finished: if any entries are on disk, sends the rest there too. Left in
    /// memory they would lie thinly over pages that could then serve nothing else.
    pub fn settle(&self) -> Result<()> {
        let mut partitions = self.partitions.iter();
        if partitions.clone().all(|it| it.lock().spilled.is_empty()) {
            return Ok(());
        }
        partitions.try_for_each(|partition| self.spill(&mut partition.lock()))
    }

    /// A partition's output, once every writer has finished.
    pub fn finish(&self, partition: usize) -> Result<Batch> {
        let mut partition = std::mem::take(&mut *self.partitions[partition].lock());
        let spilled = std::mem::take(&mut partition.spilled);
        let table = self.merge(&mut partition);
        for (part, element) in spilled {
            let (marks, mut entries) = part.read(&*element)?;
            table.index().batch_marks = marks;
            table.merge(&mut *entries);
        }
        let table: &mut (dyn Table + 'static) =
            &mut **partition.table.as_mut().expect("it was merged");
        let marks = std::mem::take(&mut table.index().marks);
        if self.marking.regroups() {
            let keys = table.move_to_slots();
            let script = self.marking.regroup(&keys, &marks, self.grouping.grows());
            return Ok(table.perform(&script, None));
        }
        if table.len() == 0 && self.grouping.is_global() && self.marking.window.is_global() {
            return Ok(Batch::new(
                table
                    .apply(
                        &[Op::Fire {
                            key: 0,
                            slot: 0,
                            keep: false,
                        }],
                        None,
                    )
                    .0,
            ));
        }
        let mut batch = Batch::new(table.extract());
        for (row, mark) in marks.iter().enumerate() {
            batch.stamps.push(row, self.marking.context(mark));
        }
        Ok(batch)
    }
}

/// Gives each partition's output away as it is finished, so a split can be read only once.
impl Splits for Shuffle {
    fn stamp(&self) -> u128 {
        0
    }

    fn count(&self) -> usize {
        self.partitions()
    }

    fn read(&self, partition: usize, mut out: Outlet<'_>) -> Result<()> {
        let mut batch = self.finish(partition)?;
        while batch.len() > 0 {
            let first = batch.len().saturating_sub(out.limit);
            out.batch.append_from(&mut batch, first);
            out.send();
        }
        Ok(())
    }
}

struct Writer {
    shuffle: Arc<Shuffle>,
    table: Box<dyn Table>,
    /// The marks of each outgoing part.
    marks: Vec<Vec<Mark>>,
    routes: Vec<u8>,
    /// Elements that went into the table since it was last empty.
    added: usize,
    to_skip: usize,
    /// Entries scattered since parts were last handed over.
    scattered: usize,
    /// Of the input that is still held, if accumulators grow with it.
    bytes: usize,
}

impl Writer {
    fn scatter(&mut self) {
        self.scattered += self.table.len();
        self.added = 0;
        self.routes.clear();
        self.table.scatter(&mut self.routes);
        for (mark, &route) in self.table.index().marks.drain(..).zip(&self.routes) {
            self.marks[usize::from(route)].push(mark);
        }
    }

    fn hand_over(&mut self, min: usize) -> Result<()> {
        self.scattered = 0;
        for partition in 0..self.shuffle.partitions() {
            if let Some(entries) = self.table.take_part(Some(partition), min) {
                self.shuffle.receive(
                    partition,
                    (std::mem::take(&mut self.marks[partition]), entries),
                )?;
            }
        }
        Ok(())
    }
}

impl Operator for Writer {
    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        let (count, look_up, shuffle) = (input.len(), self.to_skip == 0, &*self.shuffle);
        if shuffle.grouping.grows() {
            self.bytes += input.elements.bytes(false);
        }
        if shuffle.marking.is_needed() {
            let index = self.table.index();
            let marks = if look_up {
                &mut index.batch_marks
            } else {
                &mut index.marks
            };
            shuffle.marking.mark(&input.stamps, count, marks);
        }
        self.table.add(&mut *input.elements, look_up);
        self.added += count;
        self.to_skip = self.to_skip.saturating_sub(count);
        if self.bytes > shuffle.local_bytes {
            return self.teardown();
        }
        if look_up && self.table.len() < LOCAL_KEYS {
            return Ok(());
        }
        if look_up && self.added < 2 * LOCAL_KEYS {
            self.to_skip = SKIP_ELEMENTS;
        }
        self.scatter();
        match self.scattered >= PARTITIONS * PART_ENTRIES / 16 {
            true => self.hand_over(PART_ENTRIES - PART_ENTRIES / 4),
            false => Ok(()),
        }
    }

    fn teardown(&mut self) -> Result<()> {
        self.bytes = 0;
        self.scatter();
        self.hand_over(1)
    }
}
