//! A stateful step on a runner, which keeps one saved instance of it for each key and window.
//!
//! The step's own timers are in that state. The runner has only an alarm for the next of each kind.

use super::bundle::Channel;
use super::task::{Task, each_batch};
use super::{Datum, pack, unpack};
use crate::batch::{Batch, Elements};
use crate::engine::emitter::Outlet;
use crate::engine::ordered::Ordered;
use crate::windows::trigger_state::Clock;
use crate::{Context, Interval, Result, Timestamp, Window};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hasher;
use std::sync::Arc;

/// The typed half.
pub(crate) trait Keyed: Send + Sync {
    fn hash_key(&self, input: &dyn Elements, row: usize, hasher: &mut dyn Hasher);
    fn resume(self: Arc<Self>, window: Window, saved: Option<&[u8]>) -> Result<Box<dyn Resumed>>;
}

pub(crate) trait Resumed: Ordered {
    fn clock(&self) -> Clock;
    fn due(&self, alarm: Alarm) -> Option<Timestamp>;
    /// `None` once its window has expired.
    fn save(&self) -> Result<Option<Vec<u8>>>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alarm {
    Event,
    Processing,
    /// Apart from the other event times, since a runner may drop the state right after this one.
    Expiry,
}

impl Alarm {
    pub const ALL: [Alarm; 3] = [Alarm::Event, Alarm::Processing, Alarm::Expiry];
}

/// When an alarm is due, and a time that no output of it is before.
#[derive(Clone, Copy)]
pub struct Setting {
    pub due: Timestamp,
    pub hold: Timestamp,
}

struct Written(Vec<u8>);

impl Hasher for Written {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}

/// What a key's `Hash` writes, after a byte that keeps it from being empty.
pub(super) fn key_bytes(hash: impl FnOnce(&mut dyn Hasher)) -> Vec<u8> {
    let mut written = Written(vec![0]);
    hash(&mut written);
    written.0
}

/// Gives the runner each element with its key.
pub(super) fn before(keyed: Arc<dyn Keyed>) -> Task {
    each_batch(move || {
        let keyed = keyed.clone();
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            for row in 0..input.len() {
                let key = key_bytes(|hasher| keyed.hash_key(&*input.elements, row, hasher));
                let value = pack(input, row..row + 1)?;
                out.emit_datum(input.stamps.context(row), Datum::Pair(key, value));
            }
            Ok(())
        })
    })
}

struct Open {
    resumed: Box<dyn Resumed>,
    /// For each alarm, what the runner has it set to.
    set: [Option<Timestamp>; 3],
    /// The latest timestamp that it has had in this bundle.
    latest: Timestamp,
}

/// The keys and windows that a bundle has touched.
pub(super) struct Instances {
    keyed: Arc<dyn Keyed>,
    input: Batch,
    window: Window,
    /// Its place in the bundle.
    node: usize,
    open: HashMap<(Vec<u8>, Interval), Open>,
}

impl Instances {
    pub fn new(keyed: Arc<dyn Keyed>, input: &dyn Elements, window: Window, node: usize) -> Self {
        Instances {
            keyed,
            input: Batch::new(input.new_empty()),
            window,
            node,
            open: HashMap::new(),
        }
    }

    fn open(&mut self, key: Vec<u8>, context: Context, channel: &dyn Channel) -> Result<&mut Open> {
        let open = match self.open.entry((key, context.window)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let saved = channel.read_state(self.node, &entry.key().0, context.window)?;
                let resumed = (self.keyed.clone()).resume(self.window.clone(), saved.as_deref())?;
                entry.insert(Open {
                    set: Alarm::ALL.map(|alarm| resumed.due(alarm)),
                    latest: Timestamp::MIN,
                    resumed,
                })
            }
        };
        open.latest = open.latest.max(context.timestamp);
        Ok(open)
    }

    pub fn process(
        &mut self,
        input: &mut Batch,
        out: &mut Batch,
        channel: &dyn Channel,
    ) -> Result<()> {
        let mut element = self.input.new_empty();
        for (key, values, context) in input.drain_data() {
            values
                .iter()
                .try_for_each(|value| unpack(value, context, &mut element))?;
            let open = self.open(key, context, channel)?;
            let clock = Clock {
                processing_time: Timestamp::now(),
                ..open.resumed.clock()
            };
            advance(open, clock, out)?;
            open.resumed.process(&mut element, out)?;
            element.truncate(0);
        }
        Ok(())
    }

    /// `context` has the alarm's hold as its timestamp.
    pub fn ring(
        &mut self,
        (alarm, due): (Alarm, Timestamp),
        (key, context): (Vec<u8>, Context),
        out: &mut Batch,
        channel: &dyn Channel,
    ) -> Result<()> {
        let open = self.open(key, context, channel)?;
        open.set[alarm as usize] = None;
        let mut clock = open.resumed.clock();
        if alarm == Alarm::Processing {
            // Or a timer that sets itself again would hold the watermark at the key's last element.
            let waited = due.as_micros() - clock.processing_time.as_micros();
            open.latest = open
                .latest
                .plus_micros(waited.max(0))
                .min(context.window.max_timestamp());
            clock.processing_time = clock.processing_time.max(due);
        } else {
            clock.watermark = clock.watermark.max(due);
            clock.processing_time = clock.processing_time.max(Timestamp::now());
        }
        advance(open, clock, out)
    }

    pub fn finish(&mut self, is_stream: bool, channel: &dyn Channel) -> Result<()> {
        for ((key, window), open) in self.open.drain() {
            channel.write_state(self.node, &key, window, open.resumed.save()?)?;
            for (alarm, set) in Alarm::ALL.into_iter().zip(open.set) {
                let due = open.resumed.due(alarm);
                let setting = due.map(|due| Setting {
                    hold: match alarm {
                        _ if !is_stream => Timestamp::MIN,
                        Alarm::Processing => open.latest,
                        _ => due.plus_micros(-1000).min(window.max_timestamp()),
                    },
                    due,
                });
                if due != set {
                    channel.set_alarm(self.node, alarm, &key, window, setting)?;
                }
            }
        }
        Ok(())
    }
}

/// A worker is not told the watermark, so what a processing timer gives has the key's latest time.
fn advance(open: &mut Open, clock: Clock, out: &mut Batch) -> Result<()> {
    let (first, is_event) = (out.len(), clock.watermark > open.resumed.clock().watermark);
    open.resumed.advance(clock, out)?;
    for time in out
        .stamps
        .times
        .iter_mut()
        .skip(first)
        .filter(|_| !is_event)
    {
        *time = open.latest.max(*time);
    }
    Ok(())
}
