//! Runs a plan, stage by stage.

use super::failure::{self, Failure, Stop};
use super::job::Job;
use super::operator::Splits;
use super::plan::{Plan, Step, Work};
use super::worker::Worker;
use crate::cache::{self, Cached, Stored, StoredBuilder};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Only the part of a stack that is used takes memory.
pub(super) const STACK_BYTES: usize = 256 << 20;

pub(super) struct Stage<'a> {
    pub plan: &'a Plan,
    job: &'a Job,
    pub root: usize,
    pub splits: Arc<dyn Splits>,
    /// The root, and the steps that it feeds up to each grouping, in topological order.
    pub steps: Vec<usize>,
    /// Whether nothing is wanted of the stage but some first rows.
    pub may_stop_early: bool,
    failed: AtomicBool,
}

/// Runs every stage, caches what each one completes, and then commits the sinks.
pub(super) fn run_plan(plan: &Plan, job: &Job, keep: bool) -> Result<()> {
    let is_root = |step: &Step| matches!(step.work, Some(Work::Read(_) | Work::Combine(_)));
    // A step is complete when the last stage that feeds it has run.
    let mut last_stage = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        let upstream = step.inputs.iter().map(|&input| last_stage[input]).max();
        last_stage.push(upstream.filter(|_| !is_root(step)).unwrap_or(index));
    }
    for (root, step) in plan.steps.iter().enumerate() {
        let splits = match &step.work {
            Some(Work::Read(splits)) => splits.clone(),
            Some(Work::Combine(_)) => {
                let data = Arc::new(finish_grouping(plan, job, root)?);
                let rows = data.len() as u64;
                publish(step, Cached::new(rows, data.clone()), keep);
                if step.consumers.is_empty() {
                    continue;
                }
                data.splits(plan.settings.workers)
            }
            _ => continue,
        };
        let stage = Stage::new(plan, job, root, splits);
        stage.run()?;
        for step in stage.producers().filter(|&step| last_stage[step] == root) {
            complete(&plan.steps[step], keep);
        }
    }
    for step in &plan.steps {
        if let Some(Work::Write(transaction)) = &step.work {
            job.check()?;
            transaction.commit()?;
        }
    }
    Ok(())
}

fn finish_grouping(plan: &Plan, job: &Job, index: usize) -> Result<Stored> {
    let step = &plan.steps[index];
    let Some(Work::Combine(shuffle)) = &step.work else {
        unreachable!("the step is a grouping");
    };
    let output = StoredBuilder::new(step.node.element.clone());
    let next = job.start_stage(index, shuffle.partitions());
    in_parallel(plan.settings.workers.min(shuffle.partitions()), || {
        while let Some(partition) = claim(&next, shuffle.partitions()) {
            job.check()?;
            let batch = failure::catch(|| shuffle.finish(partition));
            let batch = batch.map_err(|stop| stop.into_error(&step.node, None))?;
            output.add((index, partition), batch, true)?;
            job.finish_split();
        }
        Ok(())
    })?;
    Ok(output.finish())
}

fn complete(step: &Step, keep: bool) {
    if step.result.get().is_some() {
        return;
    }
    let cut_short = step.cut_short.load(Relaxed);
    let whole = step.capture.as_ref().and_then(|capture| capture.finish());
    let data = whole
        .filter(|_| !cut_short)
        .or_else(|| step.head.as_ref().map(|head| head.finish()))
        .unwrap_or_else(|| StoredBuilder::new(step.node.element.clone()).finish());
    let mut result = Cached::new(step.rows.load(Relaxed), Arc::new(data));
    if cut_short {
        result.rows = result.data.len() as u64;
        result.cut_short = true;
    }
    publish(step, result, keep && !cut_short);
}

fn publish(step: &Step, result: Cached, keep: bool) {
    if keep && !matches!(step.work, Some(Work::Write(_))) {
        cache::put(step.lineage, result.clone());
    }
    let _ = step.result.set(result);
}

fn claim(next: &AtomicUsize, count: usize) -> Option<usize> {
    Some(next.fetch_add(1, Relaxed)).filter(|&index| index < count)
}

/// Runs `work` on this thread and `count - 1` others. A real error wins over `Interrupted`.
fn in_parallel(count: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    let errors = Mutex::new(Vec::new());
    let work = || work().unwrap_or_else(|error| errors.lock().push(error));
    std::thread::scope(|scope| {
        for _ in 1..count {
            let thread = std::thread::Builder::new().name("beamcell worker".into());
            // Work is claimed as it is done, so fewer threads only take longer.
            let _ = thread.stack_size(STACK_BYTES).spawn_scoped(scope, work);
        }
        work();
    });
    let errors = errors.into_inner().into_iter();
    let first = errors.min_by_key(|error| *error == Error::Interrupted);
    first.map_or(Ok(()), Err)
}

impl<'a> Stage<'a> {
    fn new(plan: &'a Plan, job: &'a Job, root: usize, splits: Arc<dyn Splits>) -> Self {
        let mut stage = Stage {
            plan,
            job,
            root,
            splits,
            steps: vec![root],
            may_stop_early: false,
            failed: AtomicBool::new(false),
        };
        let mut produces = vec![false; plan.steps.len()];
        produces[root] = true;
        for (index, step) in plan.steps.iter().enumerate().skip(root + 1) {
            if step.inputs.iter().any(|&input| produces[input]) {
                stage.steps.push(index);
                produces[index] = !matches!(step.work, Some(Work::Combine(_)));
            }
        }
        stage.may_stop_early = stage.steps.iter().all(|&index| {
            let step = &plan.steps[index];
            let passes_on = produces[index] && !step.consumers.is_empty();
            let wanted_whole = step.capture.as_ref().is_some_and(|c| c.is_required());
            step.head.as_ref().map_or(passes_on, |head| head.ends_run) && !wanted_whole
        });
        stage
    }

    /// The steps whose output is made in this stage.
    pub fn producers(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().copied().filter(|&step| {
            step == self.root || !matches!(self.plan.steps[step].work, Some(Work::Combine(_)))
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.failed.load(Relaxed) || self.job.check().is_err()
    }

    fn run(&self) -> Result<()> {
        let count = self.splits.count();
        let next = self.job.start_stage(self.root, count);
        in_parallel(self.plan.settings.workers.min(count), || {
            let worker = Worker::new(self, None);
            let mut outcome = self.attempt(&worker, || {
                worker.set_up();
                while let Some(split) = claim(&next, count) {
                    worker.run_bundle(split);
                    self.job.finish_split();
                }
            });
            for &step in &self.steps {
                outcome = outcome.and(self.attempt(&worker, || worker.tear_down(step)));
            }
            outcome.map_err(|failure| self.explain(failure))
        })
    }

    fn attempt(&self, worker: &Worker<'_>, work: impl FnOnce()) -> Result<(), Failure> {
        match failure::catch(work) {
            Ok(()) => Ok(()),
            Err(Stop::Enough) => {
                worker.hand_in_heads();
                for &step in &self.steps {
                    self.plan.steps[step].cut_short.store(true, Relaxed);
                }
                Ok(())
            }
            Err(stop) => Err(Failure {
                stop,
                step: worker.current.get(),
                split: worker.order.get().1,
                first: !self.failed.swap(true, Relaxed),
            }),
        }
    }

    /// A closure takes its element by value, so after a panic the element is gone. To name it, the
    /// bundle runs again as far as the step, one element at a time.
    fn explain(&self, failure: Failure) -> Error {
        let step = &self.plan.steps[failure.step];
        if !failure.first {
            return Error::Interrupted;
        }
        if !failure.stop.is_users_fault() || !matches!(step.work, Some(Work::ParDo(_))) {
            return failure.stop.into_error(&step.node, None);
        }
        let mut replay = Stage::new(self.plan, self.job, self.root, self.splits.clone());
        let mut needed = vec![failure.step];
        for &index in self.steps.iter().rev() {
            if needed.contains(&index) {
                needed.extend(&self.plan.steps[index].inputs);
            }
        }
        let producers: Vec<usize> = self.producers().collect();
        replay.steps = producers
            .into_iter()
            .filter(|s| needed.contains(s))
            .collect();
        replay.may_stop_early = false;
        let worker = Worker::new(&replay, Some(failure.step));
        let again = failure::catch(|| {
            worker.set_up();
            worker.run_bundle(failure.split);
        });
        let same = again.is_err_and(|stop| stop == failure.stop);
        let element = worker.last_input.take().filter(|_| same);
        for &step in &replay.steps {
            let _ = failure::catch(|| worker.tear_down(step));
        }
        failure.stop.into_error(&step.node, element.as_deref())
    }
}
