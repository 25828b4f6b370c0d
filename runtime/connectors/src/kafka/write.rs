//! Writes to a topic, once each and in order.

use super::{Context, connect, first_partitions};
use crate::Failure;
use beamcell::extension::{KafkaSettings, Publisher};
use beamcell::{Error, KafkaMessage, Result};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use std::time::Duration;

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.lock().get_or_insert(error.clone());
        }
    }
}

pub(crate) struct Writer {
    producer: BaseProducer<Context>,
    topic: String,
}

impl Writer {
    pub fn new(settings: &KafkaSettings) -> Result<Writer, Failure> {
        let defaults = [
            ("enable.idempotence", "true"),
            ("message.timeout.ms", "60000"),
            // As Kafka's own producer does, so that a key is in one partition whoever wrote it.
            ("partitioner", "murmur2_random"),
        ];
        let producer: BaseProducer<Context> = connect(settings, &defaults, &[])?;
        first_partitions(producer.client(), &settings.topic, || {
            producer.poll(Duration::ZERO)
        })?;
        Ok(Writer {
            producer,
            topic: settings.topic.clone(),
        })
    }

    fn send(&self, message: &KafkaMessage) -> Result<(), KafkaError> {
        let add = |all: OwnedHeaders, (key, value): &(String, Option<serde_bytes::ByteBuf>)| {
            let value = value.as_deref();
            all.insert(Header { key, value })
        };
        let mut record = BaseRecord::<Vec<u8>, Vec<u8>>::to(&self.topic);
        record.key = message.key.as_ref();
        record.payload = (!message.is_tombstone).then_some(&message.payload);
        record.timestamp = message.timestamp.map(|time| time.as_millis());
        record.headers = (!message.headers.is_empty())
            .then(|| message.headers.iter().fold(OwnedHeaders::new(), add));
        while let Err((error, back)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(error);
            }
            self.producer.poll(Duration::from_millis(10));
            record = back;
        }
        Ok(())
    }
}

impl Publisher<KafkaMessage> for Writer {
    fn publish(&mut self, messages: Vec<KafkaMessage>) -> Result<()> {
        let sent = messages.iter().try_for_each(|message| self.send(message));
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::from_millis(1));
        }
        let undelivered = self.producer.context().undelivered.lock().take();
        (sent.and(undelivered.map_or(Ok(()), Err)))
            .map_err(|why| Error::Io(format!("cannot write to Kafka's {}: {why}", self.topic)))
    }
}
