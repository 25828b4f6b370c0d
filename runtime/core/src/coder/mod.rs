//! The coder: elements to bytes and back, through serde.
//!
//! Spill, tables and data frames all read this one encoding, so a cell compiles one serializer and
//! one deserializer for each element type. It describes itself, as `flatten`, `untagged` and
//! `serde_json::Value` need, and unlike JSON, CBOR and MessagePack it tells `Some(None)` from
//! `None`, a struct from a map and one integer type from another. Recordings hold it, so its
//! tags are a stored format.

mod decode;
mod encode;
mod flat;
mod token;
mod trace;

pub use decode::Decoder;
pub(crate) use decode::{Next, Tokens, Want};
pub use encode::Encoder;
pub(crate) use flat::Flat;
pub(crate) use token::{Reader, Token};
pub(crate) use trace::trace;

#[cfg(test)]
mod tests;
