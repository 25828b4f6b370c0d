//! Decides what a run does: which steps run, which come from the cache, and what is kept.

use super::capture::{Capture, Head, Keep};
use super::job::Request;
use super::operator::{Operator, ParDo, SinkInput, Splits, Transaction};
use super::ordered::Barrier;
use super::shuffle::Shuffle;
use super::side_input::View;
use super::window_into::WindowInto;
use crate::cache::{self, Cached, Stored};
use crate::graph::lineage::{Ancestor, Ancestry, Lineage};
use crate::graph::{Node, Transform};
use crate::metrics::Tally;
use crate::options::Settings;
use crate::schema::DataType;
use crate::streams::event_time::Stamping;
use crate::streams::source::Stream;
use crate::windows::shape::Shape;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// What a run has to give for each of its targets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Every element.
    All,
    /// Every element, left in the cache.
    Cache,
    /// The same, and while a recorded stream runs, this many of its last.
    Follow(usize),
    /// This many first elements, or a stream's last, and the total.
    Preview(usize),
    /// This many first elements. The run may stop when it has them.
    First(usize),
    /// Nothing: its queries are only planned.
    Plan,
}

pub(crate) enum Work {
    Read(Arc<dyn Splits>),
    Stream(Stream),
    EventTime(Arc<Stamping>),
    ParDo(Arc<dyn ParDo>),
    /// Passes its input on.
    Flatten,
    /// A grouping of a bounded input into one pane for each window.
    Combine(Arc<Shuffle>),
    /// A step that takes its input in order: any other grouping, state, or a wait for side inputs.
    Barrier(Arc<Barrier>),
    View(Arc<View>),
    Write(Arc<dyn Transaction>),
    Whole(Arc<dyn crate::sql::extension::Whole>),
}

pub(crate) struct Step {
    pub node: Node,
    pub lineage: Lineage,
    pub shape: Shape,
    /// `None` for a step that does not run.
    pub work: Option<Work>,
    pub inputs: Vec<usize>,
    /// For a gate, the views that it waits for; for a step that takes its inputs whole, those.
    pub sides: Vec<usize>,
    pub consumers: Vec<usize>,
    pub(super) capture: Option<Capture>,
    pub(super) head: Option<Head>,
    pub rows: AtomicU64,
    /// The time spent in the step itself, by all the workers.
    pub nanos: AtomicU64,
    /// On a stream, the instances that wait for the next round, and the size that batches have reached.
    pub(super) operators: Mutex<Vec<Box<dyn Operator>>>,
    pub(super) limit: AtomicUsize,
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

    /// Does work that is the step's own, outside a stage.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, outcome) = (std::time::Instant::now(), work());
        (self.nanos).fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        outcome
    }

    /// Whether a stage starts at it.
    pub fn is_root(&self) -> bool {
        matches!(
            self.work,
            Some(
                Work::Read(_)
                    | Work::Stream(_)
                    | Work::Combine(_)
                    | Work::Barrier(_)
                    | Work::Whole(_)
            )
        )
    }

    /// How many of a bundle's first outputs anything looks at. The others need only be counted.
    pub fn rows_wanted(&self) -> usize {
        let is_end = self.consumers.is_empty() && self.capture.is_none();
        let head = self.head.as_ref().filter(|head| is_end && !head.is_latest);
        head.map_or(usize::MAX, |head| head.rows)
    }
}

pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub targets: Vec<usize>,
    pub settings: Settings,
    pub need: Need,
    /// Whether streams are read from their sources rather than from a recording.
    pub is_live: bool,
}

impl Plan {
    /// `ancestry` is the request's, with its queries expanded.
    pub fn new(request: &Request, ancestry: &Ancestry, settings: Settings) -> Result<Plan> {
        let (need, keep) = (request.need, request.keep);
        let mut plan = Plan {
            steps: choose_steps(request, ancestry)?,
            need,
            is_live: request.streams.is_live,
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
                    cache::for_reading(step.lineage, &cached.data).splits(plan.settings.workers),
                )),
                None if is_needed || is_view => {
                    Some(plan.work(index, ancestor, &mut destinations)?)
                }
                None => None,
            };
            plan.steps[index].work = work;
        }
        crate::gpu::place(&mut plan)?;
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
            Transform::Stateful(stateful) => barrier(Some(stateful.clone().start(input.window)?)),
            Transform::Whole(whole) => Work::Whole(whole.clone()),
            Transform::Sql(_) => unreachable!("queries have been expanded"),
            Transform::View(view_fn) => Work::View(Arc::new(View::new(view_fn.clone(), step))),
            Transform::Gate if step.shape.is_stream && !step.sides.is_empty() => {
                barrier(Some(super::side_input::wait(self.views(index))))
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

    fn choose_what_to_keep(&mut self, index: usize, ancestor: &Ancestor, need: Need, keep: bool) {
        let is_side = self.steps.iter().any(|step| step.sides.contains(&index));
        let (target, step) = (self.targets.contains(&index), &mut self.steps[index]);
        // A shuffle holds all its output anyway.
        let has_no_output = matches!(
            step.work,
            None | Some(Work::Combine(_) | Work::Whole(_) | Work::View(_) | Work::Write(_))
        );
        if has_no_output || step.from_cache || step.is_sliced {
            return;
        }
        let nature = match &step.node.transform {
            Transform::ParDo(par_do) => par_do.nature(),
            _ => Default::default(),
        };
        let keep = match need {
            Need::All | Need::Cache | Need::Follow(_) if target => Some(Keep::Always),
            _ if is_side => Some(Keep::Always),
            _ if nature.is_conversion => None,
            _ if !keep || step.shape.is_recorded || step.shape.is_stream && !target => None,
            _ if nature.is_fork => Some(Keep::IfRoom),
            _ if target || !ancestor.temporary => Some(Keep::IfCostly),
            _ => None,
        };
        step.capture = keep.map(|keep| Capture::new(step.node.element.clone(), keep));
        if let (Need::Preview(rows) | Need::First(rows), true) = (need, target) {
            let ends_run = need == Need::First(rows) && !step.shape.is_stream;
            let is_latest = need == Need::Preview(rows) && step.shape.is_stream;
            step.head = Some(Head::new(&*step.node.element, rows, ends_run, is_latest));
        } else if let (Need::Follow(rows), true) = (need, target && step.shape.is_recorded) {
            step.head = Some(Head::new(&*step.node.element, rows, false, true));
        }
    }

    /// What is known of a step's output, of which `data` is some or all.
    pub fn result(&self, index: usize, data: Arc<Stored>) -> Cached {
        let step = &self.steps[index];
        let mut result = Cached::new(step.rows.load(Relaxed).max(data.len() as u64), data);
        result.cut_short = step.cut_short.load(Relaxed);
        result.is_latest = step.head.as_ref().is_some_and(|head| head.is_latest);
        let (mut seen, mut stack) = (HashSet::new(), vec![index]);
        while let Some(step) = stack.pop().map(|index| &self.steps[index]) {
            if let Some(known) = step.result.get() {
                result.tallies.extend(known.tallies.clone());
                continue;
            }
            let tally = Some(step.tally.lock().clone()).filter(|tally| !tally.is_empty());
            result
                .tallies
                .extend(tally.map(|it| (step.lineage.steps, Arc::new(it))));
            stack.extend(
                step.inputs
                    .iter()
                    .chain(&step.sides)
                    .filter(|&&it| seen.insert(it)),
            );
        }
        result.columns = self.columns(index);
        result
    }

    /// The columns of `Row`s, where their source knows them.
    fn columns(&self, index: usize) -> Option<DataType> {
        let step = &self.steps[index];
        match (step.result.get(), &step.work, &step.inputs[..]) {
            (Some(result), ..) => result.columns.clone(),
            (_, Some(Work::Read(splits)), _) => splits.data_type(),
            (_, Some(Work::ParDo(par_do)), &[input]) if par_do.nature().keeps_elements => {
                self.columns(input)
            }
            (_, Some(Work::ParDo(par_do)), _) => par_do.columns(),
            _ => None,
        }
    }

    /// Whether the step's output was cached, in this form or in another.
    pub fn is_from_cache(&self, index: usize) -> bool {
        let step = &self.steps[index];
        let converts = matches!(&step.work, Some(Work::ParDo(it)) if it.nature().is_conversion);
        step.from_cache || converts && self.steps[step.inputs[0]].from_cache
    }

    /// The collections that the run computes.
    pub fn computes(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.work.is_some() && !step.from_cache)
    }
}

/// Goes up from the targets as far as the cache, and connects the steps on the way.
fn choose_steps(request: &Request, ancestry: &Ancestry) -> Result<Vec<Step>> {
    let need = request.need;
    let mut consumers = vec![Vec::new(); ancestry.steps.len()];
    let mut views = HashSet::new();
    let mut steps = Vec::new();
    for (index, ancestor) in ancestry.steps.iter().enumerate().rev() {
        let shape = ancestor.shape.clone()?;
        let feeds = !consumers[index].is_empty();
        let is_needed = feeds || ancestry.targets.contains(&index) || views.contains(&index);
        // A stream's elements without its watermarks are a result, but no input.
        let is_enough = |cached: &Cached| match need {
            _ if feeds || views.contains(&index) => cached.is_whole() && !shape.is_stream,
            _ if shape.is_recorded && !request.streams.wants_all() => false,
            Need::Preview(_) if shape.is_stream => cached.is_whole(),
            Need::Preview(rows) | Need::First(rows) if !cached.is_latest => {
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
        let sides = match ancestor.node.transform {
            Transform::Gate => inputs.len().saturating_sub(1),
            Transform::Whole(_) => inputs.len(),
            _ => 0,
        };
        let sides: Vec<usize> = inputs.drain(..sides).collect();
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
            nanos: AtomicU64::new(0),
            operators: Mutex::default(),
            limit: AtomicUsize::new(1),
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
