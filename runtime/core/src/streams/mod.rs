//! Unbounded sources, and the recordings through which a notebook reads them.
//!
//! Each source runs on a thread of its own, and puts what it reads into a [`Feed`]. Every few
//! milliseconds, what all of a pipeline's sources have fed becomes one *tick*, which is appended to a
//! log. A run takes a tick for each round, from the log alone, so a replay cannot differ from the live
//! run. Watermarks that follow from timestamps are worked out in the run, so `event_time` can be edited
//! without losing the recording.

pub(crate) mod brokers;
pub(crate) mod event_time;
mod feed;
pub(crate) mod intake;
pub(crate) mod recording;
pub(crate) mod source;
mod sources;
pub(crate) mod tick;
pub(crate) mod timeline;
pub(crate) mod watermark;

pub use brokers::{Kafka, KafkaMessage, Payload, PubSub, PubSubMessage};
pub use feed::{Feed, Stopped};
pub use source::UnboundedSource;
pub use sources::sequence::Sequence;
