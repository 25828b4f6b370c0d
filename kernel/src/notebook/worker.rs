//! Chooses what a runner's worker runs again: the statements that built a job's steps, and those that
//! made what they read and cannot be sent as data.

use super::rebuild::{holds_graph, is_harmless, parts_of};
use super::scope::is_shared;
use super::{Binding, Notebook, Read, Run, Snapshot};
use crate::compile::{Rebuild, tidy};
use crate::syntax::{Form, Item, Part};
use beamcell_wire::{RunId, WorkerWish};
use std::collections::{BTreeSet, HashMap, HashSet};

/// What later runs need of one.
#[derive(Default)]
struct Wanted {
    statements: BTreeSet<usize>,
    outputs: HashSet<Read>,
}

fn refuse<T>(name: &str, run: &Run, type_name: &str) -> Result<T, String> {
    let (cell, type_name) = (&run.unit.parsed.source.cell, tidy(type_name));
    let of_type = if type_name.is_empty() {
        type_name
    } else {
        format!(", a `{type_name}`,")
    };
    Err(format!(
        "`{name}` of {cell}{of_type} cannot travel to the workers. A value does if it is `Serialize` \
         and `Deserialize`, up to 16 MiB, and has no lock, atomic or skipped field. Make it in the \
         step that uses it, or use `Workers::Loopback`."
    ))
}

/// Whether a value of the type can differ from one that the same code makes, through no variable.
fn varies(run: &Run, type_name: &str) -> bool {
    let varies = |name: &String| {
        is_shared(name) || ["OnceLock", "OnceCell", "RandomState"].contains(&&**name)
    };
    let names = parts_of(run, type_name);
    names.paths().chain(&names.members).any(varies)
}

/// Whether running the statement again gives a variable of this type the value that it has. The type is
/// empty where it is not known.
fn can_make_again(run: &Run, statement: usize, type_name: &str) -> bool {
    let is_ours = type_name.starts_with("beamcell::") || holds_graph(run, type_name);
    let is_unknown =
        type_name.is_empty() && run.unit.parsed.statements[statement].form == Form::Construction;
    (is_ours || is_harmless(&run.unit, statement)) && !is_unknown && !varies(run, type_name)
}

/// A worker's copy would start anew, without what the notebook has put in it.
fn is_changing_static(run: &Run, item: &Item) -> bool {
    item.parts.iter().any(|part| {
        matches!(part, Part::Static { declaration, .. }
            if declaration.contains("static mut ") || varies(run, declaration))
    })
}

/// A worker's copy of a hash table is in another order, so its steps would get each other's closures.
fn check_order(run: &Run, statement: usize, snapshots: &[Snapshot]) -> Result<(), String> {
    for (name, &read) in &run.unit.inputs[statement].reads {
        let type_name = match read {
            Read::Load(load) => run.unit.loads[load].binding.type_name(),
            Read::Local(_) => snapshots
                .iter()
                .find(|it| it.read == read)
                .map_or("", |it| &it.type_name),
        };
        let names = parts_of(run, type_name);
        if ["HashMap", "HashSet"]
            .iter()
            .any(|it| names.has_path(it) || names.has_member(it))
        {
            return Err(format!(
                "{} builds steps in a loop, and `{name}` would be in another order on each worker; \
                 make it a `BTreeMap`, a `BTreeSet` or a `Vec`",
                run.unit.parsed.source.cell
            ));
        }
    }
    Ok(())
}

/// The local as the cell left it, which is how each statement saw it if it cannot change.
fn final_value(run: &Run, statement: usize, read: Read) -> Option<Snapshot> {
    let Read::Local(local) = read else {
        return None;
    };
    let local = Some(&run.unit.locals[local]).filter(|it| it.is_last && !it.mutable)?;
    let binding = run.binding(&local.name)?;
    Some(Snapshot {
        name: local.name.clone(),
        type_name: binding.type_name().into(),
        bytes: Some(binding.snapshot.clone()?),
        statement,
        read,
    })
}

impl Notebook {
    /// The runs to replay, in order. `running` is not yet committed, and has taken `snapshots` so far.
    pub fn plan_worker<'a>(
        &'a self,
        wish: &WorkerWish,
        running: &'a Run,
        snapshots: &[Snapshot],
    ) -> Result<Vec<(&'a Run, Rebuild)>, String> {
        let runs: Vec<&Run> = self
            .cells
            .iter()
            .map(|cell| &cell.run)
            .chain([running])
            .collect();
        let (mut wanted, mut plans) = (HashMap::<RunId, Wanted>::new(), Vec::new());
        for &(run, statement) in &wish.statements {
            wanted.entry(run).or_default().statements.insert(statement);
        }
        for &run in runs.iter().rev() {
            let Some(own) = wanted.remove(&run.id) else {
                continue;
            };
            let snapshots = if run.id == running.id {
                snapshots
            } else {
                &run.snapshots
            };
            let (rebuild, loads) = plan_run(run, own, snapshots)?;
            for &statement in &rebuild.statements {
                if wish.looping.contains(&(run.id, statement)) {
                    check_order(run, statement, snapshots)?;
                }
            }
            for binding in loads {
                let Some(maker) = runs.iter().find(|it| it.id == binding.run) else {
                    return Err(format!(
                        "`{}` is of a cell that has run again since",
                        binding.name
                    ));
                };
                if !can_make_again(maker, binding.statement, binding.type_name()) {
                    return refuse(&binding.name, maker, binding.type_name());
                }
                let is_it = |it: &(&Read, &usize)| {
                    *it.1 == binding.statement && maker.unit.name_of(*it.0) == binding.name
                };
                let of_maker = wanted.entry(maker.id).or_default();
                of_maker.statements.insert(binding.statement);
                of_maker
                    .outputs
                    .extend(maker.definers.iter().filter(is_it).map(|it| *it.0));
            }
            plans.insert(0, (run, rebuild));
        }
        match wanted.is_empty() {
            true => Ok(plans),
            false => {
                Err("a step is of a cell that failed or has run again since; use `%refresh`".into())
            }
        }
    }
}

/// Also gives the variables of earlier runs that have to be made again.
fn plan_run<'a>(
    run: &'a Run,
    wanted: Wanted,
    snapshots: &[Snapshot],
) -> Result<(Rebuild, Vec<&'a Binding>), String> {
    let Wanted {
        statements: mut pending,
        outputs,
    } = wanted;
    let (unit, mut loads) = (&run.unit, Vec::new());
    let mut rebuild = Rebuild {
        statements: Vec::new(),
        snapshots: Vec::new(),
        fixes: run.fixes.clone(),
        outputs,
    };
    while let Some(statement) = pending.pop_last() {
        let inputs = &unit.inputs[statement];
        if let Some(item) = inputs
            .items
            .values()
            .find(|item| is_changing_static(run, item))
        {
            return Err(format!(
                "`{}` of {} has a `static` that can change, and a worker's would start anew; capture \
                 a variable, count with a `Counter`, or use `Workers::Loopback`",
                item.key, item.source.cell
            ));
        }
        rebuild.statements.insert(0, statement);
        for (name, &read) in &inputs.reads {
            let taken = snapshots
                .iter()
                .find(|it| it.statement == statement && it.read == read);
            let saved = taken.filter(|it| it.bytes.is_some()).cloned();
            let saved = saved.or_else(|| final_value(run, statement, read));
            if let Read::Load(load) = read {
                loads.extend(Some(&*unit.loads[load].binding).filter(|it| it.snapshot.is_none()));
            }
            if let Some(saved) = saved {
                rebuild.snapshots.push(saved);
            } else if let Some(&definer) = run.after[statement].get(&read) {
                let known = snapshots
                    .iter()
                    .find(|it| it.read == read)
                    .map(|it| &*it.type_name);
                let bound = run.binding(name);
                let type_name = known.or(bound.map(|it| it.type_name())).unwrap_or_default();
                if !can_make_again(run, definer, type_name) {
                    return refuse(name, run, type_name);
                }
                pending.insert(definer);
            }
        }
    }
    Ok((rebuild, loads))
}
