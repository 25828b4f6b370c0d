//! The timers of a stateful step, for all its keys and windows.

use crate::coder::{Decoder, Encoder};
use crate::engine::ordered::START;
use crate::metrics::intern;
use crate::portable::state::Alarm;
use crate::windows::trigger_state::Clock;
use crate::{Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Domain {
    Processing,
    Event,
}

/// A cell and a timer's name, or no name for the window's expiry.
type Timer = (u64, Option<&'static str>);

pub(super) struct Timers {
    pub clock: Clock,
    /// At equal times, expiries come last.
    queue: BTreeSet<(Domain, Timestamp, bool, Timer)>,
    named: BTreeMap<(u64, &'static str), (Domain, Timestamp)>,
}

/// The watermark and the processing time, and then the queue.
type Saved = (
    [Timestamp; 2],
    Vec<(Domain, Timestamp, u64, Option<String>)>,
);

impl Timers {
    pub fn new() -> Timers {
        Timers {
            clock: START,
            queue: BTreeSet::new(),
            named: BTreeMap::new(),
        }
    }

    pub fn set_expiry(&mut self, cell: u64, time: Timestamp) {
        self.queue.insert((Domain::Event, time, true, (cell, None)));
    }

    /// When a runner next has to wake the step, for this reason. No timer outlasts its window.
    pub fn due(&self, alarm: Alarm) -> Option<Timestamp> {
        let first = |kind| {
            self.queue
                .iter()
                .find(|it| (it.0, it.2) == kind)
                .map(|it| it.1)
        };
        let expiry = first((Domain::Event, true));
        match alarm {
            Alarm::Event => first((Domain::Event, false)).filter(|&it| Some(it) < expiry),
            Alarm::Processing => first((Domain::Processing, false)),
            Alarm::Expiry => expiry,
        }
    }

    pub fn encode(&self) -> Result<Encoder> {
        let queue = self.queue.iter();
        let queue = queue
            .map(|&(domain, time, _, (cell, name))| (domain, time, cell, name.map(String::from)));
        let saved: Saved = (
            [self.clock.watermark, self.clock.processing_time],
            queue.collect(),
        );
        let mut encoder = Encoder::default();
        saved.serialize(&mut encoder).map(|()| encoder)
    }

    pub fn decode(from: &mut Decoder<'_>) -> Result<Timers> {
        let (([watermark, processing_time], queue), mut timers) =
            (Saved::deserialize(from)?, Timers::new());
        timers.clock = Clock {
            watermark,
            processing_time,
        };
        for (domain, time, cell, name) in queue {
            match name {
                Some(name) => timers.set(cell, intern(&name), Some((domain, time))),
                None => timers.set_expiry(cell, time),
            }
        }
        Ok(timers)
    }

    pub fn set(&mut self, cell: u64, name: &'static str, due: Option<(Domain, Timestamp)>) {
        let key = |(domain, time)| (domain, time, false, (cell, Some(name)));
        self.named
            .remove(&(cell, name))
            .map(|old| self.queue.remove(&key(old)));
        self.named.extend(due.map(|due| ((cell, name), due)));
        self.queue.extend(due.map(key));
    }

    /// Takes the next timer that is due by `to`, and moves the clock to it.
    pub fn next(&mut self, to: Clock) -> Option<(Domain, Timestamp, Timer)> {
        let first = |domain, until| {
            let start = (domain, Timestamp::MIN, false, (0, None));
            let &key = self.queue.range(start..).next()?;
            (key.0 == domain && key.1 <= until).then_some(key)
        };
        let key =
            first(Domain::Processing, to.processing_time).or(first(Domain::Event, to.watermark))?;
        let (domain, time, _, (cell, name)) = key;
        self.queue.remove(&key);
        let names = self
            .named
            .range((cell, "")..(cell + 1, ""))
            .map(|it| it.0.1);
        let ended: Vec<_> = name.map_or_else(|| names.collect(), |name| vec![name]);
        ended
            .into_iter()
            .for_each(|name| self.set(cell, name, None));
        let now = match domain {
            Domain::Processing => &mut self.clock.processing_time,
            Domain::Event => &mut self.clock.watermark,
        };
        *now = time.max(*now);
        Some((domain, time, (cell, name)))
    }
}
