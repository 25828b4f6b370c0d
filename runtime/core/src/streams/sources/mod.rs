//! The sources that need no broker.

mod samples;
mod saved;
pub(super) mod sequence;
mod tail;
