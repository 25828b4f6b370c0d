//! The names that every cell has without a `use`.

pub use crate::{CombineFn, DoFn, DoResult, Emitter, PCollection, Pipeline, Timestamp, ib, show};
pub use serde::{Deserialize, Serialize};
