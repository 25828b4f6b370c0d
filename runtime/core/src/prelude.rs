//! The names that every cell has without a `use`.

pub use crate::{
    CombineFn, Counter, Distribution, DoFn, DoResult, Emitter, Feed, Gauge, Input, Interval, Kafka,
    KafkaMessage, KeyScope, PCollection, Payload, Pipeline, PubSub, PubSubMessage, Row, Sequence,
    StatefulDoFn, TestStream, Timestamp, TimestampCombiner, Timing, Trigger, UnboundedSource,
    Window, WindowFn, assert_that, ib, show, sql,
};
pub use crate::{JobState, Runner, Workers};
pub use crate::{ModelHandler, ModelResult, Prediction, SharedModel, gpu};
pub use serde::{Deserialize, Serialize};
pub use std::time::Duration;
