//! Google Pub/Sub topics and subscriptions as sources, and topics as sinks.

use super::sink::BrokerSink;
use super::{Payload, add_source, connectors};
use crate::display::or_fail;
use crate::engine::failure::{Stop, stop};
use crate::streams::event_time::EventTime;
use crate::streams::recording::log::SourceInfo;
use crate::streams::source::Live;
use crate::{Element, Error, IntoDuration, PCollection, Pipeline, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// A message of a topic. To write one, `id` and `publish_time` are not needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PubSubMessage {
    /// Its data.
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
    /// Its attributes, by name.
    pub attributes: BTreeMap<String, String>,
    /// Empty if it has none.
    pub ordering_key: String,
    /// What Pub/Sub calls it, which is unique in its topic.
    pub id: String,
    /// When Pub/Sub received it.
    pub publish_time: Timestamp,
}

impl PubSubMessage {
    /// Adds an attribute, or replaces its value.
    pub fn with_attribute(mut self, name: &str, value: impl Into<String>) -> PubSubMessage {
        self.attributes.insert(name.into(), value.into());
        self
    }
}

impl Payload for PubSubMessage {
    fn payload(&self) -> &[u8] {
        &self.payload
    }
}

impl From<Vec<u8>> for PubSubMessage {
    fn from(payload: Vec<u8>) -> PubSubMessage {
        PubSubMessage {
            payload,
            ..PubSubMessage::default()
        }
    }
}

impl From<String> for PubSubMessage {
    fn from(text: String) -> PubSubMessage {
        text.into_bytes().into()
    }
}

#[derive(Clone, Serialize)]
#[doc(hidden)]
pub struct PubSubSettings {
    /// Such as `projects/mine/topics/words`.
    pub path: String,
    pub is_subscription: bool,
    /// Where a temporary subscription is made.
    pub project: String,
    pub consumes: bool,
    /// An emulator's `host:port`.
    pub emulator: Option<String>,
}

/// A Pub/Sub topic or subscription, and how to read it. Reading takes no message away from anybody,
/// unless it is told to [`consume`](Self::consume).
#[derive(Clone)]
#[must_use]
pub struct PubSub {
    name: String,
    kind: &'static str,
    project: Option<String>,
    consumes: bool,
    event_time: Option<EventTime>,
}

/// How far the watermark lags, since messages come in no order.
const LAG: Duration = Duration::from_secs(10);
/// For how long Google's clients extend a lease by default. Its documents promise no more.
const LEASE: Duration = Duration::from_secs(60 * 60);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl PubSub {
    fn new(kind: &'static str, name: String) -> PubSub {
        PubSub {
            name,
            kind,
            project: None,
            consumes: false,
            event_time: None,
        }
    }

    /// `projects/PROJECT/topics/NAME`, or only the name. It is read through a temporary subscription.
    pub fn topic(name: impl Into<String>) -> PubSub {
        PubSub::new("topics", name.into())
    }

    /// `projects/PROJECT/subscriptions/NAME`, or only the name. It is mirrored by a temporary
    /// subscription with the same topic and filter, which sees no backlog.
    pub fn subscription(name: impl Into<String>) -> PubSub {
        PubSub::new("subscriptions", name.into())
    }

    /// The project of the temporary subscription, and of a name that has none. The default is
    /// `GOOGLE_CLOUD_PROJECT`, or else the project in the name.
    pub fn project(mut self, project: impl Into<String>) -> PubSub {
        self.project = Some(project.into());
        self
    }

    /// Reads the subscription itself, backlog included, and acknowledges each message once it is safe
    /// in the recording or, in a live run, with the sinks. The subscription's other consumers then never
    /// get it.
    pub fn consume(mut self) -> PubSub {
        self.consumes = true;
        self
    }

    /// Takes event time from an attribute, in milliseconds since 1970 or RFC 3339, with a lag of 10
    /// seconds. The default is the time of publishing.
    pub fn timestamp_attribute(self, name: impl Into<String>) -> PubSub {
        let name = name.into();
        let time_of = move |message: &PubSubMessage| {
            let text = message.attributes.get(&name);
            let time = text.and_then(|text| match text.parse::<i64>() {
                Ok(millis) => millis.checked_mul(1000).map(Timestamp::from_micros),
                Err(_) => Timestamp::parse(text),
            });
            time.unwrap_or_else(|| {
                stop(Stop::Failed(Error::Step(format!(
                    "the attribute `{name}` of message {} is {}, and has to be milliseconds since \
                     1970 or RFC 3339",
                    message.id,
                    text.map_or("missing".into(), |text| format!("{text:?}"))
                ))))
            })
        };
        self.event_time(time_of, LAG)
    }

    /// The same as [`PCollection::event_time`] on the source.
    pub fn event_time<F>(mut self, time_of: F, lag: impl IntoDuration) -> PubSub
    where
        F: Fn(&PubSubMessage) -> Timestamp + Send + Sync + 'static,
    {
        self.event_time = Some(EventTime::new(time_of, lag));
        self
    }

    fn resolve(&self) -> Result<PubSubSettings, String> {
        let (kind, parts): (_, Vec<&str>) = (self.kind, self.name.split('/').collect());
        let chosen = self
            .project
            .clone()
            .or_else(|| variable("GOOGLE_CLOUD_PROJECT"));
        let (owner, name) = match (&parts[..], &chosen) {
            (&["projects", owner, own_kind, name], _) if own_kind == kind => (owner, name),
            (&[name], Some(project)) => (project.as_str(), name),
            _ => {
                return Err(format!(
                    "{:?} is not like \"projects/PROJECT/{kind}/NAME\"; a name alone needs \
                     `.project(..)`",
                    self.name
                ));
            }
        };
        let is_subscription = kind == "subscriptions";
        if self.consumes && !is_subscription {
            return Err(
                "`.consume()` is for a subscription; a topic loses nothing to a reader".into(),
            );
        }
        Ok(PubSubSettings {
            path: format!("projects/{owner}/{kind}/{name}"),
            project: chosen.as_deref().unwrap_or(owner).to_owned(),
            consumes: self.consumes,
            emulator: variable("PUBSUB_EMULATOR_HOST"),
            is_subscription,
        })
    }
}

impl fmt::Debug for PubSub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pub/Sub {}", self.name)
    }
}

impl Pipeline {
    /// A stream of a topic's or a subscription's messages. It uses the application default
    /// credentials, or none with `PUBSUB_EMULATOR_HOST`.
    ///
    /// ```no_run
    /// # use beamcell::prelude::*;
    /// let topic = PubSub::topic("projects/public/topics/words").project("mine");
    /// show!(Pipeline::new().read_pubsub(topic).texts(), n = 10);
    /// ```
    #[track_caller]
    pub fn read_pubsub(self, pubsub: PubSub) -> PCollection<PubSubMessage> {
        let settings = or_fail(pubsub.resolve().map_err(Error::Invalid));
        let mirrored = format!(
            "{} is read through a mirror, which sees no backlog (`.consume()` reads it itself)",
            settings.path
        );
        let info = SourceInfo {
            name: format!("Pub/Sub {}", settings.path),
            lag: Some(LAG.as_micros() as i64),
            consumes: settings.consumes,
            note: (settings.is_subscription && !settings.consumes).then_some(mirrored),
            ..SourceInfo::default()
        };
        let identity = serde_json::json!(settings).to_string();
        let live = Live {
            lease: settings.consumes.then_some(LEASE),
            ..Live::new(info, &identity, move |out| {
                connectors()?.read_pubsub(&settings, out)
            })
        };
        add_source(self, live, pubsub.event_time)
    }
}

impl<T> PCollection<T> {
    /// Adds a sink that publishes each element to a topic: text, bytes or a [`PubSubMessage`].
    /// [`Pipeline::run`] runs it.
    ///
    /// ```no_run
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// p.create(["hi".to_string()]).write_pubsub(PubSub::topic("projects/mine/topics/greetings"));
    /// p.run()?;
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn write_pubsub(self, topic: PubSub)
    where
        T: Element + Into<PubSubMessage>,
    {
        let settings = topic.resolve().and_then(|it| match it.is_subscription {
            true => Err("messages are written to a topic, not to a subscription".into()),
            false => Ok(it),
        });
        let settings = or_fail(settings.map_err(Error::Invalid));
        BrokerSink::add(
            self,
            format!("write to Pub/Sub {}", settings.path),
            move || connectors()?.write_pubsub(&settings),
        );
    }
}
