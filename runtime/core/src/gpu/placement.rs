//! Chooses the device for a run's GPU steps, and joins those that follow one another.

use super::Step;
use super::on_device::OnDevice;
use super::step::ON_THE_CPU;
use crate::engine::operator::{Operator, ParDo};
use crate::engine::plan::{self, Plan, Work};
use crate::graph::Node;
use crate::windows::shape::Shape;
use crate::{Error, Result, TimestampCombiner};
use beamcell_gpu::Gpu;
use std::collections::HashMap;
use std::sync::Arc;

/// Where GPU steps run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Device {
    /// On the GPU if one can be used, and else on the CPU.
    Auto,
    /// On all the CPU's cores, even where there is a GPU.
    Cpu,
    /// On the GPU, or else the run fails.
    Gpu,
}

enum Choice {
    Gpu(&'static Gpu),
    /// With the note that says so.
    Cpu(String),
}

fn choose(device: Device) -> Result<Choice> {
    match (device, (device != Device::Cpu).then(Gpu::get)) {
        (_, Some(Ok(gpu))) => Ok(Choice::Gpu(gpu)),
        (Device::Gpu, Some(Err(why))) => Err(Error::Invalid(format!(
            "the GPU is required, but {why}\n\
             to allow the CPU, run `ib::options().device(gpu::Device::Auto)`"
        ))),
        (_, None | Some(Err(beamcell_gpu::Error::NoDriver))) => Ok(Choice::Cpu(ON_THE_CPU.into())),
        (_, Some(Err(why))) => Ok(Choice::Cpu(format!("{ON_THE_CPU}, since {why}"))),
    }
}

/// Whether the grouping after the step may be given one value for a whole batch. In any other case
/// it needs each element's window or time, or counts the elements.
fn can_reduce_batches(shape: &Shape) -> bool {
    let window = &shape.window;
    window.is_global()
        && window.combiner == TimestampCombiner::EndOfWindow
        && !shape.is_stream
        && !shape.has_many_panes()
}

impl Choice {
    /// With no GPU for it, the step gets the note that says so.
    fn for_step(&self, step: &mut Step, shape: &Shape) -> Option<&'static Gpu> {
        step.note = match self {
            Choice::Gpu(_) if step.pass.is_reduction() && !can_reduce_batches(shape) => {
                "reduced on the CPU".into()
            }
            Choice::Gpu(gpu) => return Some(gpu),
            Choice::Cpu(note) => note.clone(),
        };
        None
    }
}

/// A GPU step for which each worker of a runner chooses the device.
struct OnWorker(Step, Node, Shape);

impl ParDo for OnWorker {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        let (mut step, device) = (self.0.clone(), crate::options::read(|it| it.device));
        match choose(device)?.for_step(&mut step, &self.2) {
            Some(gpu) => Arc::new(OnDevice::new(gpu, vec![(step, self.1.clone())])).start(),
            None => Arc::new(step).start(),
        }
    }
}

/// Any other step stays as it is.
pub(crate) fn on_worker(par_do: &Arc<dyn ParDo>, node: &Node, shape: &Shape) -> Arc<dyn ParDo> {
    match par_do.as_gpu_step() {
        Some(step) => Arc::new(OnWorker(step.clone(), node.clone(), shape.clone())),
        None => par_do.clone(),
    }
}

/// Gives each GPU step of the plan its work on the chosen device.
pub(crate) fn place(plan: &mut Plan) -> Result<()> {
    let gpu_step = |(index, step): (usize, &plan::Step)| match &step.work {
        Some(Work::ParDo(par_do)) => Some((index, par_do.as_gpu_step()?.clone())),
        _ => None,
    };
    let steps: Vec<(usize, Step)> = plan.steps.iter().enumerate().filter_map(gpu_step).collect();
    if steps.is_empty() {
        return Ok(());
    }
    let choice = choose(plan.settings.device)?;
    let mut chains = HashMap::<usize, Vec<(Step, Node)>>::new();
    for (index, mut step) in steps {
        let Some(gpu) = choice.for_step(&mut step, &plan.steps[index].shape) else {
            plan.steps[index].work = Some(Work::ParDo(Arc::new(step)));
            continue;
        };
        let input = plan.steps[index].inputs[0];
        let is_private = plan.steps[input].consumers == [index] && !plan.targets.contains(&input);
        let mut chain = chains
            .remove(&input)
            .filter(|_| is_private)
            .unwrap_or_default();
        if !chain.is_empty() {
            absorb(plan, input, index);
        }
        chain.push((step, plan.steps[index].node.clone()));
        plan.steps[index].work = Some(Work::ParDo(Arc::new(OnDevice::new(gpu, chain.clone()))));
        chains.insert(index, chain);
    }
    Ok(())
}

/// Takes `earlier` out of the run, and gives its input to `later`, which does the work of both.
fn absorb(plan: &mut Plan, earlier: usize, later: usize) {
    let step = &mut plan.steps[earlier];
    (step.work, step.consumers) = (None, Vec::new());
    let inputs = std::mem::take(&mut step.inputs);
    let consumers = plan.steps[inputs[0]].consumers.iter_mut();
    consumers
        .filter(|it| **it == earlier)
        .for_each(|it| *it = later);
    plan.steps[later].inputs = inputs;
}
