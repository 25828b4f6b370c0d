//! Turns a cell into a library that the host can load.
//!
//! evcxr keeps the Cargo project and its `:dep`s, runs Cargo, and hands the result to the host. The
//! crate that it builds is ours: as Cargo's rustc wrapper, the kernel puts generated code in the
//! place of evcxr's, and links the prebuilt libraries. The types of variables come from rustc, in
//! the same compile.

mod codegen;
pub mod dependency;
mod diagnostics;
mod fixes;
mod hints;
mod source_map;
pub mod workspace;
pub mod wrapper;

pub use codegen::{Program, Rebuild};
pub use diagnostics::render_syntax_error;
pub use fixes::{Fixes, Unkept};
pub use source_map::{SourceMaps, tidy};

use crate::notebook::Unit;
use crate::setup::Libraries;
use crate::syntax::{Item, ItemKind, Source, hash};
use anyhow::{Context, Result, anyhow};
use diagnostics::Diagnostic;
use evcxr::EvalContext;
use source_map::Role;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::process::Command;
use std::sync::Arc;
use workspace::Workspace;

pub struct Compiler {
    context: EvalContext,
    workspace: Arc<Workspace>,
    settings: wrapper::Settings,
    /// The `:dep`s, by name.
    pub crates: BTreeMap<String, String>,
    /// The symbols of the statics that the host has loaded.
    statics: HashSet<String>,
    builds: u64,
    maps: Arc<SourceMaps>,
}

/// What the compiler found out about a cell that it built.
#[derive(Default)]
pub struct Built {
    pub fixes: Fixes,
    /// By position among the unit's locals.
    pub local_types: HashMap<usize, String>,
    pub snapshots: Vec<crate::notebook::Snapshot>,
    /// The loads that the cell changes.
    pub changed: Vec<usize>,
    defined_statics: Vec<String>,
}

pub enum CompileError {
    /// rustc's errors, rendered, and whether they might come of a trait that is not in scope.
    Rejected {
        summary: String,
        report: String,
        may_lack_trait: bool,
    },
    HostDied,
    Other(anyhow::Error),
}

impl Compiler {
    /// Starts evcxr, and with it `host`.
    pub fn start(
        workspace: Arc<Workspace>,
        libraries: &Libraries,
        host: Command,
        maps: Arc<SourceMaps>,
    ) -> Result<Compiler> {
        workspace.prepare(libraries)?;
        let settings = wrapper::Settings::new(libraries);
        settings.write(&workspace.dir, "")?;
        let context = workspace::start_evcxr(&workspace.dir, host);
        let messages = settings.finish(&workspace.dir);
        Ok(Compiler {
            context: context.map_err(|error| anyhow!("{error:#}\n{messages}"))?,
            workspace,
            settings,
            crates: BTreeMap::new(),
            statics: HashSet::new(),
            builds: 0,
            maps,
        })
    }

    pub fn host_process(&self) -> Arc<std::sync::Mutex<std::process::Child>> {
        self.context.process_handle()
    }

    /// Ends the host if it still runs, and starts another.
    pub fn restart_host(&mut self) -> Result<()> {
        self.statics.clear();
        self.context.clear().map_err(|error| anyhow!("{error}"))
    }

    /// Adds a crate and builds it. Gives every crate as an item, whose hash is of its present build.
    pub fn add_crate(
        &mut self,
        name: &str,
        spec: &str,
        source: &Arc<Source>,
    ) -> Result<Vec<Arc<Item>>, CompileError> {
        let mut crates = self.crates.clone();
        crates.insert(name.to_owned(), spec.to_owned());
        let before = std::mem::replace(&mut self.crates, crates);
        let built = self.build("").and_then(|(built, _)| match built {
            Ok(()) => Ok(wrapper::externs(&self.workspace.dir).map_err(CompileError::Other)?),
            Err(error) => Err(CompileError::Other(error)),
        });
        let item = |(key, path): (String, String)| {
            Arc::new(Item {
                key,
                kind: ItemKind::Crate,
                source: source.clone(),
                parts: Vec::new(),
                names: Default::default(),
                hash: hash(&path),
            })
        };
        built
            .inspect_err(|_| self.crates = before)
            .map(|all| all.into_iter().map(item).collect())
    }

    /// Builds `code`, and gives the outcome with rustc's messages.
    fn build(&mut self, code: &str) -> Result<(Result<()>, Vec<Diagnostic>), CompileError> {
        let other = |error: evcxr::Error| CompileError::Other(anyhow!(describe(error)));
        // Once a build has succeeded with these crates, the state has them and this costs nothing.
        let mut state = self.context.state();
        for (name, spec) in &self.crates {
            state.add_dep(name, spec).map_err(other)?;
        }
        self.builds += 1;
        self.settings.build = self.builds;
        let dir = &self.workspace.dir;
        self.settings
            .write(dir, code)
            .context("cannot write the cell")
            .map_err(CompileError::Other)?;
        let outcome = match self.context.eval_with_state("();", state) {
            Ok(_) => Ok(()),
            Err(evcxr::Error::SubprocessTerminated(_)) => return Err(CompileError::HostDied),
            Err(error) => Err(anyhow!(describe(error))),
        };
        Ok((outcome, diagnostics::read(&self.settings.finish(dir))))
    }

    /// Compiles a cell. Where rustc objects to the generated code, as when the cell moves a variable
    /// that was to be kept, that code is changed and compiled again.
    pub fn compile(&mut self, program: &Program<'_>) -> Result<Built, CompileError> {
        let mut fixes = program
            .rebuild
            .map_or_else(Fixes::default, |it| it.fixes.clone());
        loop {
            let generated = codegen::generate(program, &fixes, &self.statics);
            let (outcome, messages) = self.build(&generated.map.text)?;
            let (map, file) = (generated.map, self.settings.source());
            let (errors, notes): (Vec<_>, Vec<_>) =
                messages.into_iter().partition(|it| it.is_error());
            match outcome {
                Ok(()) => {
                    let mut built = learn(program.unit, generated.snapshots, &notes, &map, &file);
                    (built.fixes, built.defined_statics) = (fixes, generated.defined_statics);
                    self.maps.insert(self.builds, map);
                    return Ok(built);
                }
                Err(error) if errors.is_empty() => return Err(CompileError::Other(error)),
                Err(_) if fixes.learn(&errors, &map, &file) => {}
                Err(_) => return Err(diagnostics::reject(&errors, &map, &file, program.unit)),
            }
        }
    }

    /// Trades the statics that count as loaded, to compile for another process and then for the host again.
    pub fn swap_statics(&mut self, other: &mut HashSet<String>) {
        std::mem::swap(&mut self.statics, other);
    }

    /// The file of the last build, which evcxr has numbered.
    pub fn last_library(&self) -> Result<std::path::PathBuf> {
        let number = |path: &std::path::PathBuf| {
            let stem = path.file_stem()?.to_str()?;
            stem.strip_prefix("libcode_")?.parse::<u64>().ok()
        };
        let files = walkdir::WalkDir::new(self.workspace.dir.join("cell/target")).max_depth(4);
        let paths = files.into_iter().flatten().map(|it| it.into_path());
        paths
            .filter(|it| number(it).is_some())
            .max_by_key(number)
            .context("no cell was built")
    }

    /// Notes that the host is loading the library.
    pub fn loading(&mut self, built: &mut Built) {
        self.statics.extend(built.defined_statics.drain(..));
    }
}

fn describe(error: evcxr::Error) -> String {
    match error {
        evcxr::Error::CompilationErrors(all) => all.iter().map(|it| it.rendered()).collect(),
        // evcxr passes on all that Cargo printed, of which the JSON is no use to a reader.
        other => {
            let text = other.to_string();
            let is_noise = |line: &&str| {
                ["{", "STDOUT:", "Compilation failed, but", "Compiling "]
                    .iter()
                    .any(|start| line.trim_start().starts_with(start))
            };
            text.lines()
                .filter(|line| !is_noise(line))
                .collect::<Vec<_>>()
                .join("\n")
        }
    }
}

/// Reads the two lints that generated code provokes: one names a type, and one says that a `mut`
/// variable was not changed.
fn learn(
    unit: &Unit,
    snapshots: Vec<crate::notebook::Snapshot>,
    notes: &[Diagnostic],
    map: &source_map::SourceMap,
    file: &str,
) -> Built {
    let mutable = (0..unit.loads.len()).filter(|&load| unit.loads[load].binding.mutable);
    let mut built = Built {
        changed: mutable.collect(),
        snapshots,
        ..Built::default()
    };
    for note in notes {
        match (note.roles(map, file).next(), note.probed_type()) {
            (Some(Role::Keep(local)), Some(name)) => drop(built.local_types.insert(local, name)),
            (Some(Role::Snapshot(index)), Some(name)) => built.snapshots[index].type_name = name,
            (Some(Role::Load(load)), _) if note.code() == "unused_mut" => {
                built.changed.retain(|&it| it != load);
            }
            _ => {}
        }
    }
    built
}
