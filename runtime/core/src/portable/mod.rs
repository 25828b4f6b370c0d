//! Runs pipelines on Beam's portable runners, as far as that needs none of Beam's protocols.
//!
//! The driver lowers the graph to a [`Program`](program::Program) of Beam's primitives, which the
//! `portable` library submits. A worker builds the same graph again, lowers it the same way, and runs
//! whichever of the program's steps the runner puts in a bundle.

mod attached;
mod bundle;
mod datum;
pub(crate) mod extension;
mod grouping;
mod job;
pub(crate) mod launch;
mod lower;
mod program;
mod reach;
mod read;
mod runner;
mod spec;
pub(crate) mod state;
mod stream;
mod task;
pub mod worker;
mod write;

pub(crate) use datum::{Datum, pack, unpack};
pub use extension::JobState;
pub(crate) use grouping::{bucket, fired, keeps_keys_apart};
pub use job::Job;
pub use runner::{Runner, Workers};
pub(crate) use task::{Task, each_batch};
