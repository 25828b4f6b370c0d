//! Runs pipelines on Beam's portable runners, as far as that needs none of Beam's protocols.

pub(crate) mod extension;
mod runner;

pub use extension::JobState;
pub use runner::{Runner, Workers};
