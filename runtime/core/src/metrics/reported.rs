//! Figures on their way from a worker, through a runner, to the driver.

use super::{Kind, Metrics, Name, Summary, Tallies, Tally};
use std::collections::BTreeSet;
use std::sync::Arc;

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
