//! Finds the statements that would not do now what they did when they ran.

use super::unit::Inputs;
use super::{Binding, Notebook, Read, Run, Scope};
use crate::syntax::{Item, ItemKind, Label};
use beamcell_wire::{Kind, StatementId};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Stale {
    /// The cause and the cure, for the user.
    pub message: String,
    /// The first cell that has to run again.
    pub cell: Arc<Label>,
}

#[derive(Default)]
pub struct Staleness(HashMap<StatementId, Stale>);

fn stale(why: String, cell: &Arc<Label>) -> Stale {
    Stale {
        message: format!("{why}. Run {cell} again, or `%refresh`."),
        cell: cell.clone(),
    }
}

impl Notebook {
    /// `outdated` lists the statements that took data from a collection that has since changed.
    /// `replacing` is the run of a cell that is now running again.
    pub fn staleness(&self, outdated: &[StatementId], replacing: Option<&Run>) -> Staleness {
        let mut staleness = Staleness::default();
        self.walk(|index, scope| {
            let run = &self.cells[index].run;
            for statement in 0..run.unit.inputs.len() {
                let found = staleness.inherited(run, statement);
                let found = found.or_else(|| own_cause(run, statement, scope, outdated));
                let found = found.or_else(|| reads_replaced(run, statement, replacing?));
                staleness
                    .0
                    .extend(found.map(|found| ((run.id, statement), found)));
            }
        });
        staleness
    }

    /// Adds the statements of a cell that is about to run.
    pub fn add_staleness_of(&self, run: &Run, staleness: &mut Staleness) {
        let left_out: Vec<_> = self
            .runs_with_own_sinks(&run.unit)
            .map(|it| it.id)
            .collect();
        let others = self.cells.iter().map(|cell| &cell.run);
        let missing_sink = (others.filter(|other| !left_out.contains(&other.id)))
            .find_map(|other| staleness.of_missing_sink(other));
        for index in 0..run.unit.inputs.len() {
            let found = staleness
                .inherited(run, index)
                .or(missing_sink.clone().filter(|_| run.unit.runs_sinks(index)));
            staleness
                .0
                .extend(found.map(|found| ((run.id, index), found)));
        }
    }
}

impl Staleness {
    pub fn of_binding(&self, binding: &Binding) -> Option<&Stale> {
        self.0.get(&(binding.run, binding.statement))
    }

    pub fn of_run(&self, run: &Run) -> Option<&Stale> {
        (0..run.unit.inputs.len()).find_map(|statement| self.0.get(&(run.id, statement)))
    }

    /// Why a fresh kernel might have a sink from this cell that the graph lacks.
    fn of_missing_sink(&self, run: &Run) -> Option<Stale> {
        let cell = &run.unit.parsed.source.cell;
        if run.is_incomplete && run.is_lasting() {
            return Some(stale(
                format!("a sink of {cell} may have been lost in a crash"),
                cell,
            ));
        }
        let might_write = |(index, inputs): &(usize, &Inputs)| {
            inputs.may_write() && !run.lasting_statements.contains(index)
        };
        let mut statements = run.unit.inputs.iter().enumerate().filter(might_write);
        statements
            .find_map(|(index, _)| self.0.get(&(run.id, index)))
            .cloned()
    }

    pub fn messages(&self) -> Vec<(StatementId, String)> {
        self.0
            .iter()
            .map(|(id, stale)| (*id, stale.message.clone()))
            .collect()
    }

    /// Staleness that comes with the values that the statement reads.
    fn inherited(&self, run: &Run, statement: usize) -> Option<Stale> {
        let in_cell = run.after[statement]
            .values()
            .find_map(|&it| self.0.get(&(run.id, it)));
        in_cell
            .cloned()
            .or_else(|| loads(run, statement).find_map(|load| self.of_load(load)))
    }

    pub fn of_load(&self, load: &super::Load) -> Option<Stale> {
        let Binding { name, cell, .. } = &*load.binding;
        let why = || format!("`{name}` cannot be cloned, and had been changed in place");
        load.altered
            .then(|| stale(why(), cell))
            .or_else(|| self.of_binding(&load.binding).cloned())
    }
}

fn loads(run: &Run, statement: usize) -> impl Iterator<Item = &super::Load> {
    run.unit.inputs[statement]
        .reads
        .values()
        .filter_map(|read| match read {
            Read::Load(load) => Some(&run.unit.loads[*load]),
            Read::Local(_) => None,
        })
}

/// What has changed among the things that the statement itself names.
fn own_cause(
    run: &Run,
    statement: usize,
    scope: &Scope,
    outdated: &[StatementId],
) -> Option<Stale> {
    let (inputs, cell) = (&run.unit.inputs[statement], &run.unit.parsed.source.cell);
    let changed = |name: &str, place: Option<&Arc<Label>>| match place {
        Some(place) => format!("`{name}` changed in {place} after {cell} used it"),
        None => format!("`{name}`, which {cell} used, is no longer defined before it"),
    };
    let item = inputs
        .items
        .iter()
        .find_map(|(key, then)| match scope.items.get(key) {
            Some(now) if now.hash == then.hash => None,
            now => Some(changed(key, now.map(|item| &item.source.cell))),
        });
    let new_item = || {
        let is_new_method = |item: &&Arc<Item>| match &item.kind {
            ItemKind::Member { owner, name } => {
                inputs.items.contains_key(owner)
                    && inputs.members.contains(name)
                    && !inputs.items.contains_key(&item.key)
            }
            _ => false,
        };
        let named = inputs
            .undefined
            .iter()
            .find_map(|name| scope.items.get(name));
        let item = named.or_else(|| scope.items.values().find(is_new_method))?;
        Some(changed(&item.key, Some(&item.source.cell)))
    };
    let variable = || {
        loads(run, statement).find_map(|load| match scope.variables.get(&load.binding.name) {
            Some(now) if Arc::ptr_eq(now, &load.binding) => None,
            now => Some(changed(
                &load.binding.name,
                now.map(|binding| &binding.cell),
            )),
        })
    };
    let new_variable = || {
        let names = run.unit.parsed.statements[statement].names.values.iter();
        let mut unread = names.filter(|name| !inputs.reads.contains_key(*name));
        let binding = unread.find_map(|name| scope.variables.get(name))?;
        Some(changed(&binding.name, Some(&binding.cell)))
    };
    let data = || match run.collectors.contains(&statement) {
        true if run.crashed => Some(format!("{cell} collected data before a crash")),
        _ if outdated.contains(&(run.id, statement)) => {
            Some(format!("the data that {cell} collected has since changed"))
        }
        _ => None,
    };
    let why = item
        .or_else(new_item)
        .or_else(variable)
        .or_else(new_variable)
        .or_else(data);
    why.map(|why| stale(why, cell))
}

/// Steps downstream follow a cell only once it has ended, so until then they are behind it.
fn reads_replaced(run: &Run, statement: usize, replacing: &Run) -> Option<Stale> {
    let (cell, running) = (
        &run.unit.parsed.source.cell,
        &replacing.unit.parsed.source.cell,
    );
    let mut bindings = loads(run, statement).map(|load| &load.binding);
    let mut items = run.unit.inputs[statement].items.values();
    let depends = bindings
        .any(|it| it.run == replacing.id && !matches!(it.kind, Kind::Pipeline(_)))
        || items.any(|item| Arc::ptr_eq(&item.source.cell, running));
    depends.then(|| Stale {
        message: format!("{cell} depends on this cell. Ask for the result in a cell of its own."),
        cell: cell.clone(),
    })
}
