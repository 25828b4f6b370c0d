//! Finds the files that a pattern names, and notes their state for the cache.

use crate::{Error, Result};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use xxhash_rust::xxh3::Xxh3;

/// A path or glob, with the folder that was current when it was given.
pub(super) struct Pattern {
    folder: PathBuf,
    pattern: PathBuf,
}

pub(super) struct Files {
    /// Sorted by path, each with its size.
    pub files: Vec<(PathBuf, u64)>,
    /// Changes if a file is added, removed, replaced or written to.
    pub stamp: u128,
}

impl Pattern {
    pub fn new(pattern: &Path) -> Pattern {
        Pattern {
            folder: std::env::current_dir().unwrap_or_default(),
            pattern: pattern.to_owned(),
        }
    }

    fn paths(&self) -> Result<Vec<PathBuf>> {
        let literal = self.folder.join(&self.pattern);
        if literal.is_dir() {
            return Err(Error::Io(format!(
                "{} is a folder; to read the files in it, write \"{}\"",
                literal.display(),
                self.pattern.join("*").display()
            )));
        }
        if literal.exists() {
            return Ok(vec![literal]);
        }
        let folder = glob::Pattern::escape(&self.folder.to_string_lossy());
        let pattern = Path::new(&folder).join(&self.pattern);
        // As in a shell, `*` passes over hidden files, such as a sink's manifest.
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let found = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| {
            Error::Invalid(format!("{:?} is not a glob: {}", self.pattern, error.msg))
        })?;
        let paths: Result<Vec<PathBuf>, _> = found.collect();
        let mut paths = paths.map_err(|error| Error::Io(error.to_string()))?;
        paths.retain(|path| !path.is_dir());
        if paths.is_empty() {
            let looked_for = literal.display();
            return Err(Error::Io(format!("no file matches {looked_for}")));
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    pub fn find(&self) -> Result<Files> {
        let mut stamp = Xxh3::new();
        let mut files = Vec::new();
        for path in self.paths()? {
            let meta = path.metadata().map_err(Error::io("read", &path))?;
            if !meta.is_file() {
                let path = path.display();
                return Err(Error::Io(format!("{path} is not a regular file")));
            }
            wait_for_next_tick(&meta);
            stamp.update(path.as_os_str().as_encoded_bytes());
            let times = [
                meta.mtime(),
                meta.mtime_nsec(),
                meta.ctime(),
                meta.ctime_nsec(),
            ];
            for part in times
                .into_iter()
                .chain([meta.len() as i64, meta.ino() as i64])
            {
                stamp.update(&part.to_le_bytes());
            }
            files.push((path, meta.len()));
        }
        let stamp = stamp.digest128();
        Ok(Files { files, stamp })
    }
}

/// File times move in ticks, so a second write in the same tick would leave the stamp as it is.
/// Reading only after that tick is over closes the gap.
fn wait_for_next_tick(meta: &Metadata) {
    let tick = match meta.ctime_nsec() {
        0 => Duration::from_secs(2),
        _ => Duration::from_millis(12),
    };
    let changed = Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
    if let Ok(age) = (SystemTime::UNIX_EPOCH + changed).elapsed() {
        std::thread::sleep(tick.saturating_sub(age));
    }
}
