//! Holds a file sink's output on disk, by window, until it can be written.

use super::formats::Format;
use crate::batch::Batch;
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, Order};
use crate::{Error, Interval, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

const CHUNK_BYTES: usize = 2 << 20;
/// A file takes this much, and goes with its last chunk, so that a stream's spool does not grow.
const FILE_BYTES: u64 = 1 << 28;

/// What a bundle wrote of one window.
pub(super) struct Chunk {
    pub order: Order,
    pub len: u64,
    file: Arc<File>,
    start: u64,
}

pub(super) type Windows = BTreeMap<Interval, Vec<Chunk>>;

pub(super) struct Spool {
    format: Format,
    /// Where its files are, and what errors call that.
    dir: PathBuf,
    name: PathBuf,
    /// The file that is being filled, and its length.
    file: Mutex<Option<(Arc<File>, u64)>>,
    pub windows: Mutex<Windows>,
}

impl Spool {
    pub fn new(format: Format, dir: PathBuf, name: PathBuf) -> Arc<Spool> {
        Arc::new(Spool {
            format,
            dir,
            name,
            file: Mutex::default(),
            windows: Mutex::default(),
        })
    }

    fn write(&self, order: Order, window: Interval, bytes: &[u8]) -> std::io::Result<()> {
        let (mut open, len) = (self.file.lock(), bytes.len() as u64);
        let (file, start) = match open.take().filter(|open| open.1 < FILE_BYTES) {
            Some(open) => open,
            None => (Arc::new(tempfile::tempfile_in(&self.dir)?), 0),
        };
        *open = Some((file.clone(), start + len));
        drop(open);
        file.write_all_at(bytes, start)?;
        let chunk = Chunk {
            order,
            len,
            file,
            start,
        };
        self.windows.lock().entry(window).or_default().push(chunk);
        Ok(())
    }

    pub fn read(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        let mut bytes = vec![0; chunk.len as usize];
        let read = chunk.file.read_exact_at(&mut bytes, chunk.start);
        read.map_err(Error::io("read from", &self.name))?;
        Ok(bytes)
    }

    pub fn writer(self: Arc<Self>) -> Box<dyn Operator> {
        Box::new(Spooler {
            spool: self,
            order: (0, 0),
            buffers: BTreeMap::new(),
            bytes: 0,
        })
    }
}

struct Spooler {
    spool: Arc<Spool>,
    order: Order,
    buffers: BTreeMap<Interval, Vec<u8>>,
    bytes: usize,
}

impl Spooler {
    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        while let Some((window, bytes)) = self.buffers.pop_first() {
            let written = self.spool.write(self.order, window, &bytes);
            written.map_err(Error::io("write to", &self.spool.name))?;
        }
        Ok(())
    }
}

impl Operator for Spooler {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.order = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        for (window, rows) in input.runs_of_windows() {
            let buffer = self.buffers.entry(window).or_default();
            let before = buffer.len();
            self.spool.format.stage(&*input.elements, rows, buffer)?;
            self.bytes += buffer.len() - before;
        }
        if self.bytes >= CHUNK_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn finish_bundle(&mut self, _: Outlet<'_>) -> Result<()> {
        self.flush()
    }
}
