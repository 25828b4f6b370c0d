//! All of the project but its `main.rs`: the manifest, Beamcell's own crates, and a Dockerfile.

use super::dependencies::FOLDER;
use super::folder::Files;
use super::needs::{Library, Needs};
use crate::setup::sources;
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// Cargo keeps these names for itself, or the program links a crate that has one.
const TAKEN: &[&str] = &[
    "alloc",
    "build",
    "core",
    "deps",
    "examples",
    "incremental",
    "mimalloc",
    "polars",
    "serde",
    "std",
    "test",
];
const ONLY_IN_NOTEBOOKS: &str = "beamcell-notebook";

/// The runtime's files, by their paths in its folder.
struct Runtime {
    files: BTreeMap<PathBuf, &'static [u8]>,
    workspace: Table,
}

impl Runtime {
    fn manifest(&self, folder: &str) -> Result<Table> {
        let text = self.files.get(&Path::new(folder).join("Cargo.toml"));
        Ok(toml::from_slice(text.with_context(|| {
            format!("there is no crate in {folder}")
        })?)?)
    }

    /// The manifest without what serves only tests and notebooks.
    fn plain_manifest(&self, folder: &str) -> Result<Table> {
        let mut manifest = self.manifest(folder)?;
        manifest.retain(|key, _| !["example", "dev-dependencies"].contains(&key));
        for (table, key) in [
            ("lib", "crate-type"),
            ("dependencies", ONLY_IN_NOTEBOOKS),
            ("features", "default"),
        ] {
            manifest
                .get_mut(table)
                .and_then(|it| it.as_table_mut()?.remove(key));
        }
        Ok(manifest)
    }

    /// Adds a crate, and those of the runtime that it depends on.
    fn copy(&self, folder: &str, copied: &mut BTreeSet<String>, files: &mut Files) -> Result<()> {
        if !copied.insert(folder.to_owned()) {
            return Ok(());
        }
        let (manifest, place) = (self.plain_manifest(folder)?, Path::new("runtime"));
        for (path, contents) in &self.files {
            let within = path.strip_prefix(folder);
            if within.is_ok_and(|it| !it.starts_with("tests") && !it.starts_with("examples")) {
                files.add(place.join(path), *contents);
            }
        }
        files.add(place.join(folder).join("Cargo.toml"), manifest.to_string());
        let dependencies = manifest.get("dependencies").and_then(Value::as_table);
        for (name, spec) in dependencies.into_iter().flatten() {
            let shared = self.workspace["workspace"]["dependencies"].get(name);
            let path = spec.get("path").or(shared.and_then(|it| it.get("path")));
            if let Some((_, other)) = path.and_then(|it| it.as_str()?.rsplit_once('/')) {
                self.copy(other, copied, files)?;
            }
        }
        Ok(())
    }
}

fn package_name(notebook: &Path, crates: &Table) -> String {
    let stem = notebook.file_stem().unwrap_or_default().to_string_lossy();
    let words = stem
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_lowercase();
    let is_free = syn::parse_str::<syn::Ident>(&name).is_ok()
        && !name.starts_with("beamcell")
        && !TAKEN.contains(&&*name)
        && !crates.keys().any(|it| it.replace('-', "_") == name);
    match is_free {
        true => name,
        false => format!("notebook_{name}").trim_end_matches('_').to_owned(),
    }
}

/// `crates` are the notebook's own dependencies.
pub fn add(notebook: &Path, needs: &Needs, crates: Table, files: &mut Files) -> Result<()> {
    let runtime = Runtime {
        files: sources::runtime(),
        workspace: sources::MANIFEST.parse()?,
    };
    let name = package_name(notebook, &crates);
    let mut dependencies = Table::new();
    let mut copied = BTreeSet::new();
    let libraries = needs.libraries.iter().map(|it| it.name());
    for folder in ["core", "program"].into_iter().chain(libraries) {
        runtime.copy(folder, &mut copied, files)?;
        let package = runtime.manifest(folder)?["package"]["name"]
            .as_str()
            .map(String::from);
        let path = Table::from_iter([("path".into(), format!("runtime/{folder}").into())]);
        dependencies.insert(package.unwrap_or_default(), path.into());
    }
    let theirs =
        |folder, name: &str| anyhow::Ok(runtime.manifest(folder)?["dependencies"][name].clone());
    dependencies.insert("mimalloc".into(), theirs("host", "mimalloc")?);
    let serde = runtime.workspace["workspace"]["dependencies"]["serde"].clone();
    dependencies.insert("serde".into(), serde);
    if needs.libraries.contains(&Library::Frames) {
        let mut polars = theirs("frames", "polars")?;
        polars.as_table_mut().and_then(|it| it.remove("features"));
        dependencies.insert("polars".into(), polars);
    }
    let manifest = manifest(&name, &runtime.workspace, dependencies, crates)?;
    files.add("Cargo.toml", manifest);
    files.add("Cargo.lock", sources::LOCK);
    let rust = runtime.workspace["workspace"]["package"]["rust-version"].as_str();
    let dockerfile = include_str!("Dockerfile").replace("{rust}", rust.unwrap_or("1"));
    files.add("Dockerfile", dockerfile.replace("{name}", &name));
    files.add(".dockerignore", "target\n.git\n");
    files.add(".gitignore", "/target\n");
    Ok(())
}

/// One line an entry.
fn lines<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let line = |(key, value): (&String, &Value)| {
        let is_bare = key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let key = if is_bare {
            key.clone()
        } else {
            Value::from(&**key).to_string()
        };
        format!("{key} = {value}\n")
    };
    entries.into_iter().map(line).collect()
}

fn manifest(name: &str, root: &Table, mut dependencies: Table, crates: Table) -> Result<String> {
    let table = |value: &Value| {
        value
            .as_table()
            .cloned()
            .context("the manifest has this table")
    };
    let (workspace, mut profiles) = (
        &root["workspace"],
        table(&root["profile"]["release"]["package"])?,
    );
    let mut shared = table(&workspace["dependencies"])?;
    shared.retain(|name, _| ![ONLY_IN_NOTEBOOKS, "beamcell-wire"].contains(&name));
    // Cargo warns of a setting for a crate that the project does not have.
    let has = |library: &str| dependencies.contains_key(&format!("beamcell-{library}"));
    profiles.retain(|name, _| match name {
        "google-cloud-auth" => true,
        _ if name.starts_with("google-cloud") => has("connectors"),
        _ => has("sql") && name != "beamcell-gpu-check",
    });
    profiles.insert("*".into(), toml::toml!(overflow - checks = false).into());
    profiles.insert("beamcell".into(), toml::toml!(opt - level = 3).into());
    for (name, spec) in &crates {
        let package = spec.get("package").and_then(Value::as_str).unwrap_or(name);
        // The settings of a crate that Beamcell uses too would apply to both uses.
        if !sources::LOCK.contains(&format!("name = \"{package}\"\n")) {
            profiles.insert(package.into(), toml::toml!(overflow - checks = true).into());
        }
    }
    dependencies.extend(crates);
    Ok(format!(
        include_str!("Cargo.template.toml"),
        name = name,
        dependencies = lines(&dependencies),
        crates = FOLDER,
        package = lines(&table(&workspace["package"])?),
        shared = lines(&shared),
        profiles = lines(&profiles),
    ))
}
