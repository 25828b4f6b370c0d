//! An unbounded source on a runner, which is read for a moment at a time.
//!
//! Flink never asks a read to stop, so each stops by itself, and hands back where it is and its
//! watermark. The connection waits in the worker for that restriction to come again.

use super::Datum;
use super::task::{Task, each_datum};
use crate::engine::emitter::Outlet;
use crate::metrics::Tally;
use crate::streams::brokers::{KafkaSettings, Start, connectors};
use crate::streams::intake::Acknowledge;
use crate::streams::recording::log::End;
use crate::streams::source::Live;
use crate::streams::tick::{self, Tick};
use crate::streams::timeline::{Step, Timeline};
use crate::streams::watermark::Tracker;
use crate::{Error, KafkaMessage, Result, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long one read lasts. Several readers may take turns on one of the runner's threads.
const TURN: Duration = Duration::from_millis(250);
/// A connection that has waited this long is for a restriction that went elsewhere.
const ABANDONED: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
struct Restriction {
    /// Names the connection that has read up to here. Zero at first.
    token: u64,
    /// For Kafka: which share of the partitions, of how many, and the next offset of each.
    share: Option<(u32, u32)>,
    offsets: BTreeMap<i32, i64>,
    watermark: Option<i64>,
}

/// What is left to read.
pub struct Residual {
    pub restriction: Vec<u8>,
    pub watermark: Timestamp,
}

pub(crate) struct Unbounded {
    live: Arc<Live>,
    /// That of the last `event_time`, or else the source's.
    lag: Option<i64>,
    waiting: Mutex<HashMap<u64, (Instant, Connection)>>,
}

struct Reader {
    timeline: Timeline,
    tracker: Tracker,
}

struct Connection {
    own: Reader,
    /// While a share's own partitions are idle, this follows the end of the whole topic. So its watermark
    /// moves as that of one reader would, and neither stands still nor jumps to the clock.
    scout: Option<Reader>,
}

/// The steps from the source to its last `event_time`, as the bundle watches them.
#[derive(Default)]
pub(super) struct Watch {
    /// The latest timestamp that has left them.
    pub latest: Cell<Option<Timestamp>>,
    /// While set, what leaves them goes no further.
    pub discards: Cell<bool>,
    /// The bundle's metrics, without those of what is discarded.
    pub tally: RefCell<Tally>,
}

fn encode(restriction: &Restriction) -> Vec<u8> {
    serde_json::to_vec(restriction).expect("it is plain data")
}

impl Reader {
    fn open(live: Arc<Live>, lag: Option<i64>) -> Result<Reader> {
        Ok(Reader {
            timeline: Timeline::of_sources(&[live])?,
            tracker: Tracker::new(lag),
        })
    }

    /// Sends the next tick. Says whether the source goes on.
    fn read(
        &mut self,
        offsets: &mut BTreeMap<i32, i64>,
        watch: &Watch,
        out: &mut Outlet<'_>,
    ) -> Result<bool> {
        let tick: Tick = match self.timeline.next(&|| Ok(()))? {
            Step::Tick(tick) => tick,
            Step::End(End::Finished) => return Ok(false),
            Step::End(end) => return Err(Error::Io(end.to_string())),
        };
        let mut latest = Vec::new();
        for (position, block) in tick.blocks.iter().enumerate() {
            let mut decoder = tick.decoder(position, 0)?;
            for row in 1..=block.count {
                tick::decode(&mut decoder, out.batch)?;
                if row == block.count || row % out.limit == 0 {
                    let messages: Option<&Vec<KafkaMessage>> =
                        (&*out.batch.elements as &dyn std::any::Any).downcast_ref();
                    let last = messages.and_then(|messages| messages.last());
                    offsets.extend(last.map(|it| (it.partition, it.offset + 1)));
                    out.send();
                }
            }
            latest.extend(watch.latest.take().map(|time| (block.partition, time)));
        }
        let marks: Vec<_> = tick.marks.iter().map(|mark| mark.1).collect();
        self.tracker.on_tick(tick.time, &latest, &marks);
        Ok(true)
    }
}

impl Unbounded {
    pub fn new(live: Arc<Live>, lag: Option<i64>) -> Unbounded {
        Unbounded {
            lag: lag.or(live.info.lag),
            waiting: Mutex::default(),
            live,
        }
    }

    pub fn can_resume(&self) -> bool {
        self.live.kafka.is_some() || self.live.info.consumes
    }

    /// Gives the first restrictions: for Kafka, one for each worker that can have a partition.
    pub fn shares(&self, workers: usize) -> Task {
        let kafka = self.live.kafka.clone();
        each_datum(move || {
            let kafka = kafka.clone();
            Ok(move |_, _, context, out: &mut Outlet<'_>| {
                let mut all = vec![Restriction::default()];
                if let Some(settings) = &kafka {
                    let starts = connectors()?.kafka_starts(settings)?;
                    let count = workers.min(starts.len()) as u32;
                    let mut shares = BTreeMap::<u32, Restriction>::new();
                    for (partition, offset) in starts {
                        let number = partition as u32 % count;
                        let share = shares.entry(number).or_default();
                        share.share = Some((number, count));
                        share.offsets.insert(partition, offset);
                    }
                    all = shares.into_values().collect();
                }
                all.iter()
                    .for_each(|it| out.emit_datum(context, Datum::Bytes(encode(it))));
                Ok(())
            })
        })
    }

    fn kafka(&self, change: impl FnOnce(&mut KafkaSettings)) -> Arc<Live> {
        let Some(mut settings) = self.live.kafka.clone() else {
            return self.live.clone();
        };
        change(&mut settings);
        Arc::new(settings.source())
    }

    fn connect(&self, at: &Restriction) -> Result<Connection> {
        let mut waiting = self.waiting.lock();
        let known = waiting.remove(&at.token);
        // A source with one reader has been restored if that is unknown, and the old connection would
        // keep its messages from coming again.
        let has_others = known.is_some() || at.share.is_some();
        waiting.retain(|_, it| has_others && it.0.elapsed() < ABANDONED);
        drop(waiting);
        if let Some((_, connection)) = known {
            return Ok(connection);
        }
        if at.token != 0 && !self.can_resume() {
            let name = &self.live.info.name;
            return Err(Error::Io(format!(
                "{name} cannot go on from where another worker stopped"
            )));
        }
        let live = self.kafka(|settings| {
            // A partition that is new since the job started has no offset here.
            settings.start = Start::Beginning;
            (settings.share, settings.resume) = (at.share, at.offsets.clone());
        });
        let own = Reader::open(live, self.lag)?;
        Ok(Connection { own, scout: None })
    }

    /// The watermark that the other shares' partitions allow an idle one.
    fn scout(
        &self,
        scout: &mut Option<Reader>,
        watch: &Watch,
        out: &mut Outlet<'_>,
    ) -> Result<Timestamp> {
        let scout = match scout {
            Some(scout) => scout,
            None => {
                let live = self.kafka(|it| (it.start, it.consumes) = (Start::Last, false));
                scout.insert(Reader::open(live, self.lag)?)
            }
        };
        watch.tally.borrow_mut().take_from_thread();
        watch.discards.set(true);
        let read = scout.read(&mut BTreeMap::new(), watch, out);
        watch.discards.set(false);
        Tally::default().take_from_thread();
        read.map(|_| scout.tracker.watermark)
    }

    pub(super) fn read(
        &self,
        restriction: &[u8],
        watch: &Watch,
        acknowledgements: &mut Vec<Acknowledge>,
        mut out: Outlet<'_>,
    ) -> Result<Option<Residual>> {
        let damaged = |_| Error::Io("the runner's restriction is damaged".into());
        let mut at: Restriction = serde_json::from_slice(restriction).map_err(damaged)?;
        let (mut connection, started) = (self.connect(&at)?, Instant::now());
        let mut watermark = at.watermark.map_or(Timestamp::MIN, Timestamp::from_micros);
        while started.elapsed() < TURN {
            let Connection { own, scout } = &mut connection;
            let goes_on = own.read(&mut at.offsets, watch, &mut out)?;
            acknowledgements.extend(own.timeline.take_acknowledgements());
            if !goes_on {
                return Ok(None);
            }
            watermark = watermark.max(own.tracker.watermark);
            match own.tracker.is_idle && at.share.is_some_and(|share| share.1 > 1) {
                true => watermark = watermark.max(self.scout(scout, watch, &mut out)?),
                false => *scout = None,
            }
        }
        (at.token, at.watermark) = (fastrand::u64(1..), Some(watermark.as_micros()));
        self.waiting
            .lock()
            .insert(at.token, (Instant::now(), connection));
        Ok(Some(Residual {
            restriction: encode(&at),
            watermark,
        }))
    }
}
