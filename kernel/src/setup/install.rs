//! `beamcell install` and `beamcell uninstall`.

use super::package::Package;
use super::{HOME_VARIABLE, Home, Libraries, Part, extension, sources};
use crate::console::{say, warn};
use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

static KERNELSPEC: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../kernelspec");
const BINARY: &str = "beamcell";

/// Where the kernelspec goes.
#[derive(clap::Args, Default)]
#[group(multiple = false)]
pub struct Location {
    /// For this user, in every Python environment (the default)
    #[arg(long)]
    user: bool,
    /// In the active Python environment
    #[arg(long)]
    sys_prefix: bool,
    /// In DIR/share/jupyter
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

impl Location {
    pub(super) fn kernelspec(&self) -> Result<PathBuf> {
        let data = match &self.prefix {
            Some(prefix) => prefix.join("share/jupyter"),
            None if self.sys_prefix => {
                let python = super::lab::python()?;
                let output = Command::new(python)
                    .args(["-c", "import sys; print(sys.prefix)"])
                    .output()?;
                ensure!(
                    output.status.success(),
                    "Python did not say where its environment is"
                );
                Path::new(String::from_utf8(output.stdout)?.trim_end()).join("share/jupyter")
            }
            None => jupyter_zmq_client::user_data_dir()?,
        };
        let chosen = std::env::var_os("JUPYTER_DATA_DIR").filter(|it| !it.is_empty());
        let data = chosen
            .filter(|_| self.prefix.is_none() && !self.sys_prefix)
            .map_or(data, PathBuf::from);
        Ok(std::path::absolute(data.join("kernels/beamcell"))?)
    }
}

pub fn install(home: &Home, location: &Location) -> Result<()> {
    let (libraries, dir) = (Libraries::find(home)?, location.kernelspec()?);
    build(&libraries, Part::Core)?;
    register(home, &dir)?;
    for part in Part::ALL {
        build(&libraries, part)?;
    }
    say(format_args!(
        "Installed the kernel \"Beamcell (Rust)\" in {}",
        dir.display()
    ));
    Ok(())
}

/// Builds a part, showing its progress: on one line in a terminal, and now and then in a log.
pub(super) fn build(libraries: &Libraries, part: Part) -> Result<()> {
    if libraries.is_built(part) {
        return Ok(());
    }
    let (started, mut stderr) = (Instant::now(), std::io::stderr());
    let in_terminal = stderr.is_terminal();
    let mut next = started;
    let built = libraries.wait_for(part, Command::new(std::env::current_exe()?), |progress| {
        let line = format!("[{:>4} s] {progress}", started.elapsed().as_secs());
        if in_terminal {
            write!(stderr, "\r\x1b[K{line:.78}")?;
        } else if Instant::now() >= next {
            next += Duration::from_secs(15);
            warn(line);
        }
        Ok(())
    });
    if in_terminal {
        write!(stderr, "\r\x1b[K")?;
    }
    built.inspect(|()| {
        warn(format_args!(
            "Built {} in {} s",
            part.title(),
            started.elapsed().as_secs()
        ))
    })
}

pub(super) fn receipts(home: &Home) -> Result<BTreeSet<PathBuf>> {
    match fs::read(home.receipts()) {
        Ok(json) => Ok(serde_json::from_slice(&json)?),
        Err(_) => Ok(BTreeSet::new()),
    }
}

/// Writes the kernelspec, with its own copy of this binary, so that it outlives a checkout, and
/// the JupyterLab extension beside it. A package's binary is not copied, since it finds its
/// libraries from where it lies.
pub(super) fn register(home: &Home, dir: &Path) -> Result<()> {
    let package = Package::find();
    if package.as_ref().is_some_and(|it| it.owns(dir)) {
        return Ok(());
    }
    let cannot_write = || format!("cannot write to {}", dir.display());
    fs::create_dir_all(dir).with_context(cannot_write)?;
    let mut receipts = receipts(home)?;
    receipts.insert(dir.to_owned());
    fs::create_dir_all(home.cache())?;
    fs::write(home.receipts(), serde_json::to_vec(&receipts)?)?;

    let mut binary = std::env::current_exe()?;
    if package.is_none() {
        // A kernel may be running the old copy, which can be replaced but not written to.
        let draft = tempfile::NamedTempFile::new_in(dir)
            .with_context(cannot_write)?
            .into_temp_path();
        fs::copy(&binary, &draft).with_context(cannot_write)?;
        binary = dir.join(BINARY);
        draft.persist(&binary)?;
    }
    write_kernelspec(dir, |spec| {
        spec["argv"][0] = serde_json::to_value(binary)?;
        // Jupyter may start without the variables of this shell. One that it does have wins.
        if std::env::var_os(HOME_VARIABLE).is_some() {
            spec["env"][super::INSTALLED_HOME_VARIABLE] = serde_json::to_value(home.root())?;
        }
        if let Ok(path) = std::env::var("RUST_SRC_PATH") {
            spec["env"]["RUST_SRC_PATH"] = path.into();
        }
        Ok(())
    })?;
    extension::install(home, dir);
    Ok(())
}

/// Writes the kernelspec's files, after `change` has had its `kernel.json`.
pub(super) fn write_kernelspec(
    dir: &Path,
    change: impl FnOnce(&mut serde_json::Value) -> Result<()>,
) -> Result<()> {
    let cannot_write = || format!("cannot write to {}", dir.display());
    for (name, contents) in sources::files(&KERNELSPEC) {
        fs::write(dir.join(name), contents).with_context(cannot_write)?;
    }
    let mut spec = serde_json::from_slice(&fs::read(dir.join("kernel.json"))?)?;
    change(&mut spec)?;
    Ok(fs::write(dir.join("kernel.json"), format!("{spec:#}\n"))?)
}

pub fn uninstall(home: &Home) -> Result<()> {
    let locks = walkdir::WalkDir::new(home.cache())
        .min_depth(3)
        .max_depth(3)
        .into_iter()
        .flatten();
    for lock in locks.filter(|entry| entry.file_name() == "lock") {
        if File::open(lock.path())?.try_lock().is_err() {
            bail!("a kernel or a build is still running; stop it first");
        }
    }
    let mut removed = Vec::new();
    let package = Package::find();
    // A package may have been installed over a kernelspec of ours.
    let is_ours = |dir: &PathBuf| dir.exists() && !package.as_ref().is_some_and(|it| it.owns(dir));
    for dir in receipts(home)?.into_iter().filter(is_ours) {
        for name in sources::files(&KERNELSPEC)
            .into_keys()
            .chain([BINARY.into()])
        {
            let path = dir.join(name);
            if path.exists() {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        // Stays if the user has put something in it.
        let _ = fs::remove_dir(&dir);
        removed.extend(extension::remove(&dir)?);
        removed.push(dir);
    }
    if home.cache().exists() {
        fs::remove_dir_all(home.cache())?;
        removed.push(home.cache());
    }
    removed
        .iter()
        .for_each(|path| say(format_args!("Removed {}", path.display())));
    if removed.is_empty() {
        say(format_args!(
            "Nothing is installed for {}",
            home.root().display()
        ));
    }
    if package.is_some() {
        say("The package itself stays; `pip uninstall beamcell` removes it");
    }
    Ok(())
}
