//! The side of the process that the user started.

use super::travel::encode;
use super::{PLAN, Plan, Role, Travel};
use crate::flags::Given;
use crate::{Program, Result};
use beamcell::{edits, worker};

pub struct Driver {
    program: &'static Program,
    given: Given,
    /// If not, nothing is encoded.
    may_launch: bool,
    /// By their numbers.
    slots: Vec<Slot>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Whether its type has an encoding.
    is_plain: bool,
    /// Whether a worker may need it, at any launch.
    is_wanted: bool,
    is_carried: bool,
}

impl Driver {
    pub(crate) fn new(program: &'static Program, given: Given, may_launch: bool) -> Driver {
        if !may_launch {
            worker::carry(PLAN, "main", None);
        }
        Driver {
            program,
            given,
            may_launch,
            slots: Vec::new(),
        }
    }

    /// Says of each value's slot, in order, whether its type has an encoding.
    pub fn begin(&mut self, are_plain: &[bool]) {
        let slot = |&is_plain| Slot {
            is_plain,
            is_wanted: true,
            is_carried: false,
        };
        self.slots = [true].iter().chain(are_plain).map(slot).collect();
        let statements = self.program.statements;
        let runs = self.runs(statements.len(), |_| true);
        for is_wanted in [false, true] {
            let all = statements.iter().zip(&runs).filter(|it| *it.1 == is_wanted);
            for read in all.flat_map(|it| it.0.reads) {
                self.slots[read.slot].is_wanted = is_wanted;
            }
        }
    }

    /// Which of the first `count` statements a worker has to run.
    fn runs(&self, count: usize, launches: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut runs = vec![false; count];
        for (index, statement) in self.program.statements[..count].iter().enumerate().rev() {
            runs[index] |= statement.role == Role::Graph;
            runs[index] |= statement.role == Role::Launch && launches(index);
            if runs[index] {
                let made_again = statement
                    .reads
                    .iter()
                    .filter(|it| !self.slots[it.slot].is_plain);
                (made_again.filter_map(|it| it.source)).for_each(|source| runs[source] = true);
            }
        }
        runs
    }

    /// Starts a statement, which may launch a job. A signal ends the program here at the latest.
    pub fn enter(&self, index: usize) -> Result {
        edits::check_interrupt()?;
        let statements = self.program.statements;
        worker::enter(index, statements[index].description);
        if !self.may_launch {
            return Ok(());
        }
        let runs = self.runs(index + 1, |it| it == index);
        let running = statements.iter().zip(&runs).filter(|it| *it.1);
        let mut reads = running.flat_map(|it| it.0.reads);
        let stuck = reads.find(|read| match self.slots[read.slot] {
            slot if slot.is_plain => !slot.is_carried,
            _ => read.source.is_none(),
        });
        let given = self.given.clone();
        match stuck {
            Some(read) => worker::carry(PLAN, read.name, None),
            None => worker::carry(PLAN, "main", Some(encode(&Plan { runs, given })?)),
        }
        Ok(())
    }

    pub fn carry<T>(&mut self, slot: usize, name: &str, travel: &Travel<T>, value: &T) {
        let type_name = std::any::type_name::<T>();
        if self.may_launch
            && self.slots[slot].is_wanted
            && !(self.program.lossy_types.iter()).any(|it| type_name.contains(it))
            && let Some(Ok(bytes)) = travel.encode.map(|encode| encode(value))
        {
            worker::carry(slot, name, Some(bytes));
            self.slots[slot].is_carried = true;
        }
    }
}
