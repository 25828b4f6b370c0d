//! What a reader asks the broker, apart from records: partitions, where they start and end, and commits.

use super::{Context, TIMEOUT, connect, first_partitions, partitions};
use crate::Failure;
use beamcell::Timestamp;
use beamcell::extension::{KafkaSettings, Start};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// How often the broker is asked where the partitions end, and offsets are committed.
pub(super) const PROBE: Duration = Duration::from_millis(200);
/// After this many probes, it is asked for new partitions too.
const PROBES_PER_SEARCH: u64 = 10;

impl ConsumerContext for Context {}

/// By partition.
pub(super) type Offsets = BTreeMap<i32, i64>;

pub(super) struct Topic<'a> {
    pub consumer: BaseConsumer<Context>,
    pub settings: &'a KafkaSettings,
    /// The offsets up to which all is safe, if they are yet to be committed.
    pub durable: Arc<Mutex<Option<Offsets>>>,
}

/// What the thread that asks the broker finds out.
pub(super) enum Finding {
    /// Where the partitions ended at a time.
    Ends(Timestamp, Offsets),
    Partitions(Vec<i32>),
    Failed(Failure),
}

pub(super) fn numbers(list: &TopicPartitionList) -> Offsets {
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
    pub fn open(settings: &'a KafkaSettings) -> Result<(Topic<'a>, Vec<i32>), Failure> {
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

    pub fn exactly(&self, offsets: &Offsets) -> Result<TopicPartitionList, Failure> {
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

    pub fn starts(&self, partitions: &[i32], start: Start) -> Result<Offsets, Failure> {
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
    pub fn commit(&self, can_wait: bool) -> Result<(), Failure> {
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
    pub fn probe(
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
