//! Sizes the stages of a stream, which are many and mostly small, by what their elements have cost.

use std::time::Duration;

/// Work below this many nanoseconds is not worth another thread, or another split.
const WORTH: f64 = 300_000.0;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    nanos_per_element: f64,
}

impl Default for Pace {
    /// Slow, until known to be otherwise.
    fn default() -> Pace {
        Pace {
            nanos_per_element: WORTH,
        }
    }
}

impl Pace {
    pub fn split_size(self) -> usize {
        ((WORTH / self.nanos_per_element) as usize).max(1)
    }

    pub fn threads(self, elements: usize, workers: usize) -> usize {
        (elements / self.split_size()).clamp(1, workers)
    }

    pub fn learn(&mut self, elements: usize, threads: usize, took: Duration) {
        self.nanos_per_element =
            (took.as_nanos() as f64 * threads as f64 / elements as f64).max(1.0);
    }
}
