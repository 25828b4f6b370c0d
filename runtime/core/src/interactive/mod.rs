//! Looking at pipelines while they are being built.

mod computation;
pub mod ib;
mod live;
mod option;
pub(crate) mod outline;
pub(crate) mod query;
pub(crate) mod tabulate;
