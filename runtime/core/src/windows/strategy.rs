//! How a collection is divided in event time, and when its groupings emit.

use super::{Interval, IntoDuration, Trigger, micros};
use crate::display::or_fail;
use crate::{Error, Timestamp};
use std::fmt;
use std::sync::Arc;

/// A windowing strategy, for [`window_into`](crate::PCollection::window_into).
///
/// By default a window fires once, when the watermark passes its end, and later elements are dropped.
#[derive(Clone, Debug)]
pub struct Window {
    pub(crate) assigner: Assigner,
    pub(crate) trigger: Trigger,
    /// In microseconds.
    pub(crate) lateness: i64,
    pub(crate) accumulates: bool,
    pub(crate) combiner: TimestampCombiner,
    pub(crate) allows_unsafe_triggers: bool,
    /// Whether a grouping has already merged the windows, which later ones then leave as they are.
    pub(crate) is_merged: bool,
}

/// The timestamp of a grouping's output. Elements that were behind the watermark do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampCombiner {
    /// The last instant of the window.
    #[default]
    EndOfWindow,
    /// That of the pane's earliest element.
    Earliest,
    /// That of the pane's latest element.
    Latest,
    /// The earliest, after [`WindowFn::output_time`].
    EarliestTransformed,
}

/// Windows of your own, such as calendar months.
pub trait WindowFn: Send + Sync + 'static {
    /// The windows of an element with this timestamp. With none, the element is left out.
    fn assign(&self, timestamp: Timestamp) -> Vec<Interval>;

    /// Whether a key's overlapping windows become one, as sessions do.
    fn merges(&self) -> bool {
        false
    }

    /// For [`TimestampCombiner::EarliestTransformed`].
    fn output_time(&self, timestamp: Timestamp, _window: Interval) -> Timestamp {
        timestamp
    }
}

/// Lengths are in microseconds. Fixed windows are sliding ones whose period is their size.
#[derive(Clone)]
pub(crate) enum Assigner {
    Global,
    Sliding {
        size: i64,
        period: i64,
        offset: i64,
    },
    Sessions {
        gap: i64,
    },
    /// With its type's name.
    Custom(Arc<dyn WindowFn>, &'static str),
}

/// How many sliding windows one element may be in.
const MAX_OVERLAP: i64 = 100_000;

fn positive(duration: impl IntoDuration) -> i64 {
    let length = Some(micros(duration)).filter(|&length| length > 0);
    or_fail(length.ok_or(Error::Invalid(
        "a window's length has to be above zero".into(),
    )))
}

impl Window {
    fn of(assigner: Assigner) -> Window {
        Window {
            assigner,
            trigger: Trigger::default(),
            lateness: 0,
            accumulates: false,
            combiner: TimestampCombiner::default(),
            allows_unsafe_triggers: false,
            is_merged: false,
        }
    }

    /// One window for all of time, which is what a collection starts with.
    pub fn global() -> Window {
        Window::of(Assigner::Global)
    }

    /// Windows of one size, end to end, counted from the start of 1970 in UTC.
    pub fn fixed(size: impl IntoDuration) -> Window {
        let size = positive(size);
        Window::of(Assigner::Sliding {
            size,
            period: size,
            offset: 0,
        })
    }

    /// A window of `size` starts every `period`.
    pub fn sliding(size: impl IntoDuration, period: impl IntoDuration) -> Window {
        let (size, period) = (positive(size), positive(period));
        if size / period > MAX_OVERLAP {
            let message = format!("an element can be in up to {MAX_OVERLAP} sliding windows");
            return or_fail(Err(Error::Invalid(message)));
        }
        Window::of(Assigner::Sliding {
            size,
            period,
            offset: 0,
        })
    }

    /// For each key, a window lasts until `gap` passes with no element.
    pub fn sessions(gap: impl IntoDuration) -> Window {
        Window::of(Assigner::Sessions { gap: positive(gap) })
    }

    /// The windows that a [`WindowFn`] assigns.
    pub fn custom<W: WindowFn>(window_fn: W) -> Window {
        Window::of(Assigner::Custom(
            Arc::new(window_fn),
            std::any::type_name::<W>(),
        ))
    }

    /// Starts fixed or sliding windows this much later, as for days in another time zone.
    pub fn offset(mut self, by: impl IntoDuration) -> Window {
        match &mut self.assigner {
            Assigner::Sliding { offset, period, .. } => *offset = micros(by) % *period,
            _ => or_fail(Err(Error::Invalid(
                "only fixed and sliding windows have an offset".into(),
            ))),
        }
        self
    }

    /// When each window emits a pane.
    pub fn triggering(mut self, trigger: Trigger) -> Window {
        self.trigger = trigger;
        self
    }

    /// How long after its end a window still takes elements.
    pub fn allowed_lateness(mut self, lateness: impl IntoDuration) -> Window {
        self.lateness = micros(lateness);
        self
    }

    /// Each pane has all the window's elements so far.
    pub fn accumulating(mut self) -> Window {
        self.accumulates = true;
        self
    }

    /// Each pane has the elements since the last one. This is the default.
    pub fn discarding(mut self) -> Window {
        self.accumulates = false;
        self
    }

    /// Which timestamp a grouping's outputs get. The default is the last instant of their window.
    pub fn timestamp_combiner(mut self, combiner: TimestampCombiner) -> Window {
        self.combiner = combiner;
        self
    }

    /// Allows a trigger that can finish, after which its window drops all that comes.
    pub fn allow_unsafe_triggers(mut self) -> Window {
        self.allows_unsafe_triggers = true;
        self
    }

    pub(crate) fn is_global(&self) -> bool {
        matches!(self.assigner, Assigner::Global)
    }

    pub(crate) fn merges(&self) -> bool {
        !self.is_merged
            && match &self.assigner {
                Assigner::Sessions { .. } => true,
                Assigner::Custom(window_fn, _) => window_fn.merges(),
                _ => false,
            }
    }

    /// The watermark at which the window drops its state and all that comes.
    pub(crate) fn expiry(&self, window: Interval) -> Timestamp {
        window.end.plus_micros(self.lateness)
    }

    /// What an element's timestamp counts as, for the timestamp combiner.
    pub(crate) fn output_time(&self, time: Timestamp, window: Interval) -> Timestamp {
        match (self.combiner, &self.assigner) {
            (TimestampCombiner::EarliestTransformed, Assigner::Custom(it, _)) => {
                it.output_time(time, window)
            }
            _ => time,
        }
    }
}

impl TimestampCombiner {
    pub(crate) fn combine(self, a: Timestamp, b: Timestamp) -> Timestamp {
        match self {
            TimestampCombiner::Latest => a.max(b),
            _ => a.min(b),
        }
    }
}

/// The start of the last period that began at or before `time`.
pub(crate) fn floor(time: Timestamp, period: i64, offset: i64) -> i64 {
    let time = time.as_micros();
    time.saturating_sub(time.saturating_sub(offset).rem_euclid(period))
}

impl Assigner {
    /// Appends the windows of an element, the earliest first.
    pub fn assign(&self, time: Timestamp, windows: &mut Vec<Interval>) {
        self.assign_after(None, time, windows);
    }

    /// The same, without the sliding windows up to the one that starts at `done`.
    #[inline]
    pub fn assign_after(
        &self,
        done: Option<Timestamp>,
        time: Timestamp,
        windows: &mut Vec<Interval>,
    ) {
        match *self {
            Assigner::Global => windows.push(Interval::GLOBAL),
            Assigner::Sliding {
                size,
                period,
                offset,
            } => {
                let last = floor(time, period, offset);
                let count = (size - (time.as_micros() - last) + period - 1) / period;
                let new = |done: Timestamp| last.saturating_sub(done.as_micros()) / period;
                let count = done.map_or(count, |done| count.min(new(done)));
                let start = |back: i64| last.saturating_sub(back * period);
                windows.extend(
                    (0..count)
                        .rev()
                        .map(|back| Interval::of_micros(start(back), size)),
                );
            }
            Assigner::Sessions { gap } => windows.push(Interval::of_micros(time.as_micros(), gap)),
            Assigner::Custom(ref window_fn, _) => windows.extend(window_fn.assign(time)),
        }
    }

    /// For windows that overlap: the longest fixed windows that each of them is a whole number of.
    pub fn slices(&self) -> Option<Assigner> {
        let &Assigner::Sliding {
            size,
            period,
            offset,
        } = self
        else {
            return None;
        };
        let (mut slice, mut rest) = (size, period);
        while rest > 0 {
            (slice, rest) = (rest, slice % rest);
        }
        (size > period).then_some(Assigner::Sliding {
            size: slice,
            period: slice,
            offset,
        })
    }
}

impl fmt::Debug for Assigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |micros: &i64| format!("{:#}", jiff::SignedDuration::from_micros(*micros));
        match self {
            Assigner::Global => f.write_str("global"),
            Assigner::Sliding {
                size,
                period,
                offset,
            } => {
                match size == period {
                    true => write!(f, "fixed {}", length(size))?,
                    false => write!(f, "sliding {} every {}", length(size), length(period))?,
                }
                if *offset > 0 {
                    write!(f, ", offset {}", length(offset))
                } else {
                    Ok(())
                }
            }
            Assigner::Sessions { gap } => write!(f, "sessions {}", length(gap)),
            Assigner::Custom(_, name) => f.write_str(&crate::display::short_type_name(name)),
        }
    }
}
