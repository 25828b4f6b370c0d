//! Runs pipelines on Beam's portable runners, as far as that needs none of Beam's protocols.
//!
//! The driver lowers the graph to a [`Program`](program::Program) of Beam's primitives, which the
//! `portable` library submits. A worker builds the same graph again, lowers it the same way, and runs
//! whichever of the program's steps the runner puts in a bundle.

mod attached;
#[doc(hidden)]
mod bundle;
#[doc(hidden)]
mod datum;
#[doc(hidden)]
pub(crate) mod extension;
mod grouping;
mod job;
pub(crate) mod launch;
mod lower;
#[doc(hidden)]
mod program;
mod reach;
mod read;
mod runner;
mod spec;
#[doc(hidden)]
pub(crate) mod state;
#[doc(hidden)]
mod stream;
mod task;
#[doc(hidden)]
pub mod worker;
mod write;

pub(crate) use datum::{Datum, pack, unpack};
pub(crate) use grouping::{bucket, fired, keeps_keys_apart};
pub use job::{Job, JobState};
pub use runner::{Runner, Workers};
pub(crate) use task::{Task, each_batch};
