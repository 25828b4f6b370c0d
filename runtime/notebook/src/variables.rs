//! The values of the notebook's variables. The kernel knows their names, types and order.

use beamcell::{AnyCollection, Pipeline, edits};
use beamcell_wire::{RunId, Slot, Sync};
use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) enum Value {
    Collection(AnyCollection),
    Other(Box<dyn Any>),
}

#[derive(Default)]
pub(crate) struct Variables {
    pub values: HashMap<Slot, Value>,
    /// The handle through which each run read each collection, by position among its loads.
    pub links: HashMap<(RunId, usize), AnyCollection>,
}

impl Variables {
    pub fn collection(&self, slot: Slot) -> Option<AnyCollection> {
        match self.values.get(&slot)? {
            Value::Collection(collection) => Some(*collection),
            Value::Other(_) => None,
        }
    }

    pub fn get<T: 'static>(&self, slot: Slot) -> Option<&T> {
        match self.values.get(&slot)? {
            Value::Other(value) => value.downcast_ref(),
            Value::Collection(_) => None,
        }
    }

    pub fn pipeline(&self, slot: Slot) -> Option<Pipeline> {
        self.get(slot).copied()
    }

    /// Follows edits and retires what the notebook no longer has. Says which links could follow.
    pub fn sync(&mut self, sync: Sync) -> Vec<bool> {
        let follow = |&(run, load, slot): &(RunId, usize, Slot)| {
            match (self.links.get(&(run, load)), self.collection(slot)) {
                (Some(&link), Some(target)) => edits::relink(link, target),
                // A run that was not rebuilt after a crash has no steps to follow.
                (link, _) => link.is_none(),
            }
        };
        let followed = sync.links.iter().map(follow).collect();
        let names = || sync.names.iter().cloned();
        edits::set_names(
            (names().filter_map(|(name, slot)| Some((name, self.collection(slot)?)))).collect(),
            (names().filter_map(|(name, slot)| Some((name, self.pipeline(slot)?)))).collect(),
        );
        let runs: HashSet<RunId> = sync.runs.into_iter().collect();
        let slots: HashSet<Slot> = sync.slots.into_iter().collect();
        self.links.retain(|(run, _), _| runs.contains(run));
        // Dropping runs users' code, whose panic is no reason to lose the other variables.
        for (_, value) in self.values.extract_if(|slot, _| !slots.contains(slot)) {
            let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
        }
        let _ = catch_unwind(|| edits::retain_runs(runs));
        followed
    }
}
