//! Files as sources and sinks.

mod columnar;
mod csv;
mod cursor;
mod drafts;
#[doc(hidden)]
pub(crate) mod extension;
mod files;
mod formats;
mod json;
mod lane;
mod lines;
mod output;
mod plain_row;
mod read;
mod shard;
mod sink;
mod spelling;
mod spool;
mod staging;
mod text;

pub(crate) use cursor::decode_rows;
pub(crate) use lines::lines;
pub(crate) use output::Folder;
pub use read::{BadRow, Input};

pub(crate) fn is_url(path: &std::path::Path) -> bool {
    extension::split_url(path).is_some()
}
