//! A `%%beam_sql` cell, as one statement that reads collections and binds one. So it follows edits, goes
//! stale and is rebuilt like any other. The host parses the query, and nothing is compiled.

use super::{CellError, Outcome, Session};
use crate::compile::tidy;
use crate::notebook::{Binding, Scope};
use crate::syntax::sql::{self, MADE_UP};
use crate::syntax::{Form, Label, Names, Parsed, Source, Statement, hash};
use beamcell_magics::Magic;
use beamcell_wire::{self as wire, Kind, Reply, Request, RunnerChoice};
use std::sync::Arc;

fn query_of(magics: &[Magic]) -> Option<&beamcell_magics::Sql> {
    magics.iter().find_map(|magic| match magic {
        Magic::Sql(sql) => Some(sql),
        _ => None,
    })
}

fn is_table(binding: &Binding) -> bool {
    binding.kind == Kind::Collection
}

fn is_function(binding: &Binding) -> bool {
    binding.type_name() == "beamcell::SqlFunction"
}

fn find<'a>(scope: &'a Scope, name: &str, kind: fn(&Binding) -> bool) -> Option<&'a Binding> {
    let all = scope.variables.iter().map(|(name, it)| (name, &**it));
    sql::find(all.filter(|it| kind(it.1)), name)
}

fn runner(scope: &Scope, name: Option<&str>) -> Outcome<RunnerChoice> {
    let name = name.unwrap_or("embedded");
    if let Some(variable) = scope
        .variables
        .get(name)
        .filter(|it| it.type_name() == "beamcell::Runner")
    {
        return Ok(RunnerChoice::Variable(variable.slot));
    }
    sql::runner(name).map_err(CellError::usage)
}

impl Session {
    /// `None` if the cell is not a query.
    pub(super) fn read_query(
        &mut self,
        magics: &[Magic],
        cell: &Arc<Label>,
    ) -> Outcome<Option<Arc<Parsed>>> {
        let Some(sql) = query_of(magics) else {
            return Ok(None);
        };
        let scope = self.notebook.scope();
        let output = sql.output.clone();
        let output = output.unwrap_or_else(|| self.make_up_name(cell, &scope));
        sql::check_output(&output).map_err(CellError::usage)?;
        self.outdated()?;
        let Reply::Names(found) = self.ask(&Request::Names(sql.query.clone()))? else {
            unreachable!("a question is answered in kind");
        };
        let (tables, functions) = found.map_err(|failure| self.describe(&failure))?;
        let mut names = Names::default();
        // It builds graph even if it has no table.
        names.items.insert("PCollection".into());
        for table in tables {
            match (find(&scope, &table, is_table), scope.variables.get(&table)) {
                (Some(found), _) => names.values.insert(found.name.clone()),
                (None, None) => names.values.insert(table),
                (None, Some(other)) => {
                    let type_name = tidy(other.type_name());
                    let why = format!("`{table}` is a `{type_name}`, and a table is a collection");
                    return Err(CellError::new("VariableError", why));
                }
            };
        }
        let functions = functions
            .iter()
            .filter_map(|it| find(&scope, it, is_function));
        names.values.extend(functions.map(|it| it.name.clone()));
        let statement = Statement {
            range: 0..sql.query.len(),
            hash: hash(&sql.query),
            names,
            binds: vec![(output.clone(), false)],
            move_closures: Vec::new(),
            is_tail: false,
            form: Form::Sql(wire::Sql {
                text: sql.query.clone(),
                output,
                is_verbose: sql.is_verbose,
                runner: runner(&scope, sql.runner.as_deref())?,
            }),
        };
        let (text, cell) = (sql.query.clone(), cell.clone());
        Ok(Some(Arc::new(Parsed {
            source: Arc::new(Source { text, cell }),
            items: Vec::new(),
            statements: vec![statement],
        })))
    }

    /// A cell that runs again keeps the name that it was given.
    fn make_up_name(&self, cell: &Arc<Label>, scope: &Scope) -> String {
        let own = self.notebook.position(cell);
        let own = own.and_then(|it| self.notebook.cells[it].run.bindings.first());
        let own = own
            .map(|it| it.name.clone())
            .filter(|it| it.starts_with(MADE_UP));
        own.unwrap_or_else(|| sql::make_up_name(|name| scope.variables.contains_key(name)))
    }

    /// For a query: the tables, the columns of those that it names, and the user's functions, that start
    /// with `prefix`. Each comes with its kind.
    pub fn complete_query(&self, code: &str, prefix: &str) -> Option<Vec<(String, String)>> {
        let cell = beamcell_magics::parse(code).ok()?;
        let words = Names::in_text(&query_of(&cell.magics)?.query).words;
        let scope = self.notebook.scope();
        let named = words.iter().filter_map(|word| find(&scope, word, is_table));
        let request = Request::Columns(named.map(|table| table.slot).collect());
        let columns = match self.backend.as_ref().map(|it| it.ask(&request)) {
            Some(Ok(Reply::Columns(columns))) => columns,
            _ => Vec::new(),
        };
        let variables = scope.variables.values().filter_map(|it| match it {
            _ if is_table(it) => Some((it.name.clone(), "instance")),
            _ => is_function(it).then(|| (it.name.clone(), "function")),
        });
        let all = variables.chain(columns.into_iter().map(|name| (name, "property")));
        let all = all.filter(|it| it.0.to_lowercase().starts_with(&prefix.to_lowercase()));
        let as_typed = |(name, kind): (String, &str)| match syn::parse_str::<syn::Ident>(&format!(
            "_{name}"
        )) {
            Ok(_) if !name.starts_with(char::is_numeric) => (name, kind.to_owned()),
            _ => (format!("`{}`", name.replace('`', "``")), kind.to_owned()),
        };
        let mut matches: Vec<_> = all.map(as_typed).collect();
        matches.sort();
        matches.dedup_by(|a, b| a.0 == b.0);
        Some(matches)
    }
}
