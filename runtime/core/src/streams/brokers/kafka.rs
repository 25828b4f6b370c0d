//! Kafka topics as sources and sinks.

use super::sink::BrokerSink;
use super::{Payload, add_source, connectors};
use crate::display::or_fail;
use crate::streams::event_time::EventTime;
use crate::streams::recording::log::SourceInfo;
use crate::streams::source::Live;
use crate::{Element, Error, IntoDuration, PCollection, Pipeline, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::fmt;

/// A record of a topic. To write one, `partition`, `offset` and `timestamp` are not needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KafkaMessage {
    /// Records with equal keys go to the same partition.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// Empty for a tombstone.
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
    /// Whether its value is null, which deletes its key from a compacted topic.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tombstone: bool,
    /// Names and values, in their order. A name can repeat, and a value can be null.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, Option<ByteBuf>)>,
    /// The partition that it was read from.
    pub partition: i32,
    /// Its position in that partition.
    pub offset: i64,
    /// When it was produced, or appended to the log, as the topic has it.
    pub timestamp: Option<Timestamp>,
}

impl KafkaMessage {
    /// Adds a header, after any others of that name.
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> KafkaMessage {
        self.headers.push((name.into(), Some(ByteBuf::from(value))));
        self
    }

    /// The value of the last header of that name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        Some(self.headers.iter().rfind(|it| it.0 == name)?.1.as_ref()?)
    }
}

impl Payload for KafkaMessage {
    fn payload(&self) -> &[u8] {
        &self.payload
    }
}

impl From<Vec<u8>> for KafkaMessage {
    fn from(payload: Vec<u8>) -> KafkaMessage {
        KafkaMessage {
            payload,
            ..KafkaMessage::default()
        }
    }
}

impl From<String> for KafkaMessage {
    fn from(text: String) -> KafkaMessage {
        text.into_bytes().into()
    }
}

/// A key and a payload.
impl<K: Into<Vec<u8>>, V: Into<Vec<u8>>> From<(K, V)> for KafkaMessage {
    fn from((key, payload): (K, V)) -> KafkaMessage {
        KafkaMessage {
            key: Some(key.into()),
            ..payload.into().into()
        }
    }
}

/// Where to start in a partition for which the group, if there is one, has no offset.
#[derive(Clone, Copy, Debug, Serialize)]
#[doc(hidden)]
pub enum Start {
    Beginning,
    End,
    Time(Timestamp),
    Offset(i64),
    /// At the last offset in use, whatever the group has. That may hold a transaction's marker.
    Last,
}

#[derive(Clone, Serialize)]
#[doc(hidden)]
pub struct KafkaSettings {
    pub brokers: String,
    pub topic: String,
    pub partitions: Option<Vec<i32>>,
    pub start: Start,
    pub group: Option<String>,
    pub consumes: bool,
    /// librdkafka's settings, which may hold credentials.
    #[serde(skip)]
    pub config: BTreeMap<String, String>,
    /// By partition, the next offset to read. It wins over `start` and the group's offsets.
    #[serde(skip)]
    pub resume: BTreeMap<i32, i64>,
    /// With `(k, n)`, only the partitions with `p % n == k` are read, new ones included.
    #[serde(skip)]
    pub share: Option<(u32, u32)>,
}

impl KafkaSettings {
    /// The source that reads with these settings. `resume` and `share` are no part of its identity.
    pub(crate) fn source(self) -> Live {
        let info = SourceInfo {
            name: self.name(),
            lag: Some(LAG),
            consumes: self.consumes,
            ..SourceInfo::default()
        };
        let identity = serde_json::json!([self, self.config.get("isolation.level")]);
        Live {
            is_broker: true,
            kafka: Some(self.clone()),
            ..Live::new(info, &identity.to_string(), move |out| {
                connectors()?.read_kafka(&self, out)
            })
        }
    }

    fn name(&self) -> String {
        format!("Kafka {}/{}", self.brokers, self.topic)
    }
}

/// A Kafka topic, and how to read or write it. Reading commits no offsets and joins no group, unless
/// it is told to [`consume`](Self::consume).
#[derive(Clone)]
#[must_use]
pub struct Kafka {
    settings: KafkaSettings,
    event_time: Option<EventTime>,
}

/// How far the watermark lags the records' own timestamps, in microseconds.
const LAG: i64 = 5_000_000;

impl Kafka {
    /// `brokers` is `host:port`, or several with commas between them.
    pub fn topic(brokers: impl Into<String>, topic: impl Into<String>) -> Kafka {
        let settings = KafkaSettings {
            brokers: brokers.into(),
            topic: topic.into(),
            partitions: None,
            start: Start::Beginning,
            group: None,
            consumes: false,
            config: BTreeMap::new(),
            resume: BTreeMap::new(),
            share: None,
        };
        Kafka {
            settings,
            event_time: None,
        }
    }

    /// Reads only these. The default is all, including those that are added later.
    pub fn partitions(mut self, partitions: impl IntoIterator<Item = i32>) -> Kafka {
        let partitions: std::collections::BTreeSet<i32> = partitions.into_iter().collect();
        self.settings.partitions = Some(partitions.into_iter().collect());
        self
    }

    fn starting(mut self, start: Start) -> Kafka {
        self.settings.start = start;
        self
    }

    /// Reads only what is written from now on. The default is to start at the beginning.
    pub fn starting_at_end(self) -> Kafka {
        self.starting(Start::End)
    }

    /// Starts each partition at its first record with this timestamp or a later one.
    pub fn starting_at_time(self, time: Timestamp) -> Kafka {
        self.starting(Start::Time(time))
    }

    /// Starts each partition at this offset.
    pub fn starting_at_offset(self, offset: i64) -> Kafka {
        self.starting(Start::Offset(offset))
    }

    /// Starts at the offsets that this consumer group has committed, where it has any.
    pub fn group(mut self, group: impl Into<String>) -> Kafka {
        self.settings.group = Some(group.into());
        self
    }

    /// Commits the group's offsets as records are safe in the recording or, in a live run, with the
    /// sinks. The group's other consumers then never get them.
    pub fn consume(mut self) -> Kafka {
        self.settings.consumes = true;
        self
    }

    /// Sets one of librdkafka's properties. They reach no recording and no output.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Kafka {
        let (name, value) = (name.into(), value.into());
        if name == "group.id" {
            return self.group(value);
        }
        self.settings.config.insert(name, value);
        self
    }

    /// Uses TLS, trusting the system's authorities.
    pub fn tls(self) -> Kafka {
        match self.settings.config.contains_key("sasl.mechanism") {
            true => self.config("security.protocol", "sasl_ssl"),
            false => self.config("security.protocol", "ssl"),
        }
    }

    /// Uses TLS, trusting the authorities in a PEM file.
    pub fn tls_authority(self, path: impl AsRef<std::path::Path>) -> Kafka {
        let path = path.as_ref().display().to_string();
        self.tls().config("ssl.ca.location", path)
    }

    /// Signs in, over TLS, with `"PLAIN"`, `"SCRAM-SHA-256"` or `"SCRAM-SHA-512"`.
    pub fn sasl(
        self,
        mechanism: &str,
        user: impl Into<String>,
        password: impl Into<String>,
    ) -> Kafka {
        let signed_in = self
            .config("sasl.username", user)
            .config("sasl.password", password);
        signed_in.config("sasl.mechanism", mechanism).tls()
    }

    /// The same as [`PCollection::event_time`] on the source. The default is each record's own
    /// timestamp, with a lag of 5 seconds.
    pub fn event_time<F>(mut self, time_of: F, lag: impl IntoDuration) -> Kafka
    where
        F: Fn(&KafkaMessage) -> Timestamp + Send + Sync + 'static,
    {
        self.event_time = Some(EventTime::new(time_of, lag));
        self
    }
}

/// Leaves out the properties.
impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.settings.name())
    }
}

impl Pipeline {
    /// A stream of a topic's records. Each partition keeps its order, and the watermark waits for
    /// the slowest.
    ///
    /// ```no_run
    /// # use beamcell::prelude::*;
    /// let rides = Pipeline::new().read_kafka(Kafka::topic("localhost:9092", "rides"));
    /// show!(rides.texts(), n = 10);
    /// ```
    #[track_caller]
    pub fn read_kafka(self, kafka: Kafka) -> PCollection<KafkaMessage> {
        let settings = kafka.settings;
        if settings.consumes && settings.group.is_none() {
            let message = "`.consume()` commits the offsets of a group; name it with `.group(..)`";
            return or_fail(Err(Error::Invalid(message.into())));
        }
        add_source(self, settings.source(), kafka.event_time)
    }
}

impl<T> PCollection<T> {
    /// Adds a sink that sends each element to a topic: text, bytes, a pair of a key and a payload, or
    /// a [`KafkaMessage`]. [`Pipeline::run`] runs it.
    ///
    /// ```no_run
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// p.create(["hi".to_string()]).write_kafka(Kafka::topic("localhost:9092", "greetings"));
    /// p.run()?;
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn write_kafka(self, kafka: Kafka)
    where
        T: Element + Into<KafkaMessage>,
    {
        BrokerSink::add(self, format!("write to {kafka:?}"), move || {
            connectors()?.write_kafka(&kafka.settings)
        });
    }
}
