//! Copies the small files that the notebook names, so that the project runs in its own folder as it is.

use super::cells::Notebook;
use super::folder::Files;
use super::needs::Texts;
use super::note;
use crate::console::say;
use anyhow::{Context, Result};
use beamcell_magics::Magic;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

/// Of all the files together.
const MAX_BYTES: u64 = 100_000_000;

/// Whether the text looks like a path or a pattern below the notebook's folder.
fn is_relative_path(text: &str) -> bool {
    let mut parts = Path::new(text).components();
    text.len() < 1000
        && text.contains(['.', '/'])
        && text.contains(char::is_alphanumeric)
        && !text.contains("**")
        && parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// `dir` is the notebook's folder.
pub fn add(notebook: &Notebook, dir: &Path, files: &mut Files) -> Result<()> {
    let Texts {
        all: mut texts,
        outputs,
        ..
    } = Texts::of(notebook);
    let mut written = BTreeSet::new();
    for magic in notebook.magics() {
        match magic {
            Magic::Shell(command) => {
                let words = command.split_whitespace();
                texts.extend(words.map(|it| it.trim_matches(['"', '\'']).to_owned()));
            }
            Magic::WriteFile { path, .. } => drop(written.insert(dir.join(path))),
            _ => {}
        }
    }
    // The shards of a sink start with its path, and the program writes its own.
    texts.retain(|text| {
        !outputs
            .iter()
            .any(|output| text.starts_with(&format!("{output}-")))
    });
    let (mut room, mut copied) = (MAX_BYTES, BTreeSet::new());
    let prefix = glob::Pattern::escape(&dir.to_string_lossy());
    for text in texts.iter().filter(|text| is_relative_path(text)) {
        let found = glob::glob(&format!("{prefix}/{text}"))
            .into_iter()
            .flatten()
            .flatten();
        let is_input = |path: &PathBuf| path.is_file() && !written.contains(path);
        let found: Vec<PathBuf> = found
            .filter(|it| is_input(it) && !copied.contains(it))
            .collect();
        let bytes: u64 = found
            .iter()
            .flat_map(|it| it.metadata())
            .map(|it| it.len())
            .sum();
        if bytes > room {
            note(format_args!(
                "{text} is too large to copy; run the program in {}, or put the data beside it",
                dir.display()
            ));
            continue;
        }
        room -= bytes;
        for path in found {
            let name = path.strip_prefix(dir)?;
            let contents = std::fs::read(&path);
            let contents = contents.with_context(|| format!("cannot read {}", path.display()))?;
            match files.add_data(name, contents) {
                true => say(format_args!("Copying {}", name.display())),
                false => note(format_args!(
                    "{} is not copied: the project has its own",
                    name.display()
                )),
            }
            copied.insert(path);
        }
    }
    Ok(())
}
