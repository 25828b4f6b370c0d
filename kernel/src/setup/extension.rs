//! The JupyterLab extension: built once with Node from the source that the binary carries, or taken
//! from a package that came with it.

use super::{Home, sources};
use crate::console::warn;
use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use xxhash_rust::xxh3::Xxh3;

static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../inspector/src");
const RECIPE: [(&str, &str); 3] = [
    ("build.mjs", include_str!("../../../inspector/build.mjs")),
    (
        "package.json",
        include_str!("../../../inspector/package.json"),
    ),
    (
        "package-lock.json",
        include_str!("../../../inspector/package-lock.json"),
    ),
];
/// Below Jupyter's data folder.
const FOLDER: &str = "labextensions/beamcell-inspector";
/// The file in a bundle that says which source it was built from.
const ID_FILE: &str = "source-id";
pub(super) const NEEDS_NODE: &str =
    "building it takes Node 20.19 or later, with npm; then run `beamcell install` again";

fn files() -> BTreeMap<PathBuf, &'static [u8]> {
    let source = sources::files(&SOURCE).into_iter();
    let source = source.map(|(path, contents)| (Path::new("src").join(path), contents));
    let recipe = RECIPE.map(|(name, text)| (name.into(), text.as_bytes()));
    source.chain(recipe).collect()
}

fn id() -> String {
    let mut hasher = Xxh3::new();
    (files().into_values()).for_each(|contents| hasher.update(contents));
    format!("{:016x}", hasher.digest())
}

/// Whether the folder has a bundle of this binary's source.
pub(super) fn is_current(bundle: &Path) -> bool {
    fs::read_to_string(bundle.join(ID_FILE)).is_ok_and(|it| it == id())
}

/// Where the extension that goes with a kernelspec lies.
pub(super) fn beside(kernelspec: &Path) -> PathBuf {
    let data = kernelspec.ancestors().nth(2);
    data.unwrap_or(kernelspec).join(FOLDER)
}

pub(super) fn put_beside(home: &Home, kernelspec: &Path) -> Result<()> {
    match beside(kernelspec) {
        to if is_current(&to) => Ok(()),
        to => replace(&bundle(home)?, &to),
    }
}

/// Everything else works without the extension, so a failure is only reported.
pub(super) fn install(home: &Home, kernelspec: &Path) {
    if let Err(error) = put_beside(home, kernelspec) {
        // One of another version would not understand this kernel.
        let _ = remove(kernelspec);
        warn(format_args!(
            "The JupyterLab extension (the inspector and interactive tables) is not installed, \
             and all else works without it: {error:#}"
        ));
    }
}

/// Gives the folder, if there was one of ours.
pub(super) fn remove(kernelspec: &Path) -> Result<Option<PathBuf>> {
    let bundle = Some(beside(kernelspec)).filter(|it| it.join(ID_FILE).exists());
    bundle.iter().try_for_each(fs::remove_dir_all)?;
    Ok(bundle)
}

fn bundle(home: &Home) -> Result<PathBuf> {
    // A package has the binary in PREFIX/bin.
    let packaged = std::env::current_exe()?.with_file_name("../share/jupyter");
    let (packaged, built) = (packaged.join(FOLDER), home.extension());
    if is_current(&packaged) {
        return Ok(packaged);
    }
    if !is_current(&built) {
        build(&built)?;
    }
    Ok(built)
}

fn build(to: &Path) -> Result<()> {
    let tools = which::which("npm").and_then(|npm| Ok((npm, which::which("node")?)));
    let (npm, node) = tools.ok().context(NEEDS_NODE)?;
    warn("Building the JupyterLab extension");
    let dir = tempfile::tempdir()?;
    for (path, contents) in files() {
        crate::files::write(&dir.path().join(path), contents)?;
    }
    let run = |program: &Path, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&dir);
        let output = command.stdin(Stdio::null()).output()?;
        let (program, said) = (program.display(), String::from_utf8_lossy(&output.stderr));
        ensure!(
            output.status.success(),
            "{NEEDS_NODE}. `{program} {arguments}` failed:\n{}",
            said.trim_end()
        );
        Ok(())
    };
    let install = "ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund";
    run(&npm, install)?;
    run(&node, "build.mjs")?;
    fs::write(dir.path().join("dist").join(ID_FILE), id())?;
    replace(&dir.path().join("dist"), to)
}

/// JupyterLab never sees half a copy.
fn replace(from: &Path, to: &Path) -> Result<()> {
    let cannot_write = || format!("cannot write to {}", to.display());
    let parent = to.parent().with_context(cannot_write)?;
    fs::create_dir_all(parent).with_context(cannot_write)?;
    let draft = tempfile::TempDir::with_prefix_in(".", parent).with_context(cannot_write)?;
    let copy = draft.path().join("new");
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let path = copy.join(entry.path().strip_prefix(from)?);
        match entry.file_type().is_dir() {
            true => fs::create_dir_all(path)?,
            false => drop(fs::copy(entry.path(), path)?),
        }
    }
    if to.join(ID_FILE).exists() {
        fs::rename(to, draft.path().join("old")).with_context(cannot_write)?;
    }
    fs::rename(copy, to).with_context(cannot_write)
}
