//! Tells the draft folders of runs that were killed from those in use, and removes them.

use std::fs::{self, File};
use std::path::Path;

/// Its owner holds a lock on it, which the system lets go however the process ends.
const MARKER: &str = "beamcell-drafts.lock";
pub(super) const PREFIX: &str = ".beamcell-";

/// Marks the folder as one to remove once the file is closed, and removes those beside it that are so.
/// Where files cannot be locked, nothing is marked.
pub(super) fn claim(drafts: &Path) -> Option<File> {
    drafts.parent().inspect(|folder| sweep(folder));
    // It has its name only once it is locked.
    let marker = tempfile::NamedTempFile::new_in(drafts).ok()?;
    marker.as_file().lock().ok()?;
    marker.persist(drafts.join(MARKER)).ok()
}

fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, marker) = (entry.file_name(), entry.path().join(MARKER));
        let is_marked = name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|it| it.is_dir())
            && marker.symlink_metadata().is_ok_and(|it| it.is_file());
        // Over NFS, only a file that is open for writing can be locked.
        let opened = is_marked.then(|| File::options().write(true).open(marker));
        if matches!(opened, Some(Ok(marker)) if marker.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
