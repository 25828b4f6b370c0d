//! The folder that a sink writes to, on this machine or in a bucket.

use super::extension::{Bucket, FILES, split_url};
use crate::{Error, Result};
use std::fs;
use std::io::ErrorKind::{InvalidInput, NotFound, Unsupported};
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
                .prefix(super::drafts::PREFIX)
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

    /// Places each of the drafts under its own name. They would then outlast a loss of power.
    pub fn place_durably(&self, drafts: &Path, names: &[String]) -> Result<()> {
        let sync = |path: &Path| fs::File::open(path)?.sync_all();
        let failed = Error::io("write to", &self.path);
        for name in names {
            let draft = drafts.join(name);
            if self.is_bucket() {
                self.place(&draft, name)?;
                let _ = fs::remove_file(draft);
            } else {
                sync(&draft).map_err(&failed)?;
                self.place(&draft, name)?;
            }
        }
        if self.is_bucket() {
            return Ok(());
        }
        match sync(&self.path) {
            // Some file systems have no such thing for a folder.
            Err(error) if !matches!(error.kind(), InvalidInput | Unsupported) => Err(failed(error)),
            _ => Ok(()),
        }
    }

    /// Makes the folder itself durable, since it and those above it may be new. One that we may not
    /// read is not.
    pub fn sync_parents(&self) {
        for parent in self.path.ancestors().skip(1).filter(|_| !self.is_bucket()) {
            let _ = fs::File::open(parent).and_then(|it| it.sync_all());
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
