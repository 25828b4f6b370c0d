//! The kernel as Cargo's `RUSTC_WRAPPER`.
//!
//! The prebuilt libraries stay out of the cell's Cargo graph, where any `:dep` could change their
//! features and rebuild them. They are passed to rustc here instead.

use crate::setup::Libraries;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Holds the workspace's path, in the processes that Cargo starts.
pub const WORKSPACE_VARIABLE: &str = "BEAMCELL_WORKSPACE";
const SETTINGS: &str = "settings.json";
const MESSAGES: &str = "messages.json";
const EXTERNS: &str = "externs.json";
/// Says which crate is being compiled.
pub const PROGRESS: &str = "progress";

/// The crates that a `:dep` shares with the prebuilt libraries, so that its types can be elements.
const SHARED: [&str; 4] = ["serde", "serde_core", "serde_derive", "beamcell"];
const IN_CELLS: [&str; 4] = ["beamcell", "beamcell_notebook", "serde", "beamcell_frames"];

const CELL_FLAGS: &[&str] = &[
    "--crate-type=cdylib",
    "--error-format=json",
    "-Copt-level=2",
    "-Ccodegen-units=1",
    "-Cembed-bitcode=no",
    "-Cprefer-dynamic",
    "-Coverflow-checks=on",
    "-Cstrip=debuginfo",
    // The same in every build, so that a notebook's type is the same type in every cell.
    "-Cmetadata=beamcell",
    "-Awarnings",
    "--force-warn=dropping_references",
    "--force-warn=unused_mut",
    // These make rustc write types in full, as later cells need them. Cells get no unstable features.
    "--diagnostic-width=100000",
    "-Ztrim-diagnostic-paths=no",
    "-Zwrite-long-types-to-disk=no",
    "-Zallow-features=",
];

/// What the kernel tells the wrapper.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    rustc: PathBuf,
    libraries: PathBuf,
    pub build: u64,
}

impl Settings {
    pub fn new(libraries: &Libraries) -> Settings {
        Settings {
            rustc: libraries.toolchain.rustc.clone(),
            libraries: libraries.dir.clone(),
            build: 0,
        }
    }

    /// Each build has its own file name, by which a panic's place is found again.
    pub fn source(&self) -> String {
        format!("cell-{}.rs", self.build)
    }

    pub fn write(&self, workspace: &Path, code: &str) -> Result<()> {
        fs::write(workspace.join(self.source()), code)?;
        fs::write(workspace.join(MESSAGES), "")?;
        Ok(fs::write(
            workspace.join(SETTINGS),
            serde_json::to_vec(self)?,
        )?)
    }

    /// Gives rustc's messages. Removes the source, which also makes Cargo build the next one.
    pub fn finish(&self, workspace: &Path) -> String {
        let _ = fs::remove_file(workspace.join(self.source()));
        let _ = fs::remove_file(workspace.join(PROGRESS));
        fs::read_to_string(workspace.join(MESSAGES)).unwrap_or_default()
    }
}

/// The crates that the last build could name, each with its file.
pub fn externs(workspace: &Path) -> Result<BTreeMap<String, String>> {
    Ok(serde_json::from_slice(&fs::read(workspace.join(EXTERNS))?)?)
}

/// Becomes rustc. `arguments` are those after its path.
pub fn run(workspace: &Path, arguments: Vec<String>) -> Result<()> {
    let settings: Settings = serde_json::from_slice(&fs::read(workspace.join(SETTINGS))?)?;
    let prebuilt = crate::setup::libraries::crates(&settings.libraries)?;
    let value_of = |flag: &str| arguments.iter().skip_while(|it| *it != flag).nth(1);
    let name = value_of("--crate-name").cloned().unwrap_or_default();
    let mut rustc = Command::new(&settings.rustc);
    // Build scripts and macros run in other processes, and share nothing.
    if value_of("--target").is_none() || value_of("--out-dir").is_none() {
        return Err(rustc.args(arguments).exec().into());
    }

    let is_cell = name == "ctx";
    let mut externs = BTreeMap::new();
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--extern" => {
                let value = arguments.next().unwrap_or_default();
                let (name, path) = value.split_once('=').unwrap_or((&value, ""));
                let file = Path::new(path)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy();
                let real_name = file
                    .trim_start_matches("lib")
                    .split('-')
                    .next()
                    .unwrap_or_default();
                match prebuilt
                    .get(real_name)
                    .filter(|_| SHARED.contains(&real_name))
                {
                    Some(path) => rustc.arg(format!("--extern={name}={}", path.display())),
                    None => {
                        externs.insert(name.to_owned(), path.to_owned());
                        rustc.args(["--extern", &value])
                    }
                };
            }
            "-C" | "--crate-type" if is_cell => {
                let value = arguments.next().unwrap_or_default();
                rustc.args(value.starts_with("link").then(|| format!("-C{value}")));
            }
            flag if is_cell
                && (flag.starts_with("--json") || flag.starts_with("--error-format")) => {}
            path if is_cell && path.ends_with("src/lib.rs") => drop(rustc.arg(settings.source())),
            _ => drop(rustc.arg(argument)),
        }
    }
    rustc.arg(format!("-Ldependency={}", settings.libraries.display()));
    if is_cell {
        // The type of a variable may be in any of polars' own crates.
        let is_named = |name: &str| IN_CELLS.contains(&name) || name.starts_with("polars");
        for (name, path) in prebuilt
            .iter()
            .filter(|it| is_named(it.0) && !externs.contains_key(it.0))
        {
            rustc.arg(format!("--extern={name}={}", path.display()));
        }
        fs::write(workspace.join(EXTERNS), serde_json::to_vec(&externs)?)?;
        rustc.args(CELL_FLAGS).env("RUSTC_BOOTSTRAP", "1");
        rustc.stderr(File::create(workspace.join(MESSAGES))?);
    } else {
        fs::write(workspace.join(PROGRESS), format!("Compiling {name}"))?;
    }
    Err(rustc.exec().into())
}
