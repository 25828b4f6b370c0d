//! What one runner cannot do, though Beam's model allows it.

use super::extension::Engine;
use super::program::{Kind, Program};
use crate::graph::Transform;
use crate::graph::lineage::Ancestry;
use crate::{Error, Result};
use std::path::PathBuf;

/// Dataflow's workers share no folder with this machine. `results` is where collections come back.
pub(super) fn check_files(
    ancestry: &Ancestry,
    results: Option<&PathBuf>,
    engine: &Engine,
) -> Result<()> {
    if *engine != Engine::Dataflow {
        return Ok(());
    }
    if results.is_some_and(|it| !crate::io::is_url(it)) {
        let why = "results come back from Dataflow through the runner's `temp_location`; set it";
        return Err(Error::Invalid(why.into()));
    }
    let mut paths = ancestry
        .steps
        .iter()
        .filter_map(|step| match &step.node.transform {
            Transform::Read(_, source) => source.pattern().map(PathBuf::from),
            Transform::Write(sink) => sink.destination().map(PathBuf::from),
            _ => None,
        });
    match paths.find(|path| !crate::io::is_url(path)) {
        Some(path) => Err(Error::Invalid(format!(
            "Dataflow's workers cannot reach {}, which is on this machine; use a `gs://` URL",
            path.display()
        ))),
        None => Ok(()),
    }
}

pub(super) fn check(program: &Program, engine: &Engine) -> Result<()> {
    for step in &program.steps {
        let why = match (engine, &step.kind) {
            (Engine::Dataflow, Kind::TestStream(_)) => "Dataflow has no test streams",
            _ => continue,
        };
        return Err(Error::Invalid(format!(
            "`{}` cannot run there: {why}",
            step.name
        )));
    }
    Ok(())
}
