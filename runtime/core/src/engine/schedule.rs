//! Runs a plan in rounds, and moves the watermarks.
//!
//! A round visits each stage in order. A bounded source gives all its data in the first round, and
//! its watermark then ends; a stream gives one tick. A step's outputs have been through all the
//! steps after it before those see its watermark move.

use super::delivery::Delivery;
use super::failure;
use super::job::{Job, Request};
use super::operator::Splits;
use super::ordered::START;
use super::pace::Pace;
use super::plan::{Need, Plan, Work};
use super::shuffle::Shuffle;
use super::stage::{Stage, claim, in_parallel};
use super::streams::Streams;
use crate::cache::{self, Stored, StoredBuilder, StreamState};
use crate::windows::trigger_state::Clock;
use crate::{Result, Timestamp};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

struct Schedule<'a> {
    plan: &'a Plan,
    job: &'a Job,
    request: &'a Request,
    /// Before `streams`, whose sources wait to hear the last of it.
    delivery: Delivery<'a>,
    streams: Streams<'a>,
    /// Of each step's output.
    watermarks: Vec<Timestamp>,
    paces: Vec<Pace>,
    /// Each step's rows when its streams were cut, once they have been.
    complete_rows: Option<Vec<u64>>,
    stages_run: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// Only processing time moves.
    Clock,
    Tick,
    /// The streams have been cut, and the windows that are still open are made to fire.
    Flush,
}

/// Runs every stage, caches what each one completes, and then commits the sinks.
pub(super) fn run_plan(
    plan: &Plan,
    job: &Job,
    request: &Request,
    streams: Streams<'_>,
) -> Result<()> {
    let mut schedule = Schedule {
        plan,
        job,
        request,
        delivery: Delivery::new(plan),
        streams,
        watermarks: vec![START.watermark; plan.steps.len()],
        paces: vec![Pace::default(); plan.steps.len()],
        complete_rows: None,
        stages_run: 0,
    };
    let outcome = schedule.run();
    drop(schedule);
    outcome.and(tear_down(plan))?;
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

/// Ends the instances that have served a stream's rounds.
fn tear_down(plan: &Plan) -> Result<()> {
    let mut outcome = Ok(());
    for step in &plan.steps {
        for mut operator in step.operators.lock().drain(..) {
            let ended = failure::catch(|| operator.teardown());
            let ended = ended.and_then(|ended| ended.map_err(failure::Stop::Failed));
            outcome = outcome.and(ended.map_err(|stop| stop.into_error(&step.node, None)));
        }
    }
    outcome
}

impl Schedule<'_> {
    /// The steps that have more to do.
    fn pending(&self) -> Vec<usize> {
        let is_pending = |&index: &usize| {
            self.plan.steps[index].work.is_some() && self.watermarks[index] < Timestamp::MAX
        };
        (0..self.plan.steps.len()).filter(is_pending).collect()
    }

    fn run(&mut self) -> Result<()> {
        // What is bounded does not wait for a stream.
        self.round(Round::Clock)?;
        while !self.pending().is_empty() {
            // A query's `LIMIT` can end before its stream does.
            if !self
                .pending()
                .iter()
                .any(|it| self.plan.targets.contains(it))
            {
                return self.stop_short();
            }
            if self.has_enough() {
                self.streams.cut = Some("stopped at `n`".into());
                return self.stop_short();
            }
            match self.streams.next(self.job) {
                Ok(true) => self.round(Round::Clock)?,
                Ok(false) => {}
                Err(error) => return self.delivery.survey().and(Err(error)),
            }
            if self.streams.cut.is_none() {
                self.round(Round::Tick)?;
                (self.delivery).after_round(self.streams.take_acknowledgements())?;
                continue;
            }
            let rows = self.plan.steps.iter().map(|step| step.rows.load(Relaxed));
            self.complete_rows = Some(rows.collect());
            // A sink gets no window that was cut short.
            if self
                .plan
                .steps
                .iter()
                .any(|it| matches!(it.work, Some(Work::Write(_))))
            {
                return self.stop_short();
            }
            self.round(Round::Flush)?;
        }
        self.delivery.finish()
    }

    /// Whether a recorded stream is left to read, and every target has the first rows that are wanted.
    fn has_enough(&self) -> bool {
        let (plan, pending) = (self.plan, self.pending());
        let is_full = |&target: &usize| {
            !pending.contains(&target)
                || plan.steps[target]
                    .head
                    .as_ref()
                    .is_some_and(|it| it.is_full())
        };
        matches!(plan.need, Need::First(_))
            && pending
                .iter()
                .any(|&index| plan.steps[index].shape.is_recorded)
            && plan.targets.iter().all(is_full)
    }

    fn stop_short(&mut self) -> Result<()> {
        // Before the sinks discard their open windows.
        self.delivery.survey()?;
        for index in self.pending() {
            let step = &self.plan.steps[index];
            step.cut_short.store(true, Relaxed);
            if let Some(Work::Write(sink)) = &step.work {
                sink.cut(self.watermarks[index]);
            }
            self.complete(index);
        }
        Ok(())
    }

    fn round(&mut self, round: Round) -> Result<()> {
        let pending = self.pending();
        for &index in &pending {
            self.job.check()?;
            self.visit(index, round)?;
        }
        self.streams.finish_round();
        for index in pending {
            if let Some(Work::View(view)) = &self.plan.steps[index].work {
                let gates = self.plan.steps.iter().zip(&self.watermarks);
                let gates = gates.filter(|gate| gate.0.sides.contains(&index));
                let expired = gates.map(|(gate, at)| at.plus_micros(-gate.shape.window.lateness));
                // A bounded step may read the view after its gate has ended.
                let is_endless = self.plan.steps[index].shape.is_recorded;
                expired
                    .min()
                    .filter(|_| is_endless)
                    .inspect(|&it| view.forget_until(it));
            }
        }
        Ok(())
    }

    fn visit(&mut self, index: usize, round: Round) -> Result<()> {
        let (step, workers) = (&self.plan.steps[index], self.plan.settings.workers);
        let inputs = step.inputs.iter().map(|&input| self.watermarks[input]);
        let mut watermark = inputs.min().unwrap_or(Timestamp::MAX);
        match step.work.as_ref().expect("the step runs") {
            Work::Read(splits) => self.run_stage(index, splits.clone(), workers)?,
            Work::Stream(_) | Work::EventTime(_) if round == Round::Flush => {
                watermark = Timestamp::MAX
            }
            Work::Stream(_) | Work::EventTime(_) if round == Round::Clock => return Ok(()),
            Work::Stream(_) => {
                if let Some((splits, len)) =
                    self.streams.take(index, self.paces[index].split_size())
                {
                    self.run_paced(index, splits, len)?;
                }
                watermark = self.streams.watermark(index);
            }
            Work::EventTime(stamping) => {
                self.streams
                    .stamped(index, std::mem::take(&mut stamping.latest.lock()));
                if watermark < Timestamp::MAX {
                    watermark = self.streams.watermark(index);
                }
            }
            Work::Combine(shuffle) if step.is_handed_on() => {
                shuffle.settle()?;
                self.run_stage(index, shuffle.clone(), workers)?;
            }
            Work::Combine(shuffle) => self.hand_on(index, self.finish_grouping(index, shuffle)?)?,
            Work::Whole(whole) => {
                self.job.start_stage(index, 1);
                self.hand_on(
                    index,
                    step.timed(|| super::whole::run(&**whole, step, self.plan, self.job))?,
                )?;
            }
            Work::Barrier(barrier) => {
                let clock = Clock {
                    watermark,
                    processing_time: self.streams.processing_time,
                };
                let advanced =
                    failure::catch(|| step.timed(|| barrier.advance(clock, step, self.job)));
                let (data, held) = advanced.map_err(|stop| stop.into_error(&step.node, None))??;
                let (len, data) = (data.len(), Arc::new(data));
                watermark = held;
                if !step.shape.is_stream {
                    self.run_stage(index, data.splits(workers), workers)?;
                } else if len > 0 {
                    self.run_paced(index, data.splits_of(self.paces[index].split_size()), len)?;
                }
            }
            Work::View(view) => view.set_watermark(watermark),
            Work::Write(sink) if self.plan.is_live && step.shape.is_recorded => {
                sink.advance(watermark)?
            }
            Work::ParDo(_) | Work::Flatten | Work::Write(_) => {}
        }
        self.watermarks[index] = self.watermarks[index].max(watermark);
        if watermark == Timestamp::MAX {
            self.complete(index);
        }
        Ok(())
    }

    fn run_stage(&mut self, root: usize, splits: Arc<dyn Splits>, threads: usize) -> Result<()> {
        self.stages_run += 1;
        Stage::new(self.plan, self.job, self.stages_run, root, splits).run(threads)
    }

    /// Publishes a step's whole output, and runs the stage that starts at it.
    fn hand_on(&mut self, index: usize, data: Stored) -> Result<()> {
        let (data, workers) = (Arc::new(data), self.plan.settings.workers);
        self.publish(index, data.clone());
        if self.plan.steps[index].consumers.is_empty() {
            return Ok(());
        }
        self.run_stage(index, data.splits(workers), workers)
    }

    /// Runs a stage on `len` elements of a stream.
    fn run_paced(&mut self, root: usize, splits: Arc<dyn Splits>, len: usize) -> Result<()> {
        let started = Instant::now();
        let threads = self.paces[root].threads(len, self.plan.settings.workers);
        self.run_stage(root, splits, threads)?;
        self.paces[root].learn(len, threads, started.elapsed());
        Ok(())
    }

    fn finish_grouping(&self, index: usize, shuffle: &Shuffle) -> Result<Stored> {
        let (step, job) = (&self.plan.steps[index], self.job);
        let output = StoredBuilder::new(step.node.element.clone());
        shuffle.settle()?;
        let next = job.start_stage(index, shuffle.partitions());
        in_parallel(self.plan.settings.workers.min(shuffle.partitions()), || {
            while let Some(partition) = claim(&next, shuffle.partitions()) {
                job.check()?;
                let batch = failure::catch(|| step.timed(|| shuffle.finish(partition)));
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
            let data = (whole.filter(|_| step.shape.is_recorded || !step.cut_short.load(Relaxed)))
                .or_else(|| step.head.as_ref().map(|head| head.copy()))
                .unwrap_or_else(|| StoredBuilder::new(step.node.element.clone()).finish());
            self.publish(index, Arc::new(data));
        }
    }

    fn publish(&self, index: usize, data: Arc<Stored>) {
        let step = &self.plan.steps[index];
        let mut result = self.plan.result(index, data);
        if step.shape.is_recorded {
            let finished = || crate::ib::recordings::End::Finished.to_string();
            result.stream = Some(Arc::new(StreamState {
                status: self.streams.cut.clone().unwrap_or_else(finished),
                notes: self.streams.notes(),
                complete_rows: self.complete_rows.as_ref().map_or(u64::MAX, |it| it[index]),
            }));
        }
        let has_output = !matches!(step.work, Some(Work::Write(_) | Work::View(_)));
        let is_repeatable =
            !step.shape.is_recorded || self.request.streams.wants_all() && result.is_whole();
        if self.request.keep && has_output && is_repeatable && !result.cut_short && !step.is_sliced
        {
            cache::put(step.lineage, result.clone());
        }
        let _ = step.result.set(result);
    }
}
