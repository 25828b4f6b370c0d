//! Runs cells: ties the notebook's model to the compiler and the host.

mod backend;
mod error;
mod host;
mod inspection;
mod interrupt;
mod magics;
mod printed;
mod recover;
mod rust;
mod sql;
mod status;
mod worker;

pub use error::CellError;
pub use interrupt::Interrupt;

use crate::compile::tidy;
use crate::compile::workspace::Workspace;
use crate::jupyter::{Outputs, Stream};
use crate::notebook::{Notebook, Staleness};
use crate::setup::{Home, Libraries, Part};
use crate::syntax::{Label, Source};
use backend::Backend;
use beamcell_magics::Magic;
use beamcell_wire::{Reply, Request};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// What the session shares with the sockets' thread.
pub struct Shared {
    pub home: Home,
    pub workspace: Arc<Workspace>,
    pub outputs: Outputs,
    pub interrupt: Interrupt,
    /// As of the last cell.
    pub variables: Mutex<Vec<Variable>>,
    pub inspection: inspection::Inspection,
}

impl Shared {
    /// Claims a workspace, so call it before any thread starts.
    pub fn new(home: Home, outputs: Outputs, interrupt: Interrupt) -> anyhow::Result<Arc<Shared>> {
        Ok(Arc::new(Shared {
            workspace: Arc::new(Workspace::claim(&home)?),
            home,
            outputs,
            interrupt,
            variables: Default::default(),
            inspection: Default::default(),
        }))
    }
}

#[derive(serde::Serialize)]
pub struct Variable {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    cell: String,
}

pub struct Execution<'a> {
    pub code: &'a str,
    pub count: u64,
    pub cell_id: Option<&'a str>,
    pub deleted: Vec<String>,
    pub received: Instant,
}

pub struct Session {
    shared: Arc<Shared>,
    pub notebook: Notebook,
    backend: Option<Backend>,
    /// How long the running cell has spent compiling.
    compiling: Duration,
}

type Outcome<T = ()> = Result<T, CellError>;

impl Session {
    pub fn new(shared: Arc<Shared>) -> Session {
        Session {
            shared,
            notebook: Notebook::new(),
            backend: None,
            compiling: Duration::ZERO,
        }
    }

    /// Starts the compiler and the host. If the libraries have to be built, or anything fails, that
    /// is left to the first cell, which can show it.
    pub fn warm_up(&mut self) {
        let libraries = Libraries::find(&self.shared.home).ok();
        let libraries = libraries.filter(|libraries| libraries.is_built(Part::Core));
        self.backend = libraries.and_then(|libraries| Backend::start(&self.shared, libraries).ok());
    }

    fn backend(&mut self) -> Outcome<&mut Backend> {
        match &mut self.backend {
            Some(backend) => Ok(backend),
            none => Ok(none.insert(Backend::start(
                &self.shared,
                Libraries::find(&self.shared.home)?,
            )?)),
        }
    }

    /// The libraries and the `:dep`s, once the compiler has started.
    pub fn crates(&self) -> Option<(&Libraries, &std::collections::BTreeMap<String, String>)> {
        self.backend
            .as_ref()
            .map(|backend| (&backend.libraries, &backend.compiler.crates))
    }

    fn print(&self, stream: Stream, text: &str) {
        self.shared.outputs.print(stream, &format!("{text}\n"));
    }

    pub fn execute(&mut self, execution: &Execution<'_>) -> Outcome {
        self.shared.interrupt.set_cell(Some(execution.received));
        let mut outcome = self.execute_cell(execution);
        if self.shared.interrupt.is_raised() {
            outcome = outcome.map_err(|error| match error.name.as_str() {
                "Crash" | "Interrupted" => error,
                _ => CellError::interrupted(),
            });
        }
        self.shared.interrupt.set_cell(None);
        self.announce_staleness();
        let variables = self.notebook.scope().variables.into_values();
        let usable = variables.filter(|binding| binding.type_name.is_ok());
        *self.shared.variables.lock() = (usable.map(|binding| Variable {
            name: binding.name.clone(),
            type_name: tidy(binding.type_name()),
            cell: binding.cell.to_string(),
        }))
        .collect();
        outcome
    }

    fn execute_cell(&mut self, execution: &Execution<'_>) -> Outcome {
        if self.notebook.delete(&execution.deleted) {
            self.sync()?;
        }
        let known = execution.cell_id.and_then(|id| self.notebook.find(id));
        let label = known.map_or_else(Arc::<Label>::default, |it| {
            self.notebook.cells[it].label.clone()
        });
        label.0.store(execution.count, Relaxed);

        let started = Instant::now();
        self.compiling = Duration::ZERO;
        let cell = beamcell_magics::parse(execution.code).map_err(CellError::usage)?;
        let source = Arc::new(Source {
            text: cell.rust,
            cell: label,
        });
        // Parsed first, so that a cell with a syntax error does nothing at all.
        let parsed = rust::parse(&source)?;
        for magic in &cell.magics {
            self.run_magic(magic, &source)?;
        }
        let parsed = self
            .read_query(&cell.magics, &source.cell)?
            .unwrap_or(parsed);
        self.run_rust(execution.cell_id, execution.code, parsed)?;
        if cell.magics.contains(&Magic::Time) {
            let (all, compiling) = (
                started.elapsed().as_secs_f64(),
                self.compiling.as_secs_f64(),
            );
            let running = all - compiling;
            let text =
                format!("Wall time: {all:.3} s (compile {compiling:.3} s, run {running:.3} s)");
            self.print(Stream::Stdout, &text);
        }
        Ok(())
    }

    /// Asks the host. If it is gone, starts another, and notes what was lost.
    fn ask(&mut self, request: &Request) -> Outcome<Reply> {
        let reply = self.backend()?.ask(request);
        if reply.is_err() {
            self.replace_host()?;
        }
        reply
    }

    fn replace_host(&mut self) -> Outcome {
        self.notebook.lose_values();
        self.backend()?.restart_host()?;
        self.sync()
    }

    /// Tells the host how the notebook now stands.
    fn sync(&mut self) -> Outcome {
        let Some(backend) = &self.backend else {
            return Ok(());
        };
        let synced = self
            .notebook
            .sync(|sync| match backend.ask(&Request::Sync(sync))? {
                Reply::Synced(followed) => Ok(followed),
                _ => unreachable!("a sync is answered in kind"),
            });
        if synced.is_err() {
            self.notebook.lose_values();
            self.backend()?.restart_host()?;
        }
        synced
    }

    /// The statements that took data from a collection that has since changed.
    fn outdated(&mut self) -> Outcome<Vec<beamcell_wire::StatementId>> {
        match self.ask(&Request::Results) {
            Ok(Reply::Results(outdated)) => Ok(outdated),
            Ok(_) => unreachable!("a question is answered in kind"),
            // The host died between cells, which is no fault of this one.
            Err(error) if error.name == "Crash" => {
                self.print(
                    Stream::Stderr,
                    &format!("Since the last cell, {}", error.message),
                );
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// Tells the host what the cell has left stale, for the inspector and for interactive tables.
    fn announce_staleness(&mut self) {
        let Some(backend) = &self.backend else {
            return;
        };
        // A host that has died is left for the next cell to find, and to tell the user of.
        if let Ok(Reply::Results(outdated)) = backend.host.ask(&Request::Results) {
            let stale = self.notebook.staleness(&outdated, None).messages();
            backend.host.tell(&Request::Stale(stale));
        }
    }

    fn staleness(&mut self) -> Outcome<Staleness> {
        let outdated = self.outdated()?;
        Ok(self.notebook.staleness(&outdated, None))
    }
}
