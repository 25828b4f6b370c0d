//! Beam-style pipelines on one machine.
//!
//! A [`Pipeline`] is a graph of [`PCollection`]s. Building it runs nothing: [`show!`],
//! [`PCollection::to_vec`] and [`Pipeline::run`] run the steps that they need, on all cores.
//!
//! ```
//! use beamcell::prelude::*;
//!
//! let p = Pipeline::new();
//! let lines = p.create(["to be or".to_string(), "not to be".to_string()]);
//! let words = lines.flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>());
//! let mut counts = words.count_per_element().to_vec()?;
//! counts.sort();
//! assert_eq!(counts[0], ("be".to_string(), 2));
//! # Ok::<(), beamcell::Error>(())
//! ```

mod batch;
mod cache;
pub mod coder;
pub mod columns;
pub mod display;
pub mod edits;
mod element;
mod engine;
mod error;
mod graph;
mod interactive;
mod io;
mod options;
mod pcollection;
mod pipeline;
pub mod prelude;
pub mod schema;
mod timestamp;
mod transforms;

pub use element::{Element, Key};
pub use engine::emitter::Emitter;
pub use error::{Error, Result};
pub use interactive::ib;
pub use interactive::query::Query;
pub use pcollection::{AnyCollection, Collections, PCollection};
pub use pipeline::Pipeline;
pub use timestamp::Timestamp;
pub use transforms::combine::CombineFn;
pub use transforms::combiners::Summable;
pub use transforms::par_do::{DoFn, DoResult};
