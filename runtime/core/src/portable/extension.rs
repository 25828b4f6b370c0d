//! What the `portable` library adds: it speaks Beam's protocols, to submit jobs and to work on them.

pub use super::bundle::{Bundle, Channel, Fused, Outcome, Processor};
pub use super::datum::Datum;
pub use super::job::JobState;
pub use super::program::{Form, Kind, Program, Scripted, Step, Strategy, Windows};
pub use super::read::Claims;
pub use super::runner::{Engine, RunnerSettings, Workers};
pub use super::state::{Alarm, Setting};
pub use super::stream::Residual;
pub use super::worker::FORBIDDEN;
pub use crate::clusters::JobService;
pub use crate::metrics::Reported;
pub use crate::windows::TriggerKind;

use crate::extension::Library;
use crate::{Metrics, Result};
use std::path::Path;
use std::sync::Arc;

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

pub static PORTABLE: Library<dyn Portable> = Library::new("portable", "Beam's runners");

pub trait Portable: Sync {
    /// Refuses bad settings, before anything is built or written for them.
    fn check(&self, settings: &RunnerSettings) -> Result<()>;
    fn submit(&self, submission: Submission<'_>) -> Result<Box<dyn Submitted>>;
    /// From now on, if this thread opens a file, a socket, a thread or a process, the process exits
    /// with [`FORBIDDEN`].
    fn confine_thread(&self) -> Result<()>;
    /// Works for the runner that the command line names, until that hangs up. Without a program, each
    /// bundle fails with the reason.
    fn serve(&self, program: Result<Arc<Program>>) -> Result<()>;
}

pub struct Submission<'a> {
    pub program: Arc<Program>,
    /// They have a job's name.
    pub settings: RunnerSettings,
    /// `None` for Dataflow.
    pub service: Option<JobService>,
    pub workers: Workers,
    /// `None` for loopback workers.
    pub binary: Option<&'a Path>,
}
