//! The names that every cell has without a `use`.

pub use crate::{
    CombineFn, Counter, Distribution, DoFn, DoResult, Emitter, Gauge, Input, Interval, KeyScope,
    PCollection, Pipeline, Row, StatefulDoFn, TestStream, Timestamp, TimestampCombiner, Timing,
    Trigger, Window, WindowFn, assert_that, ib, show,
};
pub use serde::{Deserialize, Serialize};
