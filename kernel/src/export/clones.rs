//! Writes out the clones that a notebook makes unasked.
//!
//! The kernel asks rustc what is `Clone`. Here the notebook itself is the evidence: a variable that is
//! moved, and then used again, has to be. So only such a move gets a clone.

use super::cells::{Code, Notebook, Variable};
use super::moves::{Place, Start, Usage, Uses};
use crate::syntax::{ItemKind, Names, Statement};
use std::ops::Range;

/// Types whose methods take `self`.
const BUILDERS: &[&str] = &[
    "Kafka",
    "PubSub",
    "Runner",
    "TestStream",
    "Trigger",
    "Window",
];
/// So do these methods, and those whose names start with `into` or `unwrap`.
const CONSUMERS: &[&str] = &["expect", "lazy", "ok", "ok_or"];
/// After these, a chain that began with a collection is something else.
const EXITS: &[&str] = &[
    "apply",
    "metrics",
    "query",
    "run",
    "run_on",
    "run_recorded",
    "submit",
    "to_vec",
    "to_vec_with",
];
/// What these give holds a lock or a borrow.
const GUARDS: &[&str] = &["borrow", "borrow_mut", "lock", "read", "write"];

#[derive(PartialEq)]
enum Guess {
    /// A collection or a pipeline, which is `Copy`.
    Handle,
    Copy,
    Builder,
    Unknown,
}

impl Notebook {
    fn rust(&self, step: usize) -> Option<&(Statement, Uses)> {
        match &self.steps[step].code {
            Code::Rust(rust) => Some(rust),
            Code::Query(_) => None,
        }
    }

    fn guess(&self, variable: &Variable) -> Guess {
        let Some((_, uses)) = self.rust(variable.step) else {
            return Guess::Handle;
        };
        let Some((_, chain)) = &uses.value else {
            return Guess::Unknown;
        };
        let start = match &chain.start {
            Start::Scalar if chain.methods.is_empty() => Guess::Copy,
            Start::Call(name) if name == "Pipeline" => Guess::Handle,
            Start::Call(name) if BUILDERS.contains(&&**name) => Guess::Builder,
            Start::Variable(name) => (self.steps[variable.step].reads.get(name))
                .map_or(Guess::Unknown, |&it| self.guess(&self.variables[it])),
            _ => Guess::Unknown,
        };
        let is_exit = |it: &String| EXITS.contains(&&**it) || it.starts_with("as_");
        match start {
            Guess::Handle if chain.methods.iter().any(is_exit) => Guess::Unknown,
            Guess::Copy if !chain.methods.is_empty() => Guess::Unknown,
            same => same,
        }
    }

    fn readers(&self, variable: usize) -> impl Iterator<Item = usize> {
        let Variable { name, step, .. } = &self.variables[variable];
        (*step..self.steps.len())
            .filter(move |&it| self.steps[it].reads.get(name) == Some(&variable))
    }

    /// Whether the variable is needed besides its use in this part of the step.
    fn is_needed_again(&self, variable: usize, step: usize, part: &Range<usize>) -> bool {
        let Some((statement, uses)) = self.rust(step) else {
            return false;
        };
        let text = &self.cells[self.steps[step].cell].source.text;
        let start = uses.value.as_ref().map_or(statement.range.start, |it| it.0);
        let others = [
            start.min(part.start)..part.start,
            part.end..statement.range.end,
        ];
        let name = &self.variables[variable].name;
        !matches!(
            self.guess(&self.variables[variable]),
            Guess::Handle | Guess::Copy
        ) && (self.readers(variable).any(|it| it > step)
            || uses.repeated.iter().any(|it| it.contains(&part.start))
            || (others.into_iter()).any(|it| Names::in_text(&text[it]).words.contains(name)))
    }

    fn consumes(&self, variable: &Variable, place: &Place) -> bool {
        let Usage::Receiver(method) = &place.usage else {
            return true;
        };
        let is_own = self.items().any(|item| {
            matches!(&item.kind, ItemKind::Member { name, .. } if name == method)
                && ["(self", "(mut self"]
                    .iter()
                    .any(|it| item.text().contains(it))
        });
        is_own
            || self.guess(variable) == Guess::Builder && method != "clone"
            || CONSUMERS.contains(&&**method)
            || ["into", "unwrap"].iter().any(|it| method.starts_with(it))
    }

    /// The step's Rust, with its clones.
    pub fn with_clones(&self, step: usize, statement: &Statement, uses: &Uses) -> String {
        let (reads, cell) = (&self.steps[step].reads, self.steps[step].cell);
        let mut edits: Vec<(usize, String)> = Vec::new();
        for closure in &statement.move_closures {
            let captured = closure.captures.iter().filter_map(|name| reads.get(name));
            let needed = captured.filter(|&&it| self.is_needed_again(it, step, &closure.range));
            let clones: String = (needed.map(|&it| &self.variables[it]))
                .map(|Variable { name, mutable, .. }| {
                    let mutable = if *mutable { "mut " } else { "" };
                    format!("let {mutable}{name} = Clone::clone(&{name}); ")
                })
                .collect();
            if !clones.is_empty() {
                edits.push((closure.range.start, format!("{{ {clones}")));
                edits.push((closure.range.end, " }".into()));
            }
        }
        for place in uses
            .places
            .iter()
            .filter(|it| !uses.hidden.contains(&it.variable))
        {
            let Some(&number) = reads.get(&place.variable) else {
                continue;
            };
            let variable = &self.variables[number];
            let mut in_cell = (self.readers(number)).filter(|&it| self.steps[it].cell == cell);
            let is_assigned = |it| {
                self.rust(it)
                    .is_some_and(|it| it.1.assigned.contains(&variable.name))
            };
            if self.steps[variable.step].cell < cell
                && self.consumes(variable, place)
                && self.is_moved_too_soon(number, step, place)
                && !in_cell.any(is_assigned)
            {
                edits.push(match place.usage {
                    Usage::Shorthand => (place.range.end, format!(": {}.clone()", variable.name)),
                    _ => (place.range.end, ".clone()".into()),
                });
            }
        }
        edits.sort_by_key(|edit| edit.0);
        let text = &self.cells[cell].source.text;
        let (mut code, mut done) = (String::new(), statement.range.start);
        for (at, insertion) in edits {
            code.extend([&text[done..at], &insertion]);
            done = at;
        }
        code + &text[done..statement.range.end]
    }

    /// A cell's moves leave the notebook's variable to later cells. A closure is even `Copy` there.
    fn is_moved_too_soon(&self, number: usize, step: usize, place: &Place) -> bool {
        let variable = &self.variables[number];
        let is_closure = (self.rust(variable.step))
            .is_some_and(|it| matches!(it.0.form, crate::syntax::Form::Closure(_)));
        let cell = self.steps[step].cell;
        (is_closure && !variable.mutable
            || self.readers(number).any(|it| self.steps[it].cell > cell))
            && self.is_needed_again(number, step, &place.range)
    }

    /// The locks and borrows that the cell's end releases.
    pub fn guards(&self, cell: usize) -> impl Iterator<Item = &str> {
        let is_guard = move |(number, variable): &(usize, &Variable)| {
            let Some((statement, uses)) = self.rust(variable.step) else {
                return false;
            };
            let text = &self.cells[self.steps[variable.step].cell].source.text;
            let methods = uses.value.iter().flat_map(|it| &it.1.methods);
            let mut methods = methods.filter(|it| !["unwrap", "expect"].contains(&it.as_str()));
            let is_last_use = |step: usize| {
                let places = self.rust(step).into_iter().flat_map(|it| &it.1.places);
                let mut moved = places.filter(|it| matches!(it.usage, Usage::Value));
                self.steps[step].cell > cell
                    || moved.any(|it| text[it.range.clone()] == variable.name)
            };
            self.steps[variable.step].cell == cell
                && methods.next_back().is_some_and(|it| {
                    GUARDS.contains(&&**it)
                        && text[statement.range.clone()].contains(&format!(".{it}()"))
                })
                && !self.readers(*number).any(is_last_use)
                && !(self.variables[number + 1..].iter())
                    .any(|it| it.name == variable.name && self.steps[it.step].cell == cell)
        };
        let all = self.variables.iter().enumerate().rev();
        all.filter(is_guard).map(|it| &*it.1.name)
    }
}
