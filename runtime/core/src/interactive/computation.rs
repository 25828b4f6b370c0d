//! Collections that are computed in the background.

use crate::display::{Progress, ProgressLine};
use crate::engine::interrupt::TICK;
use crate::engine::job::Job;
use crate::engine::plan::Need;
use crate::{Error, Query, Result};
use std::sync::Arc;
use std::time::Duration;

/// A run in the background, from [`compute`](super::ib::compute). It goes on if this is dropped.
#[derive(Clone)]
pub struct Computation(Arc<Job>);

impl Computation {
    pub(super) fn start(query: &Query) -> Result<Computation> {
        query.refuse_stale()?;
        let job = query.start(Need::Cache)?;
        let mut line = ProgressLine::new(&query.title(), Duration::ZERO);
        line.update(|| job.progress());
        let computation = Computation(job.clone());
        std::thread::spawn(move || {
            let outcome = loop {
                match job.wait_for(TICK) {
                    Some(outcome) => break outcome,
                    None => line.update(|| job.progress()),
                }
            };
            // From here on the data is the cache's, to spill or drop.
            job.take_answers();
            line.finish(&match outcome {
                Ok(()) => format!("computed in {:.1} s", job.progress().elapsed.as_secs_f64()),
                Err(Error::Interrupted) => "cancelled".into(),
                Err(error) => format!("failed: {error}"),
            });
        });
        Ok(computation)
    }

    /// Waits for the end. An interrupt ends the wait, and not the run.
    pub fn wait(&self) -> Result<()> {
        self.0.wait(|| {})
    }

    /// Stops the run. What it has already completed stays cached.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether it has ended, with a result or without.
    pub fn is_done(&self) -> bool {
        self.0.wait_for(Duration::ZERO).is_some()
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.0.progress()
    }
}

impl std::fmt::Debug for Computation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.wait_for(Duration::ZERO) {
            None => f.write_str("Computation(running)"),
            Some(Ok(())) => f.write_str("Computation(done)"),
            Some(Err(Error::Interrupted)) => f.write_str("Computation(cancelled)"),
            Some(Err(error)) => write!(f, "Computation(failed: {error})"),
        }
    }
}
