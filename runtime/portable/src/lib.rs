//! Beam's portable runners: a job's translation and submission, and the worker that serves its bundles.

mod client;
mod confine;
mod flink;
mod grpc;
mod metrics;
mod options;
mod rest;
mod staging;
mod translate;
mod values;
mod windows;
mod worker;

use beamcell::Result;
use beamcell::extension::portable::{PORTABLE, Portable, Program, Submission, Submitted};
use std::sync::Arc;

struct Runners;

/// Lets pipelines run on Beam's runners. A notebook does this by itself.
pub fn register() {
    PORTABLE.register(&Runners);
    rest::register();
}

impl Portable for Runners {
    fn submit(&self, submission: Submission<'_>) -> Result<Box<dyn Submitted>> {
        let Some(service) = &submission.service else {
            return Err(beamcell::Error::Invalid("DATAFLOW".into()));
        };
        client::submit(&submission, service)
    }

    fn confine_thread(&self) -> Result<()> {
        confine::this_thread()
    }

    fn serve(&self, program: Result<Arc<Program>>) -> Result<()> {
        worker::boot(program)
    }
}
