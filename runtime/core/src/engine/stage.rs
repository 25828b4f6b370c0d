//! Runs one stage on all the workers.

use super::capture::Head;
use super::failure::{self, Failure, Stop};
use super::job::Job;
use super::operator::Splits;
use super::plan::{Plan, Work};
use super::worker::Worker;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Only the part of a stack that is used takes memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;

pub(super) struct Stage<'a> {
    pub plan: &'a Plan,
    job: &'a Job,
    /// Greater for each stage that the run starts.
    pub serial: usize,
    pub root: usize,
    pub splits: Arc<dyn Splits>,
    /// The root, and the steps that it feeds up to each grouping, in topological order.
    pub steps: Vec<usize>,
    /// Whether nothing is wanted of the stage but some first rows.
    pub may_stop_early: bool,
    pub started: Instant,
    failed: AtomicBool,
}

pub(crate) fn claim(next: &AtomicUsize, count: usize) -> Option<usize> {
    Some(next.fetch_add(1, Relaxed)).filter(|&index| index < count)
}

/// Runs `work` on this thread and `count - 1` others. A real error wins over `Interrupted`.
pub(crate) fn in_parallel(count: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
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

/// What `work` gives for each number below `count`, in order.
pub(crate) fn map_in_parallel<T: Send>(
    workers: usize,
    count: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let results: Vec<Mutex<Option<T>>> = (0..count).map(|_| Mutex::default()).collect();
    in_parallel(workers.min(count), || {
        while let Some(index) = claim(&next, count) {
            *results[index].lock() = Some(work(index)?);
        }
        Ok(())
    })?;
    Ok(results.into_iter().filter_map(Mutex::into_inner).collect())
}

impl<'a> Stage<'a> {
    pub fn new(
        plan: &'a Plan,
        job: &'a Job,
        serial: usize,
        root: usize,
        splits: Arc<dyn Splits>,
    ) -> Self {
        let mut stage = Stage {
            plan,
            job,
            serial,
            root,
            splits,
            steps: vec![root],
            may_stop_early: false,
            started: Instant::now(),
            failed: AtomicBool::new(false),
        };
        let mut produces = vec![false; plan.steps.len()];
        produces[root] = true;
        for (index, step) in plan.steps.iter().enumerate().skip(root + 1) {
            if step.inputs.iter().any(|&input| produces[input]) {
                stage.steps.push(index);
                produces[index] = !step.is_root();
            }
        }
        stage.may_stop_early = stage.steps.iter().all(|&index| {
            let step = &plan.steps[index];
            let passes_on = produces[index] && !step.consumers.is_empty();
            let wanted_whole = step.capture.as_ref().is_some_and(|c| c.is_required());
            let ends_here = |head: &Head| head.ends_run && produces[index];
            step.head.as_ref().map_or(passes_on, ends_here) && !wanted_whole
        });
        stage
    }

    /// The steps whose output is made in this stage.
    pub fn producers(&self) -> impl Iterator<Item = usize> {
        self.steps
            .iter()
            .copied()
            .filter(|&step| step == self.root || !self.plan.steps[step].is_root())
    }

    pub fn is_cancelled(&self) -> bool {
        self.failed.load(Relaxed) || self.job.check().is_err()
    }

    pub fn run(mut self, threads: usize) -> Result<()> {
        self.splits = super::bundles::sized_for(&self);
        let count = self.splits.count();
        let next = self.job.start_stage(self.root, count);
        in_parallel(threads.min(count), || {
            let worker = Worker::new(&self, None);
            let mut outcome = self.attempt(&worker, || {
                worker.set_up();
                while let Some(split) = claim(&next, count) {
                    worker.run_bundle(split);
                    self.job.finish_split();
                }
            });
            for &step in &self.steps {
                if outcome.is_ok() {
                    worker.put_away(step);
                }
                outcome = outcome.and(self.attempt(&worker, || worker.tear_down(step)));
            }
            outcome.map_err(|failure| self.explain(failure))
        })
    }

    fn attempt(&self, worker: &Worker<'_>, work: impl FnOnce()) -> Result<(), Failure> {
        match failure::catch(work) {
            Ok(()) => Ok(()),
            Err(Stop::Enough) => {
                worker.hand_in();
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
        let is_element_wise = matches!(&step.work, Some(Work::ParDo(it)) if !it.gathers());
        if !failure.stop.is_users_fault() || !is_element_wise {
            return failure.stop.into_error(&step.node, None);
        }
        let mut replay = Stage::new(
            self.plan,
            self.job,
            self.serial,
            self.root,
            self.splits.clone(),
        );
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
