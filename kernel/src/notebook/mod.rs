//! The notebook as the kernel has seen it: each cell's last successful run, in order.
//!
//! A cell sees what the cells before it define. This module only decides; it does no I/O.

mod order;
mod rebuild;
mod run;
mod scope;
mod shortcuts;
mod stale;
mod unit;
mod values;
mod worker;

pub use run::{Binding, Run, Snapshot};
pub use scope::{Scope, module_of};
pub use stale::Staleness;
pub use unit::{Load, Read, Unit};
pub use values::outputs_of;

use crate::syntax::{Item, Label, parse_text};
use beamcell_wire::{Kind, RunId, Slot, Sync};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub struct Cell {
    /// The front end's id. A cell without one never runs again, except through `%refresh`.
    pub id: Option<String>,
    pub label: Arc<Label>,
    pub run: Run,
}

/// What the host holds for a variable.
#[derive(Clone)]
enum SlotState {
    /// The version counts changes in place, to a value that cannot be cloned.
    Held {
        version: u64,
    },
    MovedBy(Arc<Label>),
    /// The host died.
    Lost,
}

pub struct Notebook {
    pub cells: Vec<Cell>,
    slots: HashMap<Slot, SlotState>,
    /// What every cell sees: the prelude, and the crates added with `:dep`.
    base: Scope,
    last_id: u64,
}

const PRELUDE: &str = include_str!("../../../runtime/core/src/prelude.rs");

impl Notebook {
    pub fn new() -> Notebook {
        let imports = PRELUDE.lines().filter(|line| !line.starts_with("//!"));
        let text = imports.collect::<String>().replace("crate::", "beamcell::");
        let mut base = Scope::default();
        base.add_items(&parse_text(text).expect("the prelude is Rust").items);
        Notebook {
            cells: Vec::new(),
            slots: HashMap::new(),
            base,
            last_id: 0,
        }
    }

    /// A new id for a run or a slot.
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn set_crates(&mut self, crates: &[Arc<Item>]) {
        self.base.add_items(crates);
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.cells
            .iter()
            .position(|cell| cell.id.as_deref() == Some(id))
    }

    pub fn position(&self, label: &Arc<Label>) -> Option<usize> {
        self.cells
            .iter()
            .position(|cell| Arc::ptr_eq(&cell.label, label))
    }

    fn scope_of(&self, cells: impl IntoIterator<Item = usize>) -> Scope {
        let mut scope = self.base.clone();
        for run in cells.into_iter().map(|index| &self.cells[index].run) {
            scope.add_items(&run.unit.parsed.items);
            scope.add_variables(&run.bindings);
        }
        scope
    }

    /// What a new cell would see.
    pub fn scope(&self) -> Scope {
        self.scope_of(0..self.cells.len())
    }

    /// Calls `visit` with each cell's position and what it sees.
    fn walk(&self, mut visit: impl FnMut(usize, &Scope)) {
        let mut scope = self.base.clone();
        for (index, cell) in self.cells.iter().enumerate() {
            scope.add_items(&cell.run.unit.parsed.items);
            visit(index, &scope);
            scope.add_variables(&cell.run.bindings);
        }
    }

    /// Makes `cell` the last successful run of its cell, in the place that its unit was given.
    pub fn commit(&mut self, cell: Cell) {
        let order = cell.run.unit.order.clone();
        let mut old: Vec<Option<Cell>> = self.cells.drain(..).map(Some).collect();
        self.cells
            .extend(order.before.iter().filter_map(|&index| old[index].take()));
        self.cells.push(cell);
        self.cells
            .extend(order.after.iter().filter_map(|&index| old[index].take()));
        self.forget_shadowed();
    }

    /// Says whether any of the cells had run.
    pub fn delete(&mut self, ids: &[String]) -> bool {
        let count = self.cells.len();
        self.cells
            .retain(|cell| cell.id.as_ref().is_none_or(|id| !ids.contains(id)));
        self.cells.len() < count
    }

    /// Drops the cells without ids that nothing can reach any more, so that a console stays small.
    fn forget_shadowed(&mut self) {
        let end = self.scope();
        let variables = end.variables.values().map(|binding| &binding.cell);
        let items = end.items.values().map(|item| &item.source.cell);
        let mut needed: HashSet<*const Label> = variables.chain(items).map(Arc::as_ptr).collect();
        let mut may_be_read = false;
        for index in (0..self.cells.len()).rev() {
            let cell = &self.cells[index];
            may_be_read |= cell.id.is_some() && !cell.run.is_only_a_view();
            let reachable = cell.run.is_lasting() || needed.contains(&Arc::as_ptr(&cell.label));
            if cell.id.is_some() || reachable || may_be_read && !cell.run.is_only_a_view() {
                needed.extend(cell.run.unit.sources().map(Arc::as_ptr));
            } else {
                self.cells.remove(index);
            }
        }
    }

    /// Points each read at what its name now means, wherever that makes no difference or the steps
    /// downstream can follow. `send` tells the host, and says which links it could follow.
    pub fn sync<E>(&mut self, send: impl FnOnce(Sync) -> Result<Vec<bool>, E>) -> Result<(), E> {
        let (mut equal, mut follow) = (Vec::new(), Vec::new());
        self.walk(|cell, scope| {
            for (index, load) in self.cells[cell].run.unit.loads.iter().enumerate() {
                let old = &load.binding;
                let new = scope.variables.get(&old.name);
                match new.filter(|new| !Arc::ptr_eq(new, old) && new.type_name == old.type_name) {
                    Some(new) if new.kind == Kind::Collection => {
                        follow.push((cell, index, new.clone()))
                    }
                    Some(new) if new.has_value_of(old) => equal.push((cell, index, new.clone())),
                    _ => {}
                }
            }
        });
        let bindings = self.cells.iter().flat_map(|cell| &cell.run.bindings);
        let slots: HashSet<Slot> = bindings.map(|binding| binding.slot).collect();
        self.slots.retain(|slot, _| slots.contains(slot));
        let run_of = |cell: usize| -> RunId { self.cells[cell].run.id };
        let variables = self.scope().variables.into_iter();
        let followed = send(Sync {
            runs: (0..self.cells.len()).map(run_of).collect(),
            slots: slots.into_iter().collect(),
            names: variables
                .map(|(name, binding)| (name, binding.slot))
                .collect(),
            links: follow
                .iter()
                .map(|(cell, load, new)| (run_of(*cell), *load, new.slot))
                .collect(),
        })?;
        let followed = follow
            .into_iter()
            .zip(followed)
            .filter_map(|(link, ok)| ok.then_some(link));
        for (cell, load, new) in followed.chain(equal) {
            self.cells[cell].run.unit.loads[load].binding = new;
        }
        Ok(())
    }

    /// Notes that the host died, with every value and the graph.
    pub fn lose_values(&mut self) {
        for state in self.slots.values_mut() {
            if let SlotState::Held { .. } = state {
                *state = SlotState::Lost;
            }
        }
        for cell in &mut self.cells {
            cell.run.crashed = true;
            cell.run.rebuild_is_due = true;
            cell.run.is_incomplete = true;
        }
    }

    /// The types that must not be spilled, in any cell or in `unit`.
    pub fn lossy_types(&self, unit: &Unit) -> Vec<String> {
        let units = self.cells.iter().map(|cell| &cell.run.unit).chain([unit]);
        let types: HashSet<&String> = units.flat_map(|unit| &unit.lossy_types).collect();
        types.into_iter().cloned().collect()
    }

    pub fn is_lost(&self, binding: &Binding) -> bool {
        matches!(self.slots.get(&binding.slot), Some(SlotState::Lost))
    }

    /// Why the variable cannot be used in a cell that sees `scope`.
    pub fn problem(&self, binding: &Binding, scope: &Scope) -> Option<String> {
        let (name, cell) = (&binding.name, &binding.cell);
        if let Err(why) = &binding.type_name {
            return Some(format!("`{name}` of {cell} {why}"));
        }
        if let Some(changed) = scope.changed_type(binding) {
            let place = scope.items.get(changed).map(|item| &item.source.cell);
            let is_newer = place.is_some_and(|place| self.position(place) > self.position(cell));
            let cure = match is_newer {
                true => "Define it again in a new cell".into(),
                false => format!("Run {cell} again, or `%refresh`"),
            };
            return Some(format!(
                "`{name}` is stale, and was dropped: its type `{changed}` was redefined. {cure}."
            ));
        }
        match self.slots.get(&binding.slot) {
            Some(SlotState::MovedBy(mover)) => Some(format!(
                "`{name}` cannot be cloned, and {mover} moved it. Run {cell} again."
            )),
            Some(SlotState::Lost) if binding.snapshot.is_none() => Some(format!(
                "`{name}` was lost when the process that runs cells stopped. Run {cell} again."
            )),
            _ => None,
        }
    }
}
