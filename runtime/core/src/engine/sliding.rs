//! Puts one key's sliding windows together from its slices.
//!
//! A window takes about four merges, however many slices it has. Those before a turning point each hold
//! the total from there to the turn, and one more slot holds the total since. When the windows pass the
//! turn, it moves to their far end.

use super::marks::{Mark, Marking};
use crate::windows::firing::{Op, Script};
use crate::{Interval, Timestamp};

pub(super) struct Slices<'a> {
    marking: &'a Marking,
    script: &'a mut Script,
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
    pub fn new(marking: &'a Marking, script: &'a mut Script, spare: u32) -> Slices<'a> {
        Slices {
            marking,
            script,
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
        let combiner = self.marking.window.combiner;
        let new = self.all[self.end..].iter();
        let mut new = self.end..self.end + new.take_while(|it| it.0 < span.end).count();
        self.end = new.end;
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
        let ((_, older, mut time), slot) = (self.all[self.first], self.recent.0 + 1);
        self.merge(older, slot);
        if let (recent, Some(later)) = self.recent {
            self.merge(recent, slot);
            time = combiner.combine(time, later);
        }
        let (keep, tag) = (false, span);
        self.script.ops.push(Op::Fire { key, slot, keep });
        (self.script.contexts).push(self.marking.context(&Mark { tag, span, time }));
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
