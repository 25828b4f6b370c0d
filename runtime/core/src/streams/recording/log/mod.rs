//! A recording's file: a header, ticks, and why it ended. `docs/recording-format.md` has the layout.
//!
//! Whoever has the log open holds a shared lock on it, so that it is not cleared meanwhile. Its writer
//! also holds a second file's lock, by which readers tell a pause from a crash.

mod reader;
mod writer;

pub(crate) use reader::{Next, Reader};
pub(crate) use writer::Writer;

use crate::streams::source::Live;
use crate::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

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
