//! Beam's portable runners: a job's translation and submission, and the worker that serves its bundles.

mod client;
mod confine;
mod dataflow;
mod flink;
mod grpc;
mod limits;
mod metrics;
mod options;
mod rest;
mod staging;
mod translate;
mod values;
mod windows;
mod worker;

use beamcell::extension::portable::{
    Engine, PORTABLE, Portable, Program, RunnerSettings, Submission, Submitted, Workers,
};
use beamcell::{Error, Result};
use std::sync::Arc;

struct Runners;

/// Lets pipelines run on Beam's runners. A notebook does this by itself.
pub fn register() {
    PORTABLE.register(&Runners);
    rest::register();
}

impl Portable for Runners {
    fn check(&self, settings: &RunnerSettings) -> Result<()> {
        match settings.engine {
            Engine::Dataflow => dataflow::check(settings),
            _ => Ok(()),
        }
    }

    fn submit(&self, submission: Submission<'_>) -> Result<Box<dyn Submitted>> {
        limits::check(&submission)?;
        if let Some(service) = &submission.service {
            return client::submit(&submission, service);
        }
        let (Some(binary), Workers::Container(_)) = (submission.binary, &submission.workers) else {
            return Err(Error::Invalid(
                "Dataflow's workers run in containers".into(),
            ));
        };
        let Submission {
            program, settings, ..
        } = &submission;
        let pipeline = translate::pipeline(program, translate::environment(&submission, None))?;
        let is_streaming = settings.streaming || program.is_streaming;
        dataflow::submit(
            settings,
            pipeline,
            &options::of(&submission),
            is_streaming,
            binary,
        )
    }

    fn confine_thread(&self) -> Result<()> {
        confine::this_thread()
    }

    fn serve(&self, program: Result<Arc<Program>>) -> Result<()> {
        worker::boot(program)
    }
}
