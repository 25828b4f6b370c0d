//! Each collection's windowing and boundedness, and the steps that they rule out.

use super::{Trigger, Window};
use crate::graph::Transform;
use crate::streams::source::Stream;

#[derive(Clone)]
pub(crate) struct Shape {
    pub window: Window,
    pub is_stream: bool,
    /// Whether it comes from a recording or a live source, and so may never end.
    pub is_recorded: bool,
    /// Whether only element-wise steps lie between it and one stream's source.
    is_near_source: bool,
}

impl Shape {
    /// Bounded, and in the global window.
    pub fn plain() -> Shape {
        Shape {
            window: Window::global(),
            is_stream: false,
            is_recorded: false,
            is_near_source: false,
        }
    }

    pub fn is_plain(&self) -> bool {
        !self.is_stream && self.window.is_global()
    }

    /// The shape of a grouping's output, or why there can be none.
    pub fn grouped(&self) -> Result<Shape, String> {
        self.check_grouping()?;
        let mut shape = self.clone();
        shape.window.trigger = self.window.trigger.continuation();
        (shape.window.is_merged, shape.is_near_source) = (true, false);
        Ok(shape)
    }

    /// The shape of a step's output, or why the step cannot work on these inputs.
    pub fn of(transform: &Transform, inputs: &[&Shape]) -> Result<Shape, String> {
        // The main input comes last, after any side inputs.
        let Some((&main, others)) = inputs.split_last() else {
            let is_stream = matches!(transform, Transform::Stream(..));
            return Ok(Shape {
                window: Window::global(),
                is_stream,
                is_recorded: is_stream
                    && !matches!(transform, Transform::Stream(_, Stream::Script(_))),
                is_near_source: is_stream,
            });
        };
        let mut shape = main.clone();
        shape.is_stream = inputs.iter().any(|input| input.is_stream);
        shape.is_recorded = inputs.iter().any(|input| input.is_recorded);
        shape.is_near_source &= matches!(transform, Transform::ParDo(_) | Transform::EventTime(_));
        match transform {
            Transform::EventTime(_) if !main.is_stream => {
                return Err(
                    "it is for streams; a bounded collection takes `with_timestamps`".into(),
                );
            }
            Transform::EventTime(_) if !main.is_near_source => {
                return Err(
                    "it goes on a source, or on element-wise steps after one, and before \
                     any window, flatten or side input"
                        .into(),
                );
            }
            Transform::WindowInto(window) => shape.window = window.clone(),
            Transform::Combine(_) => return main.grouped(),
            // Only its plan can say exactly, and a run goes by that.
            Transform::Sql(query) => {
                let windowed = inputs.iter().find(|input| !input.is_plain());
                let inherited = || windowed.unwrap_or(&main).window.clone();
                shape.window = query.own_window().unwrap_or_else(inherited);
            }
            Transform::Stateful(_) if main.window.merges() => {
                return Err("state cannot be kept in windows that merge; group them first".into());
            }
            Transform::Flatten => others.iter().try_for_each(|other| shape.flatten(other))?,
            Transform::Gate => others
                .iter()
                .try_for_each(|side| main.check_side_input(side))?,
            _ => {}
        }
        Ok(shape)
    }

    fn check_grouping(&self) -> Result<(), String> {
        let Window {
            trigger, lateness, ..
        } = &self.window;
        if self.is_stream && self.window.is_global() && !trigger.fires_early() {
            return Err(
                "a stream in the global window never ends, so grouping it would never emit; \
                 first use `window_into`, with windows such as `Window::fixed(\"1m\")` or with a \
                 trigger that fires early"
                    .into(),
            );
        }
        if trigger.may_lose_data(*lateness > 0) && !self.window.allows_unsafe_triggers {
            return Err("the trigger can finish while more data can come, which would lose that \
                 data; use `Trigger::repeatedly(..)`, give `after_watermark()` a `late` trigger, or \
                 add `.allow_unsafe_triggers()` to the window"
                .into());
        }
        Ok(())
    }

    fn flatten(&mut self, other: &Shape) -> Result<(), String> {
        let (ours, theirs) = (&mut self.window, &other.window);
        let [a, b] = [&*ours, theirs].map(|window| format!("{:?}", window.assigner));
        if a != b || ours.merges() != theirs.merges() {
            return Err(format!(
                "the collections have different windows ({b}, and {a}); \
                 give them the same with `window_into`"
            ));
        }
        let lateness = ours.lateness.max(theirs.lateness);
        if ours.trigger == Trigger::default() && !ours.accumulates {
            *ours = theirs.clone();
        } else if theirs.trigger != Trigger::default() && theirs.trigger != ours.trigger {
            return Err("the collections have different triggers; give them the same".into());
        }
        ours.lateness = lateness;
        Ok(())
    }

    fn check_side_input(&self, side: &Shape) -> Result<(), String> {
        let is_merging = Window {
            is_merged: false,
            ..side.window.clone()
        }
        .merges();
        match (self.window.is_global(), side.window.is_global()) {
            _ if is_merging => Err("a side input cannot be in windows that merge".into()),
            (true, false) => Err("a windowed side input needs a windowed main input".into()),
            _ => Ok(()),
        }
    }

    /// Whether a grouping of it can emit several panes for a window.
    pub fn has_many_panes(&self) -> bool {
        self.window.trigger.fires_early() || self.is_stream && self.window.lateness > 0
    }
}
