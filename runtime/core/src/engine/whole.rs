//! Runs a step that takes its inputs whole, and schedules its own work: a query on plain tables.

use super::job::Job;
use super::plan::{Plan, Step};
use crate::Result;
use crate::cache::{self, Stored, StoredBuilder};
use crate::sql::Frames;
use crate::sql::extension::{Budget, Held, Whole};
use std::sync::atomic::Ordering::Relaxed;

pub(super) fn run(whole: &dyn Whole, step: &Step, plan: &Plan, job: &Job) -> Result<Stored> {
    let held = |&side: &usize| {
        let result = plan.steps[side].result.get();
        Held(result.expect("its inputs come first").data.clone())
    };
    let settings = &plan.settings;
    // What is counted against the budget stays within half of it, and the cache gives way to this.
    cache::make_room(settings.memory_budget / 8);
    let budget = Budget::of(settings);
    let output = StoredBuilder::new(step.node.element.clone());
    let inputs = step.sides.iter().map(held).collect();
    whole.run(inputs, &budget, &mut |frame| {
        if let Some(frame) = frame {
            step.rows.fetch_add(frame.rows() as u64, Relaxed);
            output.add((0, 0), Frames::batch(frame), true)?;
        }
        job.check()
    })?;
    // Whatever reads the output counts it again.
    step.rows.store(0, Relaxed);
    Ok(output.finish())
}
