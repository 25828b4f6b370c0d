//! A job in Beam's primitives, which a driver and its workers each make of the same graph.

use super::Datum;
use super::task::Part;
use crate::windows::{Assigner, TriggerKind};
use crate::{Timestamp, TimestampCombiner, Trigger, Window};

/// Its steps are in topological order, and each has one output.
pub struct Program {
    pub steps: Vec<Step>,
    /// Whether it needs a runner's streaming mode.
    pub is_streaming: bool,
    /// Whether a source goes on from where it was after a failure, if the runner keeps checkpoints.
    pub can_resume: bool,
}

pub struct Step {
    /// No other step has it.
    pub name: String,
    pub kind: Kind,
    pub inputs: Vec<usize>,
    /// Its side inputs, whose elements are bytes.
    pub sides: Vec<usize>,
    pub form: Form,
    pub window: Window,
    /// If not, the runner is told that its elements are at the start of time, and holds its watermarks
    /// there until they have all passed. So none is late, whatever timestamp a later step gives it.
    pub is_stream: bool,
    /// What a worker does for it. Only the read of a stream has several parts.
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Impulse,
    TestStream(Vec<Scripted>),
    Flatten,
    GroupByKey,
    ParDo,
    WindowInto,
    /// A `ParDo` with one state, and a timer for each [`Alarm`](super::state::Alarm).
    Stateful,
    /// A splittable `ParDo`, whose element is its first restriction.
    Read {
        acknowledges: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Scripted {
    Elements(Vec<(Timestamp, Datum)>),
    Watermark(Timestamp),
}

/// Which [`Datum`]s a step gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Bytes,
    Pair,
    Group,
}

/// A windowing strategy's parts. Lengths are in microseconds.
pub struct Strategy<'a> {
    pub windows: Windows,
    pub needs_merge: bool,
    pub trigger: &'a Trigger,
    pub lateness: i64,
    pub accumulates: bool,
    pub combiner: TimestampCombiner,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    Global,
    Sliding { size: i64, period: i64, offset: i64 },
    Sessions { gap: i64 },
    Custom { merges: bool },
}

impl Step {
    pub fn is_live_read(&self) -> bool {
        self.is_stream && matches!(self.kind, Kind::Read { .. })
    }

    pub fn strategy(&self) -> Strategy<'_> {
        let window = &self.window;
        Strategy {
            windows: match window.assigner {
                Assigner::Global => Windows::Global,
                Assigner::Sliding {
                    size,
                    period,
                    offset,
                } => Windows::Sliding {
                    size,
                    period,
                    offset,
                },
                Assigner::Sessions { gap } => Windows::Sessions { gap },
                Assigner::Custom(ref it, _) => Windows::Custom {
                    merges: it.merges(),
                },
            },
            needs_merge: window.merges(),
            trigger: &window.trigger,
            lateness: window.lateness,
            accumulates: window.accumulates,
            combiner: if self.is_stream {
                window.combiner
            } else {
                TimestampCombiner::Earliest
            },
        }
    }
}

impl Strategy<'_> {
    pub fn parts_of(trigger: &Trigger) -> (TriggerKind, &[Trigger]) {
        (trigger.kind, &trigger.parts)
    }
}

impl Program {
    /// One line for each step, with all that a worker's has to agree in.
    pub(super) fn outline(&self) -> Vec<String> {
        let line = |step: &Step| {
            let Step {
                name,
                inputs,
                sides,
                window,
                ..
            } = step;
            let types = step
                .parts
                .iter()
                .map(|it| it.node.element.layout().type_name);
            let types = crate::display::short_type_name(&types.collect::<Vec<_>>().join(" "));
            format!("`{name}` from {inputs:?} and {sides:?}, of {types}, in {window:?}")
        };
        self.steps.iter().map(line).collect()
    }
}
