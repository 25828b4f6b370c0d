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

/// By the steps that lead to each.
static LAST: Mutex<BTreeMap<u128, Figures>> = Mutex::new(BTreeMap::new());

impl Figures {
    fn of(step: &Step) -> Figures {
        let result = step.result.get();
        Figures {
            rows: result.map_or_else(|| step.rows.load(Relaxed), |result| result.rows),
            nanos: step.nanos.load(Relaxed),
            is_partial: result.is_none_or(|result| result.cut_short),
            files: step.lineage.files,
        }
    }
}

/// Notes a run that has ended. A part of a run does not replace a whole one.
pub(super) fn note(plan: &Plan) {
    let mut last = LAST.lock();
    for step in plan.computes() {
        let new = Figures::of(step);
        let old = last.entry(step.lineage.steps).or_insert(new);
        if old.files != new.files || old.is_partial || !new.is_partial {
            *old = new;
        }
    }
}

/// Of the run that has come furthest, if any is going on, or else of the last one.
pub(crate) fn of(lineage: Lineage) -> Option<Figures> {
    let plans = job::running_plans();
    let steps = plans.iter().flat_map(|plan| plan.computes());
    let running = steps
        .filter(|step| step.lineage == lineage)
        .map(Figures::of);
    let last = || LAST.lock().get(&lineage.steps).copied();
    (running.max_by_key(|it| it.rows)).or_else(|| last().filter(|it| it.files == lineage.files))
}

/// Whether the step has ever been started, on whatever input.
pub(crate) fn has_run(lineage: Lineage) -> bool {
    let is_it = |step: &Step| step.lineage.steps == lineage.steps;
    job::running_plans()
        .iter()
        .any(|plan| plan.computes().any(is_it))
        || LAST.lock().contains_key(&lineage.steps)
}

pub(crate) fn retain(lineages: &HashSet<u128>) {
    LAST.lock().retain(|steps, _| lineages.contains(steps));
}
