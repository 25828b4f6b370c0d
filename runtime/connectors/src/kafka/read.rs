//! Reads a topic's partitions by assignment, so that it joins no group and disturbs none.

use super::{Context, TIMEOUT, connect, first_partitions, partitions};
use crate::Failure;
use beamcell::extension::{KafkaSettings, Start};
use beamcell::{DoResult, Feed, KafkaMessage, Stopped, Timestamp};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::Serialize;
use serde_bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How often the broker is asked where the partitions end, and offsets are committed.
const PROBE: Duration = Duration::from_millis(200);
/// In a live run, each request to commit that still waits puts the next off by this much. A window of a
/// month then holds about 100,000 of them.
const SPACING: Duration = Duration::from_micros(500);
/// After this many probes, it is asked for new partitions too.
const PROBES_PER_SEARCH: u64 = 10;

impl ConsumerContext for Context {}

/// By partition.
type Offsets = BTreeMap<i32, i64>;

/// Serializes as a [`KafkaMessage`] does, and copies nothing.
#[derive(Serialize)]
struct Record<'a> {
    key: Option<&'a Bytes>,
    payload: &'a Bytes,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_tombstone: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(&'a str, Option<&'a Bytes>)>,
    partition: i32,
    offset: i64,
    timestamp: Option<Timestamp>,
}

impl<'a> Record<'a> {
    fn of(message: &'a BorrowedMessage<'_>) -> Record<'a> {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        let micros = message
            .timestamp()
            .to_millis()
            .and_then(|it| it.checked_mul(1000));
        Record {
            key: message.key().map(Bytes::new),
            payload: Bytes::new(message.payload().unwrap_or_default()),
            is_tombstone: message.payload().is_none(),
            headers: headers
                .map(|it| (it.key, it.value.map(Bytes::new)))
                .collect(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: micros.map(Timestamp::from_micros),
        }
    }
}

struct Topic<'a> {
    consumer: BaseConsumer<Context>,
    settings: &'a KafkaSettings,
    /// The offsets up to which all is safe, if they are yet to be committed.
    durable: Arc<Mutex<Option<Offsets>>>,
}

/// What the thread that asks the broker finds out.
enum Finding {
    /// Where the partitions ended at a time.
    Ends(Timestamp, Offsets),
    Partitions(Vec<i32>),
    Failed(Failure),
}

fn numbers(list: &TopicPartitionList) -> Offsets {
    let number = |offset| match offset {
        Offset::Offset(offset) => Some(offset),
        _ => None,
    };
    let all = list.elements();
    all.iter()
        .filter_map(|it| Some((it.partition(), number(it.offset())?)))
        .collect()
}

impl<'a> Topic<'a> {
    /// Connects, and finds the partitions to read. A share may have none yet.
    fn open(settings: &'a KafkaSettings) -> Result<(Topic<'a>, Vec<i32>), Failure> {
        // Assigning needs a group's name, though it joins none.
        let group = settings.group.as_deref().unwrap_or("beamcell");
        let defaults = [
            // A question to the broker waits behind a fetch.
            ("fetch.wait.max.ms", "50"),
            ("fetch.queue.backoff.ms", "5"),
            ("reconnect.backoff.max.ms", "1000"),
        ];
        let fixed = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
        ];
        let topic = Topic {
            consumer: connect(settings, &defaults, &fixed)?,
            durable: Arc::default(),
            settings,
        };
        let poll = || drop(topic.consumer.poll(Duration::ZERO));
        let all = first_partitions(topic.consumer.client(), &settings.topic, poll)?;
        let wanted = settings.partitions.as_ref().unwrap_or(&all);
        if wanted.is_empty() || wanted.iter().any(|it| !all.contains(it)) {
            return Err(format!("the topic's partitions are 0 to {}", all.len().max(1) - 1).into());
        }
        let wanted = topic.shared(wanted);
        Ok((topic, wanted))
    }

    /// Those of the partitions that are this reader's.
    fn shared(&self, partitions: &[i32]) -> Vec<i32> {
        let (k, n) = self.settings.share.unwrap_or((0, 1));
        let is_own = |partition: &i32| partition.unsigned_abs().checked_rem(n) == Some(k);
        partitions.iter().copied().filter(is_own).collect()
    }

    fn list(
        &self,
        offsets: impl Iterator<Item = (i32, Offset)>,
    ) -> Result<TopicPartitionList, Failure> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition_offset(&self.settings.topic, partition, offset)?;
        }
        Ok(list)
    }

    fn exactly(&self, offsets: &Offsets) -> Result<TopicPartitionList, Failure> {
        self.list(
            offsets
                .iter()
                .map(|(&partition, &at)| (partition, Offset::Offset(at))),
        )
    }

    /// Where the beginning, the end or a time is.
    fn find(
        &self,
        partitions: &[i32],
        place: Offset,
        timeout: Duration,
    ) -> Result<Offsets, Failure> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let list = self.list(partitions.iter().map(|&partition| (partition, place)))?;
        Ok(numbers(&self.consumer.offsets_for_times(list, timeout)?))
    }

    fn starts(&self, partitions: &[i32], start: Start) -> Result<Offsets, Failure> {
        let mut starts = match start {
            Start::Beginning => self.find(partitions, Offset::Beginning, TIMEOUT)?,
            Start::Offset(offset) => partitions.iter().map(|&it| (it, offset)).collect(),
            Start::End | Start::Time(_) => self.find(partitions, Offset::End, TIMEOUT)?,
            Start::Last => {
                let firsts = self.find(partitions, Offset::Beginning, TIMEOUT)?;
                let ends = self.find(partitions, Offset::End, TIMEOUT)?;
                let last = |(it, end): (i32, i64)| Some((it, (end - 1).max(*firsts.get(&it)?)));
                ends.into_iter().filter_map(last).collect()
            }
        };
        if let Start::Time(time) = start {
            starts.extend(self.find(
                partitions,
                Offset::Offset(time.as_millis().max(0)),
                TIMEOUT,
            )?);
        }
        if self.settings.group.is_some() && !matches!(start, Start::Last) && !partitions.is_empty()
        {
            let list = self.list(partitions.iter().map(|&it| (it, Offset::Invalid)))?;
            let committed = numbers(&self.consumer.committed_offsets(list, 3 * TIMEOUT)?);
            // The end was where the group first started. A partition that it has no offset for is newer.
            if self.settings.consumes && matches!(start, Start::End) && !committed.is_empty() {
                starts = self.find(partitions, Offset::Beginning, TIMEOUT)?;
            }
            starts.extend(committed);
        }
        let resumed = self.settings.resume.iter();
        starts.extend(resumed.filter(|it| partitions.contains(it.0)));
        match partitions.iter().find(|it| !starts.contains_key(it)) {
            Some(partition) => Err(format!("partition {partition} has no leader").into()),
            None => Ok(starts),
        }
    }

    /// With `can_wait`, a failure that may pass leaves the offsets for the next time.
    fn commit(&self, can_wait: bool) -> Result<(), Failure> {
        let Some(offsets) = self.durable.lock().take() else {
            return Ok(());
        };
        use RDKafkaErrorCode::{GroupAuthorizationFailed, UnknownMemberId};
        let committed = self
            .consumer
            .commit(&self.exactly(&offsets)?, CommitMode::Sync);
        match committed.as_ref().map_err(KafkaError::rdkafka_error_code) {
            Err(Some(UnknownMemberId)) => {
                Err("the group has other members, so its offsets cannot \
                 be committed; stop them, or leave out `.consume()`"
                    .into())
            }
            Err(code) if can_wait && code != Some(GroupAuthorizationFailed) => {
                self.durable.lock().get_or_insert(offsets);
                Ok(())
            }
            _ => committed.map_err(|why| {
                let lost = "the group's offsets were not committed, so the next run starts earlier";
                format!("{lost}: {why}").into()
            }),
        }
    }

    /// Makes the calls that wait for the broker, until nobody listens.
    fn probe(
        &self,
        mut known: Vec<i32>,
        findings: &mpsc::Sender<Finding>,
        stop: &mpsc::Receiver<()>,
    ) {
        for count in 1.. {
            let now = Timestamp::now();
            let ends = self.find(&known, Offset::End, 5 * PROBE);
            let mut found = Vec::from_iter(ends.ok().map(|ends| Finding::Ends(now, ends)));
            let is_connected = !found.is_empty();
            found.extend(
                is_connected
                    .then(|| self.commit(true).err())
                    .flatten()
                    .map(Finding::Failed),
            );
            if self.settings.partitions.is_none() && count % PROBES_PER_SEARCH == 0 {
                let all = partitions(self.consumer.client(), &self.settings.topic, 5 * PROBE);
                let all = all.ok().flatten().map(|all| self.shared(&all));
                if let Some(all) = all.filter(|all| all.len() > known.len()) {
                    found.push(Finding::Partitions(all.clone()));
                    known = all;
                }
            }
            found.into_iter().for_each(|it| drop(findings.send(it)));
            if stop.recv_timeout(PROBE) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }
}

/// The partitions that are being read. Their positions are their numbers in the recording.
struct Reading<'a> {
    topic: &'a Topic<'a>,
    /// Each with the offset of the next record.
    next: Vec<(i32, i64)>,
    /// Whether there are records that are not yet waiting to be committed.
    has_news: bool,
    asked: Instant,
}

impl Reading<'_> {
    fn add(&mut self, partitions: &[i32], start: Start, out: &mut Feed<KafkaMessage>) -> DoResult {
        let is_new = |new: &i32| self.next.iter().all(|it| it.0 != *new);
        let new: Vec<i32> = partitions.iter().copied().filter(is_new).collect();
        let starts = self.topic.starts(&new, start)?;
        self.topic
            .consumer
            .incremental_assign(&self.topic.exactly(&starts)?)?;
        self.next.extend(starts);
        Ok(out.partitions(self.next.len() as u32)?)
    }

    fn take(&mut self, message: &BorrowedMessage<'_>, out: &mut Feed<KafkaMessage>) -> DoResult {
        let record = Record::of(message);
        let found = self.next.binary_search_by_key(&record.partition, |it| it.0);
        // After a reconnection, the broker may start with records that have been seen.
        if let Some(index) = found
            .ok()
            .filter(|&index| record.offset >= self.next[index].1)
        {
            let time = record.timestamp.unwrap_or_else(Timestamp::now);
            out.emit_as(index as u32, time, &record)?;
            (self.next[index].1, self.has_news) = (record.offset + 1, true);
        }
        Ok(())
    }

    fn ask_to_commit(&mut self, out: &mut Feed<KafkaMessage>) {
        if self.topic.settings.consumes && std::mem::take(&mut self.has_news) {
            let (durable, offsets) = (
                self.topic.durable.clone(),
                self.next.iter().copied().collect(),
            );
            self.asked = Instant::now();
            out.when_durable(move || *durable.lock() = Some(offsets));
        }
    }

    /// A recording is synced for each request, so it gets one for each probe. A live run gets more, so
    /// that little is read twice after a restart.
    fn is_time_to_ask(&self, out: &Feed<KafkaMessage>) -> bool {
        let waiting = u32::try_from(Arc::strong_count(&self.topic.durable)).unwrap_or(u32::MAX);
        self.asked.elapsed()
            >= if out.is_live() {
                SPACING * waiting
            } else {
                PROBE
            }
    }

    fn hear(&mut self, finding: Finding, out: &mut Feed<KafkaMessage>) -> DoResult {
        match finding {
            Finding::Failed(failure) => return Err(failure),
            Finding::Partitions(all) => self.add(&all, Start::Beginning, out)?,
            // A share with no partition yet keeps no window open.
            Finding::Ends(time, _) if self.next.is_empty() => out.partition_caught_up(0, time)?,
            Finding::Ends(time, ends) => {
                // The client's position is past the markers of transactions too.
                let positions = numbers(&self.topic.consumer.position()?);
                for (index, (partition, next)) in self.next.iter().enumerate() {
                    let reached = *next.max(positions.get(partition).unwrap_or(next));
                    if ends.get(partition).is_some_and(|&end| reached >= end) {
                        out.partition_caught_up(index as u32, time)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        findings: &mpsc::Receiver<Finding>,
        out: &mut Feed<KafkaMessage>,
    ) -> DoResult {
        use RDKafkaErrorCode::{
            Authentication, AutoOffsetReset, TopicAuthorizationFailed, UnknownPartition,
            UnknownTopic,
        };
        loop {
            let started = Instant::now();
            for count in 1.. {
                match self.topic.consumer.poll(Duration::from_millis(10)) {
                    None => break,
                    Some(Ok(message)) => self.take(&message, out)?,
                    Some(Err(error)) => match error.rdkafka_error_code() {
                        Some(AutoOffsetReset) => {
                            return Err("an offset to read is not in its partition; records may \
                                 have been deleted before they were read"
                                .into());
                        }
                        Some(
                            Authentication
                            | TopicAuthorizationFailed
                            | UnknownPartition
                            | UnknownTopic,
                        ) => return Err(error.into()),
                        _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                            return Err(error.into());
                        }
                        // The client connects again by itself.
                        _ => break,
                    },
                }
                if count % 8 == 0
                    && (count < 256 || count % 256 == 0)
                    && started.elapsed() > PROBE / 4
                {
                    break;
                }
            }
            if self.is_time_to_ask(out) {
                self.ask_to_commit(out);
            }
            out.sleep(Duration::ZERO)?;
            findings
                .try_iter()
                .try_for_each(|finding| self.hear(finding, out))?;
        }
    }
}

pub(crate) fn read(settings: &KafkaSettings, out: &mut Feed<KafkaMessage>) -> DoResult {
    let (topic, wanted) = Topic::open(settings)?;
    let mut reading = Reading {
        topic: &topic,
        next: Vec::new(),
        has_news: false,
        asked: Instant::now(),
    };
    reading.add(&wanted, settings.start, out)?;
    // The end moves, so a restart would otherwise skip all that this run reads and does not commit.
    let is_at_end = matches!(settings.start, Start::End) && settings.resume.is_empty();
    if settings.consumes && is_at_end && !reading.next.is_empty() {
        *topic.durable.lock() = Some(reading.next.iter().copied().collect());
        topic.commit(false)?;
    }
    let ((found, findings), (stop, stopped)) = (mpsc::channel(), mpsc::channel());
    let outcome = std::thread::scope(|scope| {
        let (topic, _stop) = (&topic, stop);
        scope.spawn(move || topic.probe(wanted, &found, &stopped));
        reading.run(&findings, out)
    });
    reading.ask_to_commit(out);
    out.settle();
    match outcome {
        Err(error) if !error.is::<Stopped>() => topic.commit(true).and(Err(error)),
        _ => topic.commit(false).and(outcome),
    }
}

pub(crate) fn starts(settings: &KafkaSettings) -> Result<Offsets, Failure> {
    let (topic, wanted) = Topic::open(settings)?;
    topic.starts(&wanted, settings.start)
}
