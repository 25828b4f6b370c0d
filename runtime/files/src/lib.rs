//! Parquet and object stores. The host loads this library when a pipeline first needs either.

mod arrays;
mod bucket;
mod parquet_file;

use beamcell::columns::Columns;
use beamcell::extension::{self, Bucket, Bytes, Extension, ParquetFile};
use beamcell::{Error, Result};
use std::path::Path;
use std::sync::Arc;

// Links `beamcell` from the library that the host has loaded, so that its statics exist once.
use beamcell_notebook as _;

struct Files;

#[unsafe(no_mangle)]
pub extern "C" fn beamcell_files_register() {
    extension::register(&Files);
}

impl Extension for Files {
    fn open_parquet(&self, file: Arc<dyn Bytes>) -> Result<Box<dyn ParquetFile>> {
        Ok(Box::new(parquet_file::Reader::open(file)?))
    }

    fn write_parquet(
        &self,
        path: &Path,
        batches: &mut dyn Iterator<Item = Result<Columns>>,
    ) -> Result<()> {
        parquet_file::write(path, batches)
    }

    fn bucket(&self, url: &str) -> Result<Arc<dyn Bucket>> {
        bucket::open(url)
    }
}

fn invalid(error: impl ToString) -> Error {
    Error::Invalid(error.to_string())
}

// The zstd crate lives in the notebook library, which does not export the C functions behind
// it. Parquet inlines calls to them, so this library needs a copy of its own.
#[link(name = "zstd", kind = "static")]
unsafe extern "C" {}
