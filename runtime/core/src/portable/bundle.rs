//! Runs the steps that a runner has fused, one bundle after another, on one thread.

use super::program::{Program, Step};
use super::read::Claims;
use super::state::{Alarm, Instances, Setting};
use super::stream::{Residual, Watch};
use super::task::{Part, Work};
use super::{Datum, datum, pack, unpack};
use crate::batch::Batch;
use crate::engine::emitter::{Downstream, Outlet};
use crate::engine::failure::{self, Stop, stop};
use crate::engine::operator::Operator;
use crate::engine::plan;
use crate::engine::side_input::{Built, side_window};
use crate::metrics::Reported;
use crate::streams::intake::Acknowledge;
use crate::windows::Stamps;
use crate::{Context, Error, Interval, Result, Timestamp};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

pub(super) const BATCH: usize = 1024;
/// How many windows of side inputs stay built.
const KEPT_VIEWS: usize = 64;

/// The runner, as a bundle sees it. A node is a position in the list that made the [`Processor`].
pub trait Channel {
    fn output(&self, node: usize, context: Context, datum: Datum) -> Result<()>;
    fn side_input(&self, node: usize, side: usize, window: Interval) -> Result<Vec<Vec<u8>>>;
    fn read_state(&self, node: usize, key: &[u8], window: Interval) -> Result<Option<Vec<u8>>>;
    fn write_state(
        &self,
        node: usize,
        key: &[u8],
        window: Interval,
        state: Option<Vec<u8>>,
    ) -> Result<()>;
    fn set_alarm(
        &self,
        node: usize,
        alarm: Alarm,
        key: &[u8],
        window: Interval,
        to: Option<Setting>,
    ) -> Result<()>;
}

/// One of the fused steps. Its consumers come after it.
pub struct Fused {
    pub step: usize,
    pub consumers: Vec<usize>,
    /// Whether the runner wants its output too.
    pub is_output: bool,
}

enum Instance {
    None,
    Operator(Box<dyn Operator>),
    Stateful(Box<Instances>),
}

/// One part of a node.
struct Slot {
    node: usize,
    part: usize,
    instance: RefCell<Instance>,
    /// What has come from the runner, and is not yet processed.
    arrived: RefCell<Batch>,
    output: RefCell<Batch>,
}

/// The instances of a stage's steps. After a bundle fails it is of no more use.
pub struct Processor {
    program: Arc<Program>,
    nodes: Vec<Fused>,
    slots: Vec<Slot>,
    /// For each node, its first slot.
    starts: Vec<usize>,
    views: RefCell<HashMap<(usize, usize, Interval), Built>>,
}

/// One bundle, under way.
pub struct Bundle<'a> {
    processor: &'a Processor,
    channel: &'a dyn Channel,
    /// The slot that is running, which is blamed for a panic.
    current: Cell<usize>,
    watch: Watch,
    acknowledgements: RefCell<Vec<Acknowledge>>,
}

pub struct Outcome {
    pub metrics: Vec<Reported>,
    /// To be called once the runner has made the bundle's output durable.
    pub acknowledgements: Vec<Box<dyn FnOnce() + Send>>,
}

impl Processor {
    pub fn new(program: Arc<Program>, nodes: Vec<Fused>) -> Processor {
        let (mut slots, mut starts) = (Vec::new(), Vec::new());
        for (node, fused) in nodes.iter().enumerate() {
            let step = &program.steps[fused.step];
            let input = program.steps[step.inputs[0]].parts.last();
            let batch = |part: &Part| RefCell::new(Batch::new(part.node.element.new_empty()));
            starts.push(slots.len());
            slots.extend(step.parts.iter().enumerate().map(|(part, it)| Slot {
                node,
                part,
                instance: RefCell::new(Instance::None),
                arrived: batch(input.expect("a step has a part")),
                output: batch(it),
            }));
        }
        let views = RefCell::default();
        Processor {
            program,
            nodes,
            slots,
            starts,
            views,
        }
    }

    pub fn start<'a>(&'a self, channel: &'a dyn Channel) -> Result<Bundle<'a>> {
        let bundle = Bundle {
            processor: self,
            channel,
            current: Cell::new(0),
            watch: Watch::default(),
            acknowledgements: RefCell::default(),
        };
        for (index, slot) in self.slots.iter().enumerate() {
            bundle.attempt(index, |instance, _| {
                if let Instance::None = instance {
                    *instance = match &self.part(index).work {
                        Work::ParDo(task) => Instance::Operator(task.clone().start()?),
                        Work::Stateful(keyed, input) => {
                            let window = self.step(index).window.clone();
                            Instance::Stateful(Box::new(Instances::new(
                                keyed.clone(),
                                &**input,
                                window,
                                slot.node,
                            )))
                        }
                        _ => Instance::None,
                    };
                }
                match instance {
                    Instance::Operator(operator) => operator.start_bundle((0, 0)),
                    _ => Ok(()),
                }
            })?;
        }
        Ok(bundle)
    }

    fn step(&self, slot: usize) -> &Step {
        &self.program.steps[self.nodes[self.slots[slot].node].step]
    }

    fn part(&self, slot: usize) -> &Part {
        &self.step(slot).parts[self.slots[slot].part]
    }
}

impl Drop for Processor {
    fn drop(&mut self) {
        for slot in &mut self.slots {
            if let Instance::Operator(operator) = slot.instance.get_mut() {
                // Its bundles are committed or have failed, so there is nobody to tell.
                let _ = failure::catch(|| operator.teardown());
            }
        }
    }
}

impl Bundle<'_> {
    fn as_slot<T>(
        &self,
        index: usize,
        work: impl FnOnce(&mut Instance, Outlet<'_>) -> Result<T>,
    ) -> T {
        let (slot, caller) = (&self.processor.slots[index], self.current.replace(index));
        let out = Outlet {
            downstream: self,
            step: index,
            batch: &mut slot.output.borrow_mut(),
            limit: BATCH,
        };
        let outcome = work(&mut slot.instance.borrow_mut(), out);
        let value = outcome.unwrap_or_else(|error| stop(Stop::Failed(error)));
        self.current.set(caller);
        value
    }

    fn catch<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let blame =
            |stop: Stop| stop.into_error(&self.processor.part(self.current.get()).node, None);
        failure::catch(work).map_err(blame)
    }

    fn attempt<T>(
        &self,
        slot: usize,
        work: impl FnOnce(&mut Instance, Outlet<'_>) -> Result<T>,
    ) -> Result<T> {
        self.catch(|| self.as_slot(slot, work))
    }

    fn process(&self, slot: usize, input: &mut Batch) {
        self.as_slot(slot, |instance, mut out| match instance {
            Instance::Operator(operator) => operator.process(input, out),
            Instance::Stateful(instances) => instances
                .process(input, out.batch, self.channel)
                .map(|()| out.send()),
            Instance::None => Err(Error::Invalid(
                "the runner did not expand a splittable step".into(),
            )),
        });
        input.truncate(0);
    }

    fn drain(&self, slot: usize, at_least: usize) -> Result<()> {
        let mut arrived = self.processor.slots[slot].arrived.borrow_mut();
        match arrived.len() >= at_least {
            true => self.catch(|| self.process(slot, &mut arrived)),
            false => Ok(()),
        }
    }

    /// Takes one of the runner's elements.
    pub fn push(&self, node: usize, context: Context, datum: Datum) -> Result<()> {
        let slot = self.processor.starts[node];
        let mut arrived = self.processor.slots[slot].arrived.borrow_mut();
        // A group can be large, so it does not wait for others.
        let at_least = if let Datum::Group(..) = datum {
            1
        } else {
            BATCH
        };
        let len = arrived.len();
        match (arrived.elements.as_data(), datum) {
            (Some(data), datum) => {
                data.push(datum);
                arrived.stamps.push(len, context);
            }
            (None, datum) => {
                let values = datum.into_parts().1;
                values
                    .iter()
                    .try_for_each(|it| unpack(it, context, &mut arrived))?;
            }
        }
        drop(arrived);
        self.drain(slot, at_least)
    }

    /// Reads one restriction of a splittable step, or as much of it as is due now.
    pub fn read(
        &self,
        node: usize,
        restriction: &[u8],
        claims: &Claims,
    ) -> Result<Option<Residual>> {
        let slot = self.processor.starts[node];
        self.attempt(slot, |_, out| match &self.processor.part(slot).work {
            Work::Read(source) => source.read(restriction, claims, out).map(|()| None),
            Work::Stream(source) => source.read(
                restriction,
                &self.watch,
                &mut self.acknowledgements.borrow_mut(),
                out,
            ),
            _ => Err(Error::Invalid("the step is not splittable".into())),
        })
    }

    /// Takes an alarm that has gone off, with the time that it was set for.
    pub fn ring(
        &self,
        node: usize,
        alarm: (Alarm, Timestamp),
        key: Vec<u8>,
        context: Context,
    ) -> Result<()> {
        let slot = self.processor.starts[node];
        self.drain(slot, 1)?;
        self.attempt(slot, |instance, mut out| match instance {
            Instance::Stateful(instances) => instances
                .ring(alarm, (key, context), out.batch, self.channel)
                .map(|()| out.send()),
            _ => Err(Error::Invalid("the step has no timers".into())),
        })
    }

    pub fn finish(&self) -> Result<Outcome> {
        for slot in 0..self.processor.slots.len() {
            self.drain(slot, 1)?;
            self.attempt(slot, |instance, out| match instance {
                Instance::Operator(operator) => operator.finish_bundle(out),
                Instance::Stateful(instances) => {
                    instances.finish(self.is_stream(slot), self.channel)
                }
                Instance::None => Ok(()),
            })?;
        }
        let mut tally = self.watch.tally.take();
        tally.take_from_thread();
        Ok(Outcome {
            metrics: tally.report(),
            acknowledgements: self.acknowledgements.take(),
        })
    }

    fn output(&self, node: usize, is_stream: bool, batch: &mut Batch) -> Result<()> {
        let output = |mut context: Context, datum| {
            if !is_stream {
                context.timestamp = Timestamp::MIN;
            }
            self.channel.output(node, context, datum)
        };
        let Some(data) = batch.elements.as_data() else {
            let mut runs = datum::runs(batch);
            return runs
                .try_for_each(|(context, rows)| output(context, Datum::Bytes(pack(batch, rows)?)));
        };
        let mut data = data.drain(..).enumerate();
        data.try_for_each(|(row, datum)| output(batch.stamps.context(row), datum))
    }

    fn view(&self, slot: usize, side: usize, main: Interval) -> Result<Built> {
        let Processor {
            program,
            slots,
            views,
            ..
        } = self.processor;
        let source = &program.steps[self.processor.step(slot).sides[side]];
        let window = side_window(&source.window, main);
        let key = window.map(|window| (slot, side, window));
        if let Some(built) = key.and_then(|key| views.borrow().get(&key).cloned()) {
            return Ok(built);
        }
        let element = &source.parts.last().expect("a step has a part").node.element;
        let mut all = Batch::new(element.new_empty());
        if let Some(window) = window {
            for value in self.channel.side_input(slots[slot].node, side, window)? {
                unpack(&value, Stamps::NONE.context(0), &mut all)?;
            }
        }
        let built = self.processor.part(slot).views[side](&mut *all.elements, false)?;
        let mut views = views.borrow_mut();
        if views.len() >= KEPT_VIEWS {
            views.retain(|key, _| key.2 == Interval::GLOBAL);
        }
        views.extend(key.map(|key| (key, built.clone())));
        Ok(built)
    }
}

impl Downstream for Bundle<'_> {
    fn send(&self, slot: usize, batch: &mut Batch) -> usize {
        let Processor {
            nodes,
            slots,
            starts,
            ..
        } = self.processor;
        let (step, Slot { node, part, .. }) = (self.processor.step(slot), &slots[slot]);
        batch.require_windows(&step.window);
        if part + 1 < step.parts.len() {
            self.process(slot + 1, batch);
            return BATCH;
        }
        if let Work::Stream(_) = step.parts[0].work {
            let latest = batch.stamps.times.iter().copied().max();
            self.watch.latest.update(|known| known.max(latest));
        }
        let Fused {
            consumers,
            is_output,
            ..
        } = &nodes[*node];
        if !self.watch.discards.get() {
            for (place, &consumer) in consumers.iter().enumerate() {
                if *is_output || place + 1 < consumers.len() {
                    let mut copy = batch.new_empty();
                    copy.extend_cloned(batch, 0..batch.len());
                    self.process(starts[consumer], &mut copy);
                } else {
                    self.process(starts[consumer], batch);
                }
            }
            if *is_output {
                self.output(*node, step.is_stream, batch)
                    .unwrap_or_else(|error| stop(Stop::Failed(error)));
            }
        }
        batch.truncate(0);
        BATCH
    }

    fn planned(&self, _: usize) -> Option<&plan::Step> {
        None
    }

    fn is_stream(&self, slot: usize) -> bool {
        self.processor.step(slot).is_stream
    }

    fn views(&self, slot: usize, window: Interval) -> Result<Vec<Built>> {
        let sides = 0..self.processor.step(slot).sides.len();
        sides.map(|side| self.view(slot, side, window)).collect()
    }

    fn note(&self, _: usize, text: String) {
        self.watch.tally.borrow_mut().notes.insert(text);
    }

    fn sender(&self) -> usize {
        0
    }
}
