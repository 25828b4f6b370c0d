//! Files as sources and sinks.

mod files;
mod shards;
mod text;
