//! Groups by key across workers, combining before anything is handed over.
//!
//! Each worker combines into a table small enough for its processor's cache. A full table is
//! scattered by hash into partitions, each again small enough, which one worker at a time merges.
//! Where keys hardly repeat, the first table is skipped.

use super::emitter::Outlet;
use super::operator::Operator;
use crate::Result;
use crate::batch::{Batch, Elements};
use parking_lot::Mutex;
use std::sync::Arc;

/// The typed half of a grouping.
pub(crate) trait Grouping: Send + Sync {
    fn table(self: Arc<Self>) -> Box<dyn Table>;
    /// Either 1 or [`PARTITIONS`].
    fn partitions(&self) -> usize;
}

pub(crate) const PARTITIONS: usize = 256;

/// Keys with their accumulators.
pub(crate) trait Table: Send {
    /// Takes input elements. Without `look_up`, equal keys may get several entries.
    fn add(&mut self, input: &mut dyn Elements, look_up: bool);
    fn len(&self) -> usize;
    /// Moves every entry to the outgoing part for its partition.
    fn scatter(&mut self);
    /// Takes an outgoing part, if it has at least `min` entries.
    fn take_part(&mut self, partition: usize, min: usize) -> Option<Box<dyn Elements>>;
    /// Takes the entries of a part.
    fn merge(&mut self, part: &mut dyn Elements);
    /// Turns the entries into output elements.
    fn extract(&mut self) -> Box<dyn Elements>;
}

/// How many keys a worker's own table holds.
const LOCAL_KEYS: usize = 1 << 17;
/// How many entries make a part worth handing over.
const PART_ENTRIES: usize = 2048;
/// How many elements skip the table before it is tried again.
const SKIP_ELEMENTS: usize = 32 * LOCAL_KEYS;

pub(super) struct Shuffle {
    grouping: Arc<dyn Grouping>,
    partitions: Vec<Mutex<Partition>>,
}

#[derive(Default)]
struct Partition {
    table: Option<Box<dyn Table>>,
    parts: Vec<Box<dyn Elements>>,
    waiting: usize,
}

impl Shuffle {
    pub fn new(grouping: Arc<dyn Grouping>) -> Shuffle {
        let partitions = (0..grouping.partitions()).map(|_| Mutex::default());
        Shuffle {
            partitions: partitions.collect(),
            grouping,
        }
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    pub fn writer(self: &Arc<Self>) -> Box<dyn Operator> {
        Box::new(Writer {
            table: self.grouping.clone().table(),
            shuffle: self.clone(),
            added: 0,
            to_skip: 0,
            scattered: 0,
        })
    }

    /// Parts wait until they outweigh the table, so that a merge reads the table's memory once for
    /// many entries, and memory stays within a few times the number of distinct keys.
    fn receive(&self, partition: usize, part: Box<dyn Elements>) {
        let partition = &mut *self.partitions[partition].lock();
        partition.waiting += part.len();
        partition.parts.push(part);
        let merged = partition.table.as_ref().map_or(0, |table| table.len());
        if partition.waiting > (2 * merged).max(8 * PART_ENTRIES) {
            self.merge(partition);
        }
    }

    fn merge<'p>(&self, partition: &'p mut Partition) -> &'p mut dyn Table {
        let table = (partition.table).get_or_insert_with(|| self.grouping.clone().table());
        for mut part in partition.parts.drain(..) {
            table.merge(&mut *part);
        }
        partition.waiting = 0;
        &mut **table
    }

    /// A partition's output, once every writer has finished.
    pub fn finish(&self, partition: usize) -> Batch {
        let mut partition = std::mem::take(&mut *self.partitions[partition].lock());
        Batch::new(self.merge(&mut partition).extract())
    }
}

struct Writer {
    shuffle: Arc<Shuffle>,
    table: Box<dyn Table>,
    /// Elements that went into the table since it was last empty.
    added: usize,
    to_skip: usize,
    /// Entries scattered since parts were last handed over.
    scattered: usize,
}

impl Writer {
    fn hand_over(&mut self, min: usize) {
        self.scattered = 0;
        for partition in 0..self.shuffle.partitions() {
            if let Some(part) = self.table.take_part(partition, min) {
                self.shuffle.receive(partition, part);
            }
        }
    }
}

impl Operator for Writer {
    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        let (count, look_up) = (input.len(), self.to_skip == 0);
        self.table.add(&mut *input.elements, look_up);
        if look_up {
            self.added += count;
            if self.table.len() < LOCAL_KEYS {
                return Ok(());
            }
            if std::mem::take(&mut self.added) < 2 * LOCAL_KEYS {
                self.to_skip = SKIP_ELEMENTS;
            }
        } else {
            self.to_skip = self.to_skip.saturating_sub(count);
        }
        self.scattered += self.table.len();
        self.table.scatter();
        if self.scattered >= PARTITIONS * PART_ENTRIES / 16 {
            self.hand_over(PART_ENTRIES - PART_ENTRIES / 4);
        }
        Ok(())
    }

    fn teardown(&mut self) -> Result<()> {
        self.table.scatter();
        self.hand_over(1);
        Ok(())
    }
}
