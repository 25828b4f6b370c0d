//! Where in the notebook a cell runs.
//!
//! A cell keeps the place where it first ran. If it needs what only a later cell defines, it moves
//! to just after that cell, and the cells that depend on it move with it.

use super::scope::{Items, is_attached};
use super::{Notebook, Run, Scope, Unit};
use crate::syntax::{Item, ItemKind, Parsed};
use std::sync::Arc;

/// Positions of the other cells, in their new order.
#[derive(Clone)]
pub struct Order {
    pub before: Vec<usize>,
    pub after: Vec<usize>,
}

impl Notebook {
    /// Resolves a cell's names, and gives what it sees. `own` is its position if it has run before.
    /// With `past_impls`, it moves after the later cells that bring traits or their `impl`s.
    pub fn resolve(
        &self,
        parsed: &Arc<Parsed>,
        own: Option<usize>,
        past_impls: bool,
    ) -> (Unit, Scope) {
        let mut order = Order::unchanged(self, own);
        if let Some(own) = own.filter(|_| past_impls) {
            for later in order.after.clone() {
                if self.cells[later]
                    .run
                    .unit
                    .parsed
                    .items
                    .iter()
                    .any(|item| brings_traits(item))
                {
                    order.move_after(self, own, later);
                }
            }
        }
        loop {
            let mut scope = self.scope_of(order.before.iter().copied());
            scope.add_items(&parsed.items);
            let mut unit = Unit::new(self, parsed, order.clone(), &scope);
            let mut moved = false;
            for (name, later) in self.later_definitions(&unit, &scope) {
                if own.is_some_and(|own| order.move_after(self, own, later)) {
                    moved = true;
                    break;
                }
                unit.cycles.push((name, self.cells[later].label.clone()));
            }
            if !moved {
                return (unit, scope);
            }
        }
    }

    /// The runs of the cells after the unit, up to the last that runs sinks. Their sinks are left to that
    /// cell. Any others are the unit's to run: front ends do not say where a cell stands, so the user may
    /// have put those above.
    pub fn runs_with_own_sinks(&self, unit: &Unit) -> impl Iterator<Item = &Run> {
        let runs_sinks = |unit: &Unit| (0..unit.inputs.len()).any(|it| unit.runs_sinks(it));
        let later = unit.order.after.iter().map(|&it| &self.cells[it].run);
        let later: Vec<&Run> = later.rev().skip_while(|it| !runs_sinks(&it.unit)).collect();
        later.into_iter()
    }

    /// The names that the unit needs and only later cells define, each with the first such cell.
    fn later_definitions(&self, unit: &Unit, scope: &Scope) -> Vec<(String, usize)> {
        let found: Items = unit
            .items
            .iter()
            .map(|(it, _)| (it.key.clone(), it.clone()))
            .collect();
        let statements = unit.parsed.statements.iter().zip(&unit.inputs);
        let unread = statements.flat_map(|(statement, inputs)| {
            statement
                .names
                .values
                .iter()
                .filter(|name| !inputs.reads.contains_key(*name))
        });
        let unread: Vec<&String> = unread.filter(|name| !found.contains_key(*name)).collect();
        let is_needed = |item: &&Arc<Item>| {
            let is_named = unread.contains(&&item.key) || unit.names.items.contains(&item.key);
            let in_items = unit
                .items
                .iter()
                .any(|it| it.0.names.values.contains(&item.key));
            let is_method = matches!(item.kind, ItemKind::Member { .. })
                && is_attached(item, &found, &unit.names);
            !scope.items.contains_key(&item.key) && (is_named || in_items || is_method)
        };
        let mut later = Vec::new();
        for &index in &unit.order.after {
            let run = &self.cells[index].run;
            let variables = run.bindings.iter().map(|binding| &binding.name);
            let items = run
                .unit
                .parsed
                .items
                .iter()
                .filter(is_needed)
                .map(|item| &item.key);
            let names = variables.filter(|name| unread.contains(name)).chain(items);
            later.extend(names.map(|name| (name.clone(), index)));
        }
        later
    }
}

fn brings_traits(item: &Item) -> bool {
    match &item.kind {
        ItemKind::Type { methods, .. } => !methods.is_empty(),
        kind => matches!(kind, ItemKind::TraitImpl { .. } | ItemKind::Use),
    }
}

impl Order {
    /// `own` is the cell's position, if it has run before.
    fn unchanged(notebook: &Notebook, own: Option<usize>) -> Order {
        let count = notebook.cells.len();
        let own = own.unwrap_or(count);
        Order {
            before: (0..own).collect(),
            after: (own + 1..count).collect(),
        }
    }

    /// Moves the cell after `target`. Fails, and changes nothing, if `target` depends on the cell.
    fn move_after(&mut self, notebook: &Notebook, own: usize, target: usize) -> bool {
        let Some(place) = self.after.iter().position(|&index| index == target) else {
            return false;
        };
        let (mut passed, mut dependents) = (Vec::new(), vec![own]);
        for &index in &self.after[..=place] {
            let is_dependent = |label| {
                (dependents.iter()).any(|&it| Arc::ptr_eq(&notebook.cells[it].label, label))
            };
            match notebook.cells[index].run.unit.sources().any(is_dependent) {
                true => dependents.push(index),
                false => passed.push(index),
            }
        }
        if dependents.contains(&target) {
            return false;
        }
        self.before.extend(passed);
        self.after.splice(..=place, dependents.into_iter().skip(1));
        true
    }
}
