//! How many rows each step gave and how long it took, when it last ran.

use super::job;
use super::plan::{Plan, Step};
use crate::graph::lineage::Lineage;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub(crate) struct Figures {
    pub rows: u64,
    /// In the step itself, added up over the workers.
    pub nanos: u64,
    /// Whether the step has not seen all its input.
    pub is_partial: bool,
    files: u128,
}

/// By the steps that lead to each. `None` for one that was in a plan, but did not run itself.
static LAST: Mutex<BTreeMap<u128, Option<Figures>>> = Mutex::new(BTreeMap::new());

impl Figures {
    fn of(plan: &Plan, step: &Step) -> Figures {
        // A query runs as several steps.
        let parts = plan.computes().filter(|it| it.node.id == step.node.id);
        let result = step.result.get();
        Figures {
            rows: result.map_or_else(|| step.rows.load(Relaxed), |result| result.rows),
            nanos: parts.map(|part| part.nanos.load(Relaxed)).sum(),
            is_partial: result.is_none_or(|result| result.cut_short),
            files: step.lineage.files,
        }
    }
}

/// Notes a run that has ended. A part of a run does not replace a whole one.
pub(super) fn note(plan: &Plan) {
    let mut last = LAST.lock();
    for step in &plan.steps {
        last.entry(step.lineage.steps).or_default();
    }
    let steps = plan.steps.iter().enumerate();
    for (_, step) in steps.filter(|(index, it)| it.work.is_some() && !plan.is_from_cache(*index)) {
        let new = Figures::of(plan, step);
        let old = last
            .entry(step.lineage.steps)
            .or_default()
            .get_or_insert(new);
        if old.files != new.files || old.is_partial || !new.is_partial {
            *old = new;
        }
    }
}

/// Of the run that has come furthest, if any is going on, or else of the last one.
pub(crate) fn of(lineage: Lineage) -> Option<Figures> {
    let plans = job::running_plans();
    let running = plans.iter().filter_map(|plan| {
        let step = plan.computes().find(|step| step.lineage == lineage)?;
        Some(Figures::of(plan, step))
    });
    let last = || LAST.lock().get(&lineage.steps).copied().flatten();
    (running.max_by_key(|it| it.rows)).or_else(|| last().filter(|it| it.files == lineage.files))
}

/// Whether the step has been a part of any run, on whatever input.
pub(crate) fn has_run(lineage: Lineage) -> bool {
    let is_it = |step: &Step| step.lineage.steps == lineage.steps;
    job::running_plans()
        .iter()
        .any(|plan| plan.steps.iter().any(is_it))
        || LAST.lock().contains_key(&lineage.steps)
}

pub(crate) fn retain(lineages: &HashSet<u128>) {
    LAST.lock().retain(|steps, _| lineages.contains(steps));
}
