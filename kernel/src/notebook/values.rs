//! Where the host keeps the values that a run reads and makes, and what became of them.

use super::{Binding, Notebook, Read, Run, Scope, SlotState, Unit};
use crate::compile::{Built, Unkept, tidy};
use crate::syntax::Form;
use beamcell_wire::{self as wire, Finished, Kind, Slot, Store};
use std::collections::HashMap;
use std::sync::Arc;

impl Notebook {
    /// The loads whose values went with the host.
    pub fn lost_loads(&self, unit: &Unit) -> Vec<usize> {
        let is_lost = |&load: &usize| !self.is_held(&unit.loads[load].binding);
        (0..unit.loads.len()).filter(is_lost).collect()
    }

    pub(super) fn is_held(&self, binding: &Binding) -> bool {
        matches!(self.slots.get(&binding.slot), Some(SlotState::Held { .. }))
    }

    pub(super) fn wire_loads(&self, unit: &Unit) -> Vec<wire::Load> {
        let bindings = unit.loads.iter().map(|load| &load.binding);
        let load = |binding: &Arc<Binding>| wire::Load {
            slot: binding.slot,
            name: binding.name.clone(),
            saved: (!self.is_held(binding))
                .then(|| binding.snapshot.clone())
                .flatten(),
            changed: None,
        };
        bindings.map(load).collect()
    }

    /// The unit's loads, with a slot for each that it changes.
    pub fn loads(&mut self, unit: &Unit, built: &Built, scope: &Scope) -> Vec<wire::Load> {
        let mut loads = self.wire_loads(unit);
        let is_kept = |load: &&usize| !built.fixes.moved.contains(load);
        for &index in built.changed.iter().filter(is_kept) {
            let binding = &unit.loads[index].binding;
            loads[index].changed = Some(Store {
                slot: match binding.kind {
                    Kind::Unique => binding.slot,
                    _ => self.next_id(),
                },
                snapshot: scope.round_trips(binding.type_name()),
            });
        }
        loads
    }

    /// A slot for each of the unit's locals.
    pub fn stores(&mut self, unit: &Unit, built: &Built, scope: &Scope) -> Vec<Store> {
        let store = |local| Store {
            slot: self.next_id(),
            snapshot: built
                .local_types
                .get(&local)
                .is_some_and(|name| scope.round_trips(name)),
        };
        (0..unit.locals.len()).map(store).collect()
    }

    /// Notes what a run did to the values that it loaded. `restored` says which came from snapshots.
    pub fn note_effects(&mut self, unit: &Unit, restored: &[bool], finished: &Finished) {
        for (index, binding) in unit.loads.iter().map(|load| &load.binding).enumerate() {
            let version = match self.slots.get(&binding.slot) {
                Some(&SlotState::Held { version }) => version,
                _ if restored[index] => binding.version,
                _ => continue,
            };
            let state = if has_stored(finished, binding) {
                SlotState::Held {
                    version: version + 1,
                }
            } else if !finished.consumed.contains(&index) {
                SlotState::Held { version }
            } else if binding.snapshot.is_some() {
                SlotState::Lost
            } else {
                SlotState::MovedBy(unit.parsed.source.cell.clone())
            };
            self.slots.insert(binding.slot, state);
        }
    }

    /// Notes which of the variables of the cell at `position` a rebuild has brought back.
    pub fn note_rebuilt(&mut self, position: usize, finished: &Finished) {
        let bindings = self.cells[position].run.bindings.iter();
        let rebuilt = bindings.filter(|binding| has_stored(finished, binding));
        self.slots.extend(rebuilt.map(|it| {
            (
                it.slot,
                SlotState::Held {
                    version: it.version,
                },
            )
        }));
    }

    /// The variables that a successful run defines.
    pub fn bind(
        &mut self,
        run: &Run,
        built: &Built,
        scope: &Scope,
        outputs: &[(Read, Slot)],
        finished: &mut Finished,
    ) -> Vec<Arc<Binding>> {
        let mut stored: HashMap<_, _> = finished.stored.drain(..).collect();
        let mut bindings = Vec::new();
        for &(output, slot) in outputs {
            let (mutable, type_name) = match output {
                Read::Load(load) => (true, run.unit.loads[load].binding.type_name.clone()),
                Read::Local(local) if run.unit.locals[local].is_last => {
                    (run.unit.locals[local].mutable, type_of_local(built, local))
                }
                Read::Local(_) => continue,
            };
            let (type_name, value) = match stored.remove(&slot) {
                Some(value) => (type_name, value),
                None => (
                    type_name.and(Err("has no value: the cell returned early".into())),
                    Default::default(),
                ),
            };
            let statement = run.definers[&output];
            let is_closure = matches!(run.unit.parsed.statements[statement].form, Form::Closure(_));
            let state = self.slots.entry(slot);
            bindings.push(Arc::new(Binding {
                name: run.unit.name_of(output).to_owned(),
                cell: run.unit.parsed.source.cell.clone(),
                run: run.id,
                identity: run.identities[statement].filter(|_| is_closure && !mutable),
                statement,
                fingerprints: scope.fingerprints_in(type_name.as_deref().unwrap_or_default()),
                version: match state.or_insert(SlotState::Held { version: 0 }) {
                    SlotState::Held { version } => *version,
                    _ => 0,
                },
                kind: value.kind,
                snapshot: value.snapshot,
                mutable,
                type_name,
                slot,
            }));
        }
        bindings
    }
}

/// The variables that the request changes or binds, each with its slot.
pub fn outputs_of(request: &wire::Run) -> Vec<(Read, Slot)> {
    let loads = request.loads.iter().enumerate();
    let changed = loads.filter_map(|(index, it)| Some((Read::Load(index), it.changed?.slot)));
    let stores = request.stores.iter().enumerate();
    let bound = stores.map(|(index, it)| (Read::Local(index), it.slot));
    changed.chain(bound).collect()
}

fn has_stored(finished: &Finished, binding: &Binding) -> bool {
    finished.stored.iter().any(|it| it.0 == binding.slot)
}

/// The type, or why another cell cannot use the variable.
fn type_of_local(built: &Built, local: usize) -> Result<String, String> {
    let Some(type_name) = built.local_types.get(&local) else {
        let unkept = built.fixes.unkept.get(&local).unwrap_or(&Unkept::Moved);
        return Err(unkept.explain().into());
    };
    match ["{", "impl ", "__run"]
        .iter()
        .any(|mark| type_name.contains(mark))
    {
        false => Ok(type_name.to_owned()),
        true => Err(format!(
            "has the type `{}`, which other cells cannot name; \
             `collect()` it, or give it a `Box<dyn ..>` or `fn(..)` type",
            tidy(type_name.split(['@']).next().unwrap_or_default())
        )),
    }
}
