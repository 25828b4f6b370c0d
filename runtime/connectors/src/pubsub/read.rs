//! Reads a subscription, and acknowledges each message once it is safe.

use super::mirror::Mirror;
use super::{client, in_time, runtime};
use beamcell::extension::PubSubSettings;
use beamcell::{DoResult, Feed, PubSubMessage, Timestamp};
use google_cloud_gax::error::rpc::Code;
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::{Subscriber, SubscriptionAdmin};
use google_cloud_pubsub::model::{Message, Subscription};
use google_cloud_pubsub::subscriber::handler::Handler;
use google_cloud_pubsub::subscriber::{MessageStream, ShutdownBehavior};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::timeout;

/// A message that is this old when it comes may be of a backlog.
const OLD: Duration = Duration::from_secs(10);
/// How often the service is asked whether it is there.
const PROBE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);
/// How long each extension of a lease lasts, and so how long a reader that is killed keeps its messages.
const EXTENSION: Duration = Duration::from_secs(20);
/// A live run goes on extending a lease for as long as Pub/Sub can keep a message.
const RETENTION: Duration = Duration::from_secs(31 * 24 * 60 * 60);
/// The most that a retry policy delays a message by, unless it says.
const BACKOFF: Duration = Duration::from_secs(600);

/// Who is told of a message, and when.
#[derive(Clone, Copy)]
enum Mode {
    Recorded,
    /// A live run's mirror goes when the run does, so there is nothing to wait for.
    Mirrored,
    /// A live run holds messages for as long as their windows last. Those that an earlier run held may
    /// come back until this time.
    Held(Instant),
}

enum Event {
    Message(Box<Message>, Handler),
    /// The service answered a question that was asked at this time.
    Connected(Timestamp),
    Failed(String),
}

/// The ids of the latest messages, since Pub/Sub may deliver one twice.
#[derive(Default)]
struct Seen([HashSet<String>; 2]);

impl Seen {
    const AT_LEAST: usize = 200_000;

    /// The last `waiting` are not acknowledged yet, and so are the likeliest to come again.
    fn is_new(&mut self, id: &str, waiting: usize) -> bool {
        if self.0[0].len() >= Self::AT_LEAST.max(waiting) {
            self.0[1] = std::mem::take(&mut self.0[0]);
        }
        !self.0[1].contains(id) && self.0[0].insert(id.to_owned())
    }
}

/// Tells a backlog, which comes in no order, from a reader that is steadily behind.
struct Order {
    newest: Timestamp,
    /// When messages last began to come, after a silence.
    since: Instant,
    last: Instant,
}

impl Order {
    fn is_backlog(&mut self, published: Timestamp) -> bool {
        if std::mem::replace(&mut self.last, Instant::now()).elapsed() > OLD / 2 {
            self.since = self.last;
        }
        self.newest = self.newest.max(published);
        published + OLD < Timestamp::now()
            && (self.since.elapsed() < OLD / 2 || published + OLD / 2 < self.newest)
    }
}

async fn pull(mut stream: MessageStream, events: Sender<Event>) {
    while let Some(next) = stream.next().await {
        let event = match next {
            Ok((message, handler)) => Event::Message(Box::new(message), handler),
            Err(error) => Event::Failed(error.to_string()),
        };
        // Once nobody listens, the message is dropped, which hands it back.
        let _ = events.send(event).await;
    }
}

/// The stream reconnects without a word, so silence alone does not show that there is nothing.
async fn probe(admin: SubscriptionAdmin, name: String, events: Sender<Event>) {
    while !events.is_closed() {
        let asked = Timestamp::now();
        let question = admin
            .get_subscription()
            .set_subscription(&name)
            .with_retry_policy(NeverRetry);
        let answer = timeout(5 * PROBE, question.send()).await;
        let event = match answer.map(|it| it.map_err(|error| error.status().map(|it| it.code))) {
            // A subscriber need not be allowed to ask.
            Ok(Ok(_) | Err(Some(Code::PermissionDenied))) => Some(Event::Connected(asked)),
            Ok(Err(Some(Code::NotFound))) => Some(Event::Failed(format!("there is no {name}"))),
            _ => None,
        };
        if let Some(event) = event {
            let _ = events.send(event).await;
        }
        tokio::time::sleep(PROBE).await;
    }
}

fn convert(message: Message) -> PubSubMessage {
    let micros = |time: google_cloud_wkt::Timestamp| {
        Timestamp::from_micros(time.seconds() * 1_000_000 + i64::from(time.nanos() / 1000))
    };
    PubSubMessage {
        payload: message.data.into(),
        attributes: message.attributes.into_iter().collect(),
        ordering_key: message.ordering_key,
        id: message.message_id,
        publish_time: message.publish_time.map_or_else(Timestamp::now, micros),
    }
}

fn record(
    runtime: &Runtime,
    mut events: Receiver<Event>,
    mode: Mode,
    out: &mut Feed<PubSubMessage>,
) -> DoResult {
    let (mut seen, mut connected) = (Seen::default(), Timestamp::MIN);
    let mut order = Order {
        newest: Timestamp::MIN,
        since: Instant::now(),
        last: Instant::now(),
    };
    let waiting = Arc::new(());
    loop {
        // Or new messages would close the windows of those that come back, which would be late.
        if matches!(mode, Mode::Held(until) if Instant::now() < until) {
            out.in_backlog()?;
        }
        let mut batch = Vec::new();
        let _ = runtime.block_on(async { timeout(POLL, events.recv_many(&mut batch, 1000)).await });
        for event in batch {
            match event {
                Event::Failed(why) => return Err(why.into()),
                Event::Connected(time) => connected = time,
                Event::Message(message, handler) => {
                    let message = convert(*message);
                    if order.is_backlog(message.publish_time) {
                        out.in_backlog()?;
                    }
                    if seen.is_new(&message.id, Arc::strong_count(&waiting)) {
                        out.emit(message.publish_time, message)?;
                    }
                    if let Mode::Mirrored = mode {
                        handler.ack();
                        continue;
                    }
                    let counted = waiting.clone();
                    out.when_durable(move || {
                        handler.ack();
                        drop(counted);
                    });
                }
            }
        }
        match order.last.elapsed() > PROBE / 2 {
            true => out.partition_caught_up(0, connected)?,
            false => out.sleep(Duration::ZERO)?,
        }
    }
}

/// How long after its reader has gone a message may come back.
fn return_delay(subscription: Option<Subscription>) -> Duration {
    let backoff = subscription.and_then(|it| it.retry_policy).map(|policy| {
        let most = policy.maximum_backoff.map(Duration::try_from);
        most.and_then(Result::ok).unwrap_or(BACKOFF)
    });
    EXTENSION + backoff.unwrap_or_default()
}

pub(crate) fn read(settings: &PubSubSettings, out: &mut Feed<PubSubMessage>) -> DoResult {
    let runtime = runtime()?;
    let admin = runtime.block_on(client!(SubscriptionAdmin::builder(), settings))?;
    let subscriber = runtime.block_on(client!(Subscriber::builder(), settings))?;
    let mirror = (!settings.consumes).then(|| Mirror::new(settings, &admin, &runtime));
    let mirror = mirror.transpose()?;
    let name = mirror
        .as_ref()
        .map_or(&settings.path, |mirror| &mirror.name);
    let mut subscription = None;
    if mirror.is_none() {
        let question = admin.get_subscription().set_subscription(name).send();
        let is_refused = |error: &google_cloud_pubsub::Error| {
            error
                .status()
                .is_some_and(|it| it.code == Code::PermissionDenied)
        };
        subscription = runtime.block_on(in_time(async {
            question
                .await
                .map(Some)
                .or_else(|it| if is_refused(&it) { Ok(None) } else { Err(it) })
        }))?;
    }
    let mode = match (out.is_live(), settings.consumes) {
        (false, _) => Mode::Recorded,
        (true, false) => Mode::Mirrored,
        (true, true) => Mode::Held(Instant::now() + return_delay(subscription)),
    };
    let stream = runtime.block_on(async {
        let subscribe = subscriber
            .subscribe(name)
            .set_max_lease_extension(EXTENSION);
        let subscribe = match mode {
            // With any limit, a window that needs more messages would never close. The run has its own.
            Mode::Held(_) => subscribe
                .set_max_outstanding_messages(0)
                .set_max_outstanding_bytes(0)
                .set_max_lease(RETENTION),
            _ => subscribe.set_max_outstanding_messages(20_000),
        };
        subscribe
            .set_shutdown_behavior(ShutdownBehavior::NackImmediately)
            .build()
    });
    let (shutdown, (sender, events)) = (stream.shutdown_token(), channel(1000));
    runtime.spawn(probe(admin.clone(), name.clone(), sender.clone()));
    runtime.spawn(pull(stream, sender));
    let outcome = record(&runtime, events, mode, out);
    out.settle();
    let _ = runtime.block_on(async { timeout(3 * PROBE, shutdown.shutdown()).await });
    outcome
}
