//! The driver's side: lowers a job, makes its binary, tries that, and submits it.

use super::extension::{Engine, PORTABLE, Submission};
use super::lower::lower;
use super::spec::{self, Facts, Spec};
use super::write::{Hidden, Target};
use super::{Job, Runner, Workers, attached, worker};
use crate::cache::Cached;
use crate::clusters::{self, JobService};
use crate::display::frontend;
use crate::edits::Origin;
use crate::graph::lineage::Ancestry;
use crate::graph::{GRAPH, NodeId, Transform};
use crate::streams::source::Stream;
use crate::{Error, Metrics, Result, options};
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempPath;

/// Its boot program runs any binary that is staged for it.
const GO_IMAGE: &str = "apache/beam_go_sdk:2.77.0";

/// What a job's binary is made of.
#[doc(hidden)]
pub struct WorkerParts {
    pub executable: PathBuf,
    /// The files to attach to it, by name.
    pub files: Vec<(String, PathBuf)>,
}

pub(crate) struct Launched {
    pub job: Job,
    targets: Vec<Target>,
    _results: Vec<Hidden>,
}

/// `rows` is for collections, and says how many of each are wanted. Without it the nodes are sinks.
pub(crate) fn launch(nodes: &[NodeId], runner: &Runner, rows: Option<usize>) -> Result<Launched> {
    let (portable, mut settings) = (PORTABLE.get()?, runner.0.clone());
    portable.check(&settings)?;
    let graph = GRAPH.lock();
    let ancestry = Ancestry::of(&graph, nodes)?;
    drop(graph);
    let origins = ancestry.steps.iter().map(|step| step.node.origin).collect();
    let (id, own) = (
        format!("beamcell-{:016x}", fastrand::u64(..)),
        options::settings(),
    );
    let root = settings.options.get("temp_location").map(PathBuf::from);
    let results = root
        .unwrap_or(own.cache_root.join("beamcell-results"))
        .join(&id);
    super::reach::check(&ancestry, rows.map(|_| &results), &settings.engine)?;
    let mut spec = Spec {
        targets: ancestry
            .targets
            .iter()
            .map(|&it| ancestry.steps[it].node.place())
            .collect(),
        results: rows.map(|rows| (results, rows)),
        parallelism: settings.parallelism.map_or(own.workers, |it| it as usize),
        folder: std::env::current_dir().unwrap_or_default(),
        device: own.device,
        facts: Vec::new(),
        outline: Vec::new(),
        carried: Default::default(),
        id,
    };
    let uses_brokers = ancestry
        .steps
        .iter()
        .any(|step| match &step.node.transform {
            Transform::Stream(_, Stream::Live(live)) => live.is_broker,
            Transform::Write(sink) => sink.destination().is_none(),
            _ => false,
        });
    let uses_sql = ancestry
        .steps
        .iter()
        .any(|it| matches!(it.node.transform, Transform::Sql(_)));
    let mut facts = Facts::Found(Vec::new());
    let (program, targets) = lower(ancestry, &spec, &mut facts)?;
    if let Facts::Found(facts) = facts {
        (spec.facts, spec.outline) = (facts, program.outline());
    }
    let hidden = targets
        .iter()
        .map(Hidden::make)
        .collect::<Result<Vec<_>>>()?;
    let uses_files = crate::extension::FILES.is_loaded()
        || targets.iter().any(|it| crate::io::is_url(&it.folder))
        || spec
            .outline
            .iter()
            .any(|it| it.contains("write_parquet") || it.contains("://"));
    let libraries = [
        ("portable", true),
        ("sql", uses_sql),
        ("connectors", uses_brokers),
        ("files", uses_files),
    ];
    let libraries: Vec<&str> = libraries.iter().filter(|it| it.1).map(|it| it.0).collect();

    let needs_binary = settings.workers != Some(Workers::Loopback);
    let binary = needs_binary
        .then(|| make_binary(&mut spec, origins, &libraries))
        .transpose()?;
    let service = match &settings.engine {
        Engine::Dataflow => None,
        engine => Some(clusters::job_service(engine)?),
    };
    let is_local = service.as_ref().is_some_and(|it: &JobService| it.is_local);
    let usual = if is_local {
        Workers::Process
    } else {
        Workers::Container(GO_IMAGE.into())
    };
    let workers = settings.workers.get_or_insert(usual).clone();
    let name = settings.job_name.get_or_insert(spec.id).clone();
    crate::engine::interrupt::check_interrupt()?;
    let submitted = portable.submit(Submission {
        program: Arc::new(program),
        binary: binary.as_deref(),
        settings,
        service,
        workers,
    })?;
    let (for_job, for_results) = match rows {
        None => (hidden, Vec::new()),
        Some(_) => (Vec::new(), hidden),
    };
    Ok(Launched {
        job: Job::watch(name, submitted, Box::new((binary, for_job))),
        targets,
        _results: for_results,
    })
}

impl Launched {
    /// Waits for the end. An interrupt cancels the job.
    pub fn finish(&self) -> Result<Metrics> {
        let outcome = self.job.wait();
        if outcome.as_ref().is_err_and(|it| *it == Error::Interrupted) {
            self.job.cancel_soon();
        }
        outcome
    }

    pub fn results(&self) -> Result<Vec<Cached>> {
        let tallies = self.finish()?.into_tallies();
        let result = |(number, target): (usize, &Target)| {
            let tallies = tallies.clone();
            Ok(Cached {
                tallies,
                ..target.result(number)?
            })
        };
        self.targets.iter().enumerate().map(result).collect()
    }
}

fn make_binary(spec: &mut Spec, origins: Vec<Origin>, libraries: &[&str]) -> Result<TempPath> {
    let parts = match frontend().worker_parts(&origins, libraries)? {
        Some(parts) => parts,
        None => {
            spec.carried = worker::carried_values()?;
            WorkerParts {
                executable: std::env::current_exe()
                    .map_err(Error::io("find", "this program".as_ref()))?,
                files: Vec::new(),
            }
        }
    };
    let (folder, encoded) = (options::settings().spill_dir, spec::encode(&*spec)?);
    let write = |folder: &Path| -> std::io::Result<TempPath> {
        let mut binary = tempfile::Builder::new()
            .prefix("job-")
            .tempfile_in(folder)?;
        let file = binary.as_file_mut();
        std::io::copy(&mut File::open(&parts.executable)?, file)?;
        for (name, path) in &parts.files {
            attached::append(file, name, &mut File::open(path)?)?;
        }
        attached::append(file, spec::NAME, &mut &encoded[..])?;
        // It holds the values that steps capture, which may be secrets.
        file.set_permissions(Permissions::from_mode(0o700))?;
        Ok(binary.into_temp_path())
    };
    let binary = write(&folder).map_err(Error::io("write the job's binary to", &folder))?;
    worker::try_out(&binary)?;
    Ok(binary)
}
