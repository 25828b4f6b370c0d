//! One Flink cluster, with the processes that we run for it.

use super::api::{Cluster, LocalFlink};
use super::jars::{FLINK_SERIES, Jars, LIGHT, NO_JAVA};
use super::processes::{Processes, START_TIME};
use super::{JobService, rest};
use crate::{Error, Result};
use serde_json::json;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Weak};
use std::time::Duration;

const JOB_MANAGER: &str = "jobmanager";
const JOB_SERVER: &str = "job-server";
/// So that task managers that cannot start are not tried for ever.
const MOST_RESTARTS: usize = 20;

pub struct Flink {
    pub url: String,
    /// Its settings, if we started it.
    pub own: Option<LocalFlink>,
    pub processes: Processes,
}

impl Flink {
    pub fn attach(url: String) -> Result<Arc<Flink>> {
        let version = rest::overview(&url)?.flink_version;
        if !version.starts_with(&format!("{FLINK_SERIES}.")) {
            return Err(Error::Invalid(format!(
                "the Flink at {url} is {version}, and our job server is for {FLINK_SERIES}; run \
                 Beam's job server for that version, and use `Runner::portable`"
            )));
        }
        Ok(Arc::new(Flink {
            url,
            own: None,
            processes: Processes::new("attached")?,
        }))
    }

    pub fn start(settings: LocalFlink) -> Result<Arc<Flink>> {
        rest::HTTP.get()?;
        let jars = Jars::get()?;
        let processes = Processes::new("flink")?;
        let [rest_port, rpc_port] = free_ports()?;
        let path = processes.folder.join("config.yaml");
        let config = configuration(&settings, &processes, rest_port, rpc_port);
        std::fs::write(&path, config).map_err(Error::io("write", &path))?;
        let flink = Arc::new(Flink {
            url: format!("http://127.0.0.1:{rest_port}"),
            own: Some(settings),
            processes,
        });
        let main = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint";
        flink.start_daemon(&jars, JOB_MANAGER, &LIGHT, main)?;
        flink.start_job_server(&jars)?;
        flink.start_task_managers(&jars)?;
        flink.wait_until_ready()?;
        let watched = Arc::downgrade(&flink);
        std::thread::spawn(move || supervise(&watched, &jars));
        Ok(flink)
    }

    pub fn handle(&self) -> Cluster {
        let url = self.url.clone();
        Cluster { url }
    }

    pub fn has_ended(&self) -> bool {
        self.own.is_some() && self.processes.pid(JOB_MANAGER).is_none()
    }

    fn task_managers(&self) -> impl Iterator<Item = String> {
        let count = self.own.as_ref().map_or(0, |own| own.task_managers);
        (1..=count).map(|number| format!("taskmanager-{number}"))
    }

    pub fn task_manager_pids(&self) -> Vec<u32> {
        let pid = |name: String| self.processes.pid(&name);
        self.task_managers().filter_map(pid).collect()
    }

    fn start_daemon(&self, jars: &Jars, name: &str, options: &[&str], main: &str) -> Result<()> {
        let mut java = jars.java(&self.processes, name);
        java.args(options).args([main, "--configDir"]);
        java.arg(&self.processes.folder);
        // Else it loads what is in the `plugins` of the notebook's folder.
        java.env("FLINK_PLUGINS_DIR", self.processes.folder.join("plugins"));
        self.processes.start(name, java, NO_JAVA)
    }

    /// Those that are not running.
    fn start_task_managers(&self, jars: &Jars) -> Result<()> {
        let memory = self.own.as_ref().map_or(0, LocalFlink::memory);
        let heap = format!("-Xmx{}m", memory / 2);
        let direct = format!("-XX:MaxDirectMemorySize={}m", memory / 2);
        let options = [&heap, &direct, "-XX:+UseParallelGC"];
        let main = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner";
        (self.task_managers()).try_for_each(|name| self.start_daemon(jars, &name, &options, main))
    }

    /// For a cluster of our own: until its task managers have registered.
    pub fn wait_until_ready(&self) -> Result<()> {
        if self.has_lost_task_manager() {
            self.start_task_managers(&Jars::get()?)?;
        }
        let wanted = self.task_managers().count() as u32;
        let names: Vec<_> = self.task_managers().chain([JOB_MANAGER.into()]).collect();
        let look = || match rest::overview(&self.url).map(|it| it.taskmanagers) {
            Ok(count) if count >= wanted => Ok(()),
            Ok(count) => Err(format!("{count} of {wanted} task managers")),
            Err(_) => Err("waiting for the job manager".into()),
        };
        (self.processes).wait("Starting Flink", &names, START_TIME, look)
    }

    fn has_lost_task_manager(&self) -> bool {
        !self.has_ended() && self.task_manager_pids().len() < self.task_managers().count()
    }

    fn start_job_server(&self, jars: &Jars) -> Result<()> {
        let mut java = jars.java(&self.processes, JOB_SERVER);
        java.arg(format!("-Dbeamcell.clusterHasJars={}", self.own.is_some()));
        java.args(LIGHT).env_remove("FLINK_CONF_DIR");
        java.arg("org.apache.beam.runners.flink.FlinkJobServerDriver");
        java.args(["--flink-master", self.url.trim_start_matches("http://")]);
        java.args(["--job-port", "0", "--artifact-port", "0"]);
        java.args(["--expansion-port", "-1", "--history-size", "1000"]);
        let artifacts = self.processes.tmp().join("artifacts");
        java.arg("--artifacts-dir");
        match std::env::var_os("BEAMCELL_FLINK_ARTIFACTS").filter(|it| !it.is_empty()) {
            Some(shared) if self.own.is_none() => java.arg(shared),
            _ => java.arg(artifacts),
        };
        self.processes.start(JOB_SERVER, java, NO_JAVA)
    }

    pub fn job_service(&self) -> Result<JobService> {
        let (slots, is_local) = match &self.own {
            Some(_) if self.has_ended() => return Err(self.ended()),
            Some(own) => {
                self.wait_until_ready()?;
                (own.task_managers * own.slots, true)
            }
            None => {
                let slots = rest::overview(&self.url)?.slots_total;
                (slots, rest::runs_on_this_machine(&self.url)?)
            }
        };
        let processes = &self.processes;
        if processes.pid(JOB_SERVER).is_none() {
            self.start_job_server(&Jars::get()?)?;
        }
        let look = || {
            let port = processes.announced_port(JOB_SERVER, "JobService started on");
            port.ok_or("waiting for its port".into())
        };
        let port = processes.wait(
            "Starting Beam's job server",
            &[JOB_SERVER],
            START_TIME,
            look,
        )?;
        Ok(JobService {
            dashboard: Some(self.url.clone()),
            is_local,
            // A cluster that starts task managers on demand has none yet.
            slots: Some(slots).filter(|&slots| slots > 0),
            ..JobService::at(&format!("127.0.0.1:{port}"))
        })
    }

    pub fn ended(&self) -> Error {
        let log = self.processes.log(JOB_MANAGER);
        Error::Io(format!(
            "the job manager at {} has ended; see {}, and start the cluster again",
            self.url,
            log.display()
        ))
    }
}

/// Replaces task managers that die, since a job cannot restart with fewer slots than it had.
fn supervise(flink: &Weak<Flink>, jars: &Jars) {
    let mut restarts = 0;
    while restarts < MOST_RESTARTS {
        std::thread::sleep(Duration::from_secs(1));
        let Some(flink) = flink.upgrade() else { return };
        if flink.has_lost_task_manager() {
            // `wait_until_ready` tries again, and reports why it fails.
            let _ = flink.start_task_managers(jars);
            restarts += 1;
        }
    }
}

/// From below the range that systems hand out, so that nothing takes them before Flink does.
fn free_ports() -> Result<[u16; 2]> {
    let candidates = (0..1000).map(|_| fastrand::u16(20_000..32_000));
    let bound = candidates.filter_map(|port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        Some((port, listener.ok()?))
    });
    match bound.take(2).collect::<Vec<_>>()[..] {
        [(first, _), (second, _)] => Ok([first, second]),
        _ => Err(Error::Io("cannot listen on 127.0.0.1".into())),
    }
}

/// Flink's `config.yaml`. Every memory size is given, since its scripts are not here to work them out.
fn configuration(own: &LocalFlink, processes: &Processes, rest: u16, rpc: u16) -> String {
    let tmp = processes.tmp().to_string_lossy().into_owned();
    let eighths = |count: u32| format!("{}m", own.memory() / 8 * count);
    let network = json!({
        "jobmanager.rpc.address": "127.0.0.1",
        "jobmanager.rpc.port": rpc,
        "jobmanager.bind-host": "127.0.0.1",
        "taskmanager.host": "127.0.0.1",
        "taskmanager.bind-host": "127.0.0.1",
        "rest.address": "127.0.0.1",
        "rest.bind-address": "127.0.0.1",
        "rest.port": rest,
        "web.submit.enable": false,
        "web.tmpdir": tmp,
        "io.tmp.dirs": tmp,
        // Beam's threads outlive the job whose class loader they have, and load classes for later ones.
        "classloader.check-leaked-classloader": false,
        "execution.checkpointing.dir": format!("file://{}/checkpoints", processes.folder.display()),
    });
    let recovery = json!({
        // Two heartbeats that are refused mark a task manager as dead. One that is only slow has 50 s.
        "heartbeat.interval": "1 s",
        "pekko.ask.timeout": "60 s",
        // For that long, a job waits for a task manager that is being replaced, rather than fail again.
        "resourcemanager.standalone.start-up-time": 200 * 24 * 3_600_000_u64,
        "slot.request.timeout": "120 s",
        "restart-strategy.type": "exponential-delay",
        "restart-strategy.exponential-delay.initial-backoff": "2 s",
        "restart-strategy.exponential-delay.backoff-multiplier": 1.5,
        "restart-strategy.exponential-delay.attempts-before-reset-backoff": 3,
        "restart-strategy.exponential-delay.reset-backoff-threshold": "10 min",
    });
    let resources = json!({
        "taskmanager.numberOfTaskSlots": own.slots,
        "taskmanager.load-balance.mode": "SLOTS",
        "taskmanager.cpu.cores": f64::from(own.slots),
        "taskmanager.memory.framework.heap.size": eighths(1),
        "taskmanager.memory.task.heap.size": eighths(3),
        "taskmanager.memory.framework.off-heap.size": "128m",
        "taskmanager.memory.task.off-heap.size": eighths(1),
        "taskmanager.memory.network.min": eighths(1),
        "taskmanager.memory.network.max": eighths(1),
        // Each output of a batch task holds this many buffers. At Flink's 512, a few use them all up.
        "taskmanager.network.sort-shuffle.min-buffers": 128,
        "taskmanager.memory.managed.size": eighths(2),
        "taskmanager.memory.jvm-metaspace.size": "256m",
        "taskmanager.memory.jvm-overhead.min": "192m",
        "taskmanager.memory.jvm-overhead.max": "192m",
    });
    let parts = [network, recovery, resources];
    let settings = parts.iter().filter_map(|part| part.as_object()).flatten();
    settings
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect()
}
