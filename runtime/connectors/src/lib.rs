//! The clients of Kafka and Google Pub/Sub.

mod kafka;
mod pubsub;

use beamcell::extension::{CONNECTORS, Connectors, KafkaSettings, PubSubSettings, Publisher};
use beamcell::{DoResult, Error, Feed, KafkaMessage, PubSubMessage, Result};
use std::collections::BTreeMap;

struct Clients;

/// Lets pipelines use Kafka and Pub/Sub. A notebook does this by itself.
pub fn register() {
    CONNECTORS.register(&Clients);
}

impl Connectors for Clients {
    fn read_kafka(&self, settings: &KafkaSettings, out: &mut Feed<KafkaMessage>) -> DoResult {
        kafka::read(settings, out)
    }

    fn kafka_starts(&self, settings: &KafkaSettings) -> Result<BTreeMap<i32, i64>> {
        let failed = |why| Error::Io(format!("cannot read Kafka's {}: {why}", settings.topic));
        kafka::starts(settings).map_err(failed)
    }

    fn read_pubsub(&self, settings: &PubSubSettings, out: &mut Feed<PubSubMessage>) -> DoResult {
        pubsub::read(settings, out)
    }

    fn write_kafka(&self, settings: &KafkaSettings) -> Result<Box<dyn Publisher<KafkaMessage>>> {
        let failed = |why| Error::Io(format!("cannot write to Kafka's {}: {why}", settings.topic));
        Ok(Box::new(kafka::Writer::new(settings).map_err(failed)?))
    }

    fn write_pubsub(&self, settings: &PubSubSettings) -> Result<Box<dyn Publisher<PubSubMessage>>> {
        let failed = |why| Error::Io(format!("cannot write to {}: {why}", settings.path));
        Ok(Box::new(pubsub::Writer::new(settings).map_err(failed)?))
    }
}

/// Why a client failed.
type Failure = Box<dyn std::error::Error + Send + Sync>;
