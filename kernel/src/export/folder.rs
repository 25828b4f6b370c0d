//! Writes the project. It replaces and removes only what an earlier export wrote and nobody has changed.

use crate::files;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// Lists what the last export wrote, each file with a hash.
pub const RECEIPT: &str = ".beamcell-export.json";
/// Cargo's changes to this are not the user's.
const LOCK: &str = "Cargo.lock";

#[derive(Default)]
pub struct Files(BTreeMap<PathBuf, Vec<u8>>);

fn hash(contents: &[u8]) -> String {
    format!("{:016x}", xxh3_64(contents))
}

/// `None` if nothing is there. What is no plain file has a hash that nothing else has.
fn hash_at(path: &Path) -> Option<String> {
    let is_file = path.symlink_metadata().ok()?.is_file();
    let contents = is_file.then(|| fs::read(path).ok()).flatten();
    Some(contents.map_or_else(String::new, |it| hash(&it)))
}

impl Files {
    pub fn add(&mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) {
        self.0.insert(path.into(), contents.into());
    }

    /// Says whether the place was free.
    pub fn add_data(&mut self, path: &Path, contents: Vec<u8>) -> bool {
        let is_free =
            !self.0.contains_key(path) && !["build.rs", RECEIPT].map(Path::new).contains(&path);
        if is_free {
            self.add(path, contents);
        }
        is_free
    }

    /// Writes nothing if anything is in the way.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let receipt = dir.join(RECEIPT);
        let mut before: BTreeMap<PathBuf, String> = match fs::read(&receipt) {
            Ok(json) => serde_json::from_slice(&json)
                .with_context(|| format!("cannot read {}", receipt.display()))?,
            Err(_) => BTreeMap::new(),
        };
        before.retain(|path, _| {
            path.components()
                .all(|it| matches!(it, Component::Normal(_)))
        });
        let (mut after, mut due, mut in_the_way) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (path, contents) in &self.0 {
            let (wanted, ours) = (hash(contents), before.remove(path));
            match hash_at(&dir.join(path)) {
                None => due.push((path, contents)),
                // The user's own copy stays the user's.
                Some(found) if found == wanted && ours.is_none() => continue,
                Some(found) if found == wanted || ours.as_ref() == Some(&wanted) => {}
                Some(found) if ours.as_ref().is_some_and(|it| *it == found || path == LOCK) => {
                    due.push((path, contents));
                }
                Some(_) => in_the_way.push(format!("\n  {}", dir.join(path).display())),
            }
            after.insert(path.clone(), wanted);
        }
        ensure!(
            in_the_way.is_empty(),
            "nothing was written, since export did not make these, or they have been changed:{}\n\
             Move them away, or choose another folder",
            in_the_way.concat()
        );
        for (path, contents) in due {
            files::write(&dir.join(path), contents)?;
        }
        for (path, ours) in before {
            if hash_at(&dir.join(&path)) == Some(ours) {
                fs::remove_file(dir.join(&path))?;
                // Each fails unless the folder is empty.
                let folders = path.ancestors().skip(1);
                folders.for_each(|folder| drop(fs::remove_dir(dir.join(folder))));
            }
        }
        files::write(&receipt, &serde_json::to_vec_pretty(&after)?)
    }
}
