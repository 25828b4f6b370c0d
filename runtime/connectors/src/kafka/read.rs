//! Reads a topic's partitions by assignment, so that it joins no group and disturbs none.

use super::topic::{Finding, Offsets, PROBE, Topic, numbers};
use crate::Failure;
use beamcell::extension::{KafkaSettings, Start};
use beamcell::{DoResult, Feed, KafkaMessage, Stopped, Timestamp};
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use serde::Serialize;
use serde_bytes::Bytes;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// In a live run, each request to commit that still waits puts the next off by this much. A window of a
/// month then holds about 100,000 of them.
const SPACING: Duration = Duration::from_micros(500);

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
