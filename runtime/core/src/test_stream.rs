//! A stream that follows a script, for trying out windows and triggers.

use crate::batch::{Batch, elements_of};
use crate::cache::Stored;
use crate::display::or_fail;
use crate::engine::ordered::START;
use crate::graph::{self, Transform};
use crate::streams::source::Stream;
use crate::windows::{IntoDuration, micros};
use crate::{Element, Error, PCollection, Pipeline, Timestamp};
use std::sync::Arc;

pub(crate) enum Event<E = Arc<Stored>> {
    Elements(E),
    Watermark(Timestamp),
    ProcessingTime(Timestamp),
}

pub(crate) type Script = Vec<Event>;

/// Elements and moves of time, in their order. The script's end moves the watermark to the end of time.
///
/// ```
/// # use beamcell::prelude::*;
/// let script = TestStream::new()
///     .element(Timestamp::from_secs(1), 1)
///     .watermark(Timestamp::from_secs(11))
///     .element(Timestamp::from_secs(2), 100);
/// let sums = Pipeline::new().test_stream(script).window_into(Window::fixed("10s")).sum_globally();
/// assert_eq!(sums.to_vec()?, [1]);
/// assert_eq!(sums.metrics()?.dropped_as_late(), 1);
/// # Ok::<(), beamcell::Error>(())
/// ```
#[must_use]
pub struct TestStream<T> {
    events: Vec<Event<(Vec<Timestamp>, Vec<T>)>>,
    watermark: Timestamp,
    processing_time: Timestamp,
}

impl<T> Default for TestStream<T> {
    fn default() -> Self {
        TestStream {
            events: Vec::new(),
            watermark: START.watermark,
            processing_time: START.processing_time,
        }
    }
}

impl<T> TestStream<T> {
    /// An empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an element with its event time.
    pub fn element(mut self, timestamp: Timestamp, element: T) -> Self {
        match self.events.last_mut() {
            Some(Event::Elements((times, elements))) => {
                times.push(timestamp);
                elements.push(element);
            }
            _ => self
                .events
                .push(Event::Elements((vec![timestamp], vec![element]))),
        }
        self
    }

    /// Adds elements, each with its event time.
    pub fn elements(self, elements: impl IntoIterator<Item = (Timestamp, T)>) -> Self {
        elements.into_iter().fold(self, |script, (time, element)| {
            script.element(time, element)
        })
    }

    /// Says that no element before `time` is still to come. Any that does is late.
    pub fn watermark(mut self, time: Timestamp) -> Self {
        if time < self.watermark {
            let message = format!(
                "a watermark cannot go back, from {} to {time}",
                self.watermark
            );
            or_fail(Err(Error::Invalid(message)))
        }
        self.watermark = time;
        self.events.push(Event::Watermark(time));
        self
    }

    /// Moves processing time on. It starts at the start of 1970.
    pub fn advance_processing_time(mut self, by: impl IntoDuration) -> Self {
        self.processing_time = self.processing_time.plus_micros(micros(by));
        self.events
            .push(Event::ProcessingTime(self.processing_time));
        self
    }
}

impl Pipeline {
    /// An unbounded collection that follows the script.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let script = TestStream::new().element(Timestamp::from_secs(1), 'a');
    /// assert_eq!(Pipeline::new().test_stream(script).to_vec()?, ['a']);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn test_stream<T>(self, script: TestStream<T>) -> PCollection<T>
    where
        T: Element,
    {
        let erase = |event| match event {
            Event::Elements((times, mut elements)) => {
                let mut batch = Batch::new(elements_of::<T>());
                batch.elements.swap(&mut elements);
                batch.stamps.times = times;
                Event::Elements(Arc::new(Stored::from_batch(batch)))
            }
            Event::Watermark(time) => Event::Watermark(time),
            Event::ProcessingTime(time) => Event::ProcessingTime(time),
        };
        let transform = Transform::Stream(
            self,
            Stream::Script(Arc::new(script.events.into_iter().map(erase).collect())),
        );
        PCollection::new(graph::add(
            "test_stream",
            &[],
            elements_of::<T>(),
            transform,
        ))
    }
}
