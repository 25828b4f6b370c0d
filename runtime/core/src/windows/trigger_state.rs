//! A trigger's progress in one window. It is handed the clock, and does no I/O.

use super::trigger::{Kind, Trigger};
use crate::Timestamp;

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub watermark: Timestamp,
    pub processing_time: Timestamp,
}

/// Has the same tree as its trigger.
#[derive(Clone)]
pub(crate) struct TriggerState {
    pub finished: bool,
    count: u64,
    due: Option<Timestamp>,
    /// For a watermark trigger, whether its on-time pane has fired.
    is_late: bool,
    parts: Vec<TriggerState>,
}

impl TriggerState {
    pub fn new(trigger: &Trigger) -> TriggerState {
        TriggerState {
            finished: false,
            count: 0,
            due: None,
            is_late: false,
            parts: trigger.parts.iter().map(TriggerState::new).collect(),
        }
    }

    /// The parts that now see elements and may fire.
    fn active(&self, trigger: &Trigger) -> std::ops::Range<usize> {
        let only = |index: usize| index..self.parts.len().min(index + 1);
        match trigger.kind {
            Kind::Watermark => only(usize::from(self.is_late)),
            Kind::Each => only(self.parts.iter().take_while(|part| part.finished).count()),
            _ => 0..self.parts.len(),
        }
    }

    pub fn on_element(&mut self, trigger: &Trigger, clock: Clock) {
        self.count += 1;
        if let Kind::ProcessingTime(delay) = trigger.kind {
            self.due
                .get_or_insert(clock.processing_time.plus_micros(delay));
        }
        for index in self.active(trigger) {
            self.parts[index].on_element(&trigger.parts[index], clock);
        }
    }

    /// `end` is the window's.
    pub fn is_ready(&self, trigger: &Trigger, end: Timestamp, clock: Clock) -> bool {
        let ready = |index: usize| self.parts[index].is_ready(&trigger.parts[index], end, clock);
        match trigger.kind {
            _ if self.finished => false,
            Kind::Count(count) => self.count >= count,
            Kind::ProcessingTime(_) => self.due.is_some_and(|due| due <= clock.processing_time),
            Kind::Watermark if !self.is_late && clock.watermark >= end => true,
            Kind::All => self.active(trigger).all(ready),
            _ => self.active(trigger).any(ready),
        }
    }

    pub fn on_fire(&mut self, trigger: &Trigger, end: Timestamp, clock: Clock) {
        let index = self.active(trigger).start;
        match trigger.kind {
            Kind::Watermark if !self.is_late && clock.watermark >= end => {
                self.is_late = true;
                self.finished = trigger.parts[1].kind == Kind::Never;
            }
            Kind::OrFinally if self.parts[1].is_ready(&trigger.parts[1], end, clock) => {
                self.finished = true
            }
            Kind::Watermark | Kind::Repeat => {
                self.parts[index].on_fire(&trigger.parts[index], end, clock);
                if self.parts[index].finished {
                    self.parts[index] = TriggerState::new(&trigger.parts[index]);
                }
            }
            Kind::Each | Kind::OrFinally => {
                self.parts[index].on_fire(&trigger.parts[index], end, clock);
                let is_last = trigger.kind == Kind::OrFinally || index + 1 == self.parts.len();
                self.finished = is_last && self.parts[index].finished;
            }
            _ => self.finished = true,
        }
    }

    /// The next processing time after `now` at which it may become ready.
    pub fn next_due(&self, trigger: &Trigger, now: Timestamp) -> Option<Timestamp> {
        let parts = self
            .active(trigger)
            .filter_map(|it| self.parts[it].next_due(&trigger.parts[it], now));
        parts
            .chain(self.due.filter(|&due| due > now))
            .min()
            .filter(|_| !self.finished)
    }

    /// Takes in the progress of a window that is merged into this one.
    pub fn merge(&mut self, other: &TriggerState) {
        self.finished &= other.finished;
        self.is_late &= other.is_late;
        self.count += other.count;
        self.due = self.due.into_iter().chain(other.due).min();
        for (part, other) in self.parts.iter_mut().zip(&other.parts) {
            part.merge(other);
        }
    }

    /// For a window that has grown past the watermark, and so is to be on time again.
    pub fn reopen(&mut self) {
        self.finished &= !self.is_late;
        self.is_late = false;
        self.parts.iter_mut().for_each(TriggerState::reopen);
    }
}
