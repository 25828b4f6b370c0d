//! Parquet and object stores. The host loads this library when a pipeline first needs either.

mod bucket;
mod parquet_file;

use beamcell::columns::Columns;
use beamcell::extension::{Bucket, Bytes, FILES, Files, ParquetFile};
use beamcell::{Error, Result};
use std::path::Path;
use std::sync::Arc;

struct Formats;

/// Lets pipelines use Parquet and object stores. A notebook does this by itself.
pub fn register() {
    FILES.register(&Formats);
}

impl Files for Formats {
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
