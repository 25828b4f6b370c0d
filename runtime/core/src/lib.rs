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
//!
//! A notebook's cells have the [`prelude`] without a `use`.
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | read files, a broker or values in memory | the methods of [`Pipeline`], with [`Input`], [`Kafka`] and [`PubSub`] |
//! | map, filter, group, join and write | the methods of [`PCollection`] |
//! | know what a collection can hold | [`Element`] and [`Key`], or [`Row`] for columns that have no struct |
//! | look at data | [`show!`], whose options are the methods of [`Query`], and [`PCollection::to_vec`] |
//! | divide data in time | [`Timestamp`], [`Window`] and [`Trigger`] |
//! | write a step or a source of your own | [`DoFn`], [`CombineFn`], [`StatefulDoFn`] and [`UnboundedSource`] |
//! | query, use a GPU or run a model | [`sql`], [`gpu`](mod@gpu) and [`ModelHandler`] |
//! | count and test | [`Counter`], [`TestStream`] and [`assert_that`] |
//! | change settings, and manage recordings and clusters | [`ib`] |
//! | run on Flink, Prism or Dataflow | [`Runner`] and [`Job`] |
//!
//! `collect!` and `read_frame`, which trade in polars data frames, are in the crate `beamcell_frames`.

#![warn(missing_docs)]

mod batch;
mod cache;
mod clusters;
#[doc(hidden)]
pub mod coder;
#[doc(hidden)]
pub mod columns;
pub mod display;
#[doc(hidden)]
pub mod edits;
mod element;
mod engine;
mod error;
#[doc(hidden)]
pub mod extension;
pub mod gpu;
mod graph;
#[doc(hidden)]
pub mod inspect;
mod interactive;
mod io;
mod metrics;
mod options;
mod pcollection;
mod pipeline;
mod portable;
pub mod prelude;
mod row;
#[doc(hidden)]
pub mod schema;
pub mod sql;
mod streams;
mod test_stream;
mod testing;
mod timestamp;
mod transforms;
mod windows;

pub use beamcell_gpu_macros::gpu;
pub use element::{Element, Key};
pub use engine::emitter::Emitter;
pub use error::{Error, Result};
pub use interactive::ib;
pub use interactive::query::Query;
pub use io::{BadRow, Input};
pub use metrics::{Counter, Distribution, Gauge, Metrics, Summary};
pub use pcollection::{AnyCollection, Collections, PCollection};
pub use pipeline::Pipeline;
#[doc(hidden)]
pub use portable::worker;
pub use portable::{Job, JobState, Runner, Workers};
pub use row::{Row, Value};
pub use sql::SqlFunction;
pub use streams::{
    Feed, Kafka, KafkaMessage, Payload, PubSub, PubSubMessage, Sequence, Stopped, UnboundedSource,
};
pub use test_stream::TestStream;
pub use testing::{Assertion, assert_that};
pub use timestamp::Timestamp;
pub use transforms::combine::CombineFn;
pub use transforms::combiners::Summable;
pub use transforms::inference::{ModelHandler, ModelResult, Prediction, SharedModel};
pub use transforms::outputs::{DeadLetter, Outputs};
pub use transforms::par_do::{DoFn, DoResult};
pub use transforms::side_inputs::SideInput;
pub use transforms::sketches::Number;
pub use transforms::state::{KeyScope, StatefulDoFn};
pub use windows::{
    Context, Interval, IntoDuration, Pane, TimestampCombiner, Timing, Trigger, Window, WindowFn,
};
