//! `beamcell lab`: from nothing to an example notebook in JupyterLab.

use super::install::{self, Location};
use super::package::Package;
use super::{Home, Libraries, Part, sources};
use crate::console::warn;
use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

static NOTEBOOKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../notebooks");
const FIRST_NOTEBOOK: &str = "examples/word_count.ipynb";

pub(super) fn python() -> Result<PathBuf> {
    let found = which::which("python3").or_else(|_| which::which("python"));
    found.context("Python was not found; get it from your system's packages or https://python.org")
}

/// The JupyterLab in a package's environment, the user's own, or the private one if that has been made.
pub(super) fn jupyter_lab(home: &Home) -> Option<PathBuf> {
    // A version manager's launcher may be on the path with nothing behind it.
    let works = |lab: &PathBuf| {
        Command::new(lab)
            .arg("--version")
            .output()
            .is_ok_and(|it| it.status.success())
    };
    let private = home.environment().join("bin/jupyter-lab");
    Package::find()
        .map(|package| package.program("jupyter-lab"))
        .into_iter()
        .chain(which::which("jupyter-lab"))
        .chain([private])
        .find(works)
}

fn make_environment(home: &Home) -> Result<PathBuf> {
    let dir = home.environment();
    warn(format_args!(
        "JupyterLab was not found, so it is being installed in {}",
        dir.display()
    ));
    let made = Command::new(python()?)
        .args(["-m", "venv", "--clear"])
        .arg(&dir)
        .status()?;
    ensure!(
        made.success(),
        "Python cannot make an environment; on Debian, install python3-venv"
    );
    let mut pip = Command::new(dir.join("bin/python"));
    let installed = pip
        .args(["-m", "pip", "install", "--quiet", "jupyterlab>=4"])
        .status()?;
    ensure!(installed.success(), "pip could not install JupyterLab");
    jupyter_lab(home).context("JupyterLab was installed, but does not start")
}

/// Adds the examples that `dir` lacks. Those that it has may have been edited, and stay.
pub(super) fn copy_notebooks(dir: &Path) -> Result<()> {
    for (name, contents) in sources::files(&NOTEBOOKS) {
        let path = dir.join(&name);
        if !path.exists()
            && !name
                .iter()
                .any(|part| part.as_encoded_bytes().starts_with(b"."))
        {
            crate::files::write(&path, contents)?;
        }
    }
    Ok(())
}

pub fn run(home: &Home, dir: &Path, arguments: &[String]) -> Result<()> {
    let libraries = Libraries::find(home)?;
    let lab = jupyter_lab(home).map_or_else(|| make_environment(home), Ok)?;
    install::build(&libraries, Part::Core)?;
    let mut command = Command::new(lab);
    match Package::find() {
        // Its kernelspec and extension come before any that an earlier install left.
        Some(package) => {
            let others = std::env::var_os("JUPYTER_PATH").filter(|it| !it.is_empty());
            let others = others.iter().flat_map(std::env::split_paths);
            let all = [package.jupyter_data()].into_iter().chain(others);
            command.env("JUPYTER_PATH", std::env::join_paths(all)?);
        }
        None => install::register(home, &Location::default().kernelspec()?)?,
    }
    copy_notebooks(dir)?;
    if !Part::ALL.into_iter().all(|part| libraries.is_built(part)) {
        warn(
            "polars, SQL and the connectors are being built in the background. A cell that needs one waits.",
        );
        let mut builder = libraries.builder(Command::new(std::env::current_exe()?), &Part::ALL);
        // SAFETY: `nice` is a plain system call. It keeps cells quick while the build goes on.
        unsafe {
            builder.pre_exec(|| {
                libc::nice(15);
                Ok(())
            })
        };
        builder.stderr(Stdio::null()).spawn()?;
    }
    command
        .current_dir(dir)
        .arg(format!("--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}"));
    // Jupyter refuses to run as root, as in a container, unless told.
    command.args(nix::unistd::geteuid().is_root().then_some("--allow-root"));
    Err(command.args(arguments).exec()).context("cannot start JupyterLab")
}
