//! Decides how each step runs: fused into a stage, as a shuffle, or as a barrier.

use super::{Plan, Work};
use crate::engine::operator::SinkInput;
use crate::engine::ordered::{self, Barrier};
use crate::engine::shuffle::Shuffle;
use crate::engine::side_input::{self, View};
use crate::engine::window_into::WindowInto;
use crate::graph::Transform;
use crate::graph::lineage::Ancestor;
use crate::streams::event_time::Stamping;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;

impl Plan {
    pub(super) fn work(
        &mut self,
        index: usize,
        ancestor: &Ancestor,
        destinations: &mut HashSet<String>,
    ) -> Result<Work> {
        let step = &self.steps[index];
        let input = step
            .inputs
            .last()
            .map_or(&step.shape, |&input| &self.steps[input].shape)
            .clone();
        let barrier = |ordered| {
            let element = self.steps[step.inputs[0]].node.element.clone();
            Work::Barrier(Arc::new(Barrier::new(element, ordered)))
        };
        Ok(match &ancestor.node.transform {
            Transform::Read(..) => Work::Read(ancestor.splits.clone().expect("sources are open")),
            Transform::Stream(_, stream) => Work::Stream(stream.clone()),
            Transform::EventTime(event_time) => Work::EventTime(Arc::new(Stamping {
                event_time: event_time.clone(),
                latest: Mutex::default(),
            })),
            Transform::ParDo(par_do) => Work::ParDo(par_do.clone()),
            Transform::WindowInto(window) => {
                Work::ParDo(Arc::new(WindowInto(window.assigner.clone())))
            }
            // The order in which two paths meet would depend on the size of batches.
            Transform::Flatten if step.shape.is_stream && self.paths_meet(index) => barrier(None),
            Transform::Flatten | Transform::Link => Work::Flatten,
            Transform::Combine(grouping) if input.is_stream || input.has_many_panes() => {
                barrier(Some(ordered::triggered(grouping.clone(), input.window)))
            }
            Transform::Combine(grouping) => {
                let is_sliced = self.slice(index);
                Work::Combine(Arc::new(Shuffle::new(
                    grouping.clone(),
                    input.window,
                    is_sliced,
                )))
            }
            Transform::Stateful(stateful) => barrier(Some(stateful.clone().start(input.window)?)),
            Transform::Whole(whole) => Work::Whole(whole.clone()),
            Transform::Sql(_) => unreachable!("queries have been expanded"),
            Transform::View(view_fn) => Work::View(Arc::new(View::new(view_fn.clone(), step))),
            Transform::Gate if step.shape.is_stream && !step.sides.is_empty() => {
                barrier(Some(side_input::wait(self.views(index))))
            }
            Transform::Gate if self.sides_come_first(index) => Work::Flatten,
            Transform::Gate => barrier(None),
            Transform::Write(sink) => {
                if let Some(destination) = sink.destination()
                    && !destinations.insert(destination.clone())
                {
                    return Err(Error::Invalid(format!(
                        "two sinks write to {destination}, one of them at {}; \
                         give each its own path, or flatten their inputs",
                        step.node.location
                    )));
                }
                let input = &self.steps[step.inputs[0]];
                Work::Write(
                    sink.begin(SinkInput {
                        declared: (self.columns(step.inputs[0]))
                            .unwrap_or_else(|| input.node.element.data_type()),
                        window: input.shape.window.clone(),
                        is_live: self.is_live && input.shape.is_recorded,
                    })?,
                )
            }
        })
    }

    /// Whether one stage feeds two of a step's inputs.
    fn paths_meet(&self, index: usize) -> bool {
        let mut seen = HashSet::new();
        let mut roots = self.steps[index]
            .inputs
            .iter()
            .flat_map(|&it| self.roots(it));
        !roots.all(|root| seen.insert(root))
    }

    /// Whether a gate's side inputs are complete before its main input starts, so that it need not
    /// hold that back.
    fn sides_come_first(&self, gate: usize) -> bool {
        let step = &self.steps[gate];
        let last_side = step.sides.iter().flat_map(|&side| self.roots(side)).max();
        last_side.is_some() && last_side < self.roots(step.inputs[0]).into_iter().min()
    }

    /// If sliding windows lead straight to the grouping, has each element go to one slice of time
    /// rather than to every window. The grouping then puts the windows together from the slices.
    fn slice(&mut self, grouping: usize) -> bool {
        let mut path = Vec::new();
        let mut index = grouping;
        loop {
            index = self.steps[index].inputs[0];
            path.push(index);
            let step = &self.steps[index];
            if step.from_cache || step.consumers.len() > 1 || self.targets.contains(&index) {
                return false;
            }
            match &step.node.transform {
                Transform::ParDo(par_do) if par_do.nature().is_blind_to_windows => {}
                Transform::WindowInto(window) => {
                    let Some(slices) = window.assigner.slices() else {
                        return false;
                    };
                    self.steps[index].work = Some(Work::ParDo(Arc::new(WindowInto(slices))));
                    path.into_iter()
                        .for_each(|index| self.steps[index].is_sliced = true);
                    return true;
                }
                _ => return false,
            }
        }
    }
}
