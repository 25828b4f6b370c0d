//! What a source puts its elements into.

use super::intake::Intake;
use super::tick::Mark;
use crate::coder::Encoder;
use crate::{IntoDuration, Result, Timestamp};
use serde::Serialize;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// The recording is over, so the source has to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the recording has stopped")
    }
}

impl std::error::Error for Stopped {}

/// One source's end of an intake.
pub(crate) struct Port {
    pub intake: Arc<Intake>,
    pub source: usize,
}

/// Takes the output of an [`UnboundedSource`](crate::UnboundedSource). A call waits while the disk, or
/// a live pipeline, is behind.
pub struct Feed<T> {
    port: Port,
    element: PhantomData<fn(T)>,
}

impl<T> Feed<T> {
    pub(crate) fn new(port: Port) -> Self {
        Feed {
            port,
            element: PhantomData,
        }
    }

    /// Adds an element with its event time. On an error, the element is not in the recording.
    pub fn emit(&mut self, timestamp: Timestamp, element: T) -> Result<(), Stopped>
    where
        T: Serialize,
    {
        self.emit_as(0, timestamp, &element)
    }

    /// Adds a value that serializes as a `T` would, to one of the source's partitions.
    #[doc(hidden)]
    pub fn emit_as(
        &mut self,
        partition: u32,
        timestamp: Timestamp,
        value: &impl Serialize,
    ) -> Result<(), Stopped> {
        let encode = |encoder: &mut Encoder| value.serialize(encoder);
        (self.port.intake).add(self.port.source, partition, timestamp, &encode)
    }

    /// Says that no element before `time` is still to come. Any that does is late.
    pub fn watermark(&mut self, time: Timestamp) -> Result<(), Stopped> {
        self.mark(Mark::Watermark(time))
    }

    /// Says that the source is connected, and has no backlog. While it goes on saying so, at least once
    /// a second, and gives nothing, it does not keep the windows of other sources open.
    pub fn caught_up(&mut self) -> Result<(), Stopped> {
        self.partition_caught_up(0, Timestamp::now())
    }

    /// Says that all that the partition had at `time` has been emitted.
    #[doc(hidden)]
    pub fn partition_caught_up(&mut self, partition: u32, time: Timestamp) -> Result<(), Stopped> {
        self.mark(Mark::CaughtUp(partition, time))
    }

    /// Says how many partitions there are. The watermark waits for each.
    #[doc(hidden)]
    pub fn partitions(&mut self, count: u32) -> Result<(), Stopped> {
        self.mark(Mark::Partitions(count))
    }

    /// Says that old messages are coming in no order, so that their times tell nothing.
    #[doc(hidden)]
    pub fn in_backlog(&mut self) -> Result<(), Stopped> {
        self.mark(Mark::Backlog)
    }

    fn mark(&mut self, mark: Mark) -> Result<(), Stopped> {
        self.port.intake.mark(self.port.source, mark)
    }

    /// Waits, but not past the end of the recording.
    pub fn sleep(&mut self, duration: impl IntoDuration) -> Result<(), Stopped> {
        let duration = Duration::from_micros(crate::windows::micros(duration) as u64);
        self.port.intake.sleep(self.port.source, duration)
    }

    /// Calls `acknowledge`, on another thread, once all that has been emitted is safe: in the recording's
    /// file or, in a live run, with the sinks, which may be after the source has returned. If it never
    /// is, `acknowledge` is dropped. Such functions are called in order.
    pub fn when_durable(&mut self, acknowledge: impl FnOnce() + Send + 'static) {
        (self.port.intake).when_durable(self.port.source, Box::new(acknowledge));
    }

    /// Whether it feeds a live run, in which an acknowledgement can wait for as long as a window lasts.
    #[doc(hidden)]
    pub fn is_live(&self) -> bool {
        self.port.intake.is_live
    }

    /// Waits until each function given to [`when_durable`](Self::when_durable) is called or dropped.
    /// In a live run, it does not wait for those that open windows hold back.
    pub fn settle(&mut self) {
        self.port.intake.settle();
    }
}
