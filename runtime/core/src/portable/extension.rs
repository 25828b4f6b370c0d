//! What the `portable` library adds: it speaks Beam's protocols, to submit jobs and to work on them.

pub use super::runner::{Engine, RunnerSettings, Workers};

use crate::{Metrics, Result};
use std::fmt;

/// How a job stands on its runner.
#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    Starting,
    Running,
    Done,
    Cancelled,
    /// With the cause.
    Failed(String),
}

impl JobState {
    pub fn has_ended(&self) -> bool {
        !matches!(self, JobState::Starting | JobState::Running)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            JobState::Starting => "starting",
            JobState::Running => "running",
            JobState::Done => "done",
            JobState::Cancelled => "cancelled",
            JobState::Failed(_) => "failed",
        })
    }
}

/// A job that a runner has taken. Any call may wait for the runner, for a few seconds at most.
pub trait Submitted: Send + Sync {
    /// An error says only that the runner could not be asked.
    fn state(&self) -> Result<JobState>;
    fn cancel(&self) -> Result<()>;
    fn metrics(&self) -> Result<Metrics>;
    /// The runner's messages so far.
    fn logs(&self) -> Result<Vec<String>>;
    fn dashboard(&self) -> Option<String>;
}
