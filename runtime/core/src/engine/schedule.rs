//! Runs a plan in rounds, and moves the watermarks.
//!
//! A round visits each stage in order. A bounded source gives all its data in the first round, and
//! its watermark then ends; a stream gives one event. A step's outputs have been through all the
//! steps after it before those see its watermark move.

use super::failure;
use super::job::Job;
use super::operator::Splits;
use super::ordered::START;
use super::plan::{Plan, Work};
use super::shuffle::Shuffle;
use super::stage::{Stage, claim, in_parallel};
use crate::cache::{self, Cached, Stored, StoredBuilder};
use crate::test_stream::Event;
use crate::windows::trigger_state::Clock;
use crate::{Result, Timestamp};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

struct Schedule<'a> {
    plan: &'a Plan,
    job: &'a Job,
    /// Whether results go to the cache.
    keep: bool,
    /// Of each step's output.
    watermarks: Vec<Timestamp>,
    processing_time: Timestamp,
    stages_run: usize,
}

/// Runs every stage, caches what each one completes, and then commits the sinks.
pub(super) fn run_plan(plan: &Plan, job: &Job, keep: bool) -> Result<()> {
    let mut schedule = Schedule {
        plan,
        job,
        keep,
        watermarks: vec![START.watermark; plan.steps.len()],
        processing_time: START.processing_time,
        stages_run: 0,
    };
    let running = || (0..plan.steps.len()).filter(|&index| plan.steps[index].work.is_some());
    for round in 0.. {
        for index in running() {
            if schedule.watermarks[index] < Timestamp::MAX {
                job.check()?;
                schedule.visit(index, round)?;
            }
        }
        if running().all(|index| schedule.watermarks[index] == Timestamp::MAX) {
            break;
        }
    }
    let sinks = plan.steps.iter().filter_map(|step| match &step.work {
        Some(Work::Write(transaction)) => Some(transaction),
        _ => None,
    });
    sinks
        .clone()
        .try_for_each(|sink| job.check().and_then(|()| sink.prepare()))?;
    job.check()?;
    sinks.into_iter().try_for_each(|sink| sink.commit())
}

impl Schedule<'_> {
    fn visit(&mut self, index: usize, round: usize) -> Result<()> {
        let (step, workers) = (&self.plan.steps[index], self.plan.settings.workers);
        let inputs = step.inputs.iter().map(|&input| self.watermarks[input]);
        let mut watermark = inputs.min().unwrap_or(Timestamp::MAX);
        let splits = match step.work.as_ref().expect("the step runs") {
            Work::Read(splits) => Some(splits.clone()),
            Work::Stream(script) => {
                watermark = self.watermarks[index];
                match script
                    .get(round)
                    .unwrap_or(&Event::Watermark(Timestamp::MAX))
                {
                    Event::Elements(data) => Some(data.clone().splits(workers)),
                    Event::Watermark(time) => (watermark = *time, None).1,
                    Event::ProcessingTime(time) => {
                        (self.processing_time = self.processing_time.max(*time), None).1
                    }
                }
            }
            Work::Combine(shuffle) if step.is_handed_on() => {
                shuffle.settle()?;
                Some(shuffle.clone() as Arc<dyn Splits>)
            }
            Work::Combine(shuffle) => {
                let data = Arc::new(self.finish_grouping(index, shuffle)?);
                self.publish(index, data.len() as u64, data.clone());
                (!step.consumers.is_empty()).then(|| data.splits(workers))
            }
            Work::Barrier(barrier) => {
                let clock = Clock {
                    watermark,
                    processing_time: self.processing_time,
                };
                let advanced = failure::catch(|| barrier.advance(clock, step, self.job));
                let (data, held) = advanced.map_err(|stop| stop.into_error(&step.node, None))??;
                watermark = held;
                Some(Arc::new(data).splits(workers))
            }
            Work::View(view) => (view.set_watermark(watermark), None).1,
            Work::ParDo(_) | Work::Flatten | Work::Write(_) => None,
        };
        if let Some(splits) = splits {
            self.run_stage(index, splits)?;
        }
        self.watermarks[index] = self.watermarks[index].max(watermark);
        if watermark == Timestamp::MAX {
            self.complete(index);
        }
        Ok(())
    }

    fn run_stage(&mut self, root: usize, splits: Arc<dyn Splits>) -> Result<()> {
        self.stages_run += 1;
        Stage::new(self.plan, self.job, self.stages_run, root, splits).run()
    }

    fn finish_grouping(&self, index: usize, shuffle: &Shuffle) -> Result<Stored> {
        let (step, job) = (&self.plan.steps[index], self.job);
        let output = StoredBuilder::new(step.node.element.clone());
        shuffle.settle()?;
        let next = job.start_stage(index, shuffle.partitions());
        in_parallel(self.plan.settings.workers.min(shuffle.partitions()), || {
            while let Some(partition) = claim(&next, shuffle.partitions()) {
                job.check()?;
                let batch = failure::catch(|| shuffle.finish(partition));
                let batch = batch.map_err(|stop| stop.into_error(&step.node, None))??;
                step.tally.lock().take_from_thread();
                output.add((0, partition), batch, true)?;
                job.finish_split();
            }
            Ok(())
        })?;
        Ok(output.finish())
    }

    fn complete(&self, index: usize) {
        let step = &self.plan.steps[index];
        if step.result.get().is_none() {
            let whole = step.capture.as_ref().and_then(|capture| capture.finish());
            let data = (whole.filter(|_| !step.cut_short.load(Relaxed)))
                .or_else(|| step.head.as_ref().map(|head| head.finish()))
                .unwrap_or_else(|| StoredBuilder::new(step.node.element.clone()).finish());
            self.publish(index, step.rows.load(Relaxed), Arc::new(data));
        }
    }

    fn publish(&self, index: usize, rows: u64, data: Arc<Stored>) {
        let step = &self.plan.steps[index];
        let mut result = Cached::new(rows, data);
        result.cut_short = step.cut_short.load(Relaxed);
        for upstream in step
            .inputs
            .iter()
            .chain(&step.sides)
            .filter_map(|&it| self.plan.steps[it].result.get())
        {
            result.tallies.extend(upstream.tallies.clone());
        }
        let tally = std::mem::take(&mut *step.tally.lock());
        result
            .tallies
            .extend((!tally.is_empty()).then(|| (step.lineage.steps, Arc::new(tally))));
        result.columns = match (&step.work, &step.inputs[..]) {
            (Some(Work::Read(splits)), _) => splits.data_type(),
            (Some(Work::ParDo(par_do)), &[input]) if par_do.nature().keeps_elements => {
                self.plan.steps[input]
                    .result
                    .get()
                    .and_then(|input| input.columns.clone())
            }
            _ => None,
        };
        let has_output = !matches!(step.work, Some(Work::Write(_) | Work::View(_)));
        if self.keep && has_output && !result.cut_short && !step.is_sliced {
            cache::put(step.lineage, result.clone());
        }
        let _ = step.result.set(result);
    }
}
