//! A cell with its names resolved: all that is needed to compile it.

use super::order::Order;
use super::scope::{Items, is_attached};
use super::{Binding, Notebook, Scope, SlotState};
use crate::syntax::{Form, Item, ItemKind, Label, Names, Parsed};
use beamcell_wire::Kind;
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
    /// Why a name that a later cell defines was left unresolved.
    pub cycles: Vec<String>,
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
                let cell = &self.cells[later].label;
                unit.cycles.push(format!(
                    "`{name}` is defined by {cell}, which depends on this cell"
                ));
            }
            if !moved {
                return (unit, scope);
            }
        }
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

impl Unit {
    fn new(notebook: &Notebook, parsed: &Arc<Parsed>, order: Order, scope: &Scope) -> Unit {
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

    /// The cells whose variables or items it uses.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Label>> {
        let variables = self.loads.iter().map(|load| &load.binding.cell);
        let own = self.parsed.items.iter().flat_map(|item| item.names.paths());
        let in_own = own.filter_map(|name| self.items.iter().find(|it| it.0.key == *name));
        let in_statements = self.inputs.iter().flat_map(|inputs| inputs.items.values());
        let items = in_statements.chain(in_own.map(|it| &it.0));
        variables.chain(items.map(|item| &item.source.cell))
    }

    /// For a cell that only shows collections and graphs, or is a query: what to do, with no compile.
    pub fn shortcuts(&self) -> Option<Vec<beamcell_wire::Shortcut>> {
        if !self.parsed.items.is_empty() {
            return None;
        }
        let mut shortcuts = Vec::new();
        for (index, statement) in self.parsed.statements.iter().enumerate() {
            if let Form::Sql(sql) = &statement.form {
                shortcuts.push(beamcell_wire::Shortcut {
                    statement: index,
                    loads: (0..self.loads.len()).collect(),
                    n: None,
                    is_result: true,
                    sql: Some(sql.clone()),
                });
                continue;
            }
            let is_macro = statement.names.items.contains("show!");
            let (variables, n, draws) = match &statement.form {
                Form::Show { variables, n } => (&variables[..], *n, false),
                Form::ShowGraph(variable) => (std::slice::from_ref(variable), None, true),
                _ => return None,
            };
            let load = |name: &String| {
                let &Read::Load(load) = self.inputs[index].reads.get(name)? else {
                    return None;
                };
                match self.loads[load].binding.kind {
                    Kind::Collection if !draws => Some(load),
                    Kind::Pipeline(_) if !is_macro => Some(load),
                    _ => None,
                }
            };
            if self.inputs[index].items.contains_key("show!") {
                return None;
            }
            shortcuts.push(beamcell_wire::Shortcut {
                statement: index,
                loads: variables.iter().map(load).collect::<Option<_>>()?,
                n,
                is_result: !is_macro && !draws,
                sql: None,
            });
        }
        Some(shortcuts)
    }
}
