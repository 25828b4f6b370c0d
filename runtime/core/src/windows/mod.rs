//! Event time: windows, triggers, and the state that a grouping keeps for them.

mod duration;
pub(crate) mod firing;
mod pane;
pub(crate) mod shape;
mod strategy;
mod trigger;
pub(crate) mod trigger_state;

pub use duration::IntoDuration;
pub(crate) use duration::micros;
pub use pane::{Context, Interval, Pane, Timing};
pub(crate) use pane::{Place, Stamps};
pub(crate) use strategy::{Assigner, floor};
pub use strategy::{TimestampCombiner, Window, WindowFn};
pub use trigger::Kind as TriggerKind;
pub use trigger::Trigger;
