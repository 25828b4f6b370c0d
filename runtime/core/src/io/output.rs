//! The folder that a sink writes to, on this machine or in a bucket.

use super::extension::{Bucket, FILES, split_url};
use crate::{Error, Result};
use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) struct Folder {
    path: PathBuf,
    /// With the folder's key there.
    bucket: Option<(Arc<dyn Bucket>, PathBuf)>,
}

impl Folder {
    /// Also makes a folder for drafts, from which a local file can be moved into place in one step.
    pub fn open(path: &Path) -> Result<(Folder, tempfile::TempDir)> {
        let bucket = match split_url(path) {
            Some((url, key)) => Some((FILES.get()?.bucket(url)?, PathBuf::from(key))),
            None => None,
        };
        let local = if bucket.is_some() {
            crate::options::settings().spill_dir
        } else {
            path.to_owned()
        };
        let drafts = fs::create_dir_all(&local).and_then(|()| {
            tempfile::Builder::new()
                .prefix(".beamcell-")
                .tempdir_in(&local)
        });
        Ok((
            Folder {
                path: path.to_owned(),
                bucket,
            },
            drafts.map_err(Error::io("write to", &local))?,
        ))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn object(&self, name: &str) -> Option<(&dyn Bucket, String)> {
        let (bucket, folder) = self.bucket.as_ref()?;
        Some((&**bucket, folder.join(name).display().to_string()))
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        match self.object(name) {
            Some((bucket, key)) => Ok(bucket.head(&key)?.is_some()),
            None => Ok(self.path(name).symlink_metadata().is_ok()),
        }
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        match self.object(name) {
            Some((bucket, key)) => match bucket.head(&key)? {
                Some(object) if object.size > 0 => bucket.read(&key, 0..object.size),
                _ => Ok(Vec::new()),
            },
            None if self.has(name)? => {
                fs::read(self.path(name)).map_err(Error::io("read", &self.path(name)))
            }
            None => Ok(Vec::new()),
        }
    }

    /// Readers see the old file or the new one, and never a part.
    pub fn place(&self, draft: &Path, name: &str) -> Result<()> {
        match self.object(name) {
            Some((bucket, key)) => bucket.upload(draft, &key),
            None => {
                fs::rename(draft, self.path(name)).map_err(Error::io("write", &self.path(name)))
            }
        }
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match self.object(name) {
            Some((bucket, key)) => bucket.delete(&key),
            None => match fs::remove_file(self.path(name)) {
                Err(error) if error.kind() != NotFound => {
                    Err(Error::io("remove", &self.path(name))(error))
                }
                _ => Ok(()),
            },
        }
    }

    /// For a folder that has only what we put there.
    pub fn remove_whole(&self) -> Result<()> {
        match self.object("") {
            Some((bucket, key)) => {
                let objects = bucket.list(key.trim_end_matches('/'))?;
                objects
                    .iter()
                    .try_for_each(|object| bucket.delete(&object.key))
            }
            None => fs::remove_dir_all(&self.path).map_err(Error::io("remove", &self.path)),
        }
    }

    pub fn is_bucket(&self) -> bool {
        self.bucket.is_some()
    }
}
