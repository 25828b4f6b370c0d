//! Files as sources and sinks.

mod columnar;
mod csv;
pub mod extension;
mod files;
mod formats;
mod json;
mod lines;
mod output;
mod read;
mod sink;
mod spelling;
mod text;

pub use read::{BadRow, Input};
