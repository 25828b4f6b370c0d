//! What the heavy libraries add. Each implements a trait, and is loaded on first use.

use crate::{Error, Result};
use std::sync::OnceLock;

pub use crate::io::extension::{
    Bucket, Bytes, FILES, Files, Object, ParquetFile, ParquetWriter, RowGroup,
};
pub mod portable {
    //! What the `portable` library adds.
    pub use crate::clusters::rest::{HTTP, Http, is_loopback};
    pub use crate::portable::extension::*;
}
pub mod sql {
    //! What the `sql` library adds.
    pub use crate::sql::extension::*;
}
pub use crate::streams::brokers::{
    CONNECTORS, Connectors, KafkaSettings, PubSubSettings, Publisher, Start,
};

/// The place of one library.
pub struct Library<T: ?Sized + 'static> {
    name: &'static str,
    purpose: &'static str,
    loaded: OnceLock<&'static T>,
}

impl<T: ?Sized> Library<T> {
    pub(crate) const fn new(name: &'static str, purpose: &'static str) -> Self {
        Library {
            name,
            purpose,
            loaded: OnceLock::new(),
        }
    }

    pub fn register(&self, library: &'static T) {
        let _ = self.loaded.set(library);
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    pub(crate) fn get(&self) -> Result<&'static T> {
        let Library { name, purpose, .. } = self;
        if self.loaded.get().is_none() {
            let loaded = crate::display::frontend().load_library(name);
            loaded.map_err(|why| Error::Io(format!("the library for {purpose} {why}")))?;
        }
        let missing =
            || Error::Invalid(format!("for {purpose}, call `beamcell_{name}::register()`"));
        self.loaded.get().copied().ok_or_else(missing)
    }
}
