//! A run's streams: hands out each round's elements, and keeps the watermarks of the sources.

use super::emitter::Outlet;
use super::job::Job;
use super::operator::Splits;
use super::ordered::START;
use super::plan::{Plan, Work};
use crate::streams::intake::Acknowledge;
use crate::streams::recording::log::End;
use crate::streams::source::Stream;
use crate::streams::tick::{self, Mark, Tick};
use crate::streams::timeline::{self, Timeline};
use crate::streams::watermark::Tracker;
use crate::test_stream::Event;
use crate::{Result, Timestamp};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// About how many splits a tick has at most, besides one for each block.
const FINEST: usize = 32;

/// A timeline, as far as the run has come in it.
struct Cursor {
    timeline: Timeline,
    tick: Option<Arc<Tick>>,
    end: Option<End>,
}

/// What a source gave in this round.
#[derive(Default)]
struct Given {
    /// The partition of each split.
    partitions: Vec<u32>,
    marks: Vec<Mark>,
}

pub(super) struct Streams<'a> {
    plan: &'a Plan,
    cursors: Vec<Cursor>,
    /// By step, for each recorded source: its cursor, and its number there.
    places: BTreeMap<usize, (usize, usize)>,
    given: BTreeMap<usize, Given>,
    /// By step, for each source and each `event_time`, with the others that it meets downstream.
    trackers: BTreeMap<usize, (Tracker, Vec<usize>)>,
    duration: Option<Duration>,
    round: usize,
    pub processing_time: Timestamp,
    /// Why the run has read all that it will, if its streams have not finished.
    pub cut: Option<String>,
}

impl<'a> Streams<'a> {
    pub fn new(plan: &'a Plan, live: Option<Timeline>, duration: Option<Duration>) -> Result<Self> {
        let mut timelines = Vec::from_iter(live);
        let (mut places, mut lags) = (BTreeMap::new(), BTreeMap::new());
        for (index, step) in plan.steps.iter().enumerate() {
            let lag = match &step.work {
                Some(Work::EventTime(stamping)) => Some(stamping.event_time.lag),
                Some(Work::Stream(Stream::Script(_))) => None,
                Some(Work::Stream(stream)) => {
                    if let Stream::Saved(path, _) = stream
                        && timelines.iter().all(|it| it.saved.as_ref() != Some(path))
                    {
                        timelines.push(Timeline::of_saved(path)?);
                    }
                    for (cursor, timeline) in timelines.iter().enumerate() {
                        places.extend(timeline.find(stream)?.map(|it| (index, (cursor, it))));
                    }
                    let (cursor, source) = places[&index];
                    let sources = &timelines[cursor].header.sources;
                    sources.get(source).and_then(|source| source.lag)
                }
                _ => continue,
            };
            lags.insert(index, lag);
        }
        let reaches: BTreeMap<_, _> = lags.keys().map(|&it| (it, reach(plan, it))).collect();
        let tracker = |(&index, &lag)| {
            let meets =
                |other: &usize| *other != index && !reaches[other].is_disjoint(&reaches[&index]);
            let peers = lags.keys().copied().filter(meets).collect();
            (index, (Tracker::new(lag), peers))
        };
        let cursor = |timeline| Cursor {
            timeline,
            tick: None,
            end: None,
        };
        Ok(Streams {
            plan,
            cursors: timelines.into_iter().map(cursor).collect(),
            trackers: lags.iter().map(tracker).collect(),
            given: BTreeMap::new(),
            places,
            duration,
            round: 0,
            processing_time: START.processing_time,
            cut: None,
        })
    }

    /// Waits for the next tick of each timeline. Says whether processing time has moved.
    pub fn next(&mut self, job: &Job) -> Result<bool> {
        self.round += 1;
        let before = self.processing_time;
        for cursor in &mut self.cursors {
            cursor.tick = None;
            if cursor.end.is_some() {
                continue;
            }
            match cursor.timeline.next(&|| job.check())? {
                timeline::Step::End(end) => cursor.end = Some(end),
                timeline::Step::Tick(tick) => {
                    let started = cursor.timeline.header.started;
                    if let Some(duration) = self.duration.filter(|&it| tick.time > started + it) {
                        self.cut = Some(format!("stopped after {duration:?} of recorded time"));
                        return Ok(false);
                    }
                    self.processing_time = self.processing_time.max(tick.time);
                    cursor.tick = Some(Arc::new(tick));
                }
            }
        }
        let is_spent = |step: &super::plan::Step| match &step.work {
            Some(Work::Stream(Stream::Script(script))) => self.round > script.len(),
            _ => true,
        };
        let ends: Option<Vec<_>> = self.cursors.iter().map(|it| it.end.as_ref()).collect();
        if let Some(ends) = ends.filter(|_| self.plan.steps.iter().all(is_spent)) {
            let end = ends
                .iter()
                .find(|&&end| *end != End::Finished)
                .or(ends.first());
            self.cut = end.map(|end| end.to_string());
        }
        Ok(self.processing_time > before)
    }

    /// Those that cover only the ticks so far, each with its source's identity.
    pub fn take_acknowledgements(&mut self) -> Vec<(u128, Acknowledge)> {
        let cursors = self.cursors.iter_mut();
        (cursors.flat_map(|it| it.timeline.take_acknowledgements_by_source())).collect()
    }

    /// What has to be said of the recordings.
    pub fn notes(&self) -> Vec<String> {
        let notes = self.cursors.iter().flat_map(|it| &it.timeline.notes);
        notes.cloned().collect()
    }

    /// A source's elements in this round, and how many they are. A split has up to `size`.
    pub fn take(&mut self, index: usize, size: usize) -> Option<(Arc<dyn Splits>, usize)> {
        let (mut given, mut latest, mut taken) = (Given::default(), Vec::new(), None);
        if let Some(Work::Stream(Stream::Script(script))) = &self.plan.steps[index].work {
            let end = Event::Watermark(Timestamp::MAX);
            match script.get(self.round - 1).unwrap_or(&end) {
                Event::Elements(data) => taken = Some((data.clone().splits_of(size), data.len())),
                Event::Watermark(time) => given.marks.push(Mark::Watermark(*time)),
                Event::ProcessingTime(time) => {
                    self.processing_time = self.processing_time.max(*time)
                }
            }
        } else {
            let (cursor, source) = self.places[&index];
            let tick = self.cursors[cursor].tick.clone()?;
            let marks = tick.marks.iter().filter(|mark| mark.0 == source);
            given.marks.extend(marks.map(|mark| mark.1));
            // A split reads past the start of its block, so there must not be many to a block.
            let blocks = tick.blocks.iter().filter(|block| block.source == source);
            let size = size.max(blocks.map(|block| block.count).sum::<usize>() / FINEST);
            let mut pieces = Vec::new();
            for (position, block) in tick
                .blocks
                .iter()
                .enumerate()
                .filter(|it| it.1.source == source)
            {
                latest.push((block.partition, block.latest));
                for first in (0..block.count).step_by(size) {
                    pieces.push((position, first..block.count.min(first + size)));
                    given.partitions.push(block.partition);
                }
            }
            let count = pieces.iter().map(|piece| piece.1.len()).sum();
            taken = (count > 0).then(|| (Arc::new(TickSplits(tick, pieces)) as _, count));
        }
        let now = self.processing_time;
        self.tracker(index).on_tick(now, &latest, &given.marks);
        self.given.insert(index, given);
        taken
    }

    fn tracker(&mut self, index: usize) -> &mut Tracker {
        &mut self.trackers.get_mut(&index).expect("the step has one").0
    }

    /// Tells an `event_time` step's tracker of the round, once its source's stage has run.
    pub fn stamped(&mut self, index: usize, latest: Vec<(usize, Timestamp)>) {
        let source = self.plan.roots(index)[0];
        let Some(given) = self.given.get(&source) else {
            return;
        };
        let partition = |split: usize| given.partitions.get(split).copied().unwrap_or(0);
        let latest: Vec<_> = latest.iter().map(|it| (partition(it.0), it.1)).collect();
        let (now, marks) = (self.processing_time, given.marks.clone());
        self.tracker(index).on_tick(now, &latest, &marks);
    }

    /// Forgets the round.
    pub fn finish_round(&mut self) {
        self.given.clear();
    }

    /// The watermark of a source or an `event_time` step.
    pub fn watermark(&self, index: usize) -> Timestamp {
        let (tracker, peers) = &self.trackers[&index];
        tracker.lead(peers.iter().map(|peer| &self.trackers[peer].0))
    }
}

/// The steps whose watermarks follow this one's.
fn reach(plan: &Plan, from: usize) -> BTreeSet<usize> {
    let mut reached = BTreeSet::from([from]);
    for (index, step) in plan.steps.iter().enumerate().skip(from + 1) {
        let mut inputs = step.inputs.iter().chain(&step.sides);
        if !matches!(step.work, Some(Work::EventTime(_))) && inputs.any(|it| reached.contains(it)) {
            reached.insert(index);
        }
    }
    reached
}

/// For each split, a block and some of its rows.
struct TickSplits(Arc<Tick>, Vec<(usize, Range<usize>)>);

impl Splits for TickSplits {
    fn stamp(&self) -> u128 {
        0
    }

    fn count(&self) -> usize {
        self.1.len()
    }

    fn read(&self, split: usize, mut out: Outlet<'_>) -> Result<()> {
        let (block, rows) = &self.1[split];
        let mut decoder = self.0.decoder(*block, rows.start)?;
        for _ in rows.clone() {
            tick::decode(&mut decoder, out.batch)?;
            if out.batch.stamps.times.len() >= out.limit {
                out.send();
            }
        }
        out.send();
        Ok(())
    }
}
