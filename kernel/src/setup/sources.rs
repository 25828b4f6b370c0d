//! The libraries' source, which the binary carries so that it works without the checkout.

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::Xxh3;

static RUNTIME: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../runtime");
pub const MANIFEST: &str = include_str!("../../../Cargo.toml");
pub const LOCK: &str = include_str!("../../../Cargo.lock");

/// Every file below `dir`, by its path from the top.
pub(super) fn files(dir: &Dir<'static>) -> BTreeMap<PathBuf, &'static [u8]> {
    let entries = dir.entries().iter().flat_map(|entry| match entry {
        DirEntry::Dir(dir) => files(dir),
        DirEntry::File(file) => BTreeMap::from([(file.path().to_owned(), file.contents())]),
    });
    entries.collect()
}

/// By their paths in the `runtime` folder.
pub fn runtime() -> BTreeMap<PathBuf, &'static [u8]> {
    files(&RUNTIME)
}

/// Changes with any of the source.
pub(super) fn id() -> String {
    let mut hasher = Xxh3::new();
    for contents in files(&RUNTIME)
        .into_values()
        .chain([MANIFEST.as_bytes(), LOCK.as_bytes()])
    {
        hasher.update(contents);
    }
    format!("{:08x}", hasher.digest() as u32)
}

/// Makes `dir` a workspace of the runtime's crates. Files that are already right keep their times,
/// so that Cargo builds only what changed.
pub(super) fn unpack(dir: &Path) -> Result<()> {
    let mut manifest: toml::Table = MANIFEST.parse()?;
    let workspace = manifest["workspace"]
        .as_table_mut()
        .context("the manifest is a workspace")?;
    workspace.remove("default-members");
    workspace.insert("members".into(), vec!["runtime/*"].into());
    let manifest = manifest.to_string();

    let runtime = files(&RUNTIME).into_iter();
    let mut wanted: BTreeMap<PathBuf, &[u8]> = runtime
        .map(|(path, contents)| (dir.join("runtime").join(path), contents))
        .collect();
    wanted.insert(dir.join("Cargo.toml"), manifest.as_bytes());
    wanted.insert(dir.join("Cargo.lock"), LOCK.as_bytes());
    for entry in walkdir::WalkDir::new(dir)
        .contents_first(true)
        .into_iter()
        .flatten()
    {
        match entry.file_type().is_dir() {
            // Fails unless the folder is empty.
            true => drop(fs::remove_dir(entry.path())),
            false if !wanted.contains_key(entry.path()) => fs::remove_file(entry.path())?,
            false => {}
        }
    }
    for (path, contents) in wanted {
        if fs::read(&path).ok().as_deref() != Some(contents) {
            crate::files::write(&path, contents)?;
        }
    }
    Ok(())
}
