//! Checks that a program, which has one definition of each name, means what the notebook does.

use super::cells::{Notebook, Step};
use crate::syntax::{Item, ItemKind};
use anyhow::{Result, bail, ensure};

pub fn check(notebook: &Notebook) -> Result<()> {
    ensure!(
        !notebook.defines("main"),
        "the notebook defines `main`, which is the program's; give it another name"
    );
    notebook.steps.iter().try_for_each(|step| {
        check_definitions(notebook, step)?;
        check_variables(notebook, step)
    })
}

fn is_same(then: &Item, last: &Item) -> bool {
    // `Window` of the prelude, and the same imported by hand.
    let is_beamcells = |it: &Item| it.kind == ItemKind::Use && it.names.has_path("beamcell");
    then.hash == last.hash || is_beamcells(then) && is_beamcells(last)
}

/// A definition that is replaced before anything uses it can simply go.
fn check_definitions(notebook: &Notebook, step: &Step) -> Result<()> {
    let cell = &notebook.cells[step.cell];
    let user = &cell.source.cell;
    let (items, names) = cell.scope.dependencies(&step.names);
    for (key, then) in &items {
        match notebook.scope.items.get(key) {
            Some(last) if !is_same(then, last) => bail!(
                "{user} uses `{key}`, which {} then defines anew. A program has one `{key}`: \
                 rename one of the two, or delete the earlier one",
                last.source.cell
            ),
            // An `impl` goes with its type, whose turn comes too.
            _ => {}
        }
    }
    let outside = names.values.iter().chain(&names.items);
    let is_macro = |name: &String| names.items.contains(&format!("{name}!"));
    for name in outside.filter(|name| !items.contains_key(*name) && !is_macro(name)) {
        let later = notebook.scope.items.get(name);
        // An import of the standard library's own may only spell out what the name already meant.
        let is_standard = |it: &Item| it.kind == ItemKind::Use && it.names.has_path("std");
        let is_generic = name.len() == 1 && names.items.contains(name);
        if let Some(later) = later.filter(|it| !is_standard(it) && !is_generic) {
            bail!(
                "{user} uses `{name}` before {} defines it. In a program it would mean that \
                 definition: move it up, or rename it",
                later.source.cell
            );
        }
    }
    Ok(())
}

/// In `main`, a variable hides an item of its name for good.
fn check_variables(notebook: &Notebook, step: &Step) -> Result<()> {
    let cell = &notebook.cells[step.cell];
    let earlier = notebook.variables.iter();
    for variable in earlier.filter(|it| notebook.steps[it.step].cell < step.cell) {
        let name = &variable.name;
        if let Some(item) =
            (cell.scope.items.get(name)).filter(|_| step.names.values.contains(name))
        {
            let first = &notebook.cells[notebook.steps[variable.step].cell];
            bail!(
                "`{name}` is a variable in {}, and {} defines it anew as an item. Rename one of them",
                first.source.cell,
                item.source.cell
            );
        }
    }
    Ok(())
}
