//! Writes `src/main.rs`: the notebook's items, and then its statements as `main`.

use super::cells::{Cell, Code, Content, Notebook};
use super::hoist;
use super::needs::{Library, Needs};
use super::text::{comment, literal};
use crate::syntax::{Item, ItemKind};
use anyhow::Result;
use beamcell_magics::Magic;
use std::sync::Arc;

/// The parts of the file, in its order.
#[derive(Default)]
struct Sections {
    imports: String,
    /// A macro has to stand before its uses.
    macros: String,
    items: String,
    body: String,
}

pub fn write(notebook: &Notebook, needs: &Needs) -> Result<String> {
    hoist::check(notebook)?;
    let mut sections = Sections::default();
    let mut title = String::new();
    for (index, cell) in notebook.cells.iter().enumerate() {
        let mut prose = cell.prose.iter();
        if index == 0 {
            title = prose.next().map_or(title, |text| comment(text));
        }
        let prose: String = prose.map(|text| comment(text) + "\n").collect();
        sections.add_cell(notebook, index, &prose);
    }
    let epilogue: String = notebook
        .epilogue
        .iter()
        .map(|it| comment(it) + "\n")
        .collect();
    let Sections {
        imports,
        macros,
        items,
        body,
    } = sections;
    let (own_imports, attribute) = (own_imports(notebook, needs), attribute(needs));
    let ok = if notebook.defines("Ok") {
        "Result::Ok"
    } else {
        "Ok"
    };
    Ok(format!(
        "{title}\n\
         #![allow(unused, noop_method_call, reason = \"a notebook tries things out\")]\n\n\
         {own_imports}{imports}\n{macros}\n{items}\n\
         {attribute}\nfn main() -> beamcell_program::Result {{\n{body}{epilogue}{ok}(())\n}}\n"
    ))
}

fn own_imports(notebook: &Notebook, needs: &Needs) -> String {
    let mut text = String::from("use beamcell::prelude::*;\nuse beamcell_program::show_last;\n");
    text += "use mimalloc as _; // It replaces `malloc`.\n";
    // In a cell, the prelude's names win over those of a glob.
    if notebook.items().any(|item| item.key.ends_with('*')) {
        let names = notebook.names();
        let prelude = notebook
            .scope
            .items
            .keys()
            .filter(|key| !notebook.defines(key));
        let used: Vec<&str> = prelude
            .filter(|it| names.has_path(it))
            .map(|it| &**it)
            .collect();
        text += &format!("use beamcell::prelude::{{{}}};\n", used.join(", "));
    }
    if needs.libraries.contains(&Library::Frames) {
        let collect = if notebook.defines("collect!") {
            ""
        } else {
            "collect"
        };
        text += &format!(
            "use beamcell_frames::{{AsFrame as _, AsFrameOutcome as _, Collect as _, ReadFrame as _, {collect}}};\n"
        );
    }
    text
}

fn attribute(needs: &Needs) -> String {
    let registered = needs.libraries.iter().filter(|&&it| it != Library::Frames);
    let lists = [
        (
            "libraries",
            registered
                .map(|it| format!("beamcell_{}", it.name()))
                .collect(),
        ),
        (
            "options",
            needs.options.iter().map(|it| literal(it)).collect(),
        ),
        ("graph", needs.builders.clone()),
        ("lossy", needs.lossy_types.clone()),
    ];
    let lists = lists.into_iter().filter(|it| !it.1.is_empty());
    let mut arguments: Vec<String> = lists
        .map(|it| format!("{}({})", it.0, it.1.join(", ")))
        .collect();
    arguments.extend(needs.chooses_runner.then(|| "chooses_runner".into()));
    match &*arguments.join(", ") {
        "" => "#[beamcell_program::main]".into(),
        arguments => format!("#[beamcell_program::main({arguments})]"),
    }
}

/// The comments and blank lines between two pieces: those on the first one's line, and the rest.
fn split_gap(gap: &str, is_first: bool) -> (&str, String) {
    let (same_line, rest) = match gap.split_once('\n') {
        Some(parts) if !is_first && !parts.0.contains("/*") => parts,
        _ => ("", gap),
    };
    // Before the first piece there may be inner attributes, which a cell ignores.
    let lines = rest
        .split_inclusive('\n')
        .map(|line| match line.trim_start() {
            attribute if is_first && attribute.starts_with("#!") => String::new(),
            _ if is_first => line.replacen("//!", "//", 1).replacen("/*!", "/*", 1),
            _ => line.to_owned(),
        });
    (same_line, lines.collect())
}

impl Sections {
    fn add_cell(&mut self, notebook: &Notebook, index: usize, prose: &str) {
        let cell = &notebook.cells[index];
        let mut body: String = cell.magics.iter().map(magic).collect();
        let mut items = String::new();
        let text = &cell.source.text;
        let starts = cell
            .pieces
            .iter()
            .map(|it| it.range.start)
            .chain([text.len()]);
        let ends = [0]
            .into_iter()
            .chain(cell.pieces.iter().map(|it| it.range.end));
        let gaps = ends
            .zip(starts)
            .map(|(end, start)| split_gap(&text[end..start], end == 0));
        let gaps: Vec<(&str, String)> = gaps.collect();
        for (piece, around) in cell.pieces.iter().zip(gaps.windows(2)) {
            let (section, code) = match &piece.content {
                Content::Step(step) => (&mut body, statement(notebook, cell, *step)),
                Content::Items(all) => {
                    let section = match all.first().map(|it| (&it.kind, it.text())) {
                        Some((ItemKind::Macro, _)) => &mut self.macros,
                        Some((ItemKind::Use, text)) if text.starts_with("use ") => {
                            &mut self.imports
                        }
                        _ => &mut items,
                    };
                    (section, kept(notebook, all, &text[piece.range.clone()]))
                }
            };
            if !code.is_empty() {
                *section += &format!("{}{code}{}\n", around[0].1, around[1].0);
            }
        }
        body += gaps.last().map_or("", |gap| gap.1.trim());
        body += "\n";
        body.extend(
            notebook
                .guards(index)
                .map(|name| format!("drop({name});\n")),
        );
        if cell.magics.contains(&Magic::Time) {
            let mut names = (0..).map(|count| "timer".to_owned() + &"_".repeat(count));
            let is_free = |name: &String| {
                !notebook
                    .cells
                    .iter()
                    .any(|it| it.source.text.contains(name))
            };
            let timer = names.find(is_free).unwrap_or_default();
            let start = format!("let {timer} = beamcell_program::Timer::start();");
            body = format!("{start}\n{}\n{timer}.report();", body.trim());
        }
        match (body.trim(), items.trim()) {
            ("", items) if !items.is_empty() => self.items += &format!("{prose}{items}\n\n"),
            (body, items) => {
                self.items += &format!("{items}\n\n");
                self.body += &format!("{prose}{body}\n\n");
            }
        }
    }
}

/// Of one piece, what no later definition replaces.
fn kept(notebook: &Notebook, items: &[Arc<Item>], whole: &str) -> String {
    let kept = items.iter().filter(|item| notebook.keeps(item));
    match kept.clone().count() {
        0 => String::new(),
        count if count == items.len() => whole.to_owned(),
        _ => kept.map(|item| item.text()).collect::<Vec<_>>().join("\n"),
    }
}

fn statement(notebook: &Notebook, cell: &Cell, step: usize) -> String {
    let (statement, uses) = match &notebook.steps[step].code {
        Code::Query(query) if notebook.defines("sql") => return query.rust("beamcell::sql"),
        Code::Query(query) => return query.rust("sql"),
        Code::Rust(rust) => &**rust,
    };
    let code = notebook.with_clones(step, statement, uses);
    match (statement.is_tail, uses.is_unit) {
        (true, false) => format!("show_last!({code});"),
        (true, true) if !cell.source.text[statement.range.clone()].ends_with('}') => code + ";",
        _ => code,
    }
}

fn magic(magic: &Magic) -> String {
    match magic {
        Magic::WriteFile { path, append, text } => {
            let function = if *append { "append_file" } else { "write_file" };
            format!(
                "beamcell_program::{function}({}, {})?;\n",
                literal(path),
                literal(text)
            )
        }
        Magic::Shell(command) => format!("beamcell_program::shell({})?;\n", literal(command)),
        // These have their own places.
        Magic::Time | Magic::Dep { .. } | Magic::Sql(_) => String::new(),
        // These are about the kernel.
        Magic::Help | Magic::SqlHelp | Magic::Vars | Magic::Refresh | Magic::Recover => {
            String::new()
        }
    }
}
