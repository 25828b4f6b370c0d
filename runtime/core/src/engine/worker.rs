//! One thread's share of a stage: its instances of the fused steps, and the batches between them.

use super::capture::Head;
use super::emitter::{Downstream, Outlet};
use super::failure::{Stop, stop};
use super::operator::{Operator, Order, ParDo};
use super::plan::{Step, Work};
use super::side_input::Built;
use super::stage::Stage;
use crate::Interval;
use crate::batch::Batch;
use crate::coder::Encoder;
use crate::metrics::Tally;
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Batches start at one element and double up to this, while each takes less than `QUICK`. So slow
/// steps see an interrupt soon, and fast ones pay for a virtual call once in a thousand elements.
const MAX_BATCH: usize = 1024;
const QUICK: Duration = Duration::from_millis(1);
/// Captured output goes to the cache in chunks of about this many bytes.
const CHUNK_BYTES: usize = 2 << 20;

pub(super) struct Worker<'a> {
    stage: &'a Stage<'a>,
    /// By position in the plan. `None` for the steps of other stages.
    slots: Vec<Option<Slot>>,
    /// The step that is running, which is charged for the time and blamed for a panic.
    pub current: Cell<usize>,
    clock: Cell<Instant>,
    pub order: Cell<Order>,
    sender: Cell<usize>,
    /// Set when the bundle is being run again to find the element that a step fails on.
    suspect: Option<usize>,
    pub last_input: RefCell<Option<Vec<u8>>>,
}

struct Slot {
    operator: RefCell<Option<Box<dyn Operator>>>,
    output: RefCell<Batch>,
    /// A copy of the output for each consumer but the last.
    copy: RefCell<Batch>,
    limit: Cell<usize>,
    last_send: Cell<Instant>,
    nanos: Cell<u64>,
    nanos_handed_in: Cell<u64>,
    /// Of this bundle.
    rows: Cell<u64>,
    head: RefCell<Batch>,
    chunk: RefCell<Batch>,
    chunk_bytes: Cell<usize>,
    captured_bytes: Cell<usize>,
}

impl<'a> Worker<'a> {
    pub fn new(stage: &'a Stage<'a>, suspect: Option<usize>) -> Worker<'a> {
        let mut slots: Vec<Option<Slot>> = stage.plan.steps.iter().map(|_| None).collect();
        for &step in &stage.steps {
            let batch =
                || RefCell::new(Batch::new(stage.plan.steps[step].node.element.new_empty()));
            slots[step] = Some(Slot {
                operator: RefCell::new(None),
                output: batch(),
                copy: batch(),
                limit: Cell::new(match suspect {
                    None => stage.plan.steps[step].limit.load(Relaxed),
                    Some(_) => 1,
                }),
                last_send: Cell::new(Instant::now()),
                nanos: Cell::new(0),
                nanos_handed_in: Cell::new(0),
                rows: Cell::new(0),
                head: batch(),
                chunk: batch(),
                chunk_bytes: Cell::new(0),
                captured_bytes: Cell::new(0),
            });
        }
        Worker {
            stage,
            slots,
            current: Cell::new(stage.root),
            clock: Cell::new(Instant::now()),
            order: Cell::new((stage.serial, 0)),
            sender: Cell::new(stage.root),
            suspect,
            last_input: RefCell::new(None),
        }
    }

    fn step(&self, step: usize) -> &'a Step {
        &self.stage.plan.steps[step]
    }

    fn slot(&self, step: usize) -> &Slot {
        self.slots[step].as_ref().expect("the step is in the stage")
    }

    /// Charges the time so far to the running step, and makes `step` the running one.
    fn switch_to(&self, step: usize) -> Instant {
        if crate::metrics::thread_has_news() {
            match self.suspect {
                None => self
                    .step(self.current.get())
                    .tally
                    .lock()
                    .take_from_thread(),
                Some(_) => Tally::default().take_from_thread(),
            }
        }
        let now = Instant::now();
        let nanos = &self.slot(self.current.replace(step)).nanos;
        nanos.set(nanos.get() + (now - self.clock.replace(now)).as_nanos() as u64);
        now
    }

    /// Calls `work` as `step`, with that step's outlet.
    fn as_step(&self, step: usize, work: impl FnOnce(Outlet<'_>) -> crate::Result<()>) {
        let (slot, caller) = (self.slot(step), self.current.get());
        self.switch_to(step);
        let outcome = work(Outlet {
            downstream: self,
            step,
            batch: &mut slot.output.borrow_mut(),
            limit: slot.limit.get(),
        });
        outcome.unwrap_or_else(|error| stop(Stop::Failed(error)));
        self.switch_to(caller);
    }

    fn as_operator(
        &self,
        step: usize,
        work: impl FnOnce(&mut dyn Operator, Outlet<'_>) -> crate::Result<()>,
    ) {
        if let Some(operator) = &mut *self.slot(step).operator.borrow_mut() {
            self.as_step(step, |out| work(&mut **operator, out));
        }
    }

    pub fn set_up(&self) {
        for &step in &self.stage.steps[1..] {
            self.as_step(step, |_| {
                *self.slot(step).operator.borrow_mut() = match &self.step(step).work {
                    Some(Work::ParDo(par_do)) => {
                        let waiting = self.step(step).operators.lock().pop();
                        Some(waiting.map_or_else(|| par_do.clone().start(), Ok)?)
                    }
                    Some(Work::EventTime(stamping)) => Some(stamping.clone().start()?),
                    Some(Work::Write(transaction)) => Some(transaction.clone().start()?),
                    Some(Work::Combine(shuffle)) => Some(shuffle.writer()),
                    Some(Work::Barrier(barrier)) => Some(barrier.writer()),
                    Some(Work::View(view)) => Some(view.writer()),
                    _ => None,
                };
                Ok(())
            });
        }
    }

    pub fn run_bundle(&self, split: usize) {
        let order = (self.stage.serial, split);
        self.order.set(order);
        for &step in &self.stage.steps {
            self.as_operator(step, |operator, _| operator.start_bundle(order));
        }
        self.as_step(self.stage.root, |out| self.stage.splits.read(split, out));
        for &step in &self.stage.steps {
            self.as_operator(step, |operator, out| operator.finish_bundle(out));
        }
        if self.suspect.is_none() {
            self.stage.producers().for_each(|step| self.seal(step));
            self.hand_in();
        }
    }

    /// Hands in the bundle's times, row counts and first rows.
    pub fn hand_in(&self) {
        for &step in &self.stage.steps {
            let (slot, all) = (self.slot(step), &self.step(step).nanos);
            let nanos = slot.nanos.get();
            all.fetch_add(nanos - slot.nanos_handed_in.replace(nanos), Relaxed);
        }
        for step in self.stage.producers() {
            self.step(step)
                .rows
                .fetch_add(self.slot(step).rows.take(), Relaxed);
            if let Some(head) = &self.step(step).head {
                head.add(self.order.get(), take(&self.slot(step).head));
            }
        }
    }

    /// Leaves a stream's step ready for the next round.
    pub fn put_away(&self, step: usize) {
        let (planned, slot) = (self.step(step), self.slot(step));
        if planned.shape.is_stream {
            planned.limit.store(slot.limit.get(), Relaxed);
            if let Some(Work::ParDo(_)) = planned.work {
                planned.operators.lock().extend(slot.operator.take());
            }
        }
    }

    pub fn tear_down(&self, step: usize) {
        self.as_operator(step, |operator, _| operator.teardown());
    }

    fn process(&self, step: usize, input: &mut Batch) {
        if self.suspect == Some(step) {
            let mut encoder = Encoder::default();
            let encoded = input.elements.encode(0..1, &mut encoder);
            self.last_input
                .replace(encoded.ok().map(|()| encoder.into_bytes()));
        }
        match self.step(step).work {
            Some(Work::Flatten) => drop(self.send(step, input)),
            _ => self.as_operator(step, |operator, out| operator.process(input, out)),
        }
        if self.suspect == Some(step) {
            self.last_input.take();
        }
        input.truncate(0);
    }

    /// What it took to compute the step's output from the nearest data that is kept.
    fn cost(&self, step: usize) -> u64 {
        let kept = |step: usize| {
            self.step(step)
                .capture
                .as_ref()
                .is_some_and(|c| c.is_active())
        };
        let upstream = std::iter::successors(Some(step), |&step| {
            let mut inputs = self.step(step).inputs.iter().copied();
            let input = inputs.find(|&input| self.slots[input].is_some());
            input.filter(|&input| !kept(input))
        });
        // A grouping that is not kept would have to run again from its input.
        let nanos = |step| match self.step(step).is_handed_on() {
            true => u64::MAX,
            false => self.slot(step).nanos.get(),
        };
        upstream.map(nanos).fold(0, u64::saturating_add)
    }

    /// Copies what is wanted of the batch. The last to want it takes the elements themselves.
    fn keep(&self, step: usize, batch: &mut Batch) {
        let (planned, slot) = (self.step(step), self.slot(step));
        if let Some(head) = planned.head.as_ref().filter(|head| !head.is_full()) {
            head.pick(&mut slot.head.borrow_mut(), batch);
        }
        let Some(capture) = planned.capture.as_ref().filter(|c| c.is_active()) else {
            return;
        };
        let bytes = batch.bytes(false);
        slot.chunk_bytes.update(|sum| sum + bytes);
        slot.captured_bytes.update(|sum| sum + bytes);
        capture.weigh(slot.captured_bytes.get(), self.cost(step));
        match planned.consumers.is_empty() {
            true => slot.chunk.borrow_mut().append(batch),
            false => slot.chunk.borrow_mut().extend_cloned(batch, 0..batch.len()),
        }
        if slot.chunk_bytes.get() >= CHUNK_BYTES || !capture.is_active() {
            self.seal(step);
        }
        // Keeping the output is no part of what it costs to compute.
        self.clock.set(Instant::now());
    }

    fn seal(&self, step: usize) {
        let slot = self.slot(step);
        if let Some(capture) = &self.step(step).capture
            && slot.chunk.borrow().len() > 0
        {
            slot.chunk_bytes.set(0);
            let added = capture.add(self.order.get(), take(&slot.chunk));
            added.unwrap_or_else(|error| stop(Stop::Failed(error)));
            self.clock.set(Instant::now());
        }
    }

    /// Whether the rest of this bundle, and so every later one, can change no row that is wanted. A
    /// little more is done even so, which for small data gives the exact total.
    fn has_enough(&self) -> bool {
        const MORE_ROWS: u64 = 100;
        let is_done = |step: usize, head: &Head| {
            let (own, all) = (
                self.slot(step).rows.get(),
                self.step(step).rows.load(Relaxed),
            );
            let has_done_more = own + all >= head.rows as u64 + MORE_ROWS
                || self.clock.get() - self.stage.started > 50 * QUICK;
            (head.is_full() || own >= head.rows as u64) && has_done_more
        };
        self.stage.may_stop_early
            && (self.stage.producers()).all(|step| {
                self.step(step)
                    .head
                    .as_ref()
                    .is_none_or(|it| is_done(step, it))
            })
    }
}

fn take(batch: &RefCell<Batch>) -> Batch {
    batch.replace_with(|batch| batch.new_empty())
}

impl Downstream for Worker<'_> {
    fn planned(&self, step: usize) -> Option<&Step> {
        Some(self.step(step))
    }

    fn is_stream(&self, step: usize) -> bool {
        self.step(step).shape.is_stream
    }

    fn views(&self, step: usize, window: Interval) -> crate::Result<Vec<Built>> {
        let views = self.stage.plan.views(self.step(step).inputs[0]);
        views.iter().map(|view| view.get(window)).collect()
    }

    fn note(&self, step: usize, text: String) {
        self.step(step).tally.lock().notes.insert(text);
    }

    fn sender(&self) -> usize {
        self.sender.get()
    }

    fn send(&self, step: usize, batch: &mut Batch) -> usize {
        if self.stage.is_cancelled() {
            stop(Stop::Cancelled);
        }
        if self.has_enough() {
            stop(Stop::Enough);
        }
        let (planned, slot, len) = (self.step(step), self.slot(step), batch.len());
        batch.require_windows(&planned.shape.window);
        if self.suspect.is_none() {
            self.switch_to(self.current.get());
            slot.rows.update(|rows| rows + len as u64);
            self.keep(step, batch);
        }
        let in_stage = |&&next: &&usize| self.slots[next].is_some();
        let mut consumers = planned.consumers.iter().filter(in_stage).peekable();
        while let Some(&consumer) = consumers.next() {
            self.sender.set(step);
            if consumers.peek().is_some() {
                let mut copy = slot.copy.borrow_mut();
                copy.extend_cloned(batch, 0..len);
                self.process(consumer, &mut copy);
            } else {
                self.process(consumer, batch);
            }
        }
        batch.truncate(0);

        let (now, limit) = (self.clock.get(), slot.limit.get());
        let took = now - slot.last_send.replace(now);
        if took > 4 * QUICK {
            slot.limit.set(limit.div_ceil(2));
        } else if took < QUICK && len >= limit && self.suspect.is_none() {
            slot.limit.set((limit * 2).min(MAX_BATCH));
        }
        slot.limit.get()
    }
}
