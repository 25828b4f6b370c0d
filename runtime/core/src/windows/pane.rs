//! Where in event time an element is: its timestamp, its window and its pane.

use crate::Timestamp;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A window: from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Interval {
    /// Its first instant.
    pub start: Timestamp,
    /// The first instant after it.
    pub end: Timestamp,
}

impl Interval {
    /// The global window, which is all of time.
    pub const GLOBAL: Interval = Interval {
        start: Timestamp::MIN,
        end: Timestamp::MAX,
    };

    /// The last instant within it.
    pub fn max_timestamp(self) -> Timestamp {
        self.end.plus_micros(-1)
    }

    pub(crate) fn of_micros(start: i64, len: i64) -> Interval {
        let start = Timestamp::from_micros(start);
        Interval {
            start,
            end: start.plus_micros(len),
        }
    }

    pub(crate) fn union(self, other: Interval) -> Interval {
        Interval {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

/// When a pane fired, relative to the watermark passing the end of its window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Timing {
    /// Before the watermark passed it.
    Early,
    /// As the watermark passed it.
    OnTime,
    /// After the watermark passed it.
    Late,
    /// The element has not been through a grouping.
    #[default]
    Unknown,
}

/// One firing of a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pane {
    /// When it fired.
    pub timing: Timing,
    /// How many panes of this key and window came before it.
    pub index: u32,
    /// How many of those were not early.
    pub non_speculative_index: u32,
    /// Whether it is known that none will follow.
    pub is_last: bool,
}

/// An element's place in event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Context {
    /// Its event time.
    pub timestamp: Timestamp,
    /// The window that it is in.
    pub window: Interval,
    /// The firing that it came from.
    pub pane: Pane,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    pub window: Interval,
    pub pane: Pane,
}

impl Place {
    const GLOBAL: Place = Place::of(Interval::GLOBAL);

    /// In a window, and in no pane.
    pub const fn of(window: Interval) -> Place {
        let pane = Pane {
            timing: Timing::Unknown,
            index: 0,
            non_speculative_index: 0,
            is_last: false,
        };
        Place { window, pane }
    }
}

/// The contexts of a batch. Each list has one entry for every element or none at all, which stands
/// for the start of time, or for the global window, and costs nothing.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Stamps {
    pub times: Vec<Timestamp>,
    pub places: Vec<Place>,
}

/// Appends `rows` of `from` to a list that stands for `len` entries.
fn extend<T: Copy>(list: &mut Vec<T>, len: usize, from: &[T], rows: Range<usize>, default: T) {
    if !from.is_empty() {
        list.resize(len, default);
        list.extend_from_slice(&from[rows]);
    } else if !list.is_empty() {
        list.resize(len + rows.len(), default);
    }
}

impl Stamps {
    pub const NONE: &Stamps = &Stamps {
        times: Vec::new(),
        places: Vec::new(),
    };

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.times.is_empty() && self.places.is_empty()
    }

    #[inline]
    pub fn time(&self, row: usize) -> Timestamp {
        self.times.get(row).copied().unwrap_or(Timestamp::MIN)
    }

    #[inline]
    pub fn window(&self, row: usize) -> Interval {
        self.places
            .get(row)
            .map_or(Interval::GLOBAL, |place| place.window)
    }

    #[inline]
    pub fn context(&self, row: usize) -> Context {
        let Place { window, pane } = self.places.get(row).copied().unwrap_or(Place::GLOBAL);
        Context {
            timestamp: self.time(row),
            window,
            pane,
        }
    }

    /// Sets the context of the element after the first `len`.
    pub fn push(
        &mut self,
        len: usize,
        Context {
            timestamp,
            window,
            pane,
        }: Context,
    ) {
        extend(&mut self.times, len, &[timestamp], 0..1, Timestamp::MIN);
        extend(
            &mut self.places,
            len,
            &[Place { window, pane }],
            0..1,
            Place::GLOBAL,
        );
    }

    /// Appends `rows` of `other` to the contexts of `len` elements.
    pub fn extend(&mut self, len: usize, other: &Stamps, rows: Range<usize>) {
        extend(
            &mut self.times,
            len,
            &other.times,
            rows.clone(),
            Timestamp::MIN,
        );
        extend(&mut self.places, len, &other.places, rows, Place::GLOBAL);
    }

    /// Gives the context of `other`'s `row` to all of the first `len` elements that have none.
    #[inline]
    pub fn fill(&mut self, len: usize, other: &Stamps, row: usize) {
        if row < other.times.len() || !self.times.is_empty() {
            self.times.resize(len, other.time(row));
        }
        if row < other.places.len() || !self.places.is_empty() {
            self.places
                .resize(len, other.places.get(row).copied().unwrap_or(Place::GLOBAL));
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.times.truncate(len);
        self.places.truncate(len);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.times[..]) + size_of_val(&self.places[..])
    }
}
