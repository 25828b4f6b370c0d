//! What rustc's errors teach about a cell's variables.
//!
//! Generated code first assumes that every variable can be kept and every capture cloned.

use super::diagnostics::Diagnostic;
use super::source_map::{Role, SourceMap};
use crate::notebook::Read;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Default, PartialEq)]
pub struct Fixes {
    /// The loads that the cell moves.
    pub moved: HashSet<usize>,
    /// The locals that do not outlive the cell.
    pub unkept: HashMap<usize, Unkept>,
    /// The locals that borrow and were moved, so that there is nothing to release.
    pub released: HashSet<usize>,
    pub not_clonable: HashSet<Read>,
    pub no_snapshots: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unkept {
    Moved,
    Borrows,
    Closure,
}

impl Unkept {
    /// Completes "`name` of cell [1] …".
    pub fn explain(self) -> &'static str {
        match self {
            Unkept::Moved => "was moved in that cell; clone it there to keep it",
            Unkept::Borrows => {
                "borrows from another value, so it lasts only for that cell; \
                 keep an owned copy, with `to_owned()`, `cloned()` or `collect()`"
            }
            Unkept::Closure => {
                "is a closure that lasts only for that cell; to keep it, write `move` before it, \
                 and capture only values that are `Clone`, `Send` and `Sync`"
            }
        }
    }
}

impl Fixes {
    /// Says whether the errors led to any new fix.
    pub(super) fn learn(&mut self, errors: &[Diagnostic], map: &SourceMap, file: &str) -> bool {
        let before = self.clone();
        let mut still_borrowed = Vec::new();
        for error in errors {
            let is_move = ["E0381", "E0382"].contains(&error.code());
            for role in error.roles(map, file) {
                match role {
                    Role::Keep(_) | Role::PutBack(_)
                        if ["E0499", "E0502", "E0503", "E0505"].contains(&error.code()) =>
                    {
                        still_borrowed.push(role);
                    }
                    Role::PutBack(load) if is_move => drop(self.moved.insert(load)),
                    Role::Keep(local) if is_move => drop(self.unkept.insert(local, Unkept::Moved)),
                    Role::Keep(local) if error.is_about_lifetimes() => {
                        self.unkept.entry(local).or_insert(Unkept::Borrows);
                    }
                    Role::BoxClosure(local) => drop(self.unkept.insert(local, Unkept::Closure)),
                    Role::Release(local) => drop(self.released.insert(local)),
                    Role::Capture(read) if error.code() == "E0277" => {
                        self.not_clonable.insert(read);
                    }
                    Role::Snapshot(_) => self.no_snapshots = true,
                    _ => {}
                }
            }
        }
        // Such a variable is usually borrowed only by one that has just been found to borrow.
        for role in still_borrowed
            .into_iter()
            .filter(|_| *self == before)
            .collect::<Vec<_>>()
        {
            if let Role::Keep(local) = role {
                self.unkept.insert(local, Unkept::Moved);
            }
        }
        *self != before
    }
}
