//! Holds a file sink's output on disk, by window, until it can be written.

use super::formats::Format;
use super::staging::{Form, Staging};
use crate::batch::Batch;
use crate::columns::Columns;
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, Order};
use crate::schema::DataType;
use crate::{Error, Interval, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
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
    pub form: Form,
    file: Arc<File>,
    start: u64,
}

pub(super) type Windows = BTreeMap<Interval, Vec<Chunk>>;

pub(super) struct Spool {
    pub format: Format,
    declared: DataType,
    /// Where its files are, and what errors call that.
    dir: PathBuf,
    name: PathBuf,
    /// The file that is being filled, and its length.
    file: Mutex<Option<(Arc<File>, u64)>>,
    pub windows: Mutex<Windows>,
}

impl Spool {
    pub fn new(format: Format, declared: DataType, dir: PathBuf, name: PathBuf) -> Arc<Spool> {
        Arc::new(Spool {
            format,
            declared,
            dir,
            name,
            file: Mutex::default(),
            windows: Mutex::default(),
        })
    }

    fn write(&self, order: Order, window: Interval, staging: Staging) -> std::io::Result<()> {
        let (form, bytes) = staging.finish();
        if form.rows == 0 {
            return Ok(());
        }
        let (mut open, len) = (self.file.lock(), bytes.len() as u64);
        let (file, start) = match open.take().filter(|open| open.1 < FILE_BYTES) {
            Some(open) => open,
            None => (Arc::new(tempfile::tempfile_in(&self.dir)?), 0),
        };
        *open = Some((file.clone(), start + len));
        drop(open);
        file.write_all_at(&bytes, start)?;
        let chunk = Chunk {
            order,
            len,
            form,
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

    /// The type of all the chunks' rows, if they are those of a table.
    pub fn data_type<'a>(&self, all: impl Iterator<Item = &'a Chunk> + Clone) -> Result<DataType> {
        if matches!(self.format, Format::Lines(_)) || all.clone().all(|it| it.form.is_flat) {
            return Ok(self.declared.clone());
        }
        let encoded = |chunk: &Chunk| chunk.form.encoded(self.read(chunk)?, &self.declared);
        DataType::of(all.map(encoded), &self.declared)
    }

    pub fn columns(&self, chunk: &Chunk, data_type: &DataType) -> Result<Columns> {
        (chunk.form).columns(self.read(chunk)?, &self.declared, data_type)
    }

    pub fn writer(self: Arc<Self>) -> Box<dyn Operator> {
        Box::new(Spooler {
            spool: self,
            order: (0, 0),
            buffers: BTreeMap::new(),
            bytes: 0,
            tries_columns: true,
        })
    }
}

struct Spooler {
    spool: Arc<Spool>,
    order: Order,
    buffers: BTreeMap<Interval, Staging>,
    bytes: usize,
    /// Until some rows are not flat.
    tries_columns: bool,
}

impl Spooler {
    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        while let Some((window, staging)) = self.buffers.pop_first() {
            let written = self.spool.write(self.order, window, staging);
            written.map_err(Error::io("write to", &self.spool.name))?;
        }
        Ok(())
    }

    fn add(&mut self, window: Interval, input: &Batch, rows: Range<usize>) -> Result<()> {
        let declared = Some(&self.spool.declared).filter(|_| self.tries_columns);
        let new = || Staging::new(self.spool.format, declared);
        let staging = self.buffers.entry(window).or_insert_with(new);
        if let Some(bytes) = staging.add(&*input.elements, rows.clone())? {
            self.bytes += bytes;
            return Ok(());
        }
        self.tries_columns = false;
        self.flush()?;
        self.add(window, input, rows)
    }
}

impl Operator for Spooler {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.order = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        for (window, rows) in input.runs_of_windows() {
            self.add(window, input, rows)?;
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
