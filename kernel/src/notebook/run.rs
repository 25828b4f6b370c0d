//! One successful run of a cell, and the variables that it bound.

use super::{Read, Unit};
use crate::compile::Fixes;
use crate::syntax::{Form, ItemKind, Label, hash};
use beamcell_wire::{Kind, RunId, Slot};
use std::collections::HashMap;
use std::sync::Arc;

/// One definition of a variable. Changing a `mut` variable defines it anew.
pub struct Binding {
    pub name: String,
    pub cell: Arc<Label>,
    pub run: RunId,
    /// The last statement that bound it or may have changed it.
    pub statement: usize,
    pub mutable: bool,
    /// As rustc wrote it, or else why later cells cannot use the variable.
    pub type_name: Result<String, String>,
    /// The notebook's types and crates in its type.
    pub fingerprints: Vec<(String, u128)>,
    pub kind: Kind,
    pub slot: Slot,
    pub version: u64,
    /// The value, serialized, if it is plain data and not large.
    pub snapshot: Option<Vec<u8>>,
    /// For a closure, a hash of its code and of what it captures.
    pub identity: Option<u128>,
}

impl Binding {
    pub fn type_name(&self) -> &str {
        self.type_name.as_deref().unwrap_or_default()
    }

    /// Equal for bindings that hold the same.
    fn value_id(&self) -> String {
        match &self.snapshot {
            Some(bytes) => format!(
                " {} {}",
                self.type_name(),
                xxhash_rust::xxh3::xxh3_128(bytes)
            ),
            None => format!(" {} {}", self.slot, self.version),
        }
    }

    /// Whether two bindings of one type are known to hold the same.
    pub fn has_value_of(&self, other: &Binding) -> bool {
        match self.kind {
            Kind::Pipeline(_) => self.kind == other.kind,
            _ if self.identity.is_some() => self.identity == other.identity,
            _ => self.snapshot.is_some() && self.snapshot == other.snapshot,
        }
    }
}

/// A variable as it was just before a statement that may build graph.
#[derive(Clone)]
pub struct Snapshot {
    pub statement: usize,
    pub read: Read,
    pub name: String,
    pub type_name: String,
    pub bytes: Option<Vec<u8>>,
}

pub struct Run {
    pub id: RunId,
    /// The id of the cell's first run, which tells the cell from all others.
    first_id: RunId,
    /// The whole cell, magics included.
    pub code: String,
    /// Changes when the cell runs again unedited, which asks for its steps to be computed anew.
    epoch: u64,
    pub unit: Unit,
    pub fixes: Fixes,
    pub bindings: Vec<Arc<Binding>>,
    /// For each statement, the earlier ones that last bound or changed the variables that it reads.
    pub after: Vec<HashMap<Read, usize>>,
    /// For each variable that the cell binds or changes, the last statement to do so.
    pub definers: HashMap<Read, usize>,
    pub seeds: Vec<(u128, u128)>,
    /// For each statement, a hash of all that decides what it does, if that can be known.
    pub identities: Vec<Option<u128>>,
    pub snapshots: Vec<Snapshot>,
    /// The statements that took data out of a collection.
    pub collectors: Vec<usize>,
    /// The statements that made what counts without a variable: a pipeline, a sink or a watch.
    pub lasting_statements: Vec<usize>,
    /// Whether the host has died since it ran.
    pub crashed: bool,
    pub rebuild_is_due: bool,
    /// Whether a rebuild has failed, and is not to be tried again.
    pub cannot_rebuild: bool,
    /// Whether a sink or pipeline that it made may still be missing since the host died.
    pub is_incomplete: bool,
}

impl Run {
    pub fn new(id: RunId, code: &str, unit: Unit, previous: Option<&Run>) -> Run {
        Run {
            id,
            first_id: previous.map_or(id, |previous| previous.first_id),
            code: code.to_owned(),
            epoch: previous
                .filter(|it| it.code != code)
                .map_or(id, |edited| edited.epoch),
            unit,
            fixes: Fixes::default(),
            bindings: Vec::new(),
            after: Vec::new(),
            definers: HashMap::new(),
            seeds: Vec::new(),
            identities: Vec::new(),
            snapshots: Vec::new(),
            collectors: Vec::new(),
            lasting_statements: Vec::new(),
            crashed: false,
            rebuild_is_due: false,
            cannot_rebuild: false,
            is_incomplete: false,
        }
    }

    /// The variable of this name, as the run left it.
    pub fn binding(&self, name: &str) -> Option<&Arc<Binding>> {
        self.bindings.iter().rfind(|binding| binding.name == name)
    }

    pub fn is_lasting(&self) -> bool {
        !self.lasting_statements.is_empty()
    }

    /// Whether it leaves nothing for other cells.
    pub fn is_only_a_view(&self) -> bool {
        self.bindings.is_empty() && self.unit.parsed.items.is_empty() && !self.is_lasting()
    }

    /// Works out what each statement depends on within the cell. `changed` lists the loads that the
    /// cell changes. Any statement that can reach a variable that changes is taken to change it.
    pub fn link_statements(&mut self, changed: &[usize]) {
        let unit = &self.unit;
        // For each local that may borrow, the changing variables that it may be a way to.
        let mut aliases: HashMap<Read, Vec<Read>> = HashMap::new();
        for (index, inputs) in unit.inputs.iter().enumerate() {
            let named = || inputs.reads.values().copied();
            let reached: Vec<Read> = named()
                .chain(named().filter_map(|it| aliases.get(&it)).flatten().copied())
                .collect();
            self.after.push(
                reached
                    .iter()
                    .filter_map(|read| Some((*read, *self.definers.get(read)?)))
                    .collect(),
            );
            let changes = |read: &Read| match *read {
                Read::Load(load) => changed.contains(&load),
                Read::Local(local) => unit.locals[local].mutable,
            };
            let changing: Vec<Read> = reached.into_iter().filter(changes).collect();
            self.definers
                .extend(changing.iter().map(|&read| (read, index)));
            for (position, local) in unit
                .locals
                .iter()
                .enumerate()
                .filter(|it| it.1.statement == index)
            {
                self.definers.insert(Read::Local(position), index);
                if !local.is_last || self.fixes.unkept.contains_key(&position) {
                    aliases.insert(Read::Local(position), changing.clone());
                }
            }
        }
    }

    /// Gives each statement the seeds of its steps and pipelines.
    ///
    /// A statement that must build the same steps as it did in the cell's last run gets the same
    /// seed, and so finds their results in the cache.
    pub fn sow(&mut self) {
        let cell = self.first_id;
        let mut seen: HashMap<u128, u64> = HashMap::new();
        let mut unique = |value: u128| {
            let count = seen.entry(value).or_default();
            *count += 1;
            hash(&format!("{cell} {value} {count}"))
        };
        for (index, statement) in self.unit.parsed.statements.iter().enumerate() {
            let identity = self.identity(index);
            let steps = match identity {
                Some(identity) => format!("{identity} {}", self.epoch),
                None => format!("{} {index}", self.id),
            };
            let variable = statement.binds.first().map_or("", |bind| &bind.0);
            self.seeds
                .push((unique(hash(&steps)), unique(hash(variable))));
            self.identities.push(identity);
        }
    }

    fn identity(&self, index: usize) -> Option<u128> {
        let (statement, inputs) = (
            &self.unit.parsed.statements[index],
            &self.unit.inputs[index],
        );
        let type_of = |read: Read| match read {
            Read::Load(load) => Some(self.unit.loads[load].binding.type_name()),
            Read::Local(_) => {
                let mut snapshots = self.snapshots.iter();
                Some(
                    &*snapshots
                        .find(|it| it.statement == index && it.read == read)?
                        .type_name,
                )
            }
        };
        let handle_type = |read: Read| {
            type_of(read).filter(|it| {
                it.starts_with("beamcell::PCollection<") || *it == "beamcell::Pipeline"
            })
        };
        let root = match &statement.form {
            Form::Chain(Some(root)) => Some(*inputs.reads.get(root)?),
            Form::Chain(None) | Form::Closure(_) => None,
            _ => return None,
        };
        // The notebook's own methods could do anything, and so could a closure with a handle.
        let own_methods = inputs.items.values().any(
            |item| matches!(&item.kind, ItemKind::Type { methods, .. } if !methods.is_empty()),
        );
        let captures_handle = statement.move_closures.iter().any(|closure| {
            let reads = closure
                .captures
                .iter()
                .filter_map(|name| inputs.reads.get(name));
            reads.copied().any(|read| handle_type(read).is_some())
        });
        if own_methods || captures_handle || root.is_some_and(|root| handle_type(root).is_none()) {
            return None;
        }
        let hashes = inputs.items.values().map(|item| item.hash);
        let mut parts = format!("{} {:?}", statement.hash, hashes.collect::<Vec<_>>());
        for &read in inputs.reads.values() {
            // What a collection holds is in the lineage.
            parts += &match (handle_type(read), read) {
                (Some(type_name), _) => type_name.to_owned(),
                (None, Read::Load(load)) => {
                    let load = &self.unit.loads[load];
                    let is_fixed = !load.altered && !self.definers.contains_key(&read);
                    is_fixed.then(|| load.binding.value_id())?
                }
                (None, Read::Local(local)) => {
                    let local = &self.unit.locals[local];
                    let is_fixed = !local.mutable && !self.unit.inputs[local.statement].may_build;
                    let identity = self.identities[local.statement].filter(|_| is_fixed)?;
                    // A later statement may decide its type. A closure's has its place in it.
                    format!(
                        " {identity} {:?}",
                        type_of(read).filter(|it| !it.contains('{'))
                    )
                }
            };
        }
        Some(hash(&parts))
    }
}
