//! Works out a source's watermark from its timestamps and marks. It is handed the time, and does no I/O.

use super::tick::Mark;
use crate::Timestamp;

const SECOND: i64 = 1_000_000;
/// How long a partition has to have given nothing to be idle.
const QUIET: i64 = 2 * SECOND;
/// How long the word that a partition is caught up holds.
const LEASE: i64 = 2 * SECOND;
/// How long after old messages their source counts as having a backlog.
const BACKLOG: i64 = 5 * SECOND;
/// Event times that are this close to the clock, besides the lag, are taken to move with it.
const NEAR: i64 = 60 * SECOND;
/// An event time this far ahead of the clock is a mistake, which must not make all that follows late.
const FAR: i64 = 24 * 3600 * SECOND;

#[derive(Clone, Copy)]
struct Partition {
    /// The greatest event time, and when it came.
    latest: Option<(Timestamp, Timestamp)>,
    /// When it last gave an element, or else when it was first heard of.
    active: Timestamp,
    caught_up: Timestamp,
}

pub(crate) struct Tracker {
    /// How far the watermark is behind the latest element. With none, the source states it.
    lag: Option<i64>,
    partitions: Vec<Partition>,
    backlog_until: Timestamp,
    pub watermark: Timestamp,
    /// Whether it is connected, has no backlog, and has nothing to tell the time by.
    pub is_idle: bool,
}

fn micros_between(from: Timestamp, to: Timestamp) -> i64 {
    to.as_micros().saturating_sub(from.as_micros())
}

impl Tracker {
    pub fn new(lag: Option<i64>) -> Tracker {
        Tracker {
            lag,
            partitions: Vec::new(),
            backlog_until: Timestamp::MIN,
            watermark: Timestamp::MIN,
            is_idle: false,
        }
    }

    fn partition(&mut self, index: u32, now: Timestamp) -> &mut Partition {
        let new = Partition {
            latest: None,
            active: now,
            caught_up: Timestamp::MIN,
        };
        let len = self.partitions.len().max(index as usize + 1);
        self.partitions.resize(len, new);
        &mut self.partitions[index as usize]
    }

    /// Takes a tick: the latest event time of some partitions, and then the marks.
    pub fn on_tick(&mut self, now: Timestamp, latest: &[(u32, Timestamp)], marks: &[Mark]) {
        for &(index, time) in latest {
            let partition = self.partition(index, now);
            partition.active = now;
            let is_later = partition.latest.is_none_or(|(old, _)| old <= time);
            if is_later && micros_between(now, time) < FAR {
                partition.latest = Some((time, now));
            }
        }
        for &mark in marks {
            match mark {
                Mark::Watermark(time) if self.lag.is_none() || time == Timestamp::MAX => {
                    self.watermark = self.watermark.max(time);
                    self.partition(0, now).active = now;
                }
                Mark::Watermark(_) => {}
                Mark::CaughtUp(index, time) => self.partition(index, now).caught_up = time,
                Mark::Partitions(count) => drop(self.partition(count.saturating_sub(1), now)),
                Mark::Backlog => self.backlog_until = now.plus_micros(BACKLOG),
            }
        }
        self.is_idle = false;
        if now < self.backlog_until || self.watermark == Timestamp::MAX {
            return;
        }
        let states = self.partitions.iter().map(|it| self.state(it, now));
        let busy = states.clone().filter(|it| !it.1).map(|it| it.0).min();
        let reached = busy.or(states.map(|it| it.0).max());
        self.is_idle = busy.is_none() && reached.is_some();
        self.watermark = self.watermark.max(reached.unwrap_or(Timestamp::MIN));
    }

    /// A partition's own watermark, and whether it is idle.
    fn state(&self, partition: &Partition, now: Timestamp) -> (Timestamp, bool) {
        let is_idle = micros_between(partition.caught_up, now) <= LEASE
            && micros_between(partition.active, partition.caught_up) >= QUIET;
        let Some((lag, (time, came))) = self.lag.zip(partition.latest) else {
            return (Timestamp::MIN, is_idle);
        };
        if micros_between(time, came).saturating_abs() > NEAR.saturating_add(lag) {
            return (time.plus_micros(-lag), is_idle);
        }
        // While nothing comes, event time goes on as far behind the clock as it was.
        let waited = micros_between(came, partition.caught_up).max(0);
        (time.plus_micros(waited - lag), false)
    }

    /// Where an idle source may move to, given the sources that it meets downstream: as far as the
    /// slowest busy one.
    pub fn lead<'a>(&self, peers: impl Iterator<Item = &'a Tracker> + Clone) -> Timestamp {
        let peers = peers.filter(|peer| peer.watermark < Timestamp::MAX);
        let reach = |peer: &Tracker| {
            let more_lag = self.lag.unwrap_or(0) - peer.lag.unwrap_or(0);
            peer.watermark.plus_micros(-more_lag.max(0))
        };
        let busy = peers.clone().filter(|peer| !peer.is_idle).map(reach).min();
        let lead = busy.or(peers.map(reach).max()).filter(|_| self.is_idle);
        lead.map_or(self.watermark, |lead| lead.max(self.watermark))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_800_000_000;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_secs(seconds)
    }

    #[test]
    fn the_slowest_partition_counts_until_it_is_idle() {
        let mut tracker = Tracker::new(Some(SECOND));
        tracker.on_tick(at(NOON), &[(0, at(100))], &[Mark::Partitions(2)]);
        assert_eq!(tracker.watermark, Timestamp::MIN);
        tracker.on_tick(at(NOON), &[(1, at(20))], &[Mark::CaughtUp(1, at(NOON))]);
        assert_eq!(tracker.watermark, at(19));
        tracker.on_tick(at(NOON + 9), &[], &[]);
        assert_eq!(tracker.watermark, at(19), "it may be disconnected");
        tracker.on_tick(at(NOON + 9), &[], &[Mark::CaughtUp(1, at(NOON + 9))]);
        assert_eq!((tracker.watermark, tracker.is_idle), (at(99), false));
    }

    #[test]
    fn recent_times_move_with_the_clock_only_while_caught_up() {
        let mut tracker = Tracker::new(Some(5 * SECOND));
        tracker.on_tick(at(NOON), &[(0, at(NOON - 20))], &[]);
        tracker.on_tick(at(NOON + 3), &[], &[Mark::CaughtUp(0, at(NOON + 3))]);
        assert_eq!(tracker.watermark, at(NOON - 22));
        tracker.on_tick(at(NOON + 60), &[], &[]);
        assert_eq!(tracker.watermark, at(NOON - 22));
    }

    #[test]
    fn a_time_far_in_the_future_does_not_move_the_watermark() {
        let mut tracker = Tracker::new(Some(0));
        tracker.on_tick(at(NOON), &[(0, at(NOON - 1)), (0, at(NOON * 1000))], &[]);
        assert_eq!(tracker.watermark, at(NOON - 1));
    }

    #[test]
    fn a_backlog_holds_the_watermark() {
        let mut tracker = Tracker::new(Some(0));
        tracker.on_tick(at(NOON), &[(0, at(100))], &[Mark::Backlog]);
        assert_eq!(tracker.watermark, Timestamp::MIN);
        tracker.on_tick(at(NOON + 5), &[], &[]);
        assert_eq!(tracker.watermark, at(100));
    }

    #[test]
    fn an_idle_source_follows_at_its_own_lag() {
        let (mut idle, mut busy) = (Tracker::new(Some(30 * SECOND)), Tracker::new(None));
        busy.on_tick(at(NOON), &[], &[Mark::Watermark(at(100))]);
        idle.on_tick(at(NOON), &[], &[Mark::CaughtUp(0, at(NOON))]);
        assert_eq!(idle.lead([&busy].into_iter()), Timestamp::MIN);
        idle.on_tick(at(NOON + 2), &[], &[Mark::CaughtUp(0, at(NOON + 2))]);
        assert_eq!(idle.lead([&busy].into_iter()), at(70));
    }
}
