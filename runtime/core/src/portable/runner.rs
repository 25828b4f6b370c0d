//! Where a pipeline runs, and with which of Beam's options.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// An engine for [`run_on`](crate::Pipeline::run_on), or for the `runner` option of `show!` and
/// `collect!`. It is plain data: nothing starts until a job does.
///
/// ```
/// # use beamcell::prelude::*;
/// let flink = Runner::flink().parallelism(4).option("checkpointing_interval", 5000);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Runner(pub(crate) RunnerSettings);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct RunnerSettings {
    pub engine: Engine,
    pub parallelism: Option<u32>,
    pub streaming: bool,
    pub job_name: Option<String>,
    pub workers: Option<Workers>,
    /// Beam's pipeline options, by the names that Python gives them.
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Engine {
    #[default]
    Embedded,
    /// Any job service, by its `host:port`.
    Portable(String),
    /// With no endpoint, one is started, and kept for later jobs.
    Prism(Option<String>),
    /// By the URL of its REST interface. With none, the default cluster.
    Flink(Option<String>),
    Dataflow,
}

/// How a runner starts the code that processes its bundles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workers {
    /// As threads of this process, which have its values as they are. The runner has to be on this machine.
    Loopback,
    /// As processes of the job's binary, by its path on this machine.
    Process,
    /// With a command on the runner's machines that fetches the job's binary, as the `boot` of Beam's
    /// Go SDK does.
    Boot(String),
    /// In a container image that has such a command as its entry point.
    Container(String),
}

impl Runner {
    fn of(engine: Engine) -> Runner {
        Runner(RunnerSettings {
            engine,
            ..RunnerSettings::default()
        })
    }

    /// This process, on all its cores.
    pub fn embedded() -> Runner {
        Runner::of(Engine::Embedded)
    }

    /// The default Flink cluster. If there is none, one is started on this machine.
    pub fn flink() -> Runner {
        Runner::of(Engine::Flink(None))
    }

    /// The Flink cluster whose REST interface is at this URL.
    pub fn flink_at(url: impl Into<String>) -> Runner {
        Runner::of(Engine::Flink(Some(url.into())))
    }

    /// Beam's Prism. The first job starts the `prism` on the `PATH`, which ends with this process.
    pub fn prism() -> Runner {
        Runner::of(Engine::Prism(None))
    }

    /// A Prism that is running, by its job endpoint.
    pub fn prism_at(endpoint: impl Into<String>) -> Runner {
        Runner::of(Engine::Prism(Some(endpoint.into())))
    }

    /// Any of Beam's job services, by its `host:port`.
    pub fn portable(job_endpoint: impl Into<String>) -> Runner {
        Runner::of(Engine::Portable(job_endpoint.into()))
    }

    /// Google Cloud Dataflow. It also needs a [`temp_location`](Self::temp_location).
    pub fn dataflow(project: impl Into<String>, region: impl Into<String>) -> Runner {
        let runner = Runner::of(Engine::Dataflow).option("project", project.into());
        runner.option("region", region.into())
    }

    /// For Dataflow: the `gs://` folder for temporary files.
    pub fn temp_location(self, url: impl Into<String>) -> Runner {
        self.option("temp_location", url.into())
    }

    /// For Dataflow: the `gs://` folder for the job's binary. The default is the temp location.
    pub fn staging_location(self, url: impl Into<String>) -> Runner {
        self.option("staging_location", url.into())
    }

    /// How many copies of each step run at once.
    pub fn parallelism(mut self, copies: u32) -> Runner {
        self.0.parallelism = Some(copies.max(1));
        self
    }

    /// Asks for the runner's streaming mode, which a pipeline with a stream always gets.
    pub fn streaming(mut self, streaming: bool) -> Runner {
        self.0.streaming = streaming;
        self
    }

    /// The name under which the runner lists the job.
    pub fn job_name(mut self, name: impl Into<String>) -> Runner {
        self.0.job_name = Some(name.into());
        self
    }

    /// The default is [`Workers::Process`] for a runner on this machine, and else Beam's Go image.
    pub fn workers(mut self, workers: Workers) -> Runner {
        self.0.workers = Some(workers);
        self
    }

    /// Any other of Beam's pipeline options, by its name in Python.
    pub fn option(mut self, name: &str, value: impl ToString) -> Runner {
        self.0.options.insert(name.to_owned(), value.to_string());
        self
    }

    /// Whether it runs pipelines in this process.
    pub fn is_embedded(&self) -> bool {
        self.0.engine == Engine::Embedded
    }
}
