//! Follows one source's acknowledgements through the steps after it. It does no I/O.
//!
//! An acknowledgement goes down the graph behind the elements that it covers. At each step it waits
//! until all that the step held when it came is gone, and what became of that is then in the next
//! steps, where it waits again. So it needs to know nothing of timestamps, or of how windows merge.

use super::holding::Since;
use std::collections::{BTreeMap, VecDeque};

/// Counts acknowledgements, which stay in order.
pub(super) struct Ledger {
    /// By step, and so each after its inputs.
    stations: BTreeMap<usize, Station>,
}

#[derive(Default)]
struct Station {
    /// Those of the step's inputs that the source feeds. The source itself has none.
    inputs: Vec<usize>,
    /// How many had come by each survey.
    waiting: VecDeque<(Since, u64)>,
    passed: u64,
}

impl Ledger {
    /// `inputs` has each step's, and `sources` are the steps that read the source.
    pub fn new(inputs: impl Iterator<Item = Vec<usize>>, sources: &[usize]) -> Ledger {
        let mut stations = BTreeMap::new();
        for (index, mut inputs) in inputs.enumerate() {
            inputs.retain(|input| stations.contains_key(input));
            if !inputs.is_empty() || sources.contains(&index) {
                let station = Station {
                    inputs,
                    ..Station::default()
                };
                stations.insert(index, station);
            }
        }
        Ledger { stations }
    }

    /// The steps that the source feeds.
    pub fn steps(&self) -> impl Iterator<Item = usize> {
        self.stations.keys().copied()
    }

    /// Of the `count` that there have been, says how many have passed every step. `oldest` has each
    /// step's answer to the survey `now`.
    pub fn on_survey(&mut self, count: u64, now: Since, oldest: &[Since]) -> u64 {
        let mut done = count;
        for index in Vec::from_iter(self.steps()) {
            let inputs = self.stations[&index].inputs.iter();
            let come = inputs.map(|input| self.stations[input].passed).min();
            let come = come.unwrap_or(count);
            let station = self.stations.get_mut(&index).expect("it is listed");
            if come > station.waiting.back().map_or(station.passed, |it| it.1) {
                station.waiting.push_back((now, come));
            }
            while let Some((_, count)) = station.waiting.pop_front_if(|it| it.0 < oldest[index]) {
                station.passed = count;
            }
            done = done.min(station.passed);
        }
        done
    }

    /// The step at which the oldest one waits.
    pub fn obstacle(&self) -> Option<usize> {
        let waiting = self.stations.iter().filter(|it| !it.1.waiting.is_empty());
        waiting.min_by_key(|it| it.1.passed).map(|it| *it.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: u64 = u64::MAX;

    #[test]
    fn an_acknowledgement_waits_at_each_step_for_what_was_there_when_it_came() {
        // 0 and 1 are sources. 0 feeds 2, which feeds 3, and 1 feeds 4.
        let inputs = [vec![], vec![], vec![0], vec![2], vec![1]];
        let mut ledger = Ledger::new(inputs.into_iter(), &[0]);
        let mut survey = |now, count, second, third| {
            let oldest = [NONE, NONE, second, third, 0].map(Since);
            let done = ledger.on_survey(count, Since(now), &oldest);
            (done, ledger.obstacle())
        };
        assert_eq!(survey(1, 1, NONE, NONE), (1, None));
        assert_eq!(survey(2, 2, 2, NONE), (1, Some(2)));
        assert_eq!(survey(3, 3, 2, NONE), (1, Some(2)));
        // The first window has fired into the next step, and one that opened in survey 3 is left.
        assert_eq!(survey(4, 3, 3, 4), (1, Some(3)));
        assert_eq!(survey(5, 4, 3, 5), (2, Some(2)));
        assert_eq!(survey(6, 4, NONE, NONE), (4, None));
    }
}
