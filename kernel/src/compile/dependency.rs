//! What a `:dep` means in `Cargo.toml`.

use crate::files::read_text;
use anyhow::{Context, Result};
use std::path::Path;

/// The crates that need no `:dep`.
const BUILT_IN: [&str; 3] = ["beamcell", "polars", "serde"];

/// The crate's name and its entry, or `None` if it is built in. `dir` is the notebook's folder.
pub fn resolve(name: &str, spec: Option<&str>, dir: &Path) -> Result<Option<(String, String)>> {
    match spec {
        _ if BUILT_IN.contains(&name) => Ok(None),
        None if name.starts_with(['.', '/']) => in_folder(&dir.join(name)).map(Some),
        _ => Ok(Some((name.into(), spec.unwrap_or("\"*\"").into()))),
    }
}

fn in_folder(dir: &Path) -> Result<(String, String)> {
    let path = dir.join("Cargo.toml");
    let manifest: toml::Table = read_text(&path)?.parse()?;
    let package = manifest.get("package");
    let name = package.and_then(|package| package.get("name")?.as_str());
    let name = name.with_context(|| format!("{} names no package", path.display()))?;
    let dir = toml::Value::from(dir.display().to_string());
    Ok((name.to_owned(), format!("{{ path = {dir} }}")))
}
