//! What the magics do.

use super::printed::Printed;
use super::{CellError, Outcome, Session, rust};
use crate::compile::{dependency, tidy};
use crate::jupyter::Stream;
use crate::syntax::{Label, Source};
use anyhow::{Context, Result, ensure};
use beamcell_magics::Magic;
use beamcell_wire::{Output, Placement};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

impl Session {
    pub(super) fn run_magic(&mut self, magic: &Magic, source: &Arc<Source>) -> Outcome {
        match magic {
            Magic::Help => self.print(Stream::Stdout, beamcell_magics::help().trim_end()),
            Magic::SqlHelp => self.print(Stream::Stdout, beamcell_magics::SQL_HELP),
            Magic::Time | Magic::Sql(_) => {}
            Magic::WriteFile { path, append, text } => {
                let written = write_file(
                    &self.shared.workspace.notebook_dir.join(path),
                    *append,
                    text,
                );
                let verb = written.with_context(|| format!("cannot write {path}"))?;
                self.print(Stream::Stdout, &format!("{verb} {path}"));
            }
            Magic::Shell(command) => self.shell(command)?,
            Magic::Dep { name, spec } => self.add_crate(name, spec.as_deref(), source)?,
            Magic::Vars => self.list_variables()?,
            Magic::Refresh => self.refresh(&source.cell)?,
            Magic::Recover => {
                if self.backend()?.stuck {
                    self.replace_host()?;
                }
                self.outdated()?;
                if !self
                    .notebook
                    .cells
                    .iter()
                    .any(|cell| cell.run.rebuild_is_due)
                {
                    self.print(Stream::Stdout, "There is nothing to recover.");
                }
                self.rebuild()?;
            }
        }
        Ok(())
    }

    fn shell(&self, command: &str) -> Result<()> {
        let ((stdout, their_stdout), (stderr, their_stderr)) = (std::io::pipe()?, std::io::pipe()?);
        let mut shell = self.shared.workspace.users_command("sh");
        shell
            .args(["-c", command])
            .stdin(Stdio::null())
            .stdout(their_stdout)
            .stderr(their_stderr);
        let mut child = shell.spawn().context("cannot start `sh`")?;
        let mut printed = [
            Printed::new(stdout.into(), Stream::Stdout)?,
            Printed::new(stderr.into(), Stream::Stderr)?,
        ];
        loop {
            let status = child.try_wait()?;
            let bytes: usize = printed
                .iter_mut()
                .map(|it| it.drain(|stream, text| self.shared.outputs.print(stream, text)))
                .sum();
            if let Some(status) = status {
                ensure!(status.success(), "`{command}` failed with {status}");
                return Ok(());
            }
            // For a command that ignores the interrupt's signal.
            if self
                .shared
                .interrupt
                .raised_at()
                .is_some_and(|at| at.elapsed().as_millis() > 500)
            {
                child.kill()?;
            }
            std::thread::sleep(Duration::from_millis(if bytes < 4096 { 5 } else { 0 }));
        }
    }

    fn add_crate(&mut self, name: &str, spec: Option<&str>, source: &Arc<Source>) -> Outcome {
        let dir = &self.shared.workspace.notebook_dir;
        let Some((name, spec)) = dependency::resolve(name, spec, dir)? else {
            let text = format!("`{name}` is built in, and needs no `:dep`.");
            self.print(Stream::Stdout, &text);
            return Ok(());
        };
        let crates = self
            .backend()?
            .building(|compiler| compiler.add_crate(&name, &spec, source))?;
        self.notebook.set_crates(&crates);
        Ok(())
    }

    fn list_variables(&mut self) -> Outcome {
        let (staleness, scope) = (self.staleness()?, self.notebook.scope());
        let mut text = String::new();
        for (name, binding) in scope.variables.iter().filter(|it| it.1.type_name.is_ok()) {
            let state = match self.notebook.problem(binding, &scope) {
                Some(problem) => format!(": {problem}"),
                None => (staleness
                    .of_binding(binding)
                    .map(|it| format!(": STALE: {}", it.message)))
                .unwrap_or_default(),
            };
            text += &format!(
                "{name}: {}  // {}{state}\n",
                tidy(binding.type_name()),
                binding.cell
            );
        }
        let text = if text.is_empty() {
            "There are no variables."
        } else {
            text.trim_end()
        }
        .to_owned();
        self.shared.outputs.display(
            Output {
                text,
                ..Output::default()
            },
            Placement::Result,
        );
        Ok(())
    }

    /// Runs each stale cell that defines something, once. Their magics do not run again.
    fn refresh(&mut self, own: &Arc<Label>) -> Outcome {
        self.outdated()?;
        self.rebuild()?;
        let mut done = vec![own.clone()];
        loop {
            let staleness = self.staleness()?;
            let cells = self
                .notebook
                .cells
                .iter()
                .filter(|cell| !cell.run.is_only_a_view());
            let due = cells.flat_map(|cell| {
                let first = staleness
                    .of_run(&cell.run)
                    .map(|stale| [&stale.cell, &cell.label]);
                first.into_iter().flatten()
            });
            let due = due.filter(|cell| !done.iter().any(|it| Arc::ptr_eq(it, cell)));
            let Some(next) = due.filter_map(|cell| self.notebook.position(cell)).min() else {
                break;
            };
            let cell = &self.notebook.cells[next];
            let (id, code) = (cell.id.clone(), cell.run.code.clone());
            let source = cell.run.unit.parsed.source.clone();
            done.push(cell.label.clone());
            self.print(Stream::Stdout, &format!("Running {} again", cell.label));
            let magics = beamcell_magics::parse(&code).map_or(Vec::new(), |cell| cell.magics);
            let query = self.read_query(&magics, &source.cell)?;
            self.run_rust(
                id.as_deref(),
                &code,
                query.map_or_else(|| rust::parse(&source), Ok)?,
            )?;
            if self.shared.interrupt.is_raised() {
                return Err(CellError::interrupted());
            }
        }
        if done.len() == 1 {
            self.print(Stream::Stdout, "No cell is stale.");
        }
        Ok(())
    }
}

fn write_file(path: &Path, append: bool, text: &str) -> Result<&'static str> {
    let verb = match path.exists() {
        true if append => "Appended to",
        true => "Overwrote",
        false => "Wrote",
    };
    fs::create_dir_all(path.parent().context("it is not a file's path")?)?;
    let mut file = File::options()
        .create(true)
        .write(true)
        .append(append)
        .truncate(!append)
        .open(path)?;
    file.write_all(text.as_bytes())?;
    Ok(verb)
}
