//! A run on its own thread, which others watch, wait for or cancel.

use super::delivery::Delivery;
use super::failure::{self, Stop};
use super::interrupt::{TICK, check_interrupt};
use super::plan::{Need, Plan};
use super::schedule::run_plan;
use super::stage::STACK_BYTES;
use super::streams::Streams;
use crate::cache::{Cached, StreamState};
use crate::display::Progress;
use crate::graph::lineage::{Ancestry, Lineage};
use crate::streams::timeline::Wish;
use crate::{Error, Result, options};
use parking_lot::{Condvar, Mutex};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(crate) struct Request {
    pub ancestry: Ancestry,
    pub need: Need,
    /// Whether results go to the cache.
    pub keep: bool,
    pub streams: Wish,
}

/// What a run gives for one target.
#[derive(Clone)]
pub(crate) struct Answer {
    pub result: Cached,
    pub lineage: Lineage,
    pub from_cache: bool,
}

pub(crate) struct Job {
    started: Instant,
    /// The steps that lead to each target.
    targets: Vec<u128>,
    /// `Some` if no cell asked for it, with the recording that it reads, if any.
    onlooker: Option<Option<PathBuf>>,
    cancelled: AtomicBool,
    splits_done: AtomicUsize,
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    plan: Option<Arc<Plan>>,
    /// The running stage's root, and how many splits it has.
    stage: Option<(usize, usize)>,
    waiting_for: Option<Arc<Job>>,
    /// What has to be said of its recordings, once they are open.
    notes: Option<Vec<String>>,
    outcome: Option<Result<Vec<Answer>>>,
    took: Option<Duration>,
}

static RUNNING: Mutex<Vec<Arc<Job>>> = Mutex::new(Vec::new());

/// Waits for cancelled runs to end, and says whether they all did. One that has not is inside a
/// closure that has not returned.
pub fn settle(timeout: Duration) -> bool {
    let deadline = Instant::now() + timeout;
    let running = RUNNING.lock().clone();
    let own = running.iter().filter(|job| job.onlooker.is_none());
    own.filter(|job| job.is_cancelled()).all(|job| {
        job.wait_for(deadline.saturating_duration_since(Instant::now()))
            .is_some()
    })
}

/// Cancels the runs none of whose targets is among `lineages`.
pub(crate) fn cancel_unless(lineages: &HashSet<u128>) {
    for job in RUNNING.lock().iter() {
        if !job.targets.iter().any(|target| lineages.contains(target)) {
            job.cancel();
        }
    }
}

/// Cancels the runs that read this recording for an inspector.
pub(crate) fn cancel_onlookers(recording: &Path) {
    let (running, reads_it) = (RUNNING.lock(), Some(Some(recording.to_owned())));
    let reading = running.iter().filter(|job| job.onlooker == reads_it);
    reading.for_each(|job| job.cancel());
}

pub(super) fn running_plans() -> Vec<Arc<Plan>> {
    let running = RUNNING.lock();
    let plans = running.iter().map(|job| job.state.lock().plan.clone());
    plans.flatten().collect()
}

/// Whether a run is computing the collection.
pub(crate) fn is_running(lineage: Lineage) -> bool {
    RUNNING
        .lock()
        .iter()
        .any(|job| job.computes(lineage, false))
}

impl Job {
    pub fn start(request: Request) -> Arc<Job> {
        let ancestry = &request.ancestry;
        let targets = ancestry.targets.iter();
        let job = Arc::new(Job {
            started: Instant::now(),
            targets: targets.map(|&i| ancestry.steps[i].lineage.steps).collect(),
            onlooker: (request.streams.is_onlooker).then(|| request.streams.recording_path()),
            cancelled: AtomicBool::new(false),
            splits_done: AtomicUsize::new(0),
            state: Mutex::default(),
            finished: Condvar::new(),
        });
        RUNNING.lock().push(job.clone());
        let run = {
            let job = job.clone();
            move || match failure::catch(|| job.run(request)) {
                Ok(outcome) => job.finish(outcome),
                Err(Stop::Failed(error)) => job.finish(Err(error)),
                Err(_) => job.finish(Err(Error::Interrupted)),
            }
        };
        let thread = std::thread::Builder::new().name("beamcell worker".into());
        if let Err(error) = thread.stack_size(STACK_BYTES).spawn(run) {
            job.finish(Err(Error::Io(format!("cannot start a thread: {error}"))));
        }
        job
    }

    fn run(self: &Arc<Job>, mut request: Request) -> Result<Vec<Answer>> {
        if request.need == Need::Plan {
            return self.plan(&mut request).map(|_| Vec::new());
        }
        // The recording has to be there for the lineage. A live source waits for its sinks.
        let is_live = request.streams.is_live;
        let recorded = (!is_live).then(|| request.streams.open()).transpose()?;
        let plan = loop {
            let plan = Arc::new(self.plan(&mut request)?);
            let Some(other) = self.adopt(&plan, request.keep) else {
                break plan;
            };
            while other.wait_for(TICK).is_none() {
                self.check()?;
            }
        };
        Delivery::new(&plan).check()?;
        let timeline = recorded.map_or_else(|| request.streams.open(), Ok)?;
        let streams = Streams::new(&plan, timeline, request.streams.duration)?;
        self.state.lock().notes = Some(streams.notes());
        run_plan(&plan, self, &request, streams)?;
        let answer = |&target: &usize| {
            let step = &plan.steps[target];
            Answer {
                result: step.result.get().expect("the target has run").clone(),
                lineage: step.lineage,
                from_cache: plan.is_from_cache(target),
            }
        };
        Ok(plan.targets.iter().map(answer).collect())
    }

    fn plan(&self, request: &mut Request) -> Result<Plan> {
        let settings = options::settings();
        request.ancestry.open(settings.workers)?;
        let expanded = crate::sql::expand(&request.ancestry, &|it| self.compute(it), None)?;
        let ancestry = expanded.as_ref().unwrap_or(&request.ancestry);
        Plan::new(request, ancestry, settings)
    }

    /// Computes a bounded collection that a query has to see before it can be planned.
    fn compute(&self, ancestry: Ancestry) -> Result<Cached> {
        let request = Request {
            ancestry,
            need: Need::Cache,
            keep: true,
            streams: Wish::default(),
        };
        let plan = Arc::new(Plan::new(&request, &request.ancestry, options::settings())?);
        self.state.lock().plan = Some(plan.clone());
        let outcome = run_plan(&plan, self, &request, Streams::new(&plan, None, None)?);
        super::figures::note(&plan);
        *self.state.lock() = State::default();
        let result = outcome.map(|()| plan.steps[plan.targets[0]].result.get().cloned())?;
        Ok(result.expect("the target has run"))
    }

    /// Makes `plan` this job's, unless an earlier job will cache part of it: then gives that job.
    fn adopt(self: &Arc<Job>, plan: &Arc<Plan>, share: bool) -> Option<Arc<Job>> {
        let running = RUNNING.lock();
        let mut earlier = running.iter().take_while(|job| !Arc::ptr_eq(job, self));
        let shared = |job: &&Arc<Job>| {
            // A run on a stream may take as long as the stream does.
            let wanted = |step: &super::plan::Step| {
                !step.shape.is_recorded && job.computes(step.lineage, true)
            };
            share && job.check().is_ok() && plan.computes().any(wanted)
        };
        let other = earlier.find(shared).cloned();
        let mut state = self.state.lock();
        state.plan = other.is_none().then(|| plan.clone());
        state.waiting_for = other.clone();
        other
    }

    /// With `as_target`, only if the collection is one that this job was asked for.
    fn computes(&self, lineage: Lineage, as_target: bool) -> bool {
        if self.targets.contains(&lineage.steps) {
            return true;
        }
        let plan = self.state.lock().plan.clone().filter(|_| !as_target);
        plan.is_some_and(|plan| plan.computes().any(|step| step.lineage == lineage))
    }

    fn finish(self: &Arc<Job>, outcome: Result<Vec<Answer>>) {
        // Dropping the plan removes what a failed sink wrote, which has to be done by the time
        // that the caller hears of the failure.
        let plan = self.state.lock().plan.take();
        plan.as_deref().inspect(|plan| super::figures::note(plan));
        drop(plan);
        crate::cache::make_room(0);
        RUNNING.lock().retain(|job| !Arc::ptr_eq(job, self));
        *self.state.lock() = State {
            outcome: Some(outcome),
            took: Some(self.started.elapsed()),
            ..State::default()
        };
        self.finished.notify_all();
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// Gives the counter from which the stage's workers claim splits.
    pub(super) fn start_stage(&self, root: usize, splits: usize) -> AtomicUsize {
        self.state.lock().stage = Some((root, splits));
        self.splits_done.store(0, Relaxed);
        AtomicUsize::new(0)
    }

    pub(super) fn finish_split(&self) {
        self.splits_done.fetch_add(1, Relaxed);
    }

    /// Whether the run succeeded, if it ends in time.
    pub fn wait_for(&self, timeout: Duration) -> Option<Result<()>> {
        let mut state = self.state.lock();
        if state.outcome.is_none() {
            self.finished.wait_for(&mut state, timeout);
        }
        let outcome = state.outcome.as_ref()?;
        Some(outcome.as_ref().map(drop).map_err(Error::clone))
    }

    /// Waits for the end or an interrupt, calling `tick` now and then.
    pub fn wait(&self, mut tick: impl FnMut()) -> Result<()> {
        loop {
            check_interrupt()?;
            match self.wait_for(TICK) {
                Some(outcome) => return outcome,
                None => tick(),
            }
        }
    }

    /// The answers of a run that succeeded. They can be taken once.
    pub fn take_answers(&self) -> Vec<Answer> {
        match &mut self.state.lock().outcome {
            Some(Ok(answers)) => std::mem::take(answers),
            _ => Vec::new(),
        }
    }

    /// What a run on recorded streams has for each target so far. `status` says how it stands.
    pub fn answers_so_far(&self, status: &str) -> Option<Vec<Answer>> {
        let state = self.state.lock();
        let (plan, notes) = state.plan.clone().zip(state.notes.clone())?;
        drop(state);
        let answer = |&target: &usize| {
            let step = &plan.steps[target];
            let so_far = || {
                let mut result = plan.result(target, Arc::new(step.head.as_ref()?.copy()));
                result.cut_short = true;
                result.stream = Some(Arc::new(StreamState {
                    status: status.into(),
                    notes: notes.clone(),
                    complete_rows: u64::MAX,
                }));
                step.shape.is_stream.then_some(result)
            };
            Some(Answer {
                result: step.result.get().cloned().or_else(so_far)?,
                lineage: step.lineage,
                from_cache: step.from_cache,
            })
        };
        let is_recorded = plan
            .steps
            .iter()
            .any(|it| it.work.is_some() && it.shape.is_recorded);
        is_recorded.then(|| plan.targets.iter().map(answer).collect())?
    }

    pub fn progress(&self) -> Progress {
        let state = self.state.lock();
        if let Some(other) = state.waiting_for.clone() {
            drop(state);
            return other.progress();
        }
        let mut progress = Progress {
            elapsed: state.took.unwrap_or_else(|| self.started.elapsed()),
            fraction: if state.took.is_some() { 1.0 } else { 0.0 },
            ..Progress::default()
        };
        if let (Some(plan), Some((root, splits))) = (&state.plan, state.stage) {
            progress.stage = plan.steps[root].node.title();
            progress.is_stream = plan.steps[root].shape.is_stream;
            progress.rows = plan.steps[root].rows.load(Relaxed);
            progress.fraction = self.splits_done.load(Relaxed) as f64 / splits.max(1) as f64;
        }
        progress
    }
}
