//! Interactive Beam's helpers, under the name that Python users know.

use crate::display::{frontend, or_fail};
use crate::graph::GRAPH;
use crate::{Collections, Query, Result, cache};

pub use super::computation::Computation;
#[doc(hidden)]
pub use super::option::set_given_options;
pub use super::option::{OptionDefault, OptionValue, option};
pub use super::outline::{PipelineInfo, State, StepInfo};
pub use crate::options::Options;
pub use crate::streams::recording::evict_recorded_data;

/// Starts Flink clusters on this machine, and attaches to others.
pub mod clusters {
    pub use crate::clusters::api::*;
}

/// Looks at and controls the recordings of pipelines' unbounded sources.
pub mod recordings {
    pub use crate::streams::recording::{
        Description, Descriptions, End, State, clear, describe, describe_all, record, save, stop,
    };
}

/// The settings for every pipeline in the process.
pub fn options() -> Options {
    Options(())
}

/// Computes and caches collections in the background, while other cells run. A `show!` or
/// `collect!` that needs one of them waits for it. A stale collection fails the cell.
///
/// ```
/// # use beamcell::prelude::*;
/// let squares = Pipeline::new().create(0..1000_u64).map(|x| x * x);
/// let computation = ib::compute(squares);
/// computation.wait()?;
/// assert!(computation.is_done());
/// # Ok::<(), beamcell::Error>(())
/// ```
pub fn compute(collections: impl Collections) -> Computation {
    or_fail(Computation::start(&Query::default().and("", &collections)))
}

/// Names collections that no variable holds directly, such as those in a `Vec` or a struct's field.
/// The graph then shows the name, and the cache treats them as it does variables.
pub fn watch(name: &str, collections: impl Collections) {
    let mut named = Vec::new();
    collections.list(name, &mut named);
    let statements = &mut GRAPH.lock().statements;
    let origin = statements.current;
    let watched = named.into_iter().map(|(name, held)| (origin, name, held.0));
    statements.watched.extend(watched);
}

/// Every pipeline that a cell has made, with its steps. Those that no variable holds are included.
pub fn pipelines() -> Vec<PipelineInfo> {
    let pipelines = GRAPH.lock().statements.live_pipelines();
    pipelines.into_iter().map(PipelineInfo::of).collect()
}

/// About how many bytes the cache holds.
#[derive(Clone, Copy, Debug)]
pub struct CacheSize {
    /// In memory.
    pub memory: u64,
    /// In spill files.
    pub disk: u64,
}

/// How much the cache holds now.
pub fn cache_size() -> CacheSize {
    let (memory, disk) = cache::usage();
    CacheSize { memory, disk }
}

/// Drops every cached collection.
pub fn clear_cache() {
    cache::retain(&Default::default());
}

/// Asks the user for a line of text. In a cell, standard input itself is always at its end.
pub fn input(prompt: &str) -> Result<String> {
    frontend().input(prompt, false)
}

/// Like [`input`], but a notebook hides what is typed.
pub fn password(prompt: &str) -> Result<String> {
    frontend().input(prompt, true)
}
