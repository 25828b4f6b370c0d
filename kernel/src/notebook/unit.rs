//! A cell with its names resolved: all that is needed to compile it.

use super::order::Order;
use super::scope::Items;
use super::{Binding, Notebook, Scope, SlotState};
use crate::syntax::{Item, ItemKind, Label, Names, Parsed};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone)]
pub struct Unit {
    pub parsed: Arc<Parsed>,
    pub order: Order,
    /// The items to compile, each with its fingerprint. The notebook's others are left out.
    pub items: Vec<(Arc<Item>, u128)>,
    /// Every name in the statements, in those items and in the types of the loads.
    pub names: Names,
    /// The variables of earlier cells that it reads.
    pub loads: Vec<Load>,
    /// The variables that it binds, in order.
    pub locals: Vec<Local>,
    /// One for each statement.
    pub inputs: Vec<Inputs>,
    /// The names that were left unresolved since the later cell that defines each depends on this one.
    pub cycles: Vec<(String, Arc<Label>)>,
    pub lossy_types: Vec<String>,
    pub source_code: Vec<(String, u128)>,
}

#[derive(Clone)]
pub struct Load {
    pub binding: Arc<Binding>,
    /// Whether the value had been changed in place, by this cell or a later one, when it was read.
    pub altered: bool,
}

#[derive(Clone)]
pub struct Local {
    pub name: String,
    pub statement: usize,
    pub mutable: bool,
    /// Whether no later statement binds the name again.
    pub is_last: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Read {
    Load(usize),
    Local(usize),
}

#[derive(Clone)]
pub struct Inputs {
    pub reads: BTreeMap<String, Read>,
    /// The items that it depends on.
    pub items: Items,
    /// The names in them that no cell defines, such as `String`.
    pub undefined: Vec<String>,
    /// The methods that it and they name.
    pub members: BTreeSet<String>,
    /// Whether it has a collection or a pipeline to hand, and so may add to the graph.
    pub may_build: bool,
}

impl Inputs {
    /// Whether the statement may add a sink.
    pub fn may_write(&self) -> bool {
        self.may_build && self.members.iter().any(|name| name.starts_with("write_"))
    }
}

impl Unit {
    pub(super) fn new(
        notebook: &Notebook,
        parsed: &Arc<Parsed>,
        order: Order,
        scope: &Scope,
    ) -> Unit {
        let mut unit = Unit {
            parsed: parsed.clone(),
            order,
            items: Vec::new(),
            names: Names::default(),
            loads: Vec::new(),
            locals: Vec::new(),
            inputs: Vec::new(),
            cycles: Vec::new(),
            lossy_types: scope.lossy_types(),
            source_code: scope.source_code(),
        };
        let mut visible: BTreeMap<&str, Read> = BTreeMap::new();
        for (index, statement) in parsed.statements.iter().enumerate() {
            let (mut names, mut reads, mut may_build) =
                (statement.names.clone(), BTreeMap::new(), false);
            for name in statement.names.values.iter().chain(&statement.names.words) {
                let is_meant = |binding: &&Arc<Binding>| {
                    statement.names.values.contains(name)
                        || notebook.problem(binding, scope).is_none()
                };
                let read = match (
                    visible.get(&**name),
                    scope.variables.get(name).filter(is_meant),
                ) {
                    (Some(&read), _) => read,
                    (None, Some(binding)) => unit.add_load(notebook, binding),
                    (None, None) => continue,
                };
                visible.insert(name, read);
                reads.insert(name.clone(), read);
                names.values.remove(name);
                // The variable's type decides which `impl`s the statement may call.
                match read {
                    Read::Load(load) => {
                        let binding = &unit.loads[load].binding;
                        names
                            .items
                            .extend(binding.fingerprints.iter().map(|part| part.0.clone()));
                        may_build |= Names::in_text(binding.type_name()).is_about_graph();
                    }
                    Read::Local(local) => {
                        let made = &unit.inputs[unit.locals[local].statement];
                        let is_type = |it: &&Arc<Item>| matches!(it.kind, ItemKind::Type { .. });
                        names
                            .items
                            .extend(made.items.values().filter(is_type).map(|it| it.key.clone()));
                        may_build |= made.may_build;
                    }
                }
            }
            let (items, all) = scope.dependencies(&names);
            let undefined = all.values.iter().chain(&all.items);
            unit.inputs.push(Inputs {
                undefined: undefined
                    .filter(|name| !items.contains_key(*name))
                    .cloned()
                    .collect(),
                may_build: may_build || all.is_about_graph(),
                members: all.members,
                reads,
                items,
            });
            unit.names.add(&names);
            for (name, mutable) in &statement.binds {
                if let Some(Read::Local(hidden)) =
                    visible.insert(name, Read::Local(unit.locals.len()))
                {
                    unit.locals[hidden].is_last = false;
                }
                unit.locals.push(Local {
                    name: name.clone(),
                    statement: index,
                    mutable: *mutable,
                    is_last: true,
                });
            }
        }

        let mut roots = unit.names.clone();
        roots
            .items
            .extend(parsed.items.iter().map(|item| item.key.clone()));
        unit.names = scope.dependencies(&roots).1;
        let imports = scope
            .items
            .values()
            .filter(|item| item.kind == ItemKind::Use);
        roots.items.extend(imports.map(|item| item.key.clone()));
        let items = scope.dependencies(&roots).0.into_values();
        // A key that the cell defines twice is compiled twice, for the compiler to point out.
        let replaced = parsed.items.iter().filter(|item| {
            item.kind != ItemKind::Use && !Arc::ptr_eq(item, &scope.items[&item.key])
        });
        let with_fingerprint = |item: Arc<Item>| (item.clone(), scope.fingerprint(&item));
        unit.items = items
            .chain(replaced.cloned())
            .map(with_fingerprint)
            .collect();
        unit
    }

    fn add_load(&mut self, notebook: &Notebook, binding: &Arc<Binding>) -> Read {
        let state = notebook.slots.get(&binding.slot);
        self.loads.push(Load {
            binding: binding.clone(),
            altered: matches!(state, Some(SlotState::Held { version }) if *version != binding.version),
        });
        Read::Load(self.loads.len() - 1)
    }

    pub fn name_of(&self, read: Read) -> &str {
        match read {
            Read::Load(load) => &self.loads[load].binding.name,
            Read::Local(local) => &self.locals[local].name,
        }
    }

    /// Whether the statement seems to run a pipeline's sinks.
    pub fn runs_sinks(&self, statement: usize) -> bool {
        let members = &self.parsed.statements[statement].names.members;
        let runs = ["run", "run_on", "run_recorded", "submit"];
        self.inputs[statement].may_build && runs.iter().any(|&it| members.contains(it))
    }

    /// The cells whose variables or items it uses.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Label>> {
        let variables = self.loads.iter().map(|load| &load.binding.cell);
        let own = self.parsed.items.iter().flat_map(|item| item.names.paths());
        let in_own = own.filter_map(|name| self.items.iter().find(|it| it.0.key == *name));
        let in_statements = self.inputs.iter().flat_map(|inputs| inputs.items.values());
        let items = in_statements.chain(in_own.map(|it| &it.0));
        variables.chain(items.map(|item| &item.source.cell))
    }

    /// Whether it needs polars. Naming that library makes rustc read all of its crates.
    pub fn needs_frames(&self) -> bool {
        let is_polars = |text: &str| text.contains("polars");
        self.collects()
            || self.names.has_path("polars")
            || self
                .loads
                .iter()
                .any(|load| is_polars(load.binding.type_name()))
            || self
                .items
                .iter()
                .any(|(item, _)| item.names.has_path("polars"))
    }

    /// Whether it uses Beamcell's `collect!`.
    pub fn collects(&self) -> bool {
        let is_own = self.items.iter().any(|(item, _)| item.key == "collect!");
        !is_own && self.names.collects()
    }
}
