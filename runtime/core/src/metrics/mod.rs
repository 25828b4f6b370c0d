//! Counters and other figures that steps report as they run.
//!
//! A step's figures are cached with its output, so they are the same whether or not it ran again.

mod instruments;
mod reported;

pub(crate) use instruments::thread_has_news;
pub use instruments::{Counter, Distribution, Gauge};
pub use reported::Reported;
pub(crate) use reported::intern;

use crate::Result;
use crate::display::{Output, Render, counted, thousands};
use instruments::REPORTED;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Counter,
    Distribution,
    Gauge,
}

/// What a [`Distribution`] has seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    /// How many values there were.
    pub count: u64,
    /// Their sum.
    pub sum: i128,
    /// The least.
    pub min: i64,
    /// The greatest.
    pub max: i64,
    last: i64,
}

impl Summary {
    fn add(&mut self, other: Summary) {
        (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
        (self.min, self.max, self.last) =
            (self.min.min(other.min), self.max.max(other.max), other.last);
    }

    /// The mean of the values.
    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.count as f64
    }
}

type Name = (&'static str, Kind);

/// One step's figures.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub dropped: u64,
    /// Short texts that captions and the graph show, such as which device ran the step.
    pub notes: BTreeSet<String>,
    values: BTreeMap<Name, Summary>,
}

/// The figures of a step and of all before it, by step, so that none counts twice.
pub(crate) type Tallies = BTreeMap<u128, Arc<Tally>>;

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.dropped == 0 && self.notes.is_empty() && self.values.is_empty()
    }

    fn add(&mut self, (name, summary): (Name, Summary)) {
        self.values
            .entry(name)
            .and_modify(|known| known.add(summary))
            .or_insert(summary);
    }

    pub fn take_from_thread(&mut self) {
        REPORTED.with_borrow_mut(|all| all.drain(..).for_each(|reported| self.add(reported)));
    }
}

/// The figures of a run, from [`Pipeline::run`](crate::Pipeline::run) or
/// [`PCollection::metrics`](crate::PCollection::metrics).
#[derive(Clone, Default)]
pub struct Metrics(Tally);

impl Metrics {
    pub(crate) fn of<'a>(results: impl IntoIterator<Item = &'a Tallies>) -> Metrics {
        let steps: BTreeMap<_, _> = results.into_iter().flatten().collect();
        let mut all = Tally::default();
        for tally in steps.into_values() {
            all.dropped += tally.dropped;
            all.notes.extend(tally.notes.iter().cloned());
            tally
                .values
                .iter()
                .for_each(|(name, summary)| all.add((*name, *summary)));
        }
        Metrics(all)
    }

    fn get(&self, name: &str, kind: Kind) -> Option<Summary> {
        self.0
            .values
            .iter()
            .find(|it| it.0.0 == name && it.0.1 == kind)
            .map(|it| *it.1)
    }

    /// Zero if it was never used.
    pub fn counter(&self, name: &str) -> i128 {
        self.get(name, Kind::Counter)
            .map_or(0, |summary| summary.sum)
    }

    /// `None` if it was never updated.
    pub fn distribution(&self, name: &str) -> Option<Summary> {
        self.get(name, Kind::Distribution)
    }

    /// `None` if it was never set.
    pub fn gauge(&self, name: &str) -> Option<i64> {
        self.get(name, Kind::Gauge).map(|summary| summary.last)
    }

    /// Elements that came after their window had expired, or after its trigger had finished.
    pub fn dropped_as_late(&self) -> u64 {
        self.0.dropped
    }

    /// What the steps said of their run, such as `ran on the CPU`.
    pub fn notes(&self) -> Vec<String> {
        self.0.notes.iter().cloned().collect()
    }

    /// The notes and the warning, for a table's caption.
    pub(crate) fn remarks(&self) -> Option<String> {
        let remarks: Vec<String> = self.notes().into_iter().chain(self.warning()).collect();
        (!remarks.is_empty()).then(|| remarks.join("; "))
    }

    /// What the user has to be told, asked or not.
    pub(crate) fn warning(&self) -> Option<String> {
        (self.0.dropped > 0)
            .then(|| format!("{} dropped as late", counted(self.0.dropped, "element")))
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |((name, kind), it): (&Name, &Summary)| match kind {
            Kind::Counter => format!("{name}: {}", it.sum),
            Kind::Gauge => format!("{name}: {}", it.last),
            Kind::Distribution => {
                let (count, mean) = (thousands(it.count), it.mean());
                format!(
                    "{name}: count {count}, mean {mean}, from {} to {}",
                    it.min, it.max
                )
            }
        };
        let lines: Vec<String> = self
            .0
            .values
            .iter()
            .map(line)
            .chain(self.remarks())
            .collect();
        f.write_str(&lines.join("\n"))
    }
}

impl Render for Metrics {
    fn render(&self, _: &str) -> Result<Output> {
        Ok(Output {
            text: format!("{self:?}"),
            ..Output::default()
        })
    }
}
