//! Parquet and object stores. The host loads this library when a pipeline first needs either.

mod bucket;
mod parquet_reader;
mod parquet_writer;

use beamcell::columns::Columns;
use beamcell::extension::{Bucket, Bytes, FILES, Files, ParquetFile, ParquetWriter};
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
        Ok(Box::new(parquet_reader::Reader::open(file)?))
    }

    fn create_parquet(&self, path: &Path, empty: Columns) -> Result<Box<dyn ParquetWriter>> {
        Ok(Box::new(parquet_writer::Writer::create(path, empty)?))
    }

    fn bucket(&self, url: &str) -> Result<Arc<dyn Bucket>> {
        bucket::open(url)
    }
}

fn invalid(error: impl ToString) -> Error {
    Error::Invalid(error.to_string())
}
