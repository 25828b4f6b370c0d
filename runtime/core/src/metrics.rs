//! Counters and other figures that steps report as they run.
//!
//! A step's figures are cached with its output, so they are the same whether or not it ran again.

use crate::Result;
use crate::display::{Output, Render, counted, thousands};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

/// Adds up. Use it inside any step's closure.
///
/// ```
/// # use beamcell::prelude::*;
/// let evens = Pipeline::new().create(0..10).filter(|x| {
///     Counter::new("seen").inc();
///     x % 2 == 0
/// });
/// assert_eq!(evens.metrics()?.counter("seen"), 10);
/// # Ok::<(), beamcell::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Counter(&'static str);

/// Keeps the count, sum, least and greatest of its values.
#[derive(Clone, Copy, Debug)]
pub struct Distribution(&'static str);

/// Keeps its last value. With several workers, that is the last of any one of them.
#[derive(Clone, Copy, Debug)]
pub struct Gauge(&'static str);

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

thread_local! {
    /// What the running step has reported since the engine last looked.
    static REPORTED: RefCell<Vec<(Name, Summary)>> = const { RefCell::new(Vec::new()) };
}

fn report(name: Name, value: i64) {
    let one = Summary {
        count: 1,
        sum: value.into(),
        min: value,
        max: value,
        last: value,
    };
    REPORTED.with_borrow_mut(|all| match all.iter_mut().find(|it| it.0 == name) {
        Some(known) => known.1.add(one),
        None => all.push((name, one)),
    });
}

pub(crate) fn thread_has_news() -> bool {
    REPORTED.with_borrow(|all| !all.is_empty())
}

impl Counter {
    /// All the counters of one name add up to one figure.
    pub const fn new(name: &'static str) -> Counter {
        Counter(name)
    }

    /// Adds one.
    pub fn inc(self) {
        self.add(1);
    }

    /// Adds an amount, which may be negative.
    pub fn add(self, amount: i64) {
        report((self.0, Kind::Counter), amount);
    }
}

impl Distribution {
    /// All the distributions of one name make one figure.
    pub const fn new(name: &'static str) -> Distribution {
        Distribution(name)
    }

    /// Adds a value.
    pub fn update(self, value: i64) {
        report((self.0, Kind::Distribution), value);
    }
}

impl Gauge {
    /// All the gauges of one name make one figure.
    pub const fn new(name: &'static str) -> Gauge {
        Gauge(name)
    }

    /// Replaces the value.
    pub fn set(self, value: i64) {
        report((self.0, Kind::Gauge), value);
    }
}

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

/// A figure as a runner keeps it.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub enum Reported {
    Counter(String, i64),
    /// Its count, sum, least and greatest.
    Distribution(String, [i64; 4]),
    Gauge(String, i64),
}

/// A note travels as a counter whose name is this and then its text.
const NOTE: &str = "note from Beamcell: ";

impl Tally {
    pub fn report(self) -> Vec<Reported> {
        let figure = |((name, kind), it): (Name, Summary)| {
            let sum = it.sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            match kind {
                Kind::Counter => Reported::Counter(name.into(), sum),
                Kind::Gauge => Reported::Gauge(name.into(), it.last),
                Kind::Distribution => {
                    Reported::Distribution(name.into(), [it.count as i64, sum, it.min, it.max])
                }
            }
        };
        let notes = self
            .notes
            .iter()
            .map(|it| Reported::Counter(format!("{NOTE}{it}"), 1));
        self.values.into_iter().map(figure).chain(notes).collect()
    }
}

/// A copy that lasts, of which there is one for each text.
pub(crate) fn intern(text: &str) -> &'static str {
    static KNOWN: parking_lot::Mutex<BTreeSet<&str>> = parking_lot::Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock();
    let lasting = known
        .get(text)
        .copied()
        .unwrap_or_else(|| text.to_owned().leak());
    known.insert(lasting);
    lasting
}

impl Metrics {
    /// Adds up what a runner has. Its own counters of late elements are named `droppedDueTo..`.
    #[doc(hidden)]
    pub fn reported(figures: impl IntoIterator<Item = Reported>) -> Metrics {
        let mut all = Tally::default();
        for figure in figures {
            let (name, kind, [count, sum, min, max]) = match figure {
                Reported::Counter(ref name, _) if let Some(note) = name.strip_prefix(NOTE) => {
                    all.notes.insert(note.into());
                    continue;
                }
                Reported::Counter(name, count) if name.starts_with("droppedDueTo") => {
                    all.dropped += count as u64;
                    continue;
                }
                Reported::Counter(name, sum) => (name, Kind::Counter, [1, sum, sum, sum]),
                Reported::Gauge(name, last) => (name, Kind::Gauge, [1, last, last, last]),
                Reported::Distribution(name, parts) => (name, Kind::Distribution, parts),
            };
            let (count, sum, last) = (count as u64, sum.into(), max);
            all.add((
                (intern(&name), kind),
                Summary {
                    count,
                    sum,
                    min,
                    max,
                    last,
                },
            ));
        }
        Metrics(all)
    }

    pub(crate) fn into_tallies(self) -> Tallies {
        Tallies::from([(0, Arc::new(self.0))])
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
