//! Keeps a step's output as it streams past: all of it for the cache, or its first rows for a table.

use super::operator::Order;
use crate::Result;
use crate::batch::{Batch, Elements};
use crate::cache::{Stored, StoredBuilder};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Always,
    /// Unless the budgets are used up.
    IfRoom,
    /// Unless it turns out to be cheaper to compute again.
    IfCostly,
}

pub(super) struct Capture {
    keep: Keep,
    given_up: AtomicBool,
    store: StoredBuilder,
}

/// Output this small is kept whatever it cost.
const SMALL: usize = 256 << 10;
/// Storing a byte in fresh memory and cloning it out again takes about a nanosecond. Output is
/// kept if it took at least this many to compute.
const NANOS_PER_BYTE: u64 = 2;

impl Capture {
    pub fn new(element: Arc<dyn Elements>, keep: Keep) -> Capture {
        Capture {
            keep,
            given_up: AtomicBool::new(false),
            store: StoredBuilder::new(element),
        }
    }

    pub fn is_required(&self) -> bool {
        self.keep == Keep::Always
    }

    pub fn is_active(&self) -> bool {
        !self.given_up.load(Relaxed)
    }

    /// Gives up if one worker's `bytes` of output were computed in too few `nanos`.
    pub fn weigh(&self, bytes: usize, nanos: u64) {
        if self.keep == Keep::IfCostly && bytes > SMALL && nanos < bytes as u64 * NANOS_PER_BYTE {
            self.give_up();
        }
    }

    fn give_up(&self) {
        self.given_up.store(true, Relaxed);
        self.store.clear();
    }

    pub fn add(&self, order: Order, batch: Batch) -> Result<()> {
        if self.is_active() && !self.store.add(order, batch, self.is_required())? {
            self.give_up();
        }
        Ok(())
    }

    pub fn finish(&self) -> Option<Stored> {
        let stored = self.store.finish();
        self.is_active().then_some(stored)
    }
}

/// The first or the last rows of a collection, from bundles that finish in any order.
pub(super) struct Head {
    pub rows: usize,
    /// Whether the run may stop once there are enough.
    pub ends_run: bool,
    pub is_latest: bool,
    full: AtomicBool,
    parts: Mutex<Parts>,
}

struct Parts {
    first: Batch,
    /// The bundle whose rows come next.
    next: Order,
    early: BTreeMap<Order, Batch>,
}

impl Head {
    pub fn new(element: &dyn Elements, rows: usize, ends_run: bool, is_latest: bool) -> Head {
        Head {
            rows,
            ends_run,
            is_latest,
            full: AtomicBool::new(rows == 0),
            parts: Mutex::new(Parts {
                first: Batch::new(element.new_empty()),
                next: (0, 0),
                early: BTreeMap::new(),
            }),
        }
    }

    pub fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    /// Adds what is wanted of a batch to the rows that a bundle has kept.
    pub fn pick(&self, kept: &mut Batch, batch: &Batch) {
        let len = batch.len();
        match self.is_latest {
            true => kept.extend_cloned(batch, len.saturating_sub(self.rows)..len),
            false => kept.extend_cloned(batch, 0..self.rows.saturating_sub(kept.len()).min(len)),
        }
        self.trim(kept, self.rows);
    }

    /// Drops the rows that are not wanted, if they are more than `slack`.
    fn trim(&self, batch: &mut Batch, slack: usize) {
        let extra = batch.len().saturating_sub(self.rows);
        if !self.is_latest {
            batch.truncate(self.rows);
        } else if extra > slack {
            let mut last = batch.new_empty();
            last.append_from(batch, extra);
            *batch = last;
        }
    }

    /// Takes the rows that a bundle has kept. Stages run one after another.
    pub fn add(&self, order: Order, batch: Batch) {
        let parts = &mut *self.parts.lock();
        parts.next = parts.next.max((order.0, 0));
        parts.early.insert(order, batch);
        while let Some(mut batch) = parts.early.remove(&parts.next) {
            parts.first.append(&mut batch);
            self.trim(&mut parts.first, 0);
            parts.next.1 += 1;
        }
        if !self.is_latest {
            self.full.store(parts.first.len() >= self.rows, Relaxed);
        }
    }

    pub fn copy(&self) -> Stored {
        let first = &self.parts.lock().first;
        let mut copy = first.new_empty();
        copy.extend_cloned(first, 0..first.len());
        Stored::from_batch(copy)
    }
}
