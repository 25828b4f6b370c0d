//! Whether a runner's workers can reach a job's files.

use super::extension::Engine;
use crate::graph::Transform;
use crate::graph::lineage::Ancestry;
use crate::io::is_url;
use crate::{Error, Result};
use std::path::PathBuf;

/// Dataflow's share no folder with this machine. `results` is where collections come back.
pub(super) fn check(ancestry: &Ancestry, results: Option<&PathBuf>, engine: &Engine) -> Result<()> {
    if *engine != Engine::Dataflow {
        return Ok(());
    }
    if results.is_some_and(|it| !is_url(it)) {
        let why = "results come back from Dataflow through the runner's `temp_location`; set it";
        return Err(Error::Invalid(why.into()));
    }
    let path = |transform: &Transform| match transform {
        Transform::Read(_, source) => source.pattern().map(PathBuf::from),
        Transform::Write(sink) => sink.destination().map(PathBuf::from),
        _ => None,
    };
    let transforms = ancestry.steps.iter().map(|step| &step.node.transform);
    match transforms.filter_map(path).find(|path| !is_url(path)) {
        Some(path) => Err(Error::Invalid(format!(
            "Dataflow's workers cannot reach {}, which is on this machine; use a `gs://` URL",
            path.display()
        ))),
        None => Ok(()),
    }
}
