//! Puts one key's sliding windows together from its slices.
//!
//! A window takes about four merges, however many slices it has. Those before a turning point each hold
//! the total from there to the turn, and one more slot holds the total since. When the windows pass the
//! turn, it moves to their far end.
//!
//! Totals that grow with their input would each be a copy of most of it, so there a window merges every slice.

use super::marks::{Mark, Marking};
use crate::windows::firing::{Op, Script};
use crate::{Interval, Timestamp};
use std::ops::Range;

pub(super) struct Slices<'a> {
    marking: &'a Marking,
    script: &'a mut Script,
    grows: bool,
    /// In order: each one's start, slot and combined timestamp.
    all: Vec<(Timestamp, u32, Timestamp)>,
    /// The window has `first..end`.
    first: usize,
    turn: usize,
    end: usize,
    /// The slot of `turn..end`, and their timestamp if there are any. The next slot is the window's.
    recent: (u32, Option<Timestamp>),
}

impl<'a> Slices<'a> {
    /// The slots from `spare` on are not in use.
    pub fn new(
        marking: &'a Marking,
        script: &'a mut Script,
        spare: u32,
        grows: bool,
    ) -> Slices<'a> {
        Slices {
            marking,
            script,
            grows,
            all: Vec::new(),
            first: 0,
            turn: 0,
            end: 0,
            recent: (spare, None),
        }
    }

    /// Fires every window that has one of the key's slices, which come in order, each with its slot.
    pub fn fire_all<'m>(&mut self, key: u32, slices: impl Iterator<Item = (u32, &'m Mark)>) {
        self.all.clear();
        (self.all).extend(slices.map(|(slot, mark)| (mark.span.start, slot, mark.time)));
        (self.first, self.turn, self.end) = (0, 0, 0);
        let (mut windows, mut done) = (Vec::new(), None);
        for first in 0..self.all.len() {
            self.first = first;
            // The windows that this slice is the first of.
            windows.clear();
            (self.marking.window.assigner).assign_after(done, self.all[first].0, &mut windows);
            windows.iter().for_each(|&window| self.fire(key, window));
            done = windows.last().map(|last| last.start).or(done);
            if first < self.turn {
                self.script.ops.push(Op::Clear(self.all[first].1));
            }
        }
        self.clear_recent();
    }

    fn fire(&mut self, key: u32, span: Interval) {
        let new = self.all[self.end..].iter();
        let new = self.end..self.end + new.take_while(|it| it.0 < span.end).count();
        self.end = new.end;
        let slot = self.recent.0 + 1;
        let time = match self.grows {
            true => self.merge_slices(slot),
            false => self.merge_totals(new, slot),
        };
        let (keep, tag) = (false, span);
        self.script.ops.push(Op::Fire { key, slot, keep });
        (self.script.contexts).push(self.marking.context(&Mark { tag, span, time }));
    }

    /// Puts the window in the slot, and gives its timestamp.
    fn merge_slices(&mut self, slot: u32) -> Timestamp {
        let mut time = self.all[self.first].2;
        for at in self.first..self.end {
            self.merge(self.all[at].1, slot);
            time = (self.marking.window.combiner).combine(time, self.all[at].2);
        }
        time
    }

    /// The same. The last window did not have the `new` slices.
    fn merge_totals(&mut self, mut new: Range<usize>, slot: u32) -> Timestamp {
        let combiner = self.marking.window.combiner;
        if self.first >= self.turn {
            self.clear_recent();
            (self.turn, new) = (self.end, 0..0);
            for at in (self.first + 1..self.turn).rev() {
                self.merge(self.all[at].1, self.all[at - 1].1);
                self.all[at - 1].2 = combiner.combine(self.all[at - 1].2, self.all[at].2);
            }
        }
        for at in new {
            let (_, slot, time) = self.all[at];
            self.merge(slot, self.recent.0);
            self.recent.1 = Some((self.recent.1).map_or(time, |it| combiner.combine(it, time)));
        }
        let (_, older, mut time) = self.all[self.first];
        self.merge(older, slot);
        if let (recent, Some(later)) = self.recent {
            self.merge(recent, slot);
            time = combiner.combine(time, later);
        }
        time
    }

    fn merge(&mut self, from: u32, into: u32) {
        let keep = true;
        self.script.ops.push(Op::Merge { from, into, keep });
    }

    fn clear_recent(&mut self) {
        if self.recent.1.take().is_some() {
            self.script.ops.push(Op::Clear(self.recent.0));
        }
    }
}
