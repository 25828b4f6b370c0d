//! What reading and writing Kafka share: settings, and errors without credentials.

mod read;
mod topic;
mod write;

pub(crate) use read::{read, starts};
pub(crate) use write::Writer;

use crate::Failure;
use beamcell::extension::KafkaSettings;
use parking_lot::Mutex;
use rdkafka::client::{Client, ClientContext};
use rdkafka::config::{ClientConfig, FromClientConfigAndContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use std::time::{Duration, Instant};

/// How long a broker has to answer.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Context {
    /// The values of the settings that may be credentials.
    secrets: Vec<String>,
    /// The last thing that went wrong with a connection, and whether trying again is useless.
    trouble: Mutex<Option<(String, bool)>>,
    /// Why a record was not delivered.
    undelivered: Mutex<Option<KafkaError>>,
}

fn redact(secrets: &[String], text: &str) -> String {
    (secrets.iter()).fold(text.to_owned(), |text, secret| text.replace(secret, "…"))
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SSL};
        let code = error.rdkafka_error_code();
        if code != Some(AllBrokersDown) {
            let is_final = matches!(code, Some(Authentication | SSL));
            *self.trouble.lock() = Some((redact(&self.secrets, reason), is_final));
        }
    }
}

/// The user's settings replace the `defaults`, and those that are `fixed` replace the user's.
fn connect<C: FromClientConfigAndContext<Context>>(
    settings: &KafkaSettings,
    defaults: &[(&str, &str)],
    fixed: &[(&str, &str)],
) -> Result<C, Failure> {
    let own = settings
        .config
        .iter()
        .map(|(name, value)| (&**name, &**value));
    let is_secret = |(name, value): &(&str, &str)| {
        let words = ["password", "secret", "key.pem", "oauthbearer", "jaas"];
        !value.is_empty() && words.iter().any(|word| name.contains(word))
    };
    let secrets: Vec<String> = own
        .clone()
        .filter(is_secret)
        .map(|it| it.1.into())
        .collect();
    let mut config = ClientConfig::new();
    let ours = [
        ("bootstrap.servers", &*settings.brokers),
        ("allow.auto.create.topics", "false"),
    ];
    for (name, value) in (defaults.iter().copied().chain(own))
        .chain(fixed.iter().copied())
        .chain(ours)
    {
        config.set(name, value);
    }
    let context = Context {
        secrets: secrets.clone(),
        ..Context::default()
    };
    config.create_with_context(context).map_err(|error| {
        let text = match error {
            // Its own text has the value.
            KafkaError::ClientConfig(_, why, name, _) => format!("the setting `{name}`: {why}"),
            other => other.to_string(),
        };
        redact(&secrets, &text).into()
    })
}

/// The topic's partitions, or `None` if no broker answers in time.
fn partitions(
    client: &Client<Context>,
    topic: &str,
    timeout: Duration,
) -> Result<Option<Vec<i32>>, Failure> {
    let Ok(metadata) = client.fetch_metadata(Some(topic), timeout) else {
        return Ok(None);
    };
    let topic = metadata
        .topics()
        .first()
        .ok_or("the broker does not name the topic")?;
    match topic.error().map(RDKafkaErrorCode::from) {
        None => Ok(Some(topic.partitions().iter().map(|it| it.id()).collect())),
        Some(RDKafkaErrorCode::LeaderNotAvailable) => Ok(None),
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Err("there is no such topic".into()),
        Some(code) => Err(code.to_string().into()),
    }
}

/// The same for a new client, which `poll` lets hear of its errors.
fn first_partitions(
    client: &Client<Context>,
    topic: &str,
    poll: impl Fn(),
) -> Result<Vec<i32>, Failure> {
    let started = Instant::now();
    loop {
        if let Some(partitions) = partitions(client, topic, TIMEOUT / 5)? {
            return Ok(partitions);
        }
        (0..100).for_each(|_| poll());
        let (why, is_final) = client.context().trouble.lock().clone().unwrap_or_default();
        if is_final || started.elapsed() > TIMEOUT {
            return Err(format!("cannot connect. {why}").into());
        }
    }
}
