//! Windows in a bounded grouping, where each fires once.
//!
//! The shuffle combines by key and *mark*: a fixed window, a slice of sliding windows, or a stretch of
//! time so short that its elements are surely in one session. Windows are then made from the marks.

use super::sliding::Slices;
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
    pub fn regroup(&self, keys: &[u32], marks: &[Mark], grows: bool) -> Script {
        let mut order: Vec<(u32, Timestamp, u32)> = (keys.iter().zip(marks).zip(0..))
            .map(|((&key, mark), slot)| (key, mark.span.start, slot))
            .collect();
        order.sort_unstable();
        let mut script = Script::default();
        let by_key = order.chunk_by(|a, b| a.0 == b.0);
        if self.is_sliced {
            let mut slices = Slices::new(self, &mut script, marks.len() as u32, grows);
            for entries in by_key {
                let own = entries.iter().map(|it| (it.2, &marks[it.2 as usize]));
                slices.fire_all(entries[0].0, own);
            }
        } else {
            by_key.for_each(|entries| self.merge(entries, marks, &mut script));
        }
        script
    }

    /// Fires the windows that one key's marks merge into. Each entry is a key, a start and a slot.
    fn merge(&self, entries: &[(u32, Timestamp, u32)], marks: &[Mark], script: &mut Script) {
        let (mut entries, keep) = (entries.iter().peekable(), false);
        while let Some(&(key, _, slot)) = entries.next() {
            let mut all = marks[slot as usize];
            while let Some(&(_, _, from)) = entries.next_if(|it| it.1 < all.span.end) {
                all.add(&marks[from as usize], self.window.combiner);
                let into = slot;
                script.ops.push(Op::Merge { from, into, keep });
            }
            script.ops.push(Op::Fire { key, slot, keep });
            script.contexts.push(self.context(&all));
        }
    }
}
