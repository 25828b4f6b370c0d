//! The embedded engine.
//!
//! A run is cut into stages, each from one source or grouping through all the element-wise steps
//! that it feeds. Workers take a stage's splits in order, and push each through those steps in
//! batches that fit the processor's cache. One split is one bundle. A bounded source is a stream
//! that ends at once.

mod bundles;
mod capture;
mod delivery;
pub(crate) mod emitter;
pub(crate) mod failure;
pub(crate) mod figures;
pub(crate) mod holding;
pub(crate) mod interrupt;
pub(crate) mod job;
mod ledger;
pub(crate) mod marks;
pub(crate) mod operator;
pub(crate) mod ordered;
mod pace;
pub(crate) mod plan;
mod schedule;
pub(crate) mod shuffle;
pub(crate) mod side_input;
mod sliding;
pub(crate) mod stage;
mod streams;
mod whole;
pub(crate) mod window_into;
mod worker;
