//! Each `:dep` as a dependency. A crate in a local folder is copied into the project.

use super::cells::Notebook;
use super::folder::Files;
use super::note;
use crate::compile::dependency;
use crate::files::read_text;
use anyhow::{Context, Result};
use beamcell_magics::Magic;
use std::path::Path;
use toml::{Table, Value};

/// The project's folder for them.
pub const FOLDER: &str = "crates";

/// `dir` is the notebook's folder.
pub fn gather(notebook: &Notebook, dir: &Path, files: &mut Files) -> Result<Table> {
    let mut crates = Table::new();
    for magic in notebook.magics() {
        let Magic::Dep { name, spec } = magic else {
            continue;
        };
        let Some((name, spec)) = dependency::resolve(name, spec.as_deref(), dir)? else {
            continue;
        };
        let is_name = name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c));
        let spec = spec.parse::<Value>().ok().filter(|_| is_name);
        let spec =
            spec.with_context(|| format!("`:dep {name}` is not as Cargo.toml would have it"))?;
        crates.insert(name, spec);
    }
    for (name, spec) in &mut crates {
        if let Some(Value::String(path)) = spec.get_mut("path") {
            let source = dir.join(&path).canonicalize();
            let source = source.with_context(|| format!("cannot find {path}, of `:dep {name}`"))?;
            *path = copy(name, &source, files)?;
        }
    }
    Ok(crates)
}

/// Whether a part of a manifest takes anything from outside the crate's folder.
fn reaches_out(value: &Value) -> bool {
    let leaves = |path: &str| path.starts_with('/') || path.split('/').any(|it| it == "..");
    let is_outside = |(key, value): (&String, &Value)| match (&**key, value) {
        ("workspace", Value::Boolean(true)) => true,
        ("path" | "workspace", Value::String(path)) => leaves(path),
        _ => reaches_out(value),
    };
    value
        .as_table()
        .is_some_and(|table| table.iter().any(is_outside))
}

/// Gives the path by which the project knows the crate.
fn copy(name: &str, source: &Path, files: &mut Files) -> Result<String> {
    let manifest: Table = read_text(&source.join("Cargo.toml"))?.parse()?;
    if reaches_out(&manifest.into()) {
        let source = source.display();
        note(format_args!(
            "`{name}` needs more than its own folder, so it is not copied, and the project builds \
             only where {source} is"
        ));
        return Ok(source.to_string());
    }
    let place = format!("{FOLDER}/{name}");
    let is_source = |entry: &walkdir::DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_made =
            ["CACHEDIR.TAG", super::folder::RECEIPT].map(|it| entry.path().join(it).exists());
        entry.depth() == 0 || !is_hidden && !is_made.contains(&true)
    };
    let walk = walkdir::WalkDir::new(source).follow_links(true);
    for entry in walk.into_iter().filter_entry(is_source) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let path = Path::new(&place).join(entry.path().strip_prefix(source)?);
            files.add(path, std::fs::read(entry.path())?);
        }
    }
    Ok(place)
}
