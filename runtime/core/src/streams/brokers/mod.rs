//! Kafka and Pub/Sub, from the user's side. Their clients are in the `connectors` library.

mod kafka;
mod payload;
mod pubsub;
mod sink;

pub use kafka::{Kafka, KafkaMessage, KafkaSettings, Start};
pub use payload::Payload;
pub use pubsub::{PubSub, PubSubMessage, PubSubSettings};

use super::event_time::EventTime;
use super::source::Live;
use crate::batch::elements_of;
use crate::extension::Library;
use crate::{DoResult, Element, Feed, PCollection, Pipeline, Result};
use std::collections::BTreeMap;

/// What the `connectors` library adds.
#[doc(hidden)]
pub trait Connectors: Sync {
    fn read_kafka(&self, settings: &KafkaSettings, out: &mut Feed<KafkaMessage>) -> DoResult;
    /// The offset at which a read would start now, for each partition that it wants.
    fn kafka_starts(&self, settings: &KafkaSettings) -> Result<BTreeMap<i32, i64>>;
    fn read_pubsub(&self, settings: &PubSubSettings, out: &mut Feed<PubSubMessage>) -> DoResult;
    fn write_kafka(&self, settings: &KafkaSettings) -> Result<Box<dyn Publisher<KafkaMessage>>>;
    fn write_pubsub(&self, settings: &PubSubSettings) -> Result<Box<dyn Publisher<PubSubMessage>>>;
}

#[doc(hidden)]
pub trait Publisher<M>: Send {
    /// Sends the messages in order, and waits until the broker has them all.
    fn publish(&mut self, messages: Vec<M>) -> Result<()>;
}

#[doc(hidden)]
pub static CONNECTORS: Library<dyn Connectors> = Library::new("connectors", "Kafka and Pub/Sub");

pub(crate) fn connectors() -> Result<&'static dyn Connectors> {
    CONNECTORS.get()
}

#[track_caller]
fn add_source<M: Element>(
    pipeline: Pipeline,
    live: Live,
    event_time: Option<EventTime>,
) -> PCollection<M> {
    let live = Live {
        is_broker: true,
        ..live
    };
    let source = live.add(pipeline, elements_of::<M>());
    PCollection::new(match event_time {
        Some(event_time) => event_time.add(source),
        None => source,
    })
}
