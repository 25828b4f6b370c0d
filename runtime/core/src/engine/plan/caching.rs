//! Decides which steps come from the cache, and which outputs are kept.

use super::{Need, Plan, Step, Work};
use crate::Result;
use crate::cache::{self, Cached};
use crate::engine::capture::{Capture, Head, Keep};
use crate::engine::job::Request;
use crate::graph::Transform;
use crate::graph::lineage::{Ancestor, Ancestry};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// Goes up from the targets as far as the cache, and connects the steps on the way.
pub(super) fn choose_steps(request: &Request, ancestry: &Ancestry) -> Result<Vec<Step>> {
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

impl Plan {
    pub(super) fn choose_what_to_keep(
        &mut self,
        index: usize,
        ancestor: &Ancestor,
        need: Need,
        keep: bool,
    ) {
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
}
