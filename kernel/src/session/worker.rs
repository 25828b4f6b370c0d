//! Makes the parts of a job's binary, while the cell that launches the job waits.

use super::{CellError, Outcome, Session, backend};
use crate::compile::{Program, Rebuild};
use crate::notebook::Run;
use crate::setup::Part;
use anyhow::{Context, Result};
use beamcell_wire::{self as wire, Replay, WorkerFiles, WorkerWish};
use std::collections::HashSet;
use std::env::consts::DLL_SUFFIX;
use std::fs::{self, File};
use std::path::PathBuf;

/// For each statement, how a message names it.
fn descriptions(run: &Run) -> Vec<String> {
    let source = &run.unit.parsed.source;
    let describe = |statement: &crate::syntax::Statement| {
        let line = source.line_at(statement.range.start);
        let start = source.text[statement.range.clone()]
            .lines()
            .next()
            .unwrap_or_default();
        format!(
            "`{}` ({}, line {line})",
            start.chars().take(60).collect::<String>(),
            source.cell
        )
    };
    run.unit.parsed.statements.iter().map(describe).collect()
}

impl Session {
    pub(super) fn make_worker(
        &mut self,
        mut wish: WorkerWish,
        running: &Run,
    ) -> Outcome<WorkerFiles> {
        let mut snapshots = running.snapshots.clone();
        for (index, bytes) in std::mem::take(&mut wish.snapshots) {
            snapshots[index].bytes = Some(bytes);
        }
        let plans = self.notebook.plan_worker(&wish, running, &snapshots);
        let plans = plans.map_err(|why| CellError::new("Error", why))?;
        let prepare = |(run, rebuild): (&Run, Rebuild)| {
            let (request, restore) = self.notebook.replay(run, &rebuild, true);
            (
                request,
                descriptions(run),
                run.unit.clone(),
                rebuild,
                restore,
            )
        };
        let plans: Vec<_> = plans.into_iter().map(prepare).collect();

        let (shared, libraries) = (self.shared.clone(), self.backend()?.libraries.clone());
        let folder = shared.workspace.dir.join("worker");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).context("cannot make a folder for the worker")?;
        let (mut files, mut replays, mut statics) = (Vec::new(), Vec::new(), HashSet::new());
        for (run, statements, unit, rebuild, restore) in plans {
            let library = run.shortcuts.is_none().then(|| format!("cell{}", run.id));
            if let Some(name) = &library {
                let program = Program {
                    run: run.id,
                    unit: &unit,
                    restore: &restore,
                    rebuild: Some(&rebuild),
                };
                files.push((
                    name.clone(),
                    self.compile_apart(&program, &mut statics, folder.join(name))?,
                ));
            }
            replays.push(Replay {
                run,
                library,
                statements,
            });
        }
        let mut gather = || -> Result<()> {
            let frames = format!("libbeamcell_frames{DLL_SUFFIX}");
            let mut linked = vec![
                libraries.standard()?,
                libraries
                    .dir
                    .join(format!("libbeamcell_notebook{DLL_SUFFIX}")),
            ];
            for (_, cell) in &files {
                let needs_frames = fs::read(cell)?
                    .windows(frames.len())
                    .any(|it| it == frames.as_bytes());
                linked.extend(
                    (needs_frames && linked.len() == 2).then(|| libraries.dir.join(&frames)),
                );
            }
            files.extend(
                linked
                    .into_iter()
                    .enumerate()
                    .map(|(place, it)| (format!("linked{place}"), it)),
            );
            for name in &wish.libraries {
                backend::wait_for(&shared, &libraries, Part::with_library(name))?;
                files.push((format!("{}{name}", wire::LIBRARY), libraries.loadable(name)));
            }
            let replay = folder.join(wire::REPLAY);
            wire::send(&mut File::create(&replay)?, &(&wish.libraries, &replays))?;
            files.extend([
                (wire::REPLAY.into(), replay),
                ("host".into(), libraries.host()),
            ]);
            Ok(())
        };
        gather().context("cannot gather the worker's files")?;
        Ok((libraries.launcher(), files))
    }

    /// Compiles a library that the host will not load, for a process that has these statics.
    fn compile_apart(
        &mut self,
        program: &Program<'_>,
        statics: &mut HashSet<String>,
        to: PathBuf,
    ) -> Outcome<PathBuf> {
        self.backend()?.compiler.swap_statics(statics);
        let built = self.compile(program);
        let compiler = &mut self.backend()?.compiler;
        let built = built
            .and_then(|built| Ok(built?))
            .map(|mut built| compiler.loading(&mut built));
        compiler.swap_statics(statics);
        built?;
        fs::copy(compiler.last_library()?, &to).context("cannot copy a compiled cell")?;
        Ok(to)
    }
}
