//! Batches on disk, in files without names, which the system removes when the process ends.

use super::{Charge, DISK};
use crate::batch::{Batch, Elements};
use crate::coder::{Decoder, Encoder};
use crate::{Error, Result, Timestamp, options};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

static LOSSY: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Names the types, as `std::any::type_name` spells them, that lose something when serialized,
/// such as a `#[serde(skip)]` field. Collections that hold one never go to disk.
pub fn refuse_spill(type_names: Vec<String>) {
    *LOSSY.lock() = type_names;
}

pub(super) fn type_name(element: &dyn Elements) -> String {
    crate::display::short_type_name(element.layout().type_name)
}

/// Made on the first write. Holds the file and its length.
#[derive(Default)]
pub(super) struct SpillFile(Mutex<Option<(Arc<File>, u64)>>);

pub(super) struct Spilled {
    pub rows: usize,
    file: Arc<File>,
    offset: u64,
    bytes: Charge,
}

impl SpillFile {
    pub fn write(&self, batch: &Batch) -> Result<Spilled> {
        let name = batch.elements.layout().type_name;
        if LOSSY.lock().iter().any(|lossy| name.contains(lossy)) {
            return Err(Error::Invalid("serde skips a part of it".into()));
        }
        let mut encoder = Encoder::default();
        batch.times.serialize(&mut encoder)?;
        batch.elements.encode(0..batch.len(), &mut encoder)?;
        let bytes = encoder.bytes();
        if !super::make_disk_room(bytes.len() as u64) {
            return Err(Error::Io("the disk budget is used up".into()));
        }

        let dir = options::settings().spill_dir;
        let mut open = self.0.lock();
        let (file, end) = match &mut *open {
            Some(open) => open,
            none => {
                // Found now, while the data is still in memory, that it cannot be read back.
                decode(bytes, &*batch.elements)?;
                std::fs::create_dir_all(&dir).map_err(Error::io("create", &dir))?;
                let file = tempfile::tempfile_in(&dir).map_err(Error::io("write to", &dir))?;
                none.insert((Arc::new(file), 0))
            }
        };
        let spilled = Spilled {
            rows: batch.len(),
            file: file.clone(),
            offset: *end,
            bytes: Charge::new(&DISK, bytes.len() as u64),
        };
        *end += bytes.len() as u64;
        drop(open);
        let written = spilled.file.write_all_at(bytes, spilled.offset);
        written.map_err(Error::io("write to", &dir))?;
        Ok(spilled)
    }
}

impl Spilled {
    pub fn read(&self, element: &dyn Elements) -> Result<Batch> {
        let mut bytes = vec![0; self.bytes.1 as usize];
        let read = self.file.read_exact_at(&mut bytes, self.offset);
        read.map_err(|cause| Error::Io(format!("cannot read spilled data: {cause}")))?;
        decode(&bytes, element)
    }
}

fn decode(bytes: &[u8], element: &dyn Elements) -> Result<Batch> {
    let mut decoder = Decoder::new(bytes);
    let mut batch = Batch::new(element.new_empty());
    batch.times = Vec::<Timestamp>::deserialize(&mut decoder)?;
    while !decoder.is_empty() {
        batch.elements.decode(&mut decoder).map_err(|cause| {
            let name = type_name(element);
            Error::Invalid(format!("`{name}` cannot read back what it writes: {cause}"))
        })?;
    }
    Ok(batch)
}
