//! Where in the notebook a cell runs.
//!
//! A cell keeps the place where it first ran. If it needs what only a later cell defines, it moves
//! to just after that cell, and the cells that depend on it move with it.

use super::Notebook;
use std::sync::Arc;

/// Positions of the other cells, in their new order.
#[derive(Clone)]
pub struct Order {
    pub before: Vec<usize>,
    pub after: Vec<usize>,
}

impl Order {
    /// `own` is the cell's position, if it has run before.
    pub fn unchanged(notebook: &Notebook, own: Option<usize>) -> Order {
        let count = notebook.cells.len();
        let own = own.unwrap_or(count);
        Order {
            before: (0..own).collect(),
            after: (own + 1..count).collect(),
        }
    }

    /// Moves the cell after `target`. Fails, and changes nothing, if `target` depends on the cell.
    pub fn move_after(&mut self, notebook: &Notebook, own: usize, target: usize) -> bool {
        let Some(place) = self.after.iter().position(|&index| index == target) else {
            return false;
        };
        let (mut passed, mut dependents) = (Vec::new(), vec![own]);
        for &index in &self.after[..=place] {
            let is_dependent = |label| {
                (dependents.iter()).any(|&it| Arc::ptr_eq(&notebook.cells[it].label, label))
            };
            match notebook.cells[index].run.unit.sources().any(is_dependent) {
                true => dependents.push(index),
                false => passed.push(index),
            }
        }
        if dependents.contains(&target) {
            return false;
        }
        self.before.extend(passed);
        self.after.splice(..=place, dependents.into_iter().skip(1));
        true
    }
}
