//! Windows in a bounded grouping, where each fires once.
//!
//! The shuffle combines by key and *mark*: a fixed window, a slice of sliding windows, or a stretch of
//! time so short that its elements are surely in one session. Windows are then made from the marks.

use crate::windows::firing::{Op, Script};
use crate::windows::{Assigner, Stamps, floor};
use crate::{Context, Interval, Pane, Timestamp, TimestampCombiner, Timing, Window};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Entries of one key are combined if this is equal.
    pub tag: Interval,
    /// All the windows of its elements.
    pub span: Interval,
    /// Their timestamps, combined.
    pub time: Timestamp,
}

impl Mark {
    pub fn add(&mut self, other: &Mark, combiner: TimestampCombiner) {
        self.span = self.span.union(other.span);
        self.time = combiner.combine(self.time, other.time);
    }
}

pub(crate) struct Marking {
    pub window: Window,
    pub is_sliced: bool,
}

pub(crate) const ONLY_PANE: Pane = Pane {
    timing: Timing::OnTime,
    index: 0,
    non_speculative_index: 0,
    is_last: true,
};

impl Marking {
    /// Without marks, a grouping's output has no timestamps and is in the global window.
    pub fn is_needed(&self) -> bool {
        !self.window.is_global() || self.window.combiner != TimestampCombiner::EndOfWindow
    }

    pub fn mark(&self, stamps: &Stamps, len: usize, marks: &mut Vec<Mark>) {
        let gap = match self.window.assigner {
            Assigner::Sessions { gap } if self.window.merges() => Some(gap),
            _ => None,
        };
        let mut stretch = Interval::of_micros(0, 0);
        marks.extend((0..len).map(|row| {
            let span = stamps.window(row);
            if let Some(gap) = gap.filter(|_| !(stretch.start..stretch.end).contains(&span.start)) {
                stretch = Interval::of_micros(floor(span.start, gap, 0), gap);
            }
            let time = self.window.output_time(stamps.time(row), span);
            Mark {
                tag: if gap.is_some() { stretch } else { span },
                span,
                time,
            }
        }));
    }

    pub fn context(&self, mark: &Mark) -> Context {
        let timestamp = match self.window.combiner {
            TimestampCombiner::EndOfWindow => mark.span.max_timestamp(),
            _ => mark.time,
        };
        Context {
            timestamp,
            window: mark.span,
            pane: ONLY_PANE,
        }
    }

    /// Whether a window is made of several marks.
    pub fn regroups(&self) -> bool {
        self.is_sliced || self.window.merges()
    }

    /// The operations that make the windows. Slot `i` has the accumulator of `keys[i]` and `marks[i]`.
    pub fn regroup(&self, keys: &[u32], marks: &[Mark]) -> Script {
        let mut order: Vec<(u32, Timestamp, u32)> = (keys.iter().zip(marks).zip(0..))
            .map(|((&key, mark), slot)| (key, mark.span.start, slot))
            .collect();
        order.sort_unstable();
        let mut script = Script::default();
        let mut windows = Vec::new();
        for entries in order.chunk_by(|a, b| a.0 == b.0) {
            let (key, mark) = (entries[0].0, |at: usize| &marks[entries[at].2 as usize]);
            // Emits the entries from `first` on that begin before the window ends, and says how many.
            let mut fire = |first: usize, mut all: Mark, slot: u32| {
                let (mut next, keep) = (first, self.is_sliced);
                while next < entries.len() && entries[next].1 < all.span.end {
                    all.add(mark(next), self.window.combiner);
                    let from = entries[next].2;
                    script.ops.extend((from != slot).then_some(Op::Merge {
                        from,
                        into: slot,
                        keep,
                    }));
                    next += 1;
                }
                script.ops.push(Op::Fire {
                    key,
                    slot,
                    keep: false,
                });
                script.contexts.push(self.context(&all));
                next - first
            };
            let (mut first, mut done) = (0, Timestamp::MIN);
            while first < entries.len() {
                if !self.is_sliced {
                    first += fire(first, *mark(first), entries[first].2);
                    continue;
                }
                // The windows that this slice is the first of.
                windows.clear();
                self.window.assigner.assign(entries[first].1, &mut windows);
                for &span in windows.iter().filter(|window| window.start > done) {
                    fire(
                        first,
                        Mark {
                            span,
                            ..*mark(first)
                        },
                        marks.len() as u32,
                    );
                }
                done = windows.last().map_or(done, |last| last.start);
                first += 1;
            }
        }
        script
    }
}
