//! A recording's file: a header, ticks, and why it ended. `docs/recording-format.md` has the layout.
//!
//! Whoever has the log open holds a shared lock on it, so that it is not cleared meanwhile. Its writer
//! also holds a second file's lock, by which readers tell a pause from a crash.

use crate::streams::intake::Outlet;
use crate::streams::source::Live;
use crate::streams::tick::{self, take};
use crate::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::{NamedTempFile, TempPath};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const MAGIC: &[u8; 12] = b"BEAMCELL-REC";
const FORMAT: u32 = 1;
const PREAMBLE: usize = 16;
/// What stands before each record: its length, a check of that, and a check of the record.
pub(crate) const FRAME: usize = 16;
const HEADER: u8 = 1;
const END: u8 = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    /// Differs between any two recordings.
    pub id: String,
    pub started: Timestamp,
    pub sources: Vec<SourceInfo>,
}

/// All that a recording says of a source. It has no credentials.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SourceInfo {
    pub name: String,
    pub element: String,
    /// How many microseconds its watermark lags its timestamps, unless it states the watermark.
    pub lag: Option<i64>,
    pub consumes: bool,
    /// What each output made from it says.
    pub note: Option<String>,
}

impl Header {
    pub fn of(sources: &[Arc<Live>]) -> Header {
        let header = Header {
            id: String::new(),
            started: Timestamp::now(),
            sources: sources.iter().map(|source| source.info.clone()).collect(),
        };
        header.copy()
    }

    /// The header of another file with the same data.
    pub fn copy(&self) -> Header {
        // Not `fastrand`, which a notebook may have seeded.
        let id = std::hash::RandomState::new().hash_one(self.started);
        Header {
            id: format!("{id:016x}"),
            ..self.clone()
        }
    }

    pub fn has_only_copy(&self) -> bool {
        self.sources.iter().any(|source| source.consumes)
    }
}

/// Why a recording stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// Every source finished.
    Finished,
    /// It reached [`recording_duration`](crate::ib::Options::recording_duration).
    Duration,
    /// It reached [`recording_size_limit`](crate::ib::Options::recording_size_limit).
    Size,
    /// By `stop`, or with its run.
    Stopped,
    /// The pipeline's sources changed.
    SourcesChanged,
    /// Its kernel shut down.
    Shutdown,
    /// It is a copy of one that went on.
    Saved,
    /// On this error.
    Failed(String),
    /// The log does not say: it was cut, or its writer was killed.
    Cut,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            End::Finished => "the stream finished",
            End::Duration => "the recording reached its duration limit",
            End::Size => "the recording reached its size limit",
            End::Stopped => "the recording was stopped",
            End::SourcesChanged => "the recording stopped when the pipeline's sources changed",
            End::Shutdown => "the recording stopped when its kernel shut down",
            End::Saved => "the recording ends where it was saved",
            End::Failed(why) => return write!(f, "the recording stopped on an error ({why})"),
            End::Cut => "the recording was cut off, and is read up to its last whole record",
        })
    }
}

/// The check of a length is seeded with its place, so that a record cannot move unnoticed.
fn length_check(len: u32, offset: u64) -> u32 {
    xxh3_64_with_seed(&len.to_le_bytes(), offset) as u32
}

fn writing_lock(log: &Path, id: &str) -> PathBuf {
    let id: String = id.chars().filter(char::is_ascii_hexdigit).collect();
    log.with_file_name(format!("{id}.writing"))
}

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

pub(crate) enum Next {
    Tick(Vec<u8>),
    End(End),
    /// The writer has yet to add more.
    Pending,
}

pub(crate) struct Reader {
    file: File,
    path: PathBuf,
    offset: u64,
    /// How long the file is known to be.
    len: u64,
    /// Empty if the log is cut within it.
    pub header: Header,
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

/// Deletes a log, unless a run or another kernel has it open. A file that is no log is left alone.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file.map_err(Error::io("open", path))?,
    };
    if !is_log(path) {
        let path = path.display();
        return Err(Error::Io(format!(
            "{path} is not a recording, so it is left as it is"
        )));
    }
    let id = Reader::open(path).map(|reader| reader.header.id);
    // An inspector reads it for a moment now and then.
    let pause = || std::thread::sleep(std::time::Duration::from_millis(10));
    if !(0..50).any(|_| file.try_lock().inspect_err(|_| pause()).is_ok()) {
        return Err(Error::Io(
            "the recording is being read or written, by another kernel or a run in the \
             background, so it was not cleared"
                .into(),
        ));
    }
    let _ = id.map(|id| fs::remove_file(writing_lock(path, &id)));
    fs::remove_file(path).map_err(Error::io("remove", path))
}

/// Whether the file starts as a log does, as far as it goes.
pub(crate) fn is_log(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    let len = File::open(path).and_then(|file| file.read_at(&mut start, 0));
    len.is_ok_and(|len| start[..len] == MAGIC[..len])
}
