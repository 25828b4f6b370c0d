//! The side of a process that a runner started.

use super::travel::decode;
use super::{PLAN, Plan, Statement, Travel};
use crate::Result;
use beamcell::{ib, worker};

pub struct Replay {
    statements: &'static [Statement],
    runs: Vec<bool>,
}

impl Replay {
    pub(crate) fn start(statements: &'static [Statement]) -> Result<Replay> {
        let Plan { runs, given } = decode(worker::carried(PLAN).ok_or("it was sent no plan")?)?;
        ib::set_given_options(given);
        Ok(Replay { statements, runs })
    }

    /// Says whether to run the statement. If not, and it builds graph, the launch came before it.
    pub fn enter(&self, index: usize) -> bool {
        let runs = self.runs.get(index) == Some(&true);
        if runs {
            worker::enter(index, self.statements[index].description);
        }
        runs
    }

    /// A variable's value for one statement: the driver's, or else the one that was made again here.
    pub fn value<T>(
        &self,
        slot: usize,
        name: &str,
        travel: &Travel<T>,
        made: &mut Option<T>,
    ) -> Result<T> {
        let value = match (self.carried(slot, name, travel)?, travel.clone) {
            (None, Some(clone)) => made.as_ref().map(clone),
            (carried, _) => carried.or_else(|| made.take()),
        };
        value.ok_or_else(|| {
            format!("several statements read `{name}`, which is neither `Serialize` nor `Clone`")
                .into()
        })
    }

    pub fn carried<T>(&self, slot: usize, name: &str, travel: &Travel<T>) -> Result<Option<T>> {
        let both = travel.decode.zip(worker::carried(slot));
        let value = both.map(|(decode, bytes)| decode(bytes)).transpose();
        value.map_err(|error| format!("`{name}` cannot be read back: {error}").into())
    }

    /// Gives a variable its type, in code that is there only for its types.
    pub fn absent<T>(&self, _: &Option<T>) -> T {
        unreachable!("a worker never runs this statement")
    }
}
