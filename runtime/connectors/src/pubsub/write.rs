//! Publishes to a topic.

use super::{client, in_time, runtime};
use crate::Failure;
use beamcell::extension::{self, PubSubSettings};
use beamcell::{Error, PubSubMessage, Result};
use google_cloud_pubsub::client::Publisher;
use google_cloud_pubsub::model::Message;
use tokio::runtime::Runtime;

pub(crate) struct Writer {
    publisher: Publisher,
    runtime: Runtime,
    topic: String,
}

impl Writer {
    pub fn new(settings: &PubSubSettings) -> Result<Writer, Failure> {
        let runtime = runtime()?;
        Ok(Writer {
            publisher: runtime.block_on(client!(Publisher::builder(&settings.path), settings))?,
            topic: settings.path.clone(),
            runtime,
        })
    }
}

impl extension::Publisher<PubSubMessage> for Writer {
    fn publish(&mut self, messages: Vec<PubSubMessage>) -> Result<()> {
        let publish = |message: PubSubMessage| {
            let message = Message::new()
                .set_data(message.payload)
                .set_attributes(message.attributes)
                .set_ordering_key(message.ordering_key);
            self.publisher.publish(message)
        };
        let published = self.runtime.block_on(async {
            for receipt in messages.into_iter().map(publish).collect::<Vec<_>>() {
                in_time(receipt).await?;
            }
            Ok(())
        });
        published
            .map_err(|why: Failure| Error::Io(format!("cannot write to {}: {why}", self.topic)))
    }
}
