//! The compiler and the host, which start together, and the libraries that both need.

use super::host::{Gone, Host};
use super::status::Status;
use super::{CellError, Shared};
use crate::compile::workspace::in_folder;
use crate::compile::{Compiler, SourceMaps, wrapper};
use crate::setup::{Libraries, Part};
use anyhow::{Context, Result, ensure};
use beamcell_wire::{Reply, Request, SOCKET};
use std::fs::{self, File};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pub(super) struct Backend {
    shared: Arc<Shared>,
    pub libraries: Libraries,
    _in_use: File,
    pub compiler: Compiler,
    pub maps: Arc<SourceMaps>,
    listener: UnixListener,
    pub host: Host,
    /// Whether an interrupted step has still not returned.
    pub stuck: bool,
}

/// Waits for a part of the libraries. The build goes on after an interrupt or a restart.
pub(super) fn wait_for(shared: &Shared, libraries: &Libraries, part: Part) -> Result<()> {
    let mut beamcell = shared.workspace.users_command(std::env::current_exe()?);
    beamcell.process_group(0);
    let mut status = Status::new(shared);
    libraries.wait_for(part, beamcell, |progress| {
        status.show(progress);
        ensure!(!shared.interrupt.is_raised(), "interrupted");
        Ok(())
    })
}

impl Backend {
    pub fn start(shared: &Arc<Shared>, libraries: Libraries) -> Result<Backend> {
        let in_use = libraries.hold()?;
        wait_for(shared, &libraries, Part::Core)?;
        let workspace = &shared.workspace;
        // A socket's path has to be short, so both ends name it from its own folder.
        let _ = fs::remove_file(workspace.dir.join(SOCKET));
        let listener = in_folder(&workspace.dir, || UnixListener::bind(SOCKET))?;
        let listener = listener.context("cannot make a socket")?;
        let mut host = workspace.users_command(libraries.host());
        host.current_dir(&workspace.dir).process_group(0);
        host.arg(&workspace.notebook_dir).arg(&workspace.dir);
        host.envs(
            shared
                .home
                .chosen()
                .map(|root| (crate::setup::HOME_VARIABLE, root)),
        );
        let maps = Arc::<SourceMaps>::default();
        let compiler = Compiler::start(workspace.clone(), &libraries, host, maps.clone())?;
        Ok(Backend {
            host: Host::accept(&listener, shared.clone(), libraries.clone(), maps.clone())?,
            shared: shared.clone(),
            _in_use: in_use,
            stuck: false,
            libraries,
            compiler,
            maps,
            listener,
        })
    }

    /// Runs a build, showing which crates it compiles, and ends it on an interrupt.
    pub fn building<T>(&mut self, build: impl FnOnce(&mut Compiler) -> T) -> T {
        let shared = &*self.shared;
        let (done, wait) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut status = Status::new(shared);
                while wait.recv_timeout(Duration::from_millis(100))
                    == Err(RecvTimeoutError::Timeout)
                {
                    let progress = fs::read_to_string(shared.workspace.dir.join(wrapper::PROGRESS));
                    status.show(&progress.unwrap_or_default());
                    shared.interrupt.signal_children();
                }
            });
            let _done = done;
            build(&mut self.compiler)
        })
    }

    /// On an error the host is gone, and [`restart_host`](Self::restart_host) has to follow.
    pub fn ask(&self, request: &Request) -> Result<Reply, CellError> {
        const AFTERWARDS: &str = "Plain variables are safe. Pipelines come back by themselves when \
            a cell needs them, or with `%recover`; caches and statics start empty.";
        self.host.ask(request).map_err(|gone| {
            let process = self.compiler.host_process();
            let mut process = process
                .lock()
                .unwrap_or_else(|poisoned| poisoned.into_inner());
            let _ = process.kill();
            let status = process
                .wait()
                .map_or(String::new(), |status| format!(" ({status})"));
            match gone {
                Gone::Died => CellError::new(
                    "Crash",
                    format!("the process that runs cells ended{status}.\n{AFTERWARDS}"),
                ),
                Gone::Stuck => CellError::new(
                    "Interrupted",
                    format!("the cell did not stop, so its process was restarted.\n{AFTERWARDS}"),
                ),
            }
        })
    }

    pub fn restart_host(&mut self) -> Result<()> {
        self.compiler.restart_host()?;
        self.host = Host::accept(
            &self.listener,
            self.shared.clone(),
            self.libraries.clone(),
            self.maps.clone(),
        )?;
        self.stuck = false;
        Ok(())
    }
}
