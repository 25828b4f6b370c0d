//! Starts Flink clusters on this machine, and attaches to others.
//!
//! ```no_run
//! # use beamcell::prelude::*;
//! let cluster = ib::clusters::local().task_managers(2).slots(2).start()?;
//! let runner = cluster.runner().parallelism(4);
//! ib::clusters::cleanup(&cluster);
//! # Ok::<(), beamcell::Error>(())
//! ```

use super::{registry, rest};
use crate::display::{Output, Render};
use crate::{Error, Result, Runner};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;

pub use super::describe::{Description, Descriptions};

/// Names a cluster. It is plain data: dropping it stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub(super) url: String,
}

impl Cluster {
    /// Of its REST interface and its dashboard.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A runner that sends jobs to it.
    pub fn runner(&self) -> Runner {
        Runner::flink_at(&self.url)
    }

    /// The `host:port` of Beam's job server for it, which other SDKs can use too. Starts it if need be.
    pub fn job_endpoint(&self) -> Result<String> {
        Ok(registry::get(&self.url)?.job_service()?.endpoint)
    }

    /// How it stands now. Fails once it is cleaned up.
    pub fn describe(&self) -> Result<Description> {
        Ok(Description::of(&*registry::get(&self.url)?))
    }
}

impl Render for Cluster {
    fn render(&self, name: &str) -> Result<Output> {
        self.describe()?.render(name)
    }
}

/// The settings of a Flink on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct LocalFlink {
    pub(super) name: String,
    pub(super) task_managers: u32,
    pub(super) slots: u32,
    memory_mb: Option<u32>,
}

impl LocalFlink {
    /// The default is `local`. There is one cluster for each name.
    pub fn name(self, name: impl Into<String>) -> LocalFlink {
        let name = name.into();
        LocalFlink { name, ..self }
    }

    /// How many task managers, each a process. The default is 2.
    pub fn task_managers(mut self, count: u32) -> LocalFlink {
        self.task_managers = count;
        self
    }

    /// Of each task manager. The default shares this machine's cores between two.
    pub fn slots(self, slots: u32) -> LocalFlink {
        LocalFlink { slots, ..self }
    }

    /// Of each task manager, not counting the JVM's own or the workers'. The default is 256 for
    /// each slot, and at least 1,024.
    pub fn memory_mb(self, megabytes: u32) -> LocalFlink {
        let memory_mb = Some(megabytes);
        LocalFlink { memory_mb, ..self }
    }

    pub(super) fn memory(&self) -> u32 {
        (self.memory_mb).unwrap_or(self.slots.max(4).saturating_mul(256))
    }

    /// Returns once every task manager has registered. A cluster of this name is kept if it has these
    /// settings, and is otherwise replaced, unless it has running jobs.
    pub fn start(self) -> Result<Cluster> {
        let limits = [
            ("task_managers", self.task_managers, 1..=64),
            ("slots", self.slots, 1..=256),
            ("memory_mb", self.memory(), 512..=1 << 20),
        ];
        for (name, value, range) in limits {
            if !range.contains(&value) {
                let (least, most) = range.into_inner();
                let why = format!("`{name}` has to be from {least} to {most}, and is {value}");
                return Err(Error::Invalid(why));
            }
        }
        Ok(registry::start(self)?.handle())
    }
}

/// The usual settings, to change and then [`start`](LocalFlink::start).
pub fn local() -> LocalFlink {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    LocalFlink {
        name: "local".into(),
        task_managers: 2,
        slots: cores.div_ceil(2).min(256) as u32,
        memory_mb: None,
    }
}

/// Starts a standalone Flink with the usual settings, or returns the one that an earlier call
/// started. It needs Java, and Maven the first time, and ends with this process.
pub fn start() -> Result<Cluster> {
    local().start()
}

/// Adds a running Flink, by the URL of its REST interface.
pub fn attach(url: impl AsRef<str>) -> Result<Cluster> {
    let flink = registry::attach(url.as_ref())?;
    // It may have been attached before, and have gone since.
    rest::overview(&flink.url).map(|_| flink.handle())
}

/// Asks every cluster how it stands.
pub fn describe() -> Descriptions {
    Descriptions::of(&registry::all())
}

/// Chooses the cluster for [`Runner::flink`]. Until then it is the first that was started here.
pub fn set_default(cluster: impl Borrow<Cluster>) -> Result<()> {
    registry::set_default(&cluster.borrow().url)
}

/// Stops a cluster that was started here, with its jobs. Of an attached one, it stops only the job
/// server that was started for it.
pub fn cleanup(cluster: impl Borrow<Cluster>) {
    registry::remove(&cluster.borrow().url);
}

/// Cleans up every cluster, and stops the Prism that [`Runner::prism`] started.
pub fn cleanup_all() {
    for flink in registry::all() {
        registry::remove(&flink.url);
    }
    super::prism::stop();
}
