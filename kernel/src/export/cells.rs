//! The whole notebook, parsed, with each name resolved as a fresh kernel would.

use super::moves::Uses;
use super::{document, query};
use crate::notebook::Scope;
use crate::syntax::{self, Item, ItemKind, Label, Names, Source, Statement, range_of};
use anyhow::{Context, Result, anyhow, bail};
use beamcell_magics::Magic;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use syn::parse::Parser;

pub struct Notebook {
    pub cells: Vec<Cell>,
    /// The Markdown after the last code cell.
    pub epilogue: Vec<String>,
    /// The top-level statements of all cells. A query is one.
    pub steps: Vec<Step>,
    pub variables: Vec<Variable>,
    /// What a cell after the last would see.
    pub scope: Scope,
}

pub struct Cell {
    /// The Markdown cells before it.
    pub prose: Vec<String>,
    pub magics: Vec<Magic>,
    pub source: Arc<Source>,
    pub pieces: Vec<Piece>,
    pub scope: Scope,
}

/// An item or a statement, as the user wrote it.
pub struct Piece {
    pub range: Range<usize>,
    pub content: Content,
}

pub enum Content {
    /// An `impl` or a `use` is several.
    Items(Vec<Arc<Item>>),
    Step(usize),
}

pub struct Step {
    pub cell: usize,
    pub code: Code,
    /// Without those of variables.
    pub names: Names,
    pub reads: BTreeMap<String, usize>,
}

pub enum Code {
    Rust(Box<(Statement, Uses)>),
    Query(query::Query),
}

pub struct Variable {
    pub name: String,
    pub step: usize,
    pub mutable: bool,
    /// Whether it seems to hold a function for queries.
    pub is_function: bool,
}

impl Notebook {
    pub fn read(cells: Vec<document::Cell>) -> Result<Notebook> {
        let mut notebook = Notebook {
            cells: Vec::new(),
            epilogue: Vec::new(),
            steps: Vec::new(),
            variables: Vec::new(),
            scope: crate::notebook::Notebook::new().scope(),
        };
        let mut visible = BTreeMap::new();
        for cell in cells {
            match cell {
                document::Cell::Markdown(text) => notebook.epilogue.push(text),
                document::Cell::Code(code) => {
                    let label = Arc::new(Label((notebook.cells.len() as u64 + 1).into()));
                    let added = notebook.add_cell(&code, &label, &mut visible);
                    added.with_context(|| format!("cannot export {label}"))?;
                }
            }
        }
        Ok(notebook)
    }

    /// `visible` has the variables in scope.
    fn add_cell(
        &mut self,
        code: &str,
        label: &Arc<Label>,
        visible: &mut BTreeMap<String, usize>,
    ) -> Result<()> {
        let beamcell_magics::Cell { magics, rust } =
            beamcell_magics::parse(code).map_err(|why| anyhow!(why))?;
        let (text, cell) = (rust, label.clone());
        let source = Arc::new(Source { text, cell });
        let parsed = syntax::parse(&source).map_err(|error| {
            let line = source.line_at(error.range.start);
            anyhow!("line {line}: {}", error.message)
        })?;
        self.scope.add_items(&parsed.items);
        for item in parsed.items.iter().filter(|it| it.kind == ItemKind::Value) {
            visible.remove(&item.key);
        }

        let (mut pieces, mut statements) = (Vec::new(), parsed.statements.into_iter());
        for node in syntax::nodes.parse_str(&source.text)? {
            let range = range_of(&node);
            let content = if let syn::Stmt::Item(_) = node {
                let own = parsed.items.iter().filter(|it| range.contains(&it.start()));
                Content::Items(own.cloned().collect())
            } else {
                let statement = statements.next().context("both parses agree")?;
                let uses = Uses::of(&node);
                if uses.returns {
                    bail!("its `return` would end the program, rather than the cell; use `if`");
                }
                let (names, binds) = (statement.names.clone(), statement.binds.clone());
                let code = Code::Rust(Box::new((statement, uses)));
                self.add_step(code, names, binds, visible)
            };
            pieces.push(Piece { range, content });
        }
        if let Some(Magic::Sql(sql)) = magics.last() {
            let query = query::Query::resolve(sql, &self.variables, visible)?;
            let output = query.output.clone();
            let mut names = Names::default();
            names.members.insert("sql".into());
            names.words.extend(sql.runner.clone());
            (names.values).extend(query.tables.iter().chain(&query.functions).cloned());
            let content = self.add_step(Code::Query(query), names, vec![(output, false)], visible);
            let range = source.text.len()..source.text.len();
            pieces.push(Piece { range, content });
        }
        self.cells.push(Cell {
            prose: std::mem::take(&mut self.epilogue),
            magics,
            source,
            pieces,
            scope: self.scope.clone(),
        });
        Ok(())
    }

    fn add_step(
        &mut self,
        code: Code,
        mut names: Names,
        binds: Vec<(String, bool)>,
        visible: &mut BTreeMap<String, usize>,
    ) -> Content {
        let named = names.values.iter().chain(&names.words);
        let reads = named.filter_map(|name| Some((name.clone(), *visible.get(name)?)));
        let reads: BTreeMap<String, usize> = reads.collect();
        names.values.retain(|name| !reads.contains_key(name));
        names.words.retain(|name| !reads.contains_key(name));
        let all = self.scope.dependencies(&names).1;
        let makes_function = all.has_any(&["SqlFunction"])
            || all.has_any(&["sql"]) && all.has_any(&["function", "aggregate"]);
        let is_function = matches!(code, Code::Rust(_))
            && !all.has_member("build")
            && (makes_function || reads.values().any(|&it| self.variables[it].is_function));
        let step = self.steps.len();
        for (name, mutable) in binds {
            visible.insert(name.clone(), self.variables.len());
            self.variables.push(Variable {
                name,
                step,
                mutable,
                is_function,
            });
        }
        self.steps.push(Step {
            cell: self.cells.len(),
            code,
            names,
            reads,
        });
        Content::Step(step)
    }

    /// Whether no later definition replaces the item.
    pub fn keeps(&self, item: &Arc<Item>) -> bool {
        (self.scope.items.get(&item.key)).is_some_and(|last| Arc::ptr_eq(last, item))
    }

    /// The notebook's own items that are kept, in its order.
    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        let pieces = self.cells.iter().flat_map(|cell| &cell.pieces);
        let items = pieces.flat_map(|piece| match &piece.content {
            Content::Items(items) => &items[..],
            Content::Step(_) => &[],
        });
        items.filter(|item| self.keeps(item))
    }

    /// Whether the notebook gives the name a meaning of its own.
    pub fn defines(&self, key: &str) -> bool {
        self.items().any(|item| item.key == key)
    }

    /// All the names in its Rust, other than those of variables.
    pub fn names(&self) -> Names {
        let mut names = Names::default();
        self.steps.iter().for_each(|step| names.add(&step.names));
        self.items().for_each(|item| names.add(&item.names));
        names
    }

    pub fn magics(&self) -> impl Iterator<Item = &Magic> {
        self.cells.iter().flat_map(|cell| &cell.magics)
    }
}
