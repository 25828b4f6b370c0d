//! Steps whose result depends on the order of their input: triggers, state and timers.
//!
//! The workers upstream fill a buffer. One thread then hands it to the step in the order of its
//! sources, so panes depend on neither the size of batches nor the number of workers.

use super::emitter::Outlet;
use super::holding::{Holding, Since};
use super::job::Job;
use super::operator::{Operator, Order};
use super::plan::Step;
use super::shuffle::{Grouping, Table};
use crate::batch::{Batch, Elements};
use crate::cache::{Stored, StoredBuilder};
use crate::sql::extension::{Groups, Rowwise, Start};
use crate::windows::firing::Firing;
use crate::windows::trigger_state::Clock;
use crate::{Result, Timestamp, Window};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The clock before any input.
pub(crate) const START: Clock = Clock {
    watermark: Timestamp::MIN,
    processing_time: Timestamp::from_micros(0),
};

pub(crate) trait Stateful: Send + Sync {
    fn start(self: Arc<Self>, window: Window) -> Result<Box<dyn Ordered>>;
    fn on_runner(self: Arc<Self>) -> OnRunner;
}

/// What a stateful step is to a runner, which has no one order to give it.
pub(crate) enum OnRunner {
    /// A user's, with the type of its state.
    Keyed(Arc<dyn crate::portable::state::Keyed>, Box<dyn Elements>),
    Groups(Start<dyn Groups>),
    InOrder(Start<dyn Rowwise>),
}

pub(crate) trait Ordered: Send {
    /// Takes elements that came at the last clock that it was given.
    fn process(&mut self, input: &mut Batch, out: &mut Batch) -> Result<()>;
    /// Gives the watermark of its output, which it may hold back.
    fn advance(&mut self, clock: Clock, out: &mut Batch) -> Result<Timestamp>;
    /// How many elements it has dropped as late.
    fn dropped(&self) -> u64;
    /// What it still needs of a stream's elements, which a live run then does not acknowledge.
    fn holding(&mut self, now: Since) -> Holding;
}

pub(crate) struct Barrier {
    input: StoredBuilder,
    /// With none, the input passes as it is, once it is all there.
    ordered: Option<Mutex<Box<dyn Ordered>>>,
    /// Set once its output has ended, which may be before its input does.
    has_ended: AtomicBool,
}

/// Batches in the buffer have about this many rows.
const ROWS: usize = 8192;

impl Barrier {
    pub fn new(element: Arc<dyn Elements>, ordered: Option<Box<dyn Ordered>>) -> Barrier {
        Barrier {
            input: StoredBuilder::new(element),
            ordered: ordered.map(Mutex::new),
            has_ended: AtomicBool::new(false),
        }
    }

    pub(super) fn writer(self: &Arc<Self>) -> Box<dyn Operator> {
        Box::new(Writer {
            barrier: self.clone(),
            order: (0, 0),
            batches: BTreeMap::new(),
        })
    }

    /// Between rounds, when the buffer is empty.
    pub(super) fn holding(&self, now: Since) -> Holding {
        let ordered = self.ordered.as_ref();
        ordered.map_or_else(Holding::default, |it| it.lock().holding(now))
    }

    /// Processes the buffer, then moves the clock. Gives the output and its watermark.
    pub(super) fn advance(
        &self,
        clock: Clock,
        step: &Step,
        job: &Job,
    ) -> Result<(Stored, Timestamp)> {
        let input = self.input.finish();
        let Some(ordered) = &self.ordered else {
            return Ok((input, clock.watermark));
        };
        let (mut ordered, output) = (
            ordered.lock(),
            StoredBuilder::new(step.node.element.clone()),
        );
        let empty = || Batch::new(step.node.element.new_empty());
        input.drain(|batch| {
            job.check()?;
            let mut out = empty();
            ordered.process(batch, &mut out)?;
            output.add((0, 0), out, true).map(drop)
        })?;
        let mut out = empty();
        let watermark = ordered.advance(clock, &mut out)?;
        output.add((0, 0), out, true)?;
        self.has_ended.store(watermark == Timestamp::MAX, Relaxed);
        let mut tally = step.tally.lock();
        tally.take_from_thread();
        tally.dropped = ordered.dropped();
        Ok((output.finish(), watermark))
    }
}

struct Writer {
    barrier: Arc<Barrier>,
    order: Order,
    /// By the step that sent them. One's elements all come before the next one's.
    batches: BTreeMap<usize, Batch>,
}

impl Writer {
    fn flush(&mut self, at_least: usize) -> Result<()> {
        for (sender, batch) in self.batches.extract_if(.., |_, it| it.len() >= at_least) {
            let order = (sender << 40 | self.order.0, self.order.1);
            self.barrier.input.add(order, batch, true)?;
        }
        Ok(())
    }
}

impl Operator for Writer {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.order = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        if self.barrier.has_ended.load(Relaxed) {
            return Ok(());
        }
        let batch = self.batches.entry(out.downstream.sender());
        batch.or_insert_with(|| input.new_empty()).append(input);
        self.flush(ROWS)
    }

    fn finish_bundle(&mut self, _: Outlet<'_>) -> Result<()> {
        self.flush(1)
    }
}

/// A grouping under triggers.
pub(super) fn triggered(grouping: Arc<dyn Grouping>, window: Window) -> Box<dyn Ordered> {
    Box::new(Triggered {
        table: grouping.table(),
        firing: Firing::new(window, START),
    })
}

struct Triggered {
    table: Box<dyn Table>,
    firing: Firing,
}

impl Ordered for Triggered {
    fn process(&mut self, input: &mut Batch, out: &mut Batch) -> Result<()> {
        let keys = self.table.key_ids(&*input.elements);
        self.firing.on_elements(&keys, &input.stamps);
        *out = self.table.perform(
            &std::mem::take(&mut self.firing.script),
            Some(&mut *input.elements),
        );
        Ok(())
    }

    fn advance(&mut self, clock: Clock, out: &mut Batch) -> Result<Timestamp> {
        self.firing.advance(clock);
        *out = self
            .table
            .perform(&std::mem::take(&mut self.firing.script), None);
        if let Some(is_kept) = self.firing.forget_keys() {
            self.table.retain_keys(&is_kept);
        }
        Ok(self.firing.output_watermark)
    }

    fn dropped(&self) -> u64 {
        self.firing.dropped
    }

    fn holding(&mut self, now: Since) -> Holding {
        self.firing.holding(now)
    }
}
