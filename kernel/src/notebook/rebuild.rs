//! Chooses the statements of a cell that build its graph, and the saved values that they need.
//!
//! Nothing else runs again, so files are not written twice and nothing is printed twice.

use super::{Notebook, Read, Run, Unit};
use crate::compile::Rebuild;
use crate::syntax::{Form, Names};
use beamcell_wire as wire;
use std::collections::BTreeSet;

impl Notebook {
    /// The request that runs a part of the cell again, and the loads that are read from snapshots. The
    /// host has the values that it has not lost, and a worker only those that it has made.
    pub fn replay(&self, run: &Run, rebuild: &Rebuild, is_worker: bool) -> (wire::Run, Vec<usize>) {
        let unit = &run.unit;
        let store = |output: Read| {
            let binding = run.binding(unit.name_of(output));
            let binding = binding.filter(|_| rebuild.outputs.contains(&output));
            // Nothing is kept in slot zero.
            wire::Store {
                slot: binding.map_or(0, |it| it.slot),
                snapshot: false,
            }
        };
        let (mut loads, mut restore) = (self.wire_loads(unit), self.lost_loads(unit));
        if is_worker {
            let saved = |load: usize| unit.loads[load].binding.snapshot.clone();
            loads
                .iter_mut()
                .enumerate()
                .for_each(|(load, it)| it.saved = saved(load));
            restore = (0..loads.len())
                .filter(|&it| loads[it].saved.is_some())
                .collect();
        }
        for (position, load) in loads.iter_mut().enumerate() {
            let read = Read::Load(position);
            load.changed = run.definers.contains_key(&read).then(|| store(read));
            load.saved = load.saved.take().filter(|_| rebuild.reads(unit, read));
        }
        loads.extend(rebuild.snapshots.iter().map(|snapshot| wire::Load {
            slot: 0,
            name: snapshot.name.clone(),
            saved: snapshot.bytes.clone(),
            changed: None,
        }));
        let request = wire::Run {
            id: run.id,
            replacing: None,
            later: Vec::new(),
            rebuilding: true,
            seeds: run.seeds.clone(),
            stale: Vec::new(),
            lossy_types: self.lossy_types(unit),
            source_code: unit.source_code.clone(),
            stores: (0..unit.locals.len())
                .map(|it| store(Read::Local(it)))
                .collect(),
            snapshots: Vec::new(),
            shortcuts: unit.shortcuts(),
            loads,
        };
        (request, restore)
    }

    /// Also says whether that brings back every sink and pipeline of the cell.
    pub fn plan_rebuild(&self, run: &Run) -> (Rebuild, bool) {
        let mut rebuild = Rebuild {
            statements: Vec::new(),
            snapshots: Vec::new(),
            outputs: Default::default(),
            fixes: run.fixes.clone(),
        };
        if run.cannot_rebuild {
            return (rebuild, false);
        }
        // For each statement, the statements that have to run for it, or `None` if it cannot.
        let mut needs: Vec<Option<BTreeSet<usize>>> = Vec::new();
        for statement in 0..run.unit.inputs.len() {
            needs.push(self.needs(run, statement, &needs));
        }
        let mut chosen = BTreeSet::new();
        for (&output, &statement) in &run.definers {
            let binding = run.binding(run.unit.name_of(output));
            let is_last = !matches!(output, Read::Local(local) if !run.unit.locals[local].is_last);
            let is_wanted = binding.is_some_and(|it| {
                let may_hold_graph =
                    run.unit.inputs[statement].may_build && holds_graph(run, it.type_name());
                it.statement == statement
                    && it.type_name.is_ok()
                    && it.snapshot.is_none()
                    && (may_hold_graph || !it.mutable && is_harmless(&run.unit, statement))
            });
            if let Some(needed) = needs[statement].as_ref().filter(|_| is_last && is_wanted) {
                chosen.extend(needed);
                rebuild.outputs.insert(output);
            }
        }
        let mut is_whole = true;
        for (index, statement) in run.unit.parsed.statements.iter().enumerate() {
            let configures =
                statement.names.items.contains("ib") && statement.names.has_member("options");
            if run.lasting_statements.contains(&index) || configures {
                is_whole &= needs[index].is_some() || configures;
                chosen.extend(needs[index].iter().flatten());
            }
        }
        let is_used = |it: &&super::Snapshot| chosen.contains(&it.statement) && it.bytes.is_some();
        rebuild.snapshots = run.snapshots.iter().filter(is_used).cloned().collect();
        rebuild.statements = chosen.into_iter().collect();
        (rebuild, is_whole)
    }

    fn needs(
        &self,
        run: &Run,
        index: usize,
        earlier: &[Option<BTreeSet<usize>>],
    ) -> Option<BTreeSet<usize>> {
        let (statement, inputs) = (&run.unit.parsed.statements[index], &run.unit.inputs[index]);
        let configures = statement.names.items.contains("ib");
        if !inputs.may_build && !configures && !is_harmless(&run.unit, index) {
            return None;
        }
        let mut needed = BTreeSet::from([index]);
        for &read in inputs.reads.values() {
            let mut saved = run.snapshots.iter().filter(|it| it.bytes.is_some());
            if saved.any(|it| it.statement == index && it.read == read) {
                continue;
            }
            if let Read::Load(load) = read {
                let binding = &run.unit.loads[load].binding;
                (self.is_held(binding) || binding.snapshot.is_some()).then_some(())?;
            }
            if let Some(&definer) = run.after[index].get(&read) {
                needed.extend(earlier[definer].as_ref()?);
            }
        }
        Some(needed)
    }
}

pub(super) fn is_harmless(unit: &Unit, statement: usize) -> bool {
    let is_own_code = unit.inputs[statement]
        .items
        .values()
        .any(|item| item.is_function());
    match unit.parsed.statements[statement].form {
        Form::Chain(None) | Form::Closure(_) => true,
        Form::Construction => !is_own_code,
        _ => false,
    }
}

/// The names in the type, and in the notebook's types that it is made of.
pub(super) fn parts_of(run: &Run, type_name: &str) -> Names {
    let mut names = Names::in_text(type_name);
    let mut items: Vec<_> = run.unit.items.iter().map(|item| &item.0).collect();
    while let Some(found) = items.iter().position(|item| names.has_path(&item.key)) {
        names.add(&items.swap_remove(found).names);
    }
    names
}

/// Whether the type is, or is made of, a collection or a pipeline.
pub(super) fn holds_graph(run: &Run, type_name: &str) -> bool {
    parts_of(run, type_name).is_about_graph()
}
