//! Reads and writes whole files, with errors that name them.

use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Also makes the folders that the file is in.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}
