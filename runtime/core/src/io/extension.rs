//! What the `files` library adds: Parquet and object stores. It is heavy, so it is loaded on first use.

use crate::Result;
use crate::columns::Columns;
use crate::extension::Library;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub trait Files: Sync {
    fn open_parquet(&self, file: Arc<dyn Bytes>) -> Result<Box<dyn ParquetFile>>;
    /// `empty` has the columns, with no rows.
    fn create_parquet(&self, path: &Path, empty: Columns) -> Result<Box<dyn ParquetWriter>>;
    /// The bucket of a URL such as `s3://bucket`.
    fn bucket(&self, url: &str) -> Result<Arc<dyn Bucket>>;
}

/// A file that can be read anywhere.
pub trait Bytes: Send + Sync {
    fn size(&self) -> u64;
    fn read(&self, range: Range<u64>) -> Result<Vec<u8>>;
}

pub trait ParquetFile: Send + Sync {
    /// Its columns, with no rows.
    fn schema(&self) -> Vec<(String, Result<crate::schema::DataType>)>;
    fn row_groups(&self) -> usize;
    /// Calls `each` with batches of the columns at these positions, which are in order.
    fn read(
        &self,
        row_group: usize,
        columns: &[usize],
        each: &mut dyn FnMut(usize, Columns) -> Result<()>,
    ) -> Result<()>;
}

/// Several threads may encode row groups, which are then appended in order.
pub trait ParquetWriter: Sync {
    fn encode(
        &self,
        number: usize,
        batches: &mut dyn Iterator<Item = Result<Columns>>,
    ) -> Result<RowGroup>;
    fn append(&self, group: RowGroup) -> Result<()>;
    /// Syncs the file too.
    fn finish(self: Box<Self>) -> Result<()>;
}

pub type RowGroup = Box<dyn std::any::Any + Send>;

pub struct Object {
    pub key: String,
    pub size: u64,
    /// Changes whenever it is written.
    pub version: String,
}

pub trait Bucket: Send + Sync {
    fn head(&self, key: &str) -> Result<Option<Object>>;
    /// All below a folder.
    fn list(&self, folder: &str) -> Result<Vec<Object>>;
    fn read(&self, key: &str, range: Range<u64>) -> Result<Vec<u8>>;
    fn upload(&self, file: &Path, key: &str) -> Result<()>;
    /// Succeeds if there is no such object.
    fn delete(&self, key: &str) -> Result<()>;
}

pub static FILES: Library<dyn Files> = Library::new("files", "Parquet and object stores");

/// The bucket's URL and the key, if the path is a URL.
pub(super) fn split_url(path: &Path) -> Option<(&str, &str)> {
    let url = path.to_str()?;
    let (scheme, rest) = url
        .split_once("://")
        .filter(|it| it.0.chars().all(char::is_alphanumeric))?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    Some((&url[..scheme.len() + 3 + bucket.len()], key))
}
