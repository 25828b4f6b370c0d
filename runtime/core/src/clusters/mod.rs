//! Starts and finds what runs portable jobs: Flink clusters, Beam's job servers for them, and Prism.

pub(crate) mod api;
mod describe;
mod flink;
mod jars;
mod prism;
mod processes;
mod registry;
pub(crate) mod rest;

use crate::portable::extension::Engine;
use crate::{Error, Result};
use std::path::PathBuf;

/// Where a job is sent.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct JobService {
    /// As `host:port`.
    pub endpoint: String,
    pub dashboard: Option<String>,
    /// Whether the runner's workers are on this machine.
    pub is_local: bool,
    pub slots: Option<u32>,
}

impl JobService {
    fn at(endpoint: &str) -> JobService {
        JobService {
            endpoint: endpoint.to_owned(),
            dashboard: None,
            is_local: rest::is_loopback(endpoint),
            slots: None,
        }
    }
}

/// Starts what is missing, which then serves later jobs too. That can take a minute, and an
/// interrupt ends it.
pub(crate) fn job_service(engine: &Engine) -> Result<JobService> {
    match engine {
        Engine::Portable(endpoint) | Engine::Prism(Some(endpoint)) => Ok(JobService::at(endpoint)),
        Engine::Prism(None) => Ok(JobService::at(&prism::endpoint()?)),
        Engine::Flink(Some(url)) => registry::attach(url)?.job_service(),
        Engine::Flink(None) => registry::default_or_start()?.job_service(),
        Engine::Embedded | Engine::Dataflow => {
            Err(Error::Invalid("this runner has no job service".into()))
        }
    }
}

/// A folder among the caches that `beamcell uninstall` removes. It refuses to while a file
/// `name/*/lock` is locked.
fn cache_folder(name: &str) -> Result<PathBuf> {
    let usual = || Some(dirs::cache_dir()?.join("beamcell"));
    let homeless = || Error::Io("there is no home folder; set BEAMCELL_HOME".into());
    let home = path_in("BEAMCELL_HOME")
        .or_else(usual)
        .ok_or_else(homeless)?;
    Ok(home.join("beamcell-cache").join(name))
}

/// The absolute path that an environment variable names.
fn path_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}
