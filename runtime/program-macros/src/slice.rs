//! Works out what each of `main`'s statements is to a worker.
//!
//! A macro sees no types, so this goes by names. A variable holds graph if it comes from a `Pipeline`
//! without data being taken out on the way. Every other variable is a value, which is carried. Where that
//! guess leaves a worker short of a step, the driver finds out before the launch.

use crate::effects::{Effects, shown};
use beamcell_names::{Finder, Names};
use std::collections::HashMap;
use std::ops::Range;
use syn::Stmt;

/// As `beamcell_program::replay::Role` has them.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Role {
    Graph,
    Launch,
    Value,
    Never,
}

pub struct Statement<'a> {
    pub node: &'a Stmt,
    pub names: Names,
    effects: Effects,
    pub role: Role,
    /// The variables that it reads, by number.
    pub reads: Vec<usize>,
    pub binds: Range<usize>,
    /// The slots that it gets values from.
    pub slots: Vec<usize>,
}

impl Statement<'_> {
    pub fn only_prints(&self) -> bool {
        self.effects.only_prints
    }
}

pub struct Variable {
    pub name: String,
    mutable: bool,
    statement: usize,
    pub holds_graph: bool,
    /// Whether it began as a value, and was then changed by a statement that builds graph.
    is_adopted: bool,
}

/// The place of one variable's value, as it was at one time.
pub struct Slot {
    pub variable: usize,
    /// The statement before which the driver fills it.
    pub before: usize,
    /// The statement that would give the same value if it ran again.
    pub source: Option<usize>,
}

pub struct Slice<'a> {
    pub statements: Vec<Statement<'a>>,
    pub variables: Vec<Variable>,
    pub slots: Vec<Slot>,
}

impl<'a> Slice<'a> {
    /// `builders` are the items outside `main` that make or hold graph.
    pub fn of(nodes: &'a [Stmt], builders: &[String], has_worker: bool) -> Slice<'a> {
        let mut slice = Slice::resolve(nodes);
        if has_worker {
            while slice.give_roles(builders) {}
            (0..nodes.len()).rev().for_each(|it| slice.give_slots(it));
        }
        slice
    }

    fn resolve(nodes: &'a [Stmt]) -> Slice<'a> {
        let (mut statements, mut variables) = (Vec::new(), Vec::new());
        let mut visible: HashMap<String, usize> = HashMap::new();
        for (statement, node) in nodes.iter().enumerate() {
            let Finder { names, bound, .. } = Finder::of_statement(node);
            let named = names.values.union(&names.words);
            let reads = named.filter_map(|it| visible.get(it).copied()).collect();
            let first = variables.len();
            for (name, mutable) in bound {
                visible.insert(name.clone(), variables.len());
                variables.push(Variable {
                    name,
                    mutable,
                    statement,
                    holds_graph: false,
                    is_adopted: false,
                });
            }
            statements.push(Statement {
                node,
                names,
                effects: Effects::of(node),
                role: Role::Never,
                reads,
                binds: first..variables.len(),
                slots: Vec::new(),
            });
        }
        Slice {
            statements,
            variables,
            slots: Vec::new(),
        }
    }

    /// Says whether a variable was adopted, which calls for another pass.
    fn give_roles(&mut self, builders: &[String]) -> bool {
        let variables = &mut self.variables;
        for statement in &mut self.statements {
            let (names, effects) = (&statement.names, &statement.effects);
            let is_builder = |name: &String| builders.contains(name) || name == "Pipeline";
            let held = statement.reads.iter().map(|&it| &variables[it]);
            let held: Vec<&String> = held
                .filter(|it| it.holds_graph)
                .map(|it| &it.name)
                .collect();
            let is_graphs = |name: &String| held.contains(&name) || is_builder(name);
            let has_graph = names.is_about_graph()
                || names.has_member("sql") && names.has_member("query")
                || names.paths().any(is_graphs);
            // As in `p.create(other.to_vec()?)`, a collection may be made of what was taken.
            let is_collection = effects.root.as_ref().is_some_and(is_graphs);
            let only_takes = effects.ends_in_run || effects.takes && !is_collection;
            let is_adopted = variables[statement.binds.clone()]
                .iter()
                .any(|it| it.is_adopted);
            statement.role = match statement.node {
                Stmt::Item(_) => Role::Never,
                _ if is_adopted => Role::Graph,
                _ if has_graph && only_takes => Role::Launch,
                _ if has_graph && !effects.only_prints => Role::Graph,
                _ => Role::Never,
            };
            for variable in &mut variables[statement.binds.clone()] {
                variable.holds_graph = statement.role == Role::Graph;
            }
            for &read in statement
                .reads
                .iter()
                .filter(|_| statement.role == Role::Graph)
            {
                let variable = &mut variables[read];
                let is_changed = variable.mutable && effects.changes.contains(&variable.name);
                if is_changed && !variable.holds_graph {
                    variable.is_adopted = true;
                    return true;
                }
            }
        }
        false
    }

    /// Later statements come first, since they decide whether a worker may need this one.
    fn give_slots(&mut self, reader: usize) {
        if self.statements[reader].role == Role::Never {
            return;
        }
        for variable in self.statements[reader].reads.clone() {
            let Some(slot) = self.slot_for(variable, reader) else {
                continue;
            };
            if let Some(source) = slot.source {
                self.statements[source].role = Role::Value;
            }
            let is_same = |it: &Slot| (it.variable, it.before) == (variable, slot.before);
            let number = self.slots.iter().position(is_same).unwrap_or_else(|| {
                self.slots.push(slot);
                self.slots.len() - 1
            });
            self.statements[reader].slots.push(number);
        }
    }

    fn slot_for(&self, number: usize, reader: usize) -> Option<Slot> {
        let variable = &self.variables[number];
        let origin = &self.statements[variable.statement];
        let has_value = matches!(origin.node, Stmt::Local(it) if it.init.is_some());
        let slot = |before, source| Slot {
            variable: number,
            before,
            source,
        };
        if variable.holds_graph {
            return (variable.is_adopted && has_value).then(|| slot(reader, None));
        }
        let between = self.statements[variable.statement + 1..reader].iter();
        let mut others = between.filter(|it| {
            let only_looks =
                it.effects.only_prints || shown(it.node).is_some() && !variable.mutable;
            it.reads.contains(&number) && it.role != Role::Graph && !only_looks
        });
        let is_untouched = others.clone().next().is_none() && !variable.mutable;
        // A statement that binds nothing is there for its effect, which may be behind a `Mutex`.
        let may_have_changed = others.any(|it| variable.mutable || it.binds.is_empty());
        let can_repeat = has_value && origin.role != Role::Launch && !may_have_changed;
        let before = match is_untouched {
            true => variable.statement + 1,
            false => reader,
        };
        Some(slot(before, can_repeat.then_some(variable.statement)))
    }

    /// Whether a worker may read the variable in more than one statement.
    pub fn is_shared(&self, variable: usize) -> bool {
        let slots = self.statements.iter().flat_map(|it| &it.slots);
        let made_again = |slot: &Slot| slot.variable == variable && slot.source.is_some();
        slots.filter(|&&it| made_again(&self.slots[it])).count() > 1
    }
}
