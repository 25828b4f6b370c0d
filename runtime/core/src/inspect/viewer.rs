//! Gets a collection's data for a table or a chart: from the cache, or from a run in the background.
//!
//! A viewer asks again and again while its run goes on. The run of one that stops asking is cancelled.

use super::{PROCESS, hex};
use crate::cache::{self, Cached};
use crate::engine::job::{Job, Request};
use crate::engine::plan::Need;
use crate::graph::lineage::{Ancestry, Lineage};
use crate::graph::{GRAPH, NodeId, Transform};
use crate::interactive::tabulate::remarks;
use crate::streams::timeline::Wish;
use crate::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

/// How many first rows a preview keeps, and how many last rows a running stream shows.
const HEAD: usize = 1000;
/// A browser wakes a hidden page about once a minute.
const LEASE: Duration = Duration::from_secs(90);
/// A run that ends this soon is answered with its result.
const QUICK: Duration = Duration::from_millis(40);

/// A collection, and who is looking at it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Subject {
    viewer: String,
    process: String,
    step: String,
    /// For a cell's output: the state of the files and recordings that it was made from.
    input: Option<String>,
    /// How much of a recording to read.
    duration: Option<Duration>,
    #[serde(default)]
    pub window_info: bool,
    /// Stops the viewer's run, and starts none.
    #[serde(default)]
    stop: bool,
    /// A run that failed or was stopped starts again only under a new number.
    #[serde(default)]
    attempt: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum State {
    Ready,
    Running,
    /// A stream is being followed.
    Live,
    Stopped,
    Failed,
    /// A stream that has no recording. Looking at it never starts one.
    Unrecorded,
    /// The input is not what the output was made from.
    Changed,
    #[default]
    Gone,
}

#[derive(Default, Serialize)]
pub(super) struct Status {
    pub state: State,
    stale: Option<String>,
    /// How far the run has come, or why it failed.
    detail: Option<String>,
    remarks: Vec<String>,
}

struct Run {
    key: (Lineage, u64),
    wants_all: bool,
    job: Arc<Job>,
    result: Option<Cached>,
    asked: Instant,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.job.cancel();
    }
}

static RUNS: Mutex<BTreeMap<String, Run>> = Mutex::new(BTreeMap::new());

struct Found {
    request: Request,
    lineage: Lineage,
    is_stream: bool,
}

/// Finds the step as it now stands, or else says in `status` why there is nothing to show.
fn find(subject: &Subject, status: &mut Status) -> Result<Option<Found>> {
    let graph = GRAPH.lock();
    let all: Vec<NodeId> = graph.nodes().map(|node| node.id).collect();
    let mut steps = Ancestry::of(&graph, &all)?.steps.into_iter();
    let step = steps.rfind(|step| hex(step.lineage.steps) == subject.step);
    let Some(step) = step.filter(|_| subject.process == *PROCESS) else {
        return Ok(None);
    };
    if let Transform::Write(_) | Transform::View(_) = step.node.transform {
        return Err(Error::Invalid("this step has no rows of its own".into()));
    }
    status.stale = graph.staleness(&[step.node.id]);
    let mut ancestry = Ancestry::of(&graph, &[step.node.id])?;
    let mut streams = Wish::new(&graph, &ancestry, false, subject.duration)?;
    drop(graph);

    streams.is_onlooker = true;
    if !streams.has_recording() {
        status.state = State::Unrecorded;
        return Ok(None);
    }
    let opened = ancestry.open(1);
    let lineage = ancestry.steps[ancestry.targets[0]].lineage;
    if (subject.input.as_ref()).is_some_and(|input| *input != hex(lineage.files)) {
        status.state = State::Changed;
        return Ok(None);
    }
    opened?;
    Ok(Some(Found {
        lineage,
        is_stream: step.shape?.is_stream,
        request: Request {
            ancestry,
            need: Need::Follow(HEAD),
            keep: true,
            streams,
        },
    }))
}

impl Found {
    /// What the cache has, if that is the whole or holds the first rows that are wanted.
    fn cached(&self, first_rows: Option<usize>) -> Option<Cached> {
        let has_first = |it: &Cached| first_rows.is_some_and(|rows| rows <= it.data.len());
        cache::get(self.lineage)
            .filter(|it| it.stream.is_none() || self.request.streams.wants_all())
            .filter(|it| it.is_whole() || has_first(it) && !it.is_latest)
    }
}

/// The whole collection, if that takes no run.
pub(super) fn cached(subject: &Subject) -> Result<Option<Cached>> {
    Ok(find(subject, &mut Status::default())?.and_then(|found| found.cached(None)))
}

/// What there is to show now. `first_rows` says that no more than these are needed.
pub(super) fn look(
    subject: &Subject,
    first_rows: Option<usize>,
) -> Result<(Status, Option<Cached>)> {
    let mut status = Status::default();
    let result = match find(subject, &mut status)? {
        Some(found) => match found.cached(first_rows) {
            Some(cached) => {
                close(&subject.viewer);
                status.state = State::Ready;
                Some(cached)
            }
            None => run(subject, found, first_rows, &mut status),
        },
        None => {
            close(&subject.viewer);
            None
        }
    };
    status.remarks = result.as_ref().map(remarks).unwrap_or_default();
    Ok((status, result))
}

fn run(
    subject: &Subject,
    mut found: Found,
    first_rows: Option<usize>,
    status: &mut Status,
) -> Option<Cached> {
    let key = (found.lineage, subject.attempt);
    let wants_all = found.is_stream || first_rows.is_none_or(|rows| rows > HEAD);
    let mut runs = RUNS.lock();
    let earlier = runs.remove(&subject.viewer);
    let earlier = earlier.filter(|run| run.key == key && run.wants_all >= wants_all);
    let mut run = match earlier {
        Some(run) => run,
        None if subject.stop => {
            status.state = State::Stopped;
            return None;
        }
        None => {
            if !wants_all {
                found.request.need = Need::Preview(HEAD);
            }
            start_reaper();
            let job = Job::start(found.request);
            job.wait_for(QUICK);
            Run {
                key,
                wants_all,
                job,
                result: None,
                asked: Instant::now(),
            }
        }
    };
    run.asked = Instant::now();
    let result = run.poll(subject.stop, status);
    runs.insert(subject.viewer.clone(), run);
    result
}

impl Run {
    fn poll(&mut self, stop: bool, status: &mut Status) -> Option<Cached> {
        let so_far = |job: &Job, how| Some(job.answers_so_far(how)?.pop()?.result);
        status.state = match self.job.wait_for(Duration::ZERO) {
            Some(Ok(())) => {
                let answer = self.job.take_answers().pop();
                self.result = answer.map(|it| it.result).or(self.result.take());
                State::Ready
            }
            Some(Err(Error::Interrupted)) => State::Stopped,
            Some(Err(error)) => {
                (self.result, status.detail) = (None, Some(error.to_string()));
                State::Failed
            }
            None if self.job.is_cancelled() => State::Stopped,
            None if stop => {
                self.result = so_far(&self.job, "stopped");
                self.job.cancel();
                State::Stopped
            }
            None => {
                self.result = so_far(&self.job, "running");
                status.detail = Some(self.job.progress().to_string());
                self.result.as_ref().map_or(State::Running, |_| State::Live)
            }
        };
        self.result.clone()
    }
}

pub(super) fn close(viewer: &str) {
    let _dropped_outside_the_lock = RUNS.lock().remove(viewer);
}

fn start_reaper() {
    static STARTED: Once = Once::new();
    let reap = || {
        loop {
            std::thread::sleep(LEASE / 9);
            let mut runs = RUNS.lock();
            let expired = runs.extract_if(.., |_, run| run.asked.elapsed() > LEASE);
            let expired: Vec<_> = expired.collect();
            drop(runs);
            // This runs the elements' own `Drop`.
            let _ = crate::engine::failure::catch(|| drop(expired));
        }
    };
    STARTED.call_once(|| drop(std::thread::spawn(reap)));
}
