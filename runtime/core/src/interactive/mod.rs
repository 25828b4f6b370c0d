//! Looking at pipelines while they are being built.

mod computation;
pub mod ib;
pub(crate) mod outline;
pub(crate) mod query;
mod tabulate;
