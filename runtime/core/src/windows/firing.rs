//! Decides, element by element, which windows take what and when they fire.
//!
//! It sees keys only as numbers and values not at all. What it decides is a list of [`Op`]s, which the
//! grouping's typed half carries out, so none of this is compiled in a cell.

use super::trigger_state::{Clock, TriggerState};
use super::{Context, Interval, Pane, Stamps, TimestampCombiner, Timing, Window};
use crate::Timestamp;
use crate::engine::holding::{Holding, Since};
use std::collections::{BTreeMap, BTreeSet};

/// Slots are places for accumulators. An empty one stands for the accumulator of nothing.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub enum Op {
    /// Adds the next input element to the slot, or drops it.
    Take(Option<u32>),
    /// Merges one slot into another. Unless `keep`, the first is then empty.
    Merge {
        from: u32,
        into: u32,
        keep: bool,
    },
    /// Emits the slot's result for the key. Unless `keep`, the slot is then empty.
    Fire {
        key: u32,
        slot: u32,
        keep: bool,
    },
    Clear(u32),
}

/// Operations, and the context of each `Fire` among them.
#[derive(Default)]
pub(crate) struct Script {
    pub ops: Vec<Op>,
    pub contexts: Vec<Context>,
}

struct Open {
    key: u32,
    window: Interval,
    trigger: TriggerState,
    /// Whether it has elements that no pane has had.
    has_news: bool,
    /// Their combined timestamp, if any of them was ahead of the output watermark.
    time: Option<Timestamp>,
    hold: Option<Timestamp>,
    panes: u32,
    non_speculative_panes: u32,
    since: Since,
}

pub(crate) struct Firing {
    strategy: Window,
    /// By slot.
    open: Vec<Option<Open>>,
    free: Vec<u32>,
    slots: BTreeMap<(u32, Interval), u32>,
    /// By key, the slot that it last used, which may since have been given to another.
    recent: Vec<u32>,
    /// Each window's end or, once that has passed, its expiry.
    deadlines: BTreeSet<(Timestamp, u32)>,
    /// Processing times at which to ask a slot's trigger again. Some are out of date, harmlessly.
    reminders: BTreeSet<(Timestamp, u32)>,
    holds: BTreeSet<(Timestamp, u32)>,
    clock: Clock,
    pub output_watermark: Timestamp,
    /// Elements that came after their window had expired or its trigger had finished.
    pub dropped: u64,
    pub script: Script,
}

impl Firing {
    pub fn new(strategy: Window, clock: Clock) -> Firing {
        Firing {
            strategy,
            open: Vec::new(),
            free: Vec::new(),
            slots: BTreeMap::new(),
            recent: Vec::new(),
            deadlines: BTreeSet::new(),
            reminders: BTreeSet::new(),
            holds: BTreeSet::new(),
            clock,
            output_watermark: Timestamp::MIN,
            dropped: 0,
            script: Script::default(),
        }
    }

    fn at(&mut self, slot: u32) -> &mut Open {
        self.open[slot as usize].as_mut().expect("the slot is open")
    }

    pub fn on_elements(&mut self, keys: &[u32], stamps: &Stamps) {
        let Window {
            trigger, combiner, ..
        } = &self.strategy;
        let only_waits = trigger.only_waits() && *combiner == TimestampCombiner::EndOfWindow;
        for (row, &key) in keys.iter().enumerate() {
            let window = stamps.window(row);
            let recent = self.recent_slot(key, window);
            // After a window's first element, and before its end, there is then nothing to decide.
            if let Some(slot) = recent.filter(|_| only_waits && window.end > self.clock.watermark)
                && self.at(slot).has_news
            {
                self.script.ops.push(Op::Take(recent));
                continue;
            }
            let slot = recent.or_else(|| self.slot_for(key, window));
            self.recent[key as usize] = slot.unwrap_or(u32::MAX);
            let slot = slot.filter(|&slot| !self.at(slot).trigger.finished);
            self.script.ops.push(Op::Take(slot));
            let Some(slot) = slot else {
                self.dropped += 1;
                continue;
            };
            let time = self.strategy.output_time(stamps.time(row), window);
            let open = self.open[slot as usize].as_mut().expect("the slot is open");
            let times = open
                .time
                .into_iter()
                .chain(Some(time).filter(|&it| it >= self.output_watermark));
            open.time = times.reduce(|a, b| self.strategy.combiner.combine(a, b));
            open.has_news = true;
            open.trigger.on_element(&self.strategy.trigger, self.clock);
            self.ask(slot);
        }
    }

    fn recent_slot(&mut self, key: u32, window: Interval) -> Option<u32> {
        if key as usize >= self.recent.len() {
            self.recent.resize(key as usize + 1, u32::MAX);
        }
        let slot = self.recent[key as usize];
        let open = self.open.get(slot as usize)?.as_ref()?;
        (open.key == key && open.window == window).then_some(slot)
    }

    /// Once most keys have no window left: numbers the others anew, and says which those were.
    pub fn forget_keys(&mut self) -> Option<Vec<bool>> {
        const FEW: usize = 1 << 14;
        if self.recent.len() < FEW + 2 * self.slots.len() {
            return None;
        }
        let mut is_kept = vec![false; self.recent.len()];
        self.recent.clear();
        for ((old, window), slot) in std::mem::take(&mut self.slots) {
            if !std::mem::replace(&mut is_kept[old as usize], true) {
                self.recent.push(slot);
            }
            let key = self.recent.len() as u32 - 1;
            self.at(slot).key = key;
            self.slots.insert((key, window), slot);
        }
        Some(is_kept)
    }

    /// The slot of the window, or of the one that it merges into. `None` if it has expired.
    fn slot_for(&mut self, key: u32, window: Interval) -> Option<u32> {
        if let Some(&slot) = self.slots.get(&(key, window)) {
            return Some(slot);
        }
        // A key's merged windows are disjoint, so those that overlap this one are neighbours.
        let from_end = (
            key,
            Interval {
                start: window.end,
                end: Timestamp::MIN,
            },
        );
        let earlier = self
            .slots
            .range(..from_end)
            .rev()
            .map(|(id, slot)| (*id, *slot));
        let overlaps = |((other, it), _): &((u32, Interval), u32)| {
            *other == key && it.end > window.start && self.strategy.merges()
        };
        let overlapping: Vec<_> = earlier.take_while(overlaps).collect();
        let merged = overlapping.iter().fold(window, |all, it| all.union(it.0.1));
        match overlapping[..] {
            [((_, only), slot)] if only == merged => return Some(slot),
            _ if self.strategy.expiry(merged) <= self.clock.watermark => return None,
            _ => {}
        }

        let mut parts = overlapping.into_iter().map(|it| it.1);
        let (slot, mut open) = match parts.next() {
            Some(first) => (first, self.remove(first)),
            None => self.vacancy(key),
        };
        for from in parts {
            let other = self.remove(from);
            open.trigger.merge(&other.trigger);
            open.has_news |= other.has_news;
            open.since = open.since.min(other.since);
            let times = open.time.into_iter().chain(other.time);
            open.time = times.reduce(|a, b| self.strategy.combiner.combine(a, b));
            self.script.ops.push(Op::Merge {
                from,
                into: slot,
                keep: false,
            });
            self.free.push(from);
        }
        // As in Beam, a window that has grown is a new one, and counts its panes anew.
        (open.window, open.panes, open.non_speculative_panes) = (merged, 0, 0);
        if merged.end > self.clock.watermark {
            open.trigger.reopen();
        }
        self.open[slot as usize] = Some(open);
        self.slots.insert((key, merged), slot);
        self.deadlines.insert((self.deadline(merged), slot));
        Some(slot)
    }

    fn deadline(&self, window: Interval) -> Timestamp {
        if window.end > self.clock.watermark {
            window.end
        } else {
            self.strategy.expiry(window)
        }
    }

    fn vacancy(&mut self, key: u32) -> (u32, Open) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.open.push(None);
            self.open.len() as u32 - 1
        });
        let open = Open {
            key,
            window: Interval::GLOBAL,
            trigger: TriggerState::new(&self.strategy.trigger),
            has_news: false,
            time: None,
            hold: None,
            panes: 0,
            non_speculative_panes: 0,
            since: Since::default(),
        };
        (slot, open)
    }

    fn remove(&mut self, slot: u32) -> Open {
        self.set_hold(slot, None);
        let open = self.open[slot as usize].take().expect("the slot is open");
        self.slots.remove(&(open.key, open.window));
        self.deadlines.remove(&(self.deadline(open.window), slot));
        open
    }

    fn set_hold(&mut self, slot: u32, hold: Option<Timestamp>) {
        let old = std::mem::replace(&mut self.at(slot).hold, hold);
        if old != hold {
            old.map(|old| self.holds.remove(&(old, slot)));
            self.holds.extend(hold.map(|hold| (hold, slot)));
        }
    }

    fn output_time(&self, open: &Open) -> Timestamp {
        let combined = open
            .time
            .filter(|_| self.strategy.combiner != TimestampCombiner::EndOfWindow);
        combined.unwrap_or(open.window.max_timestamp())
    }

    /// Fires the window if its trigger is ready, and otherwise holds the watermark back for it.
    fn ask(&mut self, slot: u32) {
        let (trigger, clock) = (&self.strategy.trigger, self.clock);
        let Some(open) = &mut self.open[slot as usize] else {
            return;
        };
        let is_ready = open.trigger.is_ready(trigger, open.window.end, clock);
        if is_ready {
            open.trigger.on_fire(trigger, open.window.end, clock);
        }
        let due = open.trigger.next_due(trigger, clock.processing_time);
        self.reminders.extend(due.map(|due| (due, slot)));
        if is_ready {
            self.fire(slot);
        }
        let open = self.open[slot as usize].as_ref().expect("the slot is open");
        let hold =
            Some(self.output_time(open)).filter(|&it| open.has_news && it >= self.output_watermark);
        self.set_hold(slot, hold);
    }

    /// A pane with nothing new is emitted only if it is the on-time one.
    fn fire(&mut self, slot: u32) {
        let open = self.open[slot as usize].as_ref().expect("the slot is open");
        let (window, key, timestamp) = (open.window, open.key, self.output_time(open));
        let timing = match open.non_speculative_panes {
            _ if self.clock.watermark < window.end => Timing::Early,
            0 if self.output_watermark < window.end => Timing::OnTime,
            _ => Timing::Late,
        };
        if !open.has_news && timing != Timing::OnTime {
            return;
        }
        let is_last = open.trigger.finished || self.strategy.expiry(window) <= self.clock.watermark;
        let (index, non_speculative_index) = (open.panes, open.non_speculative_panes);
        let pane = Pane {
            timing,
            index,
            non_speculative_index,
            is_last,
        };
        self.script.ops.push(Op::Fire {
            key,
            slot,
            keep: self.strategy.accumulates && !is_last,
        });
        self.script.contexts.push(Context {
            timestamp,
            window,
            pane,
        });
        let keeps_input = self.keeps_input();
        let open = self.at(slot);
        if !keeps_input {
            open.since = Since::default();
        }
        open.panes += 1;
        open.non_speculative_panes += u32::from(timing != Timing::Early);
        (open.has_news, open.time) = (false, None);
    }

    /// Whether an element counts as held until its window expires, rather than until its pane fires.
    /// A window that is read again after a restart is then whole.
    fn keeps_input(&self) -> bool {
        self.strategy.accumulates || !self.strategy.is_global()
    }

    pub fn holding(&mut self, now: Since) -> Holding {
        let keeps_input = self.keeps_input();
        let open = self.open.iter_mut().flatten();
        let held = open.filter(|open| keeps_input || open.has_news);
        Holding::of(held.map(|open| &mut open.since), now, keeps_input)
    }

    pub fn advance(&mut self, to: Clock) {
        while let Some(&(due, slot)) = self
            .reminders
            .first()
            .filter(|it| it.0 <= to.processing_time)
        {
            self.reminders.pop_first();
            self.clock.processing_time = due;
            self.ask(slot);
        }
        self.clock = to;
        while let Some(&(_, slot)) = self.deadlines.first().filter(|it| it.0 <= to.watermark) {
            self.deadlines.pop_first();
            self.ask(slot);
            let (window, has_news) = (self.at(slot).window, self.at(slot).has_news);
            if self.strategy.expiry(window) > to.watermark {
                self.deadlines.insert((self.deadline(window), slot));
                continue;
            }
            if has_news {
                self.fire(slot);
            }
            self.remove(slot);
            self.script.ops.push(Op::Clear(slot));
            self.free.push(slot);
        }
        let held = self
            .holds
            .first()
            .map_or(to.watermark, |hold| hold.0.min(to.watermark));
        self.output_watermark = self.output_watermark.max(held);
    }
}
