//! Elements on disk, in files without names, which the system removes when the process ends.

use super::{Charge, DISK};
use crate::batch::Elements;
use crate::coder::{Decoder, Encoder};
use crate::{Error, Result, options};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

static LOSSY: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Names the types, as `std::any::type_name` spells them, that lose something when serialized,
/// such as a `#[serde(skip)]` field. Collections that hold one never go to disk.
pub fn refuse_spill(type_names: Vec<String>) {
    *LOSSY.lock() = type_names;
}

pub(crate) fn refuse_lossy(element: &dyn Elements) -> Result<()> {
    let name = element.layout().type_name;
    match LOSSY.lock().iter().any(|lossy| name.contains(lossy)) {
        true => Err(Error::Invalid("serde skips a part of it".into())),
        false => Ok(()),
    }
}

fn type_name(element: &dyn Elements) -> String {
    crate::display::short_type_name(element.layout().type_name)
}

pub(crate) fn over_budget(element: &dyn Elements, cause: &Error) -> Error {
    Error::Io(format!(
        "data of type `{}` is past the memory budget and cannot go to disk: {cause}. \
         `ib::options()` has `memory_budget` and `spill_dir`",
        type_name(element)
    ))
}

/// Made on the first write. Holds the file and its length.
#[derive(Default)]
pub(crate) struct SpillFile(Mutex<Option<(Arc<File>, u64)>>);

pub(crate) struct Spilled {
    pub rows: usize,
    file: Arc<File>,
    offset: u64,
    pub(super) bytes: Charge,
}

impl SpillFile {
    /// Has later writes go to a new file, so that this one is removed once its data is dropped.
    pub fn start_anew(&self) {
        self.0.lock().take();
    }

    /// `header` is what goes with the elements, such as their timestamps.
    pub fn write<H>(&self, header: &H, elements: &dyn Elements) -> Result<Spilled>
    where
        H: Serialize + DeserializeOwned,
    {
        refuse_lossy(elements)?;
        let mut encoder = Encoder::default();
        header.serialize(&mut encoder)?;
        elements.encode(0..elements.len(), &mut encoder)?;
        let bytes = encoder.bytes();

        let dir = options::settings().spill_dir;
        let mut open = self.0.lock();
        let (file, end) = match &mut *open {
            Some(open) => open,
            none => {
                // Found now, while the data is still in memory, that it cannot be read back.
                decode::<H>(bytes, elements)?;
                std::fs::create_dir_all(&dir).map_err(Error::io("create", &dir))?;
                let file = tempfile::tempfile_in(&dir).map_err(Error::io("write to", &dir))?;
                none.insert((Arc::new(file), 0))
            }
        };
        let spilled = Spilled {
            rows: elements.len(),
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
    pub fn read<H: DeserializeOwned>(
        &self,
        element: &dyn Elements,
    ) -> Result<(H, Box<dyn Elements>)> {
        let mut bytes = vec![0; self.bytes.1 as usize];
        let read = self.file.read_exact_at(&mut bytes, self.offset);
        read.map_err(|cause| Error::Io(format!("cannot read spilled data: {cause}")))?;
        decode(&bytes, element)
    }
}

fn decode<H: DeserializeOwned>(
    bytes: &[u8],
    element: &dyn Elements,
) -> Result<(H, Box<dyn Elements>)> {
    let mut decoder = Decoder::new(bytes);
    let (header, mut elements) = (H::deserialize(&mut decoder)?, element.new_empty());
    while !decoder.is_empty() {
        elements.decode(&mut decoder).map_err(|cause| {
            let name = type_name(element);
            Error::Invalid(format!("`{name}` cannot read back what it writes: {cause}"))
        })?;
    }
    Ok((header, elements))
}
