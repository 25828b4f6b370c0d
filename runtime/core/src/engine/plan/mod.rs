//! What a run does: its steps, each with its work or its cached result.

mod caching;
mod step;
mod work;

pub(crate) use step::{Step, Work};

use super::job::Request;
use super::side_input::View;
use crate::Result;
use crate::cache::{Cached, Stored};
use crate::graph::lineage::Ancestry;
use crate::options::Settings;
use crate::schema::DataType;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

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
            steps: caching::choose_steps(request, ancestry)?,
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
                    crate::cache::for_reading(step.lineage, &cached.data)
                        .splits(plan.settings.workers),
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
