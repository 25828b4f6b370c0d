//! Writes the crate for one cell: the items that it needs, and a function with its statements.

use super::fixes::{Fixes, Unkept};
use super::source_map::{Role, SourceMap};
use crate::notebook::{Read, Snapshot, Unit, module_of};
use crate::syntax::{Form, Item, ItemKind, Part, Statement};
use beamcell_wire::{ENTRY, Kind, RunId};
use std::collections::HashSet;

pub struct Program<'a> {
    pub run: RunId,
    pub unit: &'a Unit,
    /// The loads whose values have to be read back from their snapshots.
    pub restore: &'a [usize],
    pub rebuild: Option<&'a Rebuild>,
}

/// The part of a cell that builds its graph again.
pub struct Rebuild {
    pub statements: Vec<usize>,
    /// The variables to set from the run's snapshots. They are loads too, after the unit's own.
    pub snapshots: Vec<Snapshot>,
    /// The variables to store.
    pub outputs: HashSet<Read>,
    pub fixes: Fixes,
}

impl Rebuild {
    pub fn reads(&self, unit: &Unit, read: Read) -> bool {
        self.statements
            .iter()
            .any(|&it| unit.inputs[it].reads.values().any(|&other| other == read))
    }
}

pub(super) struct Generated {
    pub map: SourceMap,
    pub snapshots: Vec<Snapshot>,
    pub defined_statics: Vec<String>,
}

struct Writer<'a> {
    program: &'a Program<'a>,
    unit: &'a Unit,
    fixes: &'a Fixes,
    loaded_statics: &'a HashSet<String>,
    out: Generated,
}

const NOTEBOOK: &str = "::beamcell_notebook";
const BOX: &str = "::std::boxed::Box";

pub(super) fn generate(
    program: &Program<'_>,
    fixes: &Fixes,
    statics: &HashSet<String>,
) -> Generated {
    let mut writer = Writer {
        program,
        unit: program.unit,
        fixes,
        loaded_statics: statics,
        out: Generated {
            map: SourceMap::default(),
            snapshots: Vec::new(),
            defined_statics: Vec::new(),
        },
    };
    writer.items();
    writer.function();
    writer.out
}

impl Writer<'_> {
    fn glue(&mut self, text: &str) {
        self.out.map.glue(text);
    }

    fn items(&mut self) {
        if self.unit.needs_frames() {
            self.glue("use beamcell_frames::ReadFrame as _;\n");
        }
        if self.unit.collects() {
            self.glue("use beamcell_frames::{Collect as _, collect};\n");
        }
        // A macro has to stand before its uses.
        let (macros, others): (Vec<_>, Vec<_>) = self
            .unit
            .items
            .iter()
            .partition(|(item, _)| item.kind == ItemKind::Macro);
        for (item, fingerprint) in macros.into_iter().chain(others) {
            if let ItemKind::Type { .. } = item.kind {
                let module = module_of(*fingerprint);
                self.glue(&format!("mod {module} {{ use super::*;\n"));
                self.item(item, *fingerprint);
                let import = format!("\n}} use {module}::{};", item.key);
                self.out.map.stand_in(&item.source, item.start(), &import);
            } else {
                self.item(item, *fingerprint);
            }
            self.glue("\n");
        }
    }

    /// Every cell is its own library, so a `static` is defined in one and declared in the rest.
    fn item(&mut self, item: &Item, fingerprint: u128) {
        let map = &mut self.out.map;
        for part in &item.parts {
            match part {
                Part::Source(range) => map.copy(&item.source, range.clone()),
                Part::Text(text, at) => map.stand_in(&item.source, *at, text),
                Part::Static {
                    definition,
                    declaration,
                } => {
                    let symbol = format!("beamcell_{fingerprint:032x}_{}", definition.start);
                    if self.loaded_statics.contains(&symbol) {
                        let name = format!("#[link_name = \"{symbol}\"]");
                        let text = format!("unsafe extern \"Rust\" {{ {name} {declaration} }}");
                        map.stand_in(&item.source, definition.start, &text);
                    } else {
                        map.glue(&format!("#[unsafe(export_name = \"{symbol}\")] "));
                        map.copy(&item.source, definition.clone());
                        self.out.defined_statics.push(symbol);
                    }
                }
            }
        }
    }

    fn function(&mut self) {
        let (unit, rebuild) = (self.unit, self.program.rebuild);
        let all = || (0..unit.inputs.len()).collect();
        let statements: Vec<usize> = rebuild.map_or_else(all, |it| it.statements.clone());
        let is_read = |&load: &usize| rebuild.is_none_or(|it| it.reads(unit, Read::Load(load)));
        let loads: Vec<usize> = (0..unit.loads.len()).filter(is_read).collect();

        // The function's name keeps the types that are local to this run apart from all others.
        let run = self.program.run;
        self.glue(&format!(
            "#[unsafe(export_name = \"{ENTRY}\")]\nfn __run{run}(__cell: &{NOTEBOOK}::Cell<'_>) {{\n"
        ));
        loads.iter().for_each(|&load| self.load(load));
        self.glue("__cell.run(|| {\n");
        statements.iter().for_each(|&index| self.statement(index));
        for (index, local) in unit.locals.iter().enumerate().rev() {
            let borrows = matches!(
                self.fixes.unkept.get(&index),
                Some(Unkept::Borrows | Unkept::Closure)
            );
            if borrows
                && local.is_last
                && !self.fixes.released.contains(&index)
                && rebuild.is_none()
            {
                let text = format!("{{ let __released = {}; }}\n", local.name);
                self.out.map.role(Role::Release(index), &text);
            }
        }
        (0..unit.locals.len()).for_each(|local| self.keep(local));
        self.glue("::core::result::Result::Ok(())\n});\n");
        loads.iter().for_each(|&load| self.put_back(load));
        self.glue("}\n");
    }

    fn load(&mut self, index: usize) {
        let binding = &self.unit.loads[index].binding;
        let (name, type_name) = (&binding.name, binding.type_name());
        let clonable = binding.kind != Kind::Unique;
        let method = match binding.kind {
            Kind::Collection => "collection",
            _ if clonable && self.fixes.moved.contains(&index) => "copy",
            _ if clonable && binding.mutable => "take_mut",
            _ => "take",
        };
        let mut text = String::new();
        if self.program.restore.contains(&index) {
            text += &format!("__cell.restore::<{type_name}>({index}); ");
        }
        let mutable = if binding.mutable { "mut " } else { "" };
        text += &format!("let {mutable}{name}: {type_name} = __cell.{method}({index});\n");
        self.out.map.role(Role::Load(index), &text);
    }

    fn put_back(&mut self, index: usize) {
        let binding = &self.unit.loads[index].binding;
        let name = &binding.name;
        let text = match binding.kind {
            _ if self.fixes.moved.contains(&index) => return,
            _ if binding.mutable => format!(
                "{{ let __facts = {NOTEBOOK}::facts!({NOTEBOOK}::probe::Probe::of(&{name})); \
                 __cell.put_back_mut({index}, {BOX}::new({name}), __facts); }}\n"
            ),
            Kind::Collection => return,
            _ => format!("__cell.put_back({index}, {BOX}::new({name}));\n"),
        };
        self.out.map.role(Role::PutBack(index), &text);
    }

    fn is_kept(&self, index: usize) -> bool {
        let wanted = |rebuild: &Rebuild| rebuild.outputs.contains(&Read::Local(index));
        self.unit.locals[index].is_last
            && !self.fixes.unkept.contains_key(&index)
            && self.program.rebuild.is_none_or(wanted)
    }

    /// Stores a variable. Dropping a reference provokes a lint, in which rustc names the type.
    fn keep(&mut self, index: usize) {
        if !self.is_kept(index) {
            return;
        }
        let local = &self.unit.locals[index];
        let mut name = local.name.clone();
        if let Form::Closure(closure) = &self.unit.parsed.statements[local.statement].form {
            if local.mutable {
                let boxed = format!("{BOX}<dyn FnMut{}>", closure.signature);
                let text = format!("let __closure{index}: {boxed} = {BOX}::new({name});\n");
                self.out.map.role(Role::BoxClosure(index), &text);
            }
            name = format!("__closure{index}");
        }
        let text = format!(
            "{{ let __probe = {NOTEBOOK}::probe::Probe::of(&{name}); ::core::mem::drop(&__probe); \
             __cell.put({index}, {BOX}::new({name}), {NOTEBOOK}::facts!(__probe)); }}\n"
        );
        self.out.map.role(Role::Keep(index), &text);
    }

    fn statement(&mut self, index: usize) {
        let statement = &self.unit.parsed.statements[index];
        self.glue(&format!("__cell.enter({index});\n"));
        match self.program.rebuild {
            Some(rebuild) => self.restore_snapshots(index, rebuild),
            None => self.take_snapshots(index),
        }
        let shows = statement.is_tail && self.program.rebuild.is_none();
        if shows {
            let frames = "use beamcell_frames::{AsFrame as _, AsFrameOutcome as _};";
            let frames = if self.unit.needs_frames() { frames } else { "" };
            let name = match &statement.form {
                Form::Show { variables, .. } => &variables[0],
                _ => "",
            };
            self.out
                .map
                .stand_in(&self.unit.parsed.source, statement.range.start, "match &(");
            self.copy_with_clones(index, statement);
            self.glue(&format!(
                ") {{ __last => {{ use {NOTEBOOK}::last_value::*; {frames} \
                 (&&&&&&&Last(__last, \"{name}\")).show_last() }} }}\n"
            ));
        } else {
            self.copy_with_clones(index, statement);
            self.glue(if statement.is_tail { ";\n" } else { "\n" });
        }

        // A closure's own type has no name, so later cells get a `Copy` reference to a clone of it.
        let mut locals = self.unit.locals.iter().enumerate();
        if let Form::Closure(closure) = &statement.form
            && let Some((position, local)) = locals.find(|it| it.1.statement == index)
            && !local.mutable
            && self.is_kept(position)
        {
            let text = format!(
                "let __closure{position}: &'static {BOX}<dyn Fn{} + Send + Sync> = \
                 {BOX}::leak({BOX}::new({BOX}::new(::core::clone::Clone::clone(&{})) as _));\n",
                closure.signature, local.name
            );
            self.out.map.role(Role::BoxClosure(position), &text);
        }
    }

    /// An earlier cell's variable has its own snapshot, unless this cell changes it.
    fn take_snapshots(&mut self, statement: usize) {
        let inputs = &self.unit.inputs[statement];
        // A worker makes closures and the like again, from what they captured.
        let form = &self.unit.parsed.statements[statement].form;
        let is_made_again = matches!(
            form,
            Form::Closure(_) | Form::Chain(None) | Form::Construction
        );
        for (name, &read) in inputs
            .reads
            .iter()
            .filter(|_| inputs.may_build || is_made_again)
        {
            let is_fixed =
                matches!(read, Read::Load(load) if !self.unit.loads[load].binding.mutable);
            if is_fixed || self.fixes.no_snapshots {
                continue;
            }
            let index = self.out.snapshots.len();
            let text = format!(
                "::core::mem::drop(&{NOTEBOOK}::probe::Probe::of(&{name})); \
                 __cell.snapshot({index}, &|| {NOTEBOOK}::encoded!({name}));\n"
            );
            self.out.map.role(Role::Snapshot(index), &text);
            self.out.snapshots.push(Snapshot {
                statement,
                read,
                name: name.clone(),
                type_name: String::new(),
                bytes: None,
            });
        }
    }

    fn restore_snapshots(&mut self, statement: usize, rebuild: &Rebuild) {
        for (position, snapshot) in rebuild.snapshots.iter().enumerate() {
            let (
                load,
                Snapshot {
                    name, type_name, ..
                },
            ) = (self.unit.loads.len() + position, snapshot);
            if snapshot.statement == statement {
                self.glue(&format!(
                    "__cell.restore::<{type_name}>({load}); \
                     let mut {name}: {type_name} = __cell.take({load});\n"
                ));
            }
        }
    }

    /// Copies the statement, and gives each `move` closure clones of the variables that it captures.
    fn copy_with_clones(&mut self, index: usize, statement: &Statement) {
        let (unit, source) = (self.unit, &self.unit.parsed.source);
        let mut edits: Vec<(usize, Option<Role>, String)> = Vec::new();
        for closure in &statement.move_closures {
            let mut clones = Vec::new();
            for name in &closure.captures {
                let (read, mutable) = match unit.inputs[index].reads.get(name) {
                    Some(&read @ Read::Local(local)) => (read, unit.locals[local].mutable),
                    Some(&read @ Read::Load(load))
                        if unit.loads[load].binding.kind == Kind::Clonable =>
                    {
                        (read, unit.loads[load].binding.mutable)
                    }
                    _ => continue,
                };
                let mutable = if mutable { "mut " } else { "" };
                let text = format!("let {mutable}{name} = ::core::clone::Clone::clone(&{name}); ");
                if !self.fixes.not_clonable.contains(&read) {
                    clones.push((closure.range.start, Some(Role::Capture(read)), text));
                }
            }
            if !clones.is_empty() {
                edits.push((closure.range.start, None, "({ ".into()));
                edits.extend(clones);
                edits.push((closure.range.end, None, " })".into()));
            }
        }
        edits.sort_by_key(|edit| edit.0);
        let mut done = statement.range.start;
        for (at, role, text) in edits {
            self.out.map.copy(source, done..at);
            match role {
                Some(role) => self.out.map.role(role, &text),
                None => self
                    .out
                    .map
                    .stand_in(source, at.min(statement.range.end - 1), &text),
            }
            done = at;
        }
        self.out.map.copy(source, done..statement.range.end);
    }
}
