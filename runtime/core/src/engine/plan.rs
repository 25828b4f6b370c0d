//! Decides what a run does: which steps run, which come from the cache, and what is kept.

use super::capture::{Capture, Head, Keep};
use super::operator::{ParDo, Splits, Transaction};
use super::shuffle::Shuffle;
use crate::cache::{self, Cached};
use crate::graph::lineage::{Ancestry, Lineage};
use crate::graph::{Node, Transform};
use crate::options::Settings;
use crate::{Error, Result};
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

pub(super) enum Work {
    Read(Arc<dyn Splits>),
    ParDo(Arc<dyn ParDo>),
    Combine(Arc<Shuffle>),
    Flatten,
    Write(Arc<dyn Transaction>),
}

pub(super) struct Step {
    pub node: Node,
    pub lineage: Lineage,
    /// `None` for a target that the cache answers.
    pub work: Option<Work>,
    pub inputs: Vec<usize>,
    pub consumers: Vec<usize>,
    pub capture: Option<Capture>,
    pub head: Option<Head>,
    pub rows: AtomicU64,
    /// Set if the run stopped before the step had all its input.
    pub cut_short: AtomicBool,
    pub result: OnceLock<Cached>,
    pub from_cache: bool,
}

pub(crate) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) targets: Vec<usize>,
    pub(super) settings: Settings,
}

impl Plan {
    /// `recompute` ignores the cache, and `keep` lets the run add to it.
    pub fn new(
        ancestry: &Ancestry,
        need: Need,
        recompute: bool,
        keep: bool,
        settings: Settings,
    ) -> Result<Plan> {
        let count = ancestry.steps.len();
        let mut consumers = vec![Vec::new(); count];
        let mut steps = Vec::with_capacity(count);
        let mut destinations = HashSet::new();
        for (index, ancestor) in ancestry.steps.iter().enumerate().rev() {
            let node = &ancestor.node;
            let target = ancestry.targets.contains(&index);
            let mut consumers_here: Vec<usize> = std::mem::take(&mut consumers[index]);
            consumers_here.reverse();
            let feeds = !consumers_here.is_empty();
            let enough = |cached: &Cached| match need {
                Need::Preview(rows) | Need::First(rows) if !feeds => {
                    cached.data.len() >= rows.min(cached.rows as usize)
                }
                _ => cached.is_whole(),
            };
            let is_sink = matches!(node.transform, Transform::Write(_));
            let cached = ((target || feeds) && !recompute && !is_sink)
                .then(|| cache::get(ancestor.lineage).filter(enough))
                .flatten();
            let work = match (&cached, &node.transform) {
                (Some(cached), _) if feeds => {
                    Some(Work::Read(cached.data.clone().splits(settings.workers)))
                }
                (Some(_), _) => None,
                _ if !target && !feeds => None,
                (_, Transform::Read(..)) => ancestor.splits.clone().map(Work::Read),
                (_, Transform::ParDo(par_do)) => Some(Work::ParDo(par_do.clone())),
                (_, Transform::Combine(grouping)) => {
                    Some(Work::Combine(Arc::new(Shuffle::new(grouping.clone()))))
                }
                (_, Transform::Flatten | Transform::Link) => Some(Work::Flatten),
                (_, Transform::Write(sink)) => {
                    let destination = sink.destination();
                    if !destinations.insert(destination.clone()) {
                        return Err(Error::Invalid(format!(
                            "two sinks write to {destination}, one of them at {}; \
                             give each its own path, or flatten their inputs",
                            node.location
                        )));
                    }
                    Some(Work::Write(sink.begin()?))
                }
            };
            let runs = work.is_some() && cached.is_none();
            let inputs = if runs { &ancestor.inputs[..] } else { &[] };
            for &input in inputs {
                consumers[input].push(index);
            }
            // A grouping holds all its output anyway.
            let streams = runs && !is_sink && !matches!(work, Some(Work::Combine(_)));
            let keep = match need {
                Need::All | Need::Cache if target => Some(Keep::Always),
                _ if keep && (target || !ancestor.temporary) => Some(Keep::IfCostly),
                _ => None,
            };
            let head = match need {
                Need::Preview(rows) | Need::First(rows) if target && streams => {
                    Some(Head::new(&*node.element, rows, need == Need::First(rows)))
                }
                _ => None,
            };
            steps.push(Step {
                node: node.clone(),
                lineage: ancestor.lineage,
                work,
                inputs: inputs.to_vec(),
                consumers: consumers_here,
                capture: keep
                    .filter(|_| streams)
                    .map(|keep| Capture::new(node.element.clone(), keep)),
                head,
                rows: AtomicU64::new(0),
                cut_short: AtomicBool::new(false),
                from_cache: cached.is_some(),
                result: cached.map_or_else(OnceLock::new, OnceLock::from),
            });
        }
        steps.reverse();
        Ok(Plan {
            steps,
            targets: ancestry.targets.clone(),
            settings,
        })
    }

    /// The collections that the run computes.
    pub(super) fn computes(&self) -> impl Iterator<Item = &Step> {
        let steps = self.steps.iter();
        steps.filter(|step| step.work.is_some() && !step.from_cache)
    }
}
