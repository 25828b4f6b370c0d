//! Starts a log, and appends to it.

use super::{END, End, FORMAT, FRAME, HEADER, Header, MAGIC, PREAMBLE, length_check, writing_lock};
use crate::streams::intake::Outlet;
use crate::{Error, Result};
use serde::Serialize;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) struct Writer {
    file: File,
    path: PathBuf,
    len: u64,
    _is_writing: Option<NamedTempFile>,
}

impl Writer {
    /// A log that only its owner can read, under a passing name beside `path`.
    pub fn draft(path: &Path, header: &Header) -> Result<(Writer, TempPath)> {
        let create = || {
            let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
            let (mut file, draft) = NamedTempFile::new_in(folder)?.into_parts();
            file.lock_shared()?;
            file.write_all(&[&MAGIC[..], &FORMAT.to_le_bytes()].concat())?;
            Ok((file, draft))
        };
        let (file, draft) = create().map_err(Error::io("write", path))?;
        let mut writer = Writer {
            file,
            path: path.to_owned(),
            len: PREAMBLE as u64,
            _is_writing: None,
        };
        writer.append_json(HEADER, header)?;
        Ok((writer, draft))
    }

    /// Starts a log that others can follow. `None` if there is one already.
    pub fn create(path: &Path, header: &Header) -> Result<Option<Writer>> {
        let (mut writer, draft) = Writer::draft(path, header)?;
        let mut publish = || {
            let (folder, lock) = (draft.with_file_name(""), writing_lock(path, &header.id));
            let new_lock = NamedTempFile::new_in(&folder)?;
            new_lock.as_file().lock()?;
            let new_lock = new_lock.persist(&lock)?;
            let lock = TempPath::try_from_path(lock)?;
            writer._is_writing = Some(NamedTempFile::from_parts(new_lock, lock));
            fs::hard_link(&draft, path)?;
            File::open(folder)?.sync_all()
        };
        match publish() {
            Ok(()) => Ok(Some(writer)),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(Error::io("write", path)(error)),
        }
    }

    fn append_json(&mut self, kind: u8, value: &impl Serialize) -> Result<()> {
        let mut record = vec![kind];
        serde_json::to_writer(&mut record, value).expect("it is plain data");
        self.append(record)
    }
}

impl Outlet for Writer {
    fn append(&mut self, record: Vec<u8>) -> Result<()> {
        let too_large = |_| Error::Invalid("an element of 4 GiB cannot be recorded".into());
        let len = u32::try_from(record.len()).map_err(too_large)?;
        let frame = [
            &len.to_le_bytes()[..],
            &length_check(len, self.len).to_le_bytes(),
            &xxh3_64(&record).to_le_bytes(),
        ];
        let written = (self.file.write_all_at(&frame.concat(), self.len))
            .and_then(|()| self.file.write_all_at(&record, self.len + FRAME as u64));
        if written.is_err() {
            let _ = self.file.set_len(self.len);
        }
        written.map_err(Error::io("write", &self.path))?;
        self.len += (FRAME + record.len()) as u64;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.file
            .sync_data()
            .map_err(Error::io("write", &self.path))
    }

    fn finish(mut self, end: &End) -> Result<()> {
        self.append_json(END, end)
    }
}
