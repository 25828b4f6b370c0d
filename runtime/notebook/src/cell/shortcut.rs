//! Cells that need no compile: SQL, and those that only show variables.

use super::Cell;
use crate::channel::channel;
use crate::variables::Value;
use beamcell::display::{Render, or_fail};
use beamcell::{Error, Query, Runner, SqlFunction};
use beamcell_wire::{self as wire, Kind, Placement, RunnerChoice, Shortcut, Stored};

impl Cell<'_> {
    pub(super) fn take_shortcut(&self, shortcut: &Shortcut) {
        self.enter(shortcut.statement);
        if let Some(sql) = &shortcut.sql {
            return self.run_sql(sql, &shortcut.loads);
        }
        let placement = match shortcut.is_result {
            true => Placement::Result,
            false => Placement::Display,
        };
        let mut query = Query::default();
        for load in shortcut.loads.iter().map(|&index| &self.run.loads[index]) {
            let variables = self.variables.borrow();
            if let Some(pipeline) = variables.pipeline(load.slot) {
                return channel().place(or_fail(pipeline.render(&load.name)), placement);
            }
            query = query.and(&load.name, &variables.collection(load.slot));
        }
        if let Some(rows) = shortcut.n {
            query = query.n(rows);
        }
        for table in or_fail(query.tables()) {
            channel().place(table, placement);
        }
    }

    fn run_sql(&self, sql: &wire::Sql, loads: &[usize]) {
        let mut query = beamcell::sql::query(&sql.text);
        for &index in loads {
            let wire::Load { slot, name, .. } = &self.run.loads[index];
            let function = self.variables.borrow().get::<SqlFunction>(*slot).cloned();
            query = match function {
                Some(function) => query.function(name, &function),
                None => query.any_table(name, self.link(index)),
            };
        }
        let result = query.build();
        if !self.run.rebuilding {
            if sql.is_verbose {
                println!("{}", or_fail(beamcell::sql::explain(result)));
            }
            let tables = match Query::default()
                .and(&sql.output, &result)
                .runner(self.runner(&sql.runner))
                .tables()
            {
                // That is how one stops watching a stream, and the result is still wanted.
                Err(Error::Interrupted) if result.is_stream() => Vec::new(),
                tables => or_fail(tables),
            };
            for table in tables {
                channel().place(table, Placement::Result);
            }
        }
        let (slot, kind) = (self.run.stores[0].slot, Kind::Collection);
        let (snapshot, value) = (None, Value::Collection(result.erased()));
        (self.finished.borrow_mut().stored).push((slot, Stored { kind, snapshot }));
        self.variables.borrow_mut().values.insert(slot, value);
    }

    fn runner(&self, choice: &RunnerChoice) -> Runner {
        match choice {
            RunnerChoice::Embedded => Runner::embedded(),
            RunnerChoice::Flink => Runner::flink(),
            RunnerChoice::Prism => Runner::prism(),
            &RunnerChoice::Variable(slot) => {
                let lost =
                    || Error::Stale("the runner has no value; run the cell that defines it".into());
                or_fail(self.variables.borrow().get(slot).cloned().ok_or_else(lost))
            }
        }
    }
}
