//! The folder in which one kernel builds its cells.
//!
//! Folders last, and a kernel takes the free one that its notebook last used, so that `:dep`s are
//! not compiled again after a restart. The lock on one goes when its kernel does, however it ends.

use super::wrapper;
use crate::setup::{Home, Libraries};
use anyhow::{Context, Result, anyhow};
use evcxr::EvalContext;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Workspace {
    pub dir: PathBuf,
    /// The notebook's own folder.
    pub notebook_dir: PathBuf,
    /// The variables that were changed for Cargo's sake, as they were.
    users_environment: Vec<(&'static str, Option<OsString>)>,
    _lock: File,
}

/// The root above evcxr's own manifest. Its profile is the one that counts for `:dep`s.
const MANIFEST: &str = r#"[workspace]
resolver = "3"
members = ["cell"]

[profile.dev]
opt-level = 3
debug = false
debug-assertions = false
overflow-checks = true
incremental = false

[profile.dev.build-override]
opt-level = 0
"#;

/// Folders beyond this many are used again, rather than kept for the notebooks that last had them.
const KEPT: usize = 8;

impl Workspace {
    /// Takes a folder, and sets the environment for Cargo. Call it before any thread starts.
    pub fn claim(home: &Home) -> Result<Workspace> {
        let notebook_dir = std::env::current_dir()?;
        let session = std::env::var("JPY_SESSION_NAME").unwrap_or_default();
        let owner = notebook_dir.join(session).display().to_string();
        let dir_of = |index: usize| home.workspaces().join(index.to_string());
        let count = (0..).take_while(|&index| dir_of(index).exists()).count();
        // Its own first, and last those that hold another notebook's compiled crates.
        let rank = |&index: &usize| match fs::read_to_string(dir_of(index).join("owner")) {
            Ok(last) if last == owner => 0,
            _ if wrapper::externs(&dir_of(index)).is_ok_and(|crates| !crates.is_empty()) => 2,
            _ => 1,
        };
        let mut order: Vec<usize> = (0..count)
            .filter(|it| count >= KEPT || rank(it) < 2)
            .collect();
        order.sort_by_cached_key(rank);
        for dir in order.into_iter().chain(count..).map(dir_of) {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
            made.with_context(|| format!("cannot create {}", dir.display()))?;
            let lock = File::create(dir.join("lock"))?;
            match lock.try_lock() {
                Err(fs::TryLockError::WouldBlock) => continue,
                locked => locked.with_context(|| format!("cannot lock {}", dir.display()))?,
            }
            fs::write(dir.join("owner"), &owner)?;
            return Ok(Workspace {
                users_environment: set_environment(&dir)?,
                dir,
                notebook_dir,
                _lock: lock,
            });
        }
        unreachable!("there is always another folder")
    }

    /// Clears what an earlier kernel left, and all its builds if they were for other libraries.
    pub(super) fn prepare(&self, libraries: &Libraries) -> Result<()> {
        let (marker, target) = (self.dir.join("libraries"), self.dir.join("cell/target"));
        let libraries = libraries.dir.display().to_string();
        if fs::read_to_string(&marker).ok().as_ref() != Some(&libraries) && target.exists() {
            fs::remove_dir_all(&target)?;
        }
        fs::write(marker, libraries)?;
        for entry in walkdir::WalkDir::new(&self.dir)
            .max_depth(5)
            .into_iter()
            .flatten()
        {
            let name = entry.file_name().to_string_lossy();
            if name.starts_with("libcode_")
                || entry.depth() == 1 && ["cell-", "job-"].iter().any(|it| name.starts_with(it))
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// One of the variables that were changed, as the kernel was given it.
    pub fn users_variable(&self, name: &str) -> Option<PathBuf> {
        self.users_environment
            .iter()
            .find(|it| it.0 == name)?
            .1
            .clone()
            .map(PathBuf::from)
    }

    /// A command that runs in the notebook's folder, with the environment that the kernel was given.
    pub fn users_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.notebook_dir);
        for (name, value) in &self.users_environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// An empty standard library for rust-analyzer, which without any would ask rustup to fetch one.
pub fn empty_standard_library(dir: &Path) -> Result<PathBuf> {
    let library = dir.join("no-library");
    fs::create_dir_all(library.join("core"))?;
    Ok(library)
}

/// evcxr runs Cargo before it takes any settings, so these go through the environment.
fn set_environment(dir: &Path) -> Result<Vec<(&'static str, Option<OsString>)>> {
    let changes = [
        ("RUSTC_WRAPPER", Some(std::env::current_exe()?)),
        (wrapper::WORKSPACE_VARIABLE, Some(dir.to_owned())),
        // This evcxr analyses nothing, and starts a second sooner without the standard library.
        ("RUST_SRC_PATH", Some(empty_standard_library(dir)?)),
        ("RUSTC_WORKSPACE_WRAPPER", None),
        ("CARGO_ENCODED_RUSTFLAGS", None),
        ("CARGO_INCREMENTAL", None),
    ];
    let change = |(name, value): (&'static str, Option<PathBuf>)| {
        let before = std::env::var_os(name);
        // SAFETY: the process has one thread, as `claim` requires.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
        (name, before)
    };
    Ok(changes.into_iter().map(change).collect())
}

/// Runs `work` with `dir` as the current folder.
pub fn in_folder<T>(dir: &Path, work: impl FnOnce() -> T) -> Result<T> {
    let before = std::env::current_dir()?;
    std::env::set_current_dir(dir)?;
    let outcome = work();
    std::env::set_current_dir(before)?;
    Ok(outcome)
}

/// Starts evcxr with its project in `dir`. It reads `evcxr.toml` from the current folder, so that
/// is `dir` for the moment, rather than a folder that may have the user's own.
pub fn start_evcxr(dir: &Path, child: Command) -> Result<EvalContext> {
    fs::create_dir_all(dir.join("cell"))?;
    fs::write(dir.join("Cargo.toml"), MANIFEST)?;
    fs::write(dir.join("evcxr.toml"), "[evcxr]\ntmpdir = \"cell\"\n")?;
    let started = in_folder(dir, || EvalContext::with_subprocess_command(child))?;
    Ok(started
        .map_err(|error| anyhow!(super::describe(error)))
        .context("cannot start evcxr")?
        .0)
}
