//! Takes a stream's timestamps from its elements, and with them its watermark.

use crate::batch::{Batch, Elements};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Nature, Operator, Order, ParDo};
use crate::graph::{self, NodeId, Transform};
use crate::windows::{IntoDuration, micros};
use crate::{PCollection, Result, Timestamp};
use parking_lot::Mutex;
use std::sync::Arc;

type Stamp = dyn Fn(&dyn Elements, &mut Vec<Timestamp>) + Send + Sync;

#[derive(Clone)]
pub(crate) struct EventTime {
    stamp: Arc<Stamp>,
    pub lag: i64,
}

impl EventTime {
    pub fn new<T: 'static>(
        time_of: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
        lag: impl IntoDuration,
    ) -> EventTime {
        EventTime {
            stamp: Arc::new(move |elements, times| {
                times.extend(elements.typed::<T>().iter().map(&time_of));
            }),
            lag: micros(lag),
        }
    }

    #[track_caller]
    #[inline(never)]
    pub fn add(self, input: NodeId) -> NodeId {
        graph::add_same("event_time", &[input], Transform::EventTime(self))
    }
}

impl<T> PCollection<T> {
    /// Gives each element of a stream its event time. The watermark then stays `lag` behind the latest,
    /// in each partition. It goes on a source, or on element-wise steps after one, before any window.
    /// To change it keeps the recording.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let script = TestStream::new().elements([3, 61].map(|it| (Timestamp::MIN, it)));
    /// let seconds = Pipeline::new().test_stream(script);
    /// let timed = seconds.event_time(|&it| Timestamp::from_secs(it), "30s");
    /// assert_eq!(timed.window_into(Window::fixed("1m")).sum_globally().to_vec()?, [3, 61]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn event_time<F>(self, time_of: F, lag: impl IntoDuration) -> PCollection<T>
    where
        T: 'static,
        F: Fn(&T) -> Timestamp + Send + Sync + 'static,
    {
        PCollection::new(EventTime::new(time_of, lag).add(self.node))
    }
}

/// The step in one run.
pub(crate) struct Stamping {
    pub event_time: EventTime,
    /// The latest time in each batch of this round, with its split.
    pub latest: Mutex<Vec<(usize, Timestamp)>>,
}

impl Stamping {
    /// Sends the batch with its new timestamps, and gives the latest of them.
    pub fn stamp(
        event_time: &EventTime,
        input: &mut Batch,
        out: &mut Outlet<'_>,
    ) -> Option<Timestamp> {
        let times = &mut input.stamps.times;
        times.clear();
        (event_time.stamp)(&*input.elements, times);
        let latest = times.iter().max().copied();
        std::mem::swap(&mut input.elements, &mut out.batch.elements);
        out.send_in_place_of(input);
        latest
    }
}

impl ParDo for Stamping {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Stamper(self, 0)))
    }

    fn nature(&self) -> Nature {
        Nature {
            keeps_elements: true,
            ..Nature::default()
        }
    }
}

struct Stamper(Arc<Stamping>, usize);

impl Operator for Stamper {
    fn start_bundle(&mut self, (_, split): Order) -> Result<()> {
        self.1 = split;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        let latest = Stamping::stamp(&self.0.event_time, input, &mut out);
        self.0
            .latest
            .lock()
            .extend(latest.map(|time| (self.1, time)));
        Ok(())
    }
}
