//! Decides what a run does: which steps run, which come from the cache, and what is kept.

use super::capture::{Capture, Head, Keep};
use super::operator::{ParDo, Splits, Transaction};
use super::ordered::Barrier;
use super::shuffle::Shuffle;
use super::side_input::View;
use super::window_into::WindowInto;
use crate::cache::{self, Cached};
use crate::graph::lineage::{Ancestor, Ancestry, Lineage};
use crate::graph::{Node, Transform};
use crate::metrics::Tally;
use crate::options::Settings;
use crate::test_stream::Script;
use crate::windows::shape::Shape;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

/// What a run has to give for each of its targets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Every element.
    All,
    /// Every element, left in the cache.
    Cache,
    /// This many first elements, and the total.
    Preview(usize),
    /// This many first elements. The run may stop when it has them.
    First(usize),
}

pub(crate) enum Work {
    Read(Arc<dyn Splits>),
    Stream(Arc<Script>),
    ParDo(Arc<dyn ParDo>),
    /// Passes its input on.
    Flatten,
    /// A grouping of a bounded input into one pane for each window.
    Combine(Arc<Shuffle>),
    /// A step that takes its input in order: any other grouping, state, or a wait for side inputs.
    Barrier(Arc<Barrier>),
    View(Arc<View>),
    Write(Arc<dyn Transaction>),
}

pub(crate) struct Step {
    pub node: Node,
    pub lineage: Lineage,
    pub shape: Shape,
    /// `None` for a step that does not run.
    pub work: Option<Work>,
    pub inputs: Vec<usize>,
    /// For a gate, the views that it waits for.
    pub sides: Vec<usize>,
    pub consumers: Vec<usize>,
    pub(super) capture: Option<Capture>,
    pub(super) head: Option<Head>,
    pub rows: AtomicU64,
    pub tally: Mutex<Tally>,
    /// Set if the run stopped before the step had all its input.
    pub cut_short: AtomicBool,
    /// Whether its elements are in slices of their windows, which only the next grouping may see.
    pub is_sliced: bool,
    /// Whether it is in the middle of a method chain, and no target.
    pub is_hidden: bool,
    pub result: OnceLock<Cached>,
    pub from_cache: bool,
}

impl Step {
    /// Whether it is a grouping whose output is neither stored nor copied, since nothing could ask for
    /// it again. A small one is stored even so: to name the element that a later step fails on takes a
    /// second reading.
    pub fn is_handed_on(&self) -> bool {
        self.is_hidden && matches!(&self.work, Some(Work::Combine(shuffle)) if shuffle.is_large())
    }

    /// Whether a stage starts at it.
    pub fn is_root(&self) -> bool {
        matches!(
            self.work,
            Some(Work::Read(_) | Work::Stream(_) | Work::Combine(_) | Work::Barrier(_))
        )
    }
}

pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub targets: Vec<usize>,
    pub settings: Settings,
}

impl Plan {
    /// `keep` lets the run add to the cache.
    pub fn new(ancestry: &Ancestry, need: Need, keep: bool, settings: Settings) -> Result<Plan> {
        let mut plan = Plan {
            steps: choose_steps(ancestry, need)?,
            targets: ancestry.targets.clone(),
            settings,
        };
        let mut destinations = HashSet::new();
        for (index, ancestor) in ancestry.steps.iter().enumerate() {
            let step = &plan.steps[index];
            let is_needed = !step.consumers.is_empty() || plan.targets.contains(&index);
            let is_view = plan.steps.iter().any(|gate| gate.sides.contains(&index));
            let work = match step.result.get() {
                Some(_) if step.consumers.is_empty() => None,
                Some(cached) => Some(Work::Read(
                    cached.data.clone().splits(plan.settings.workers),
                )),
                None if is_needed || is_view => {
                    Some(plan.work(index, ancestor, &mut destinations)?)
                }
                None => None,
            };
            plan.steps[index].work = work;
        }
        for (index, ancestor) in ancestry.steps.iter().enumerate() {
            plan.choose_what_to_keep(index, ancestor, need, keep);
        }
        Ok(plan)
    }

    fn work(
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
            Transform::Stream(_, script) => Work::Stream(script.clone()),
            Transform::ParDo(par_do) => Work::ParDo(par_do.clone()),
            Transform::WindowInto(window) => {
                Work::ParDo(Arc::new(WindowInto(window.assigner.clone())))
            }
            Transform::Flatten | Transform::Link => Work::Flatten,
            Transform::Combine(grouping) if input.is_stream || input.has_many_panes() => barrier(
                Some(super::ordered::triggered(grouping.clone(), input.window)),
            ),
            Transform::Combine(grouping) => {
                let is_sliced = self.slice(index);
                Work::Combine(Arc::new(Shuffle::new(
                    grouping.clone(),
                    input.window,
                    is_sliced,
                )))
            }
            Transform::Stateful(stateful) => barrier(Some(stateful.clone().start(input.window))),
            Transform::View(view_fn) => Work::View(Arc::new(View::new(view_fn.clone(), step))),
            Transform::Gate if step.shape.is_stream && !step.sides.is_empty() => {
                barrier(Some(super::side_input::wait(self.views(index))))
            }
            Transform::Gate if self.sides_come_first(index) => Work::Flatten,
            Transform::Gate => barrier(None),
            Transform::Write(sink) => {
                let destination = sink.destination();
                if !destinations.insert(destination.clone()) {
                    return Err(Error::Invalid(format!(
                        "two sinks write to {destination}, one of them at {}; \
                         give each its own path, or flatten their inputs",
                        step.node.location
                    )));
                }
                let input = &self.steps[step.inputs[0]];
                Work::Write(sink.begin(
                    input.node.element.data_type(),
                    !input.shape.window.is_global(),
                )?)
            }
        })
    }

    pub fn views(&self, gate: usize) -> Vec<Arc<View>> {
        let view = |&side: &usize| match &self.steps[side].work {
            Some(Work::View(view)) => view.clone(),
            _ => unreachable!("a gate waits for views"),
        };
        self.steps[gate].sides.iter().map(view).collect()
    }

    /// The roots of the stages that feed a step.
    pub fn roots(&self, index: usize) -> Vec<usize> {
        let (mut seen, mut roots, mut stack) = (HashSet::new(), Vec::new(), vec![index]);
        while let Some(index) = stack.pop() {
            match self.steps[index].is_root() {
                true => roots.push(index),
                false => stack.extend(
                    self.steps[index]
                        .inputs
                        .iter()
                        .filter(|&&it| seen.insert(it)),
                ),
            }
        }
        roots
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

    fn choose_what_to_keep(&mut self, index: usize, ancestor: &Ancestor, need: Need, keep: bool) {
        let (target, step) = (self.targets.contains(&index), &mut self.steps[index]);
        // A shuffle holds all its output anyway.
        let has_no_output = matches!(
            step.work,
            None | Some(Work::Combine(_) | Work::View(_) | Work::Write(_))
        );
        if has_no_output || step.from_cache || step.is_sliced {
            return;
        }
        let is_fork =
            matches!(&step.node.transform, Transform::ParDo(par_do) if par_do.nature().is_fork);
        let keep = match need {
            Need::All | Need::Cache if target => Some(Keep::Always),
            _ if !keep || step.shape.is_stream && !target => None,
            _ if is_fork => Some(Keep::IfRoom),
            _ if target || !ancestor.temporary => Some(Keep::IfCostly),
            _ => None,
        };
        step.capture = keep.map(|keep| Capture::new(step.node.element.clone(), keep));
        if let (Need::Preview(rows) | Need::First(rows), true) = (need, target) {
            let ends_run = need == Need::First(rows) && !step.shape.is_stream;
            step.head = Some(Head::new(&*step.node.element, rows, ends_run));
        }
    }

    /// The collections that the run computes.
    pub fn computes(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.work.is_some() && !step.from_cache)
    }
}

/// Goes up from the targets as far as the cache, and connects the steps on the way.
fn choose_steps(ancestry: &Ancestry, need: Need) -> Result<Vec<Step>> {
    let mut consumers = vec![Vec::new(); ancestry.steps.len()];
    let mut views = HashSet::new();
    let mut steps = Vec::new();
    for (index, ancestor) in ancestry.steps.iter().enumerate().rev() {
        let shape = ancestor.shape.clone()?;
        let feeds = !consumers[index].is_empty();
        let is_needed = feeds || ancestry.targets.contains(&index) || views.contains(&index);
        // A stream's elements without its watermarks are a result, but no input.
        let is_enough = |cached: &Cached| match need {
            _ if feeds => cached.is_whole() && !shape.is_stream,
            Need::Preview(rows) | Need::First(rows) => {
                cached.data.len() >= rows.min(cached.rows as usize)
            }
            _ => cached.is_whole(),
        };
        let may_be_cached = !matches!(
            ancestor.node.transform,
            Transform::Write(_) | Transform::View(_) | Transform::Gate
        );
        let cached = (is_needed && may_be_cached).then(|| cache::get(ancestor.lineage));
        let cached = cached.flatten().filter(is_enough);
        let mut inputs = if is_needed && cached.is_none() {
            ancestor.inputs.clone()
        } else {
            Vec::new()
        };
        let is_gate = matches!(ancestor.node.transform, Transform::Gate);
        let sides: Vec<usize> = inputs
            .drain(
                ..if is_gate {
                    inputs.len().saturating_sub(1)
                } else {
                    0
                },
            )
            .collect();
        views.extend(sides.iter().copied());
        inputs
            .iter()
            .for_each(|&input| consumers[input].insert(0, index));
        steps.push(Step {
            node: ancestor.node.clone(),
            lineage: ancestor.lineage,
            shape,
            work: None,
            inputs,
            sides,
            consumers: std::mem::take(&mut consumers[index]),
            capture: None,
            head: None,
            rows: AtomicU64::new(0),
            tally: Mutex::default(),
            cut_short: AtomicBool::new(false),
            is_sliced: false,
            is_hidden: ancestor.temporary && !ancestry.targets.contains(&index),
            from_cache: cached.is_some(),
            result: cached.map_or_else(OnceLock::new, OnceLock::from),
        });
    }
    steps.reverse();
    Ok(steps)
}
