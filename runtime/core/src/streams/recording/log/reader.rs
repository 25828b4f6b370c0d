//! Reads a log, which may still be growing, or have been cut or damaged.

use super::{END, End, FORMAT, FRAME, HEADER, Header, MAGIC, PREAMBLE, length_check, writing_lock};
use crate::streams::tick::{self, take};
use crate::{Error, Result, Timestamp};
use std::fs::{File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) struct Reader {
    file: File,
    path: PathBuf,
    offset: u64,
    /// How long the file is known to be.
    len: u64,
    /// Empty if the log is cut within it.
    pub header: Header,
}

pub(crate) enum Next {
    Tick(Vec<u8>),
    End(End),
    /// The writer has yet to add more.
    Pending,
}

/// What a log holds so far.
pub(crate) struct Summary {
    pub bytes: u64,
    pub elements: u64,
    pub last_time: Option<Timestamp>,
    pub end: Option<End>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Reader> {
        let open = || {
            let file = File::open(path)?;
            file.lock_shared()?;
            let mut preamble = vec![0; file.metadata()?.len().min(PREAMBLE as u64) as usize];
            file.read_exact_at(&mut preamble, 0)?;
            Ok((file, preamble))
        };
        let (file, preamble) = open().map_err(Error::io("read", path))?;
        let (magic, mut format) = preamble.split_at(preamble.len().min(MAGIC.len()));
        let refuse = |why: &str| Err(Error::Io(format!("{} {why}", path.display())));
        if !MAGIC.starts_with(magic) {
            return refuse("is not a Beamcell recording");
        }
        if let Some(format) = take(&mut format)
            .map(u32::from_le_bytes)
            .filter(|&it| it != FORMAT)
        {
            return refuse(&format!(
                "is a recording in format {format}, and this Beamcell reads format {FORMAT}; \
                 open it with a newer Beamcell"
            ));
        }
        let mut reader = Reader {
            file,
            path: path.to_owned(),
            offset: PREAMBLE as u64,
            len: 0,
            header: Header::default(),
        };
        if let Some(record) = reader.record(false)? {
            let header = record.strip_prefix(&[HEADER]).map(serde_json::from_slice);
            reader.header = header
                .and_then(Result::ok)
                .ok_or_else(|| reader.damaged())?;
        }
        Ok(reader)
    }

    fn damaged(&self) -> Error {
        Error::Io(format!(
            "the recording {} is damaged in the record at byte {}. A copy that is cut there opens",
            self.path.display(),
            self.offset
        ))
    }

    /// `None` if the file does not have that much yet.
    fn read(&mut self, offset: u64, len: usize) -> Result<Option<Vec<u8>>> {
        let (end, failed) = (offset + len as u64, Error::io("read", &self.path));
        if end > self.len {
            self.len = self.file.metadata().map_err(&failed)?.len();
        }
        let read = || {
            let mut bytes = vec![0; len];
            self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        };
        (end <= self.len).then(read).transpose().map_err(failed)
    }

    /// The next whole record. With `skim`, only the head of a tick, and unchecked.
    fn record(&mut self, skim: bool) -> Result<Option<Vec<u8>>> {
        let Some(frame) = self.read(self.offset, FRAME + 1)? else {
            return Ok(None);
        };
        let mut rest = &frame[..];
        let mut number = || take(&mut rest).map_or(0, u32::from_le_bytes);
        let (len, check) = (number(), number());
        let sum = take(&mut rest).map_or(0, u64::from_le_bytes);
        if check != length_check(len, self.offset) {
            return Err(self.damaged());
        }
        let (start, skim) = (self.offset + FRAME as u64, skim && rest == [tick::KIND]);
        let end = start + u64::from(len);
        let wanted = if skim { tick::HEAD } else { len as usize };
        let (Some(_), Some(record)) = (self.read(end, 0)?, self.read(start, wanted)?) else {
            return Ok(None);
        };
        if !skim && xxh3_64(&record) != sum {
            return Err(self.damaged());
        }
        self.offset = end;
        Ok(Some(record))
    }

    fn is_being_written(&self) -> bool {
        let lock = File::open(writing_lock(&self.path, &self.header.id));
        lock.is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn step(&mut self, skim: bool) -> Result<Next> {
        let record = match self.record(skim)? {
            None if self.is_being_written() => return Ok(Next::Pending),
            // The writer may have ended in between.
            None => self.record(skim)?,
            record => record,
        };
        match record {
            None => Ok(Next::End(End::Cut)),
            Some(record) if record.first() == Some(&tick::KIND) => Ok(Next::Tick(record)),
            Some(record) => {
                let end = record.strip_prefix(&[END]).map(serde_json::from_slice);
                end.and_then(Result::ok)
                    .map(Next::End)
                    .ok_or_else(|| self.damaged())
            }
        }
    }

    pub fn next(&mut self) -> Result<Next> {
        self.step(false)
    }

    pub fn summary(mut self) -> Result<Summary> {
        let mut last = None;
        let end = loop {
            match self.step(true)? {
                Next::Tick(head) => last = tick::read_head(&head),
                Next::End(end) => break Some(end),
                Next::Pending => break None,
            }
        };
        Ok(Summary {
            bytes: self.len,
            elements: last.map_or(0, |last| last.1),
            last_time: last.map(|last| last.0),
            end,
        })
    }
}
