//! Runs a cell's Rust: resolve, compile, run, and commit if it succeeded.

use super::{CellError, Outcome, Session, backend};
use crate::compile::{Built, CompileError, Program, render_syntax_error};
use crate::jupyter::Stream;
use crate::notebook::{Cell, Run, Scope, Staleness, Unit, outputs_of};
use crate::setup::Part;
use crate::syntax::{self, Parsed, Source};
use beamcell_wire::{self as wire, Finished, Kind, Reply, Request, RunId};
use std::sync::Arc;
use std::time::Instant;

const ROWS: &str = "beamcell::PCollection<beamcell::Row>";

pub(super) fn parse(source: &Arc<Source>) -> Outcome<Arc<Parsed>> {
    let failed = |error| {
        let report = render_syntax_error(&error, source);
        CellError::compile(error.message, report)
    };
    syntax::parse(source).map(Arc::new).map_err(failed)
}

/// A cell that is ready to run.
struct Ready {
    unit: Unit,
    scope: Scope,
    built: Built,
    shortcuts: Option<Vec<wire::Shortcut>>,
}

impl Session {
    pub(super) fn run_rust(
        &mut self,
        id: Option<&str>,
        code: &str,
        parsed: Arc<Parsed>,
    ) -> Outcome {
        let label = parsed.source.cell.clone();
        let own = self.notebook.position(&label);
        if own.is_none() && parsed.items.is_empty() && parsed.statements.is_empty() {
            return Ok(());
        }
        let outdated = self.outdated()?;
        let run_id = self.notebook.next_id();
        let Ready {
            unit,
            scope,
            mut built,
            shortcuts,
        } = self.prepare(run_id, &parsed, own)?;

        let previous = own.map(|own| &self.notebook.cells[own].run);
        let mut run = Run::new(run_id, code, unit, previous);
        run.snapshots = std::mem::take(&mut built.snapshots);
        run.fixes = built.fixes.clone();
        run.link_statements(&built.changed);
        run.sow();
        let replacing = previous.map(|previous| previous.id);
        let mut staleness = self.notebook.staleness(&outdated, previous);
        self.notebook.add_staleness_of(&run, &mut staleness);
        self.warn_of_stale_values(&run, &staleness);

        let later = self.notebook.runs_with_own_sinks(&run.unit);
        let request = wire::Run {
            id: run_id,
            replacing,
            later: later.map(|run| run.id).collect(),
            rebuilding: false,
            seeds: run.seeds.clone(),
            stale: staleness.messages(),
            lossy_types: self.notebook.lossy_types(&run.unit),
            source_code: run.unit.source_code.clone(),
            loads: self.notebook.loads(&run.unit, &built, &scope),
            stores: self.notebook.stores(&run.unit, &built, &scope),
            snapshots: run
                .snapshots
                .iter()
                .map(|it| scope.round_trips(&it.type_name))
                .collect(),
            shortcuts,
        };
        let outputs = outputs_of(&request);
        self.backend()?.compiler.loading(&mut built);
        let mut finished = self.run_on_host(request, &run.unit, Some(&run))?;

        let failure = finished.failure.take();
        if failure.is_none() {
            run.bindings = self
                .notebook
                .bind(&run, &built, &scope, &outputs, &mut finished);
            for (index, bytes) in std::mem::take(&mut finished.snapshots) {
                run.snapshots[index].bytes = Some(bytes);
            }
            (run.collectors, run.lasting_statements) = (finished.collectors, finished.lasting);
            self.notebook.commit(Cell {
                id: id.map(String::from),
                label,
                run,
            });
        }
        self.sync()?;
        failure.map_or(Ok(()), |failure| Err(self.describe(&failure)))
    }

    /// Resolves and compiles. A cell that may lack a later cell's trait is tried again after it.
    fn prepare(&mut self, run: RunId, parsed: &Arc<Parsed>, own: Option<usize>) -> Outcome<Ready> {
        let (unit, scope) = self.notebook.resolve(parsed, own, false);
        let place = unit.order.before.len();
        match self.compile_unit(run, unit, scope)? {
            Err(
                error @ CompileError::Rejected {
                    may_lack_trait: true,
                    ..
                },
            ) => {
                let (unit, scope) = self.notebook.resolve(parsed, own, true);
                let moved = unit.order.before.len() > place;
                let again = moved.then(|| self.compile_unit(run, unit, scope));
                again.and_then(|again| again.ok()?.ok()).ok_or(error.into())
            }
            ready => Ok(ready?),
        }
    }

    fn compile_unit(
        &mut self,
        run: RunId,
        unit: Unit,
        scope: Scope,
    ) -> Outcome<Result<Ready, CompileError>> {
        let bindings = || unit.loads.iter().map(|load| &load.binding);
        let needs_graph = bindings().any(|it| self.notebook.is_lost(it) && it.snapshot.is_none());
        if needs_graph || unit.names.has_path("ib") {
            self.rebuild()?;
        }
        if let Some(problem) = bindings().find_map(|it| self.notebook.problem(it, &scope)) {
            return Err(CellError::new("VariableError", problem));
        }
        let shortcuts = unit.shortcuts();
        let restore: Vec<usize> = self.notebook.lost_loads(&unit);
        let built = match shortcuts {
            // Of such cells, only a query binds anything.
            Some(_) => {
                let mut built = Built::default();
                built.local_types = (0..unit.locals.len()).map(|it| (it, ROWS.into())).collect();
                Ok(built)
            }
            None => self.compile(&Program {
                run,
                unit: &unit,
                restore: &restore,
                rebuild: None,
            })?,
        };
        Ok(built.map(|built| Ready {
            unit,
            scope,
            built,
            shortcuts,
        }))
    }

    pub(super) fn compile(
        &mut self,
        program: &Program<'_>,
    ) -> Outcome<Result<Built, CompileError>> {
        let (started, shared) = (Instant::now(), self.shared.clone());
        let backend = self.backend()?;
        if program.unit.needs_frames() {
            backend::wait_for(&shared, &backend.libraries, Part::Frames)?;
        }
        let built = backend.building(|compiler| compiler.compile(program));
        self.compiling += started.elapsed();
        if let Err(CompileError::HostDied) = built {
            self.replace_host()?;
        }
        match shared.interrupt.is_raised() {
            true => Err(CellError::interrupted()),
            false => Ok(built),
        }
    }

    /// A stale collection is marked where it is shown. Other values can reach the user in any way.
    fn warn_of_stale_values(&self, run: &Run, staleness: &Staleness) {
        for load in run
            .unit
            .loads
            .iter()
            .filter(|load| load.binding.kind != Kind::Collection)
        {
            if let Some(stale) = staleness.of_load(load) {
                self.print(
                    Stream::Stderr,
                    &format!("STALE: `{}`: {}", load.binding.name, stale.message),
                );
            }
        }
    }

    /// Runs the request, and notes what it did to the values that it loaded, even if it failed.
    pub(super) fn run_on_host(
        &mut self,
        request: wire::Run,
        unit: &Unit,
        running: Option<&Run>,
    ) -> Outcome<Finished> {
        let restored: Vec<bool> = request
            .loads
            .iter()
            .map(|load| load.saved.is_some())
            .collect();
        let mut request = Request::Run(Box::new(request));
        let finished = loop {
            match (self.ask(&request)?, running) {
                (Reply::Finished(finished), _) => break finished,
                (Reply::NeedsWorker(wish), Some(running)) => {
                    let made = self.make_worker(wish, running);
                    // The host that waited has been replaced.
                    if let Some(crash) = made.as_ref().err().filter(|it| it.name == "Crash") {
                        return Err(CellError::new("Crash", crash.message.clone()));
                    }
                    request = Request::Worker(made.map_err(|error| error.message));
                }
                _ => unreachable!("a run is answered in kind"),
            }
        };
        let stuck = &mut self.backend()?.stuck;
        *stuck = finished.stuck && (*stuck || finished.failure.is_some());
        self.notebook.note_effects(unit, &restored, &finished);
        Ok(finished)
    }

    pub(super) fn describe(&self, failure: &wire::Failure) -> CellError {
        let Some(backend) = &self.backend else {
            unreachable!("a run has failed");
        };
        match self.shared.interrupt.is_raised() {
            true if backend.stuck => CellError::new(
                "Interrupted",
                "the cell was interrupted; variables and caches are as they were. A step has not \
                 returned yet and still uses a core. If it never does, `%recover` ends it.",
            ),
            true => CellError::interrupted(),
            false => CellError::new(&failure.name, backend.maps.translate(&failure.message)),
        }
    }
}
