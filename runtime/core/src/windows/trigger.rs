//! Triggers as users build them.

use super::{IntoDuration, micros};
use crate::Error;
use crate::display::or_fail;

/// When a window emits a pane. A trigger is asked after each element, and whenever time moves.
///
/// The default fires when the watermark passes the window's end, and then for each late element.
#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub(crate) kind: Kind,
    pub(crate) parts: Vec<Trigger>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub enum Kind {
    Never,
    Count(u64),
    /// With the delay in microseconds.
    ProcessingTime(i64),
    /// Its parts are the early trigger and the late one.
    Watermark,
    Repeat,
    Any,
    All,
    Each,
    /// Its parts are the main trigger and the one that ends it.
    OrFinally,
}

impl Default for Trigger {
    fn default() -> Trigger {
        Trigger::after_watermark().late(Trigger::after_count(1))
    }
}

impl Trigger {
    fn of(kind: Kind, parts: impl IntoIterator<Item = Trigger>) -> Trigger {
        let parts: Vec<Trigger> = parts.into_iter().collect();
        if parts.is_empty() && matches!(kind, Kind::Any | Kind::All | Kind::Each) {
            or_fail(Err(Error::Invalid(
                "a composite trigger needs at least one part".into(),
            )))
        }
        Trigger { kind, parts }
    }

    /// Once, when the watermark passes the end of the window.
    pub fn after_watermark() -> Trigger {
        Trigger::of(Kind::Watermark, [Trigger::never(), Trigger::never()])
    }

    /// Once, when the pane has this many elements.
    pub fn after_count(elements: u64) -> Trigger {
        Trigger::of(Kind::Count(elements.max(1)), [])
    }

    /// Once, this long in processing time after the pane's first element.
    pub fn after_processing_time(delay: impl IntoDuration) -> Trigger {
        Trigger::of(Kind::ProcessingTime(micros(delay)), [])
    }

    /// Only the window's expiry emits a pane.
    pub fn never() -> Trigger {
        Trigger::of(Kind::Never, [])
    }

    /// Each time that `trigger` would.
    pub fn repeatedly(trigger: Trigger) -> Trigger {
        Trigger::of(Kind::Repeat, [trigger])
    }

    /// Once, when any of them would.
    pub fn after_any(triggers: impl IntoIterator<Item = Trigger>) -> Trigger {
        Trigger::of(Kind::Any, triggers)
    }

    /// Once, when all of them would.
    pub fn after_all(triggers: impl IntoIterator<Item = Trigger>) -> Trigger {
        Trigger::of(Kind::All, triggers)
    }

    /// As the first does until it finishes, then as the second, and so on.
    pub fn after_each(triggers: impl IntoIterator<Item = Trigger>) -> Trigger {
        Trigger::of(Kind::Each, triggers)
    }

    /// As this does until `end` would, and then one last time.
    pub fn or_finally(self, end: Trigger) -> Trigger {
        Trigger::of(Kind::OrFinally, [self, end])
    }

    /// For [`after_watermark`](Self::after_watermark): also each time `trigger` would, before that.
    pub fn early(self, trigger: Trigger) -> Trigger {
        self.with_part(0, trigger)
    }

    /// For [`after_watermark`](Self::after_watermark): also each time `trigger` would, after that.
    pub fn late(self, trigger: Trigger) -> Trigger {
        self.with_part(1, trigger)
    }

    fn with_part(mut self, index: usize, part: Trigger) -> Trigger {
        if self.kind != Kind::Watermark {
            or_fail(Err(Error::Invalid(
                "`early` and `late` follow `after_watermark()`".into(),
            )))
        }
        self.parts[index] = part;
        self
    }

    /// Whether it can finish while its window still takes elements.
    pub(crate) fn may_lose_data(&self, has_lateness: bool) -> bool {
        let mut parts = self
            .parts
            .iter()
            .map(|part| part.may_lose_data(has_lateness));
        match self.kind {
            Kind::Never | Kind::Repeat => false,
            Kind::Count(_) | Kind::ProcessingTime(_) => true,
            Kind::Watermark => has_lateness && self.parts[1].kind == Kind::Never,
            Kind::All | Kind::Each => parts.all(|may| may),
            Kind::OrFinally => parts.any(|may| may),
            // It finishes on its first pane, whichever part fires that.
            Kind::Any => has_lateness || self.fires_early(),
        }
    }

    /// Whether, until the window ends, it takes no notice of elements.
    pub(super) fn only_waits(&self) -> bool {
        self.kind == Kind::Watermark && self.parts[0].kind == Kind::Never
    }

    /// Whether it can fire before the watermark passes the end of the window.
    pub(crate) fn fires_early(&self) -> bool {
        match self.kind {
            Kind::Never => false,
            Kind::Count(_) | Kind::ProcessingTime(_) => true,
            Kind::Watermark | Kind::Repeat | Kind::Each => self.parts[0].fires_early(),
            Kind::All => self.parts.iter().all(Trigger::fires_early),
            Kind::Any | Kind::OrFinally => self.parts.iter().any(Trigger::fires_early),
        }
    }

    /// The trigger for the next grouping, which passes on each pane of this one as it comes.
    pub(crate) fn continuation(&self) -> Trigger {
        let each = || Trigger::after_count(1);
        match (self.kind, self.fires_early()) {
            (_, false) => Trigger::default(),
            (Kind::Watermark, true) => Trigger::default().early(each()),
            (_, true) => Trigger::repeatedly(each()),
        }
    }
}
