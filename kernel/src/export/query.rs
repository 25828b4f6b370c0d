//! A `%%beam_sql` cell as a transform. The kernel has no SQL parser, so this goes by the query's words.

use super::cells::Variable;
use super::text::literal;
use crate::syntax::sql;
use anyhow::{Error, Result};
use beamcell_wire::RunnerChoice;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// The brackets of these hold a table first.
const TABLE_FUNCTIONS: &[&str] = &["TABLE", "TUMBLE", "HOP", "SESSION"];
/// After these, a comma no longer leads to a table.
const CLAUSES: &[&str] = &[
    "SELECT", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "WINDOW", "QUALIFY", "VALUES", "WITH",
];

pub struct Query {
    pub output: String,
    /// The variables that it reads.
    pub tables: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    /// The Rust for the runner that computes its table.
    runner: Option<String>,
    text: String,
    is_verbose: bool,
}

/// What is known within one pair of brackets.
#[derive(Default)]
struct Level {
    /// If not, a `FROM` is such as that of `EXTRACT`.
    has_select: bool,
    in_from: bool,
}

/// Words, quoted names and signs, without strings and comments.
fn tokens(query: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`|\w+|\S"#)
            .expect("the pattern is valid")
    });
    let all = TOKEN.find_iter(query).map(|token| token.as_str());
    all.filter(|it| !it.starts_with("--") && !it.starts_with("/*"))
        .collect()
}

/// The names of the tables that the query reads, and of the functions that it calls.
fn names(query: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut tables, mut functions, mut own) = (Vec::new(), Vec::new(), Vec::new());
    let (mut levels, mut expects_table) = (vec![Level::default()], false);
    let tokens = tokens(query);
    for (index, token) in tokens.iter().enumerate() {
        let is = |position: usize, word: &str| {
            tokens
                .get(position)
                .is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        let (word, name) = (token.to_uppercase(), token.trim_matches(['"', '`']));
        let last = levels.len() - 1;
        expects_table = match &*word {
            "(" => {
                levels.push(Level::default());
                expects_table
            }
            ")" => {
                levels.truncate(last.max(1));
                false
            }
            "FROM" if levels[last].has_select && !is(index.wrapping_sub(1), "DISTINCT") => {
                levels[last].in_from = true;
                true
            }
            "JOIN" | "TABLE" => true,
            "," => levels[last].in_from,
            _ if CLAUSES.contains(&&*word) && !is(index.wrapping_sub(1), ".") => {
                levels[last].has_select |= word == "SELECT";
                levels[last].in_from = false;
                false
            }
            _ if is(index + 1, "AS") && is(index + 2, "(") => {
                own.push(name.to_lowercase());
                false
            }
            _ if is(index + 1, "(") => {
                functions.push(name);
                expects_table && TABLE_FUNCTIONS.contains(&&*word)
            }
            _ => {
                let is_argument_name = is(index + 1, "=");
                let is_table =
                    expects_table && !is_argument_name && !own.contains(&name.to_lowercase());
                tables.extend(is_table.then_some(name));
                false
            }
        };
        // Within its own definition, such a name still means the variable.
        if is(index, "AS") && is(index + 1, "(") {
            let mut depth = 0;
            let within = tokens[index + 1..].iter().take_while(|it| {
                depth += i32::from(**it == "(") - i32::from(**it == ")");
                depth > 0
            });
            let within: Vec<&str> = within.copied().collect();
            let reads_it = within.windows(2).find(|pair| {
                ["FROM", "JOIN"]
                    .iter()
                    .any(|it| pair[0].eq_ignore_ascii_case(it))
                    && own.last() == Some(&pair[1].to_lowercase())
            });
            tables.extend(reads_it.map(|pair| pair[1]));
        }
    }
    (tables, functions)
}

/// `None` for the embedded engine.
fn runner(name: &str, visible: &BTreeMap<String, usize>) -> Result<Option<String>> {
    if visible.contains_key(name) {
        return Ok(Some(format!("&{name}")));
    }
    Ok(match sql::runner(name).map_err(Error::msg)? {
        RunnerChoice::Flink => Some("Runner::flink()".into()),
        RunnerChoice::Prism => Some("Runner::prism()".into()),
        _ => None,
    })
}

impl Query {
    pub fn resolve(
        sql: &beamcell_magics::Sql,
        variables: &[Variable],
        visible: &BTreeMap<String, usize>,
    ) -> Result<Query> {
        let find = |name: &str| sql::find(visible.iter(), name).map(|&it| &variables[it]);
        let (tables, functions) = names(&sql.query);
        let functions = functions.into_iter().filter_map(find);
        let made_up = || sql::make_up_name(|name| visible.contains_key(name));
        let output = sql.output.clone().unwrap_or_else(made_up);
        sql::check_output(&output).map_err(Error::msg)?;
        let runner = sql.runner.as_deref().map(|name| runner(name, visible));
        Ok(Query {
            runner: runner.transpose()?.flatten(),
            output,
            tables: (tables.into_iter().filter_map(find))
                .map(|it| it.name.clone())
                .collect(),
            functions: (functions.filter(|it| it.is_function))
                .map(|it| it.name.clone())
                .collect(),
            text: sql.query.trim().to_owned(),
            is_verbose: sql.is_verbose,
        })
    }

    /// `module` is the path of `beamcell::sql`.
    pub fn rust(&self, module: &str) -> String {
        let Query { output, text, .. } = self;
        let text = match text.contains('\n') {
            true => literal(&format!("\n{text}")),
            false => literal(text),
        };
        let mut code = format!("let {output} = {module}::query({text})");
        code.extend(self.tables.iter().map(|it| format!(".table({it:?}, {it})")));
        code.extend(
            self.functions
                .iter()
                .map(|it| format!(".function({it:?}, &{it})")),
        );
        code += ".build();\n";
        if self.is_verbose {
            code += &format!("println!(\"{{}}\", {module}::explain({output})?);\n");
        }
        match &self.runner {
            Some(runner) => code + &format!("show!({output}, runner = {runner});"),
            None => code + &format!("show_last!({output});"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::names;

    #[test]
    fn tables_are_told_from_columns() {
        for (query, tables) in [
            (
                "SELECT n, 'FROM x' FROM a -- JOIN y\n, `b c` AS b WHERE n IN (1, m)",
                "a|b c",
            ),
            (
                "select extract(hour from t), x is distinct from y from a order by n, m",
                "a",
            ),
            (
                "SELECT * FROM (a JOIN b USING (k, j)), UNNEST(items), (SELECT n, m FROM c) d, e",
                "a|b|c|e",
            ),
            (
                "WITH n AS (SELECT * FROM a), b AS (SELECT * FROM b) SELECT * FROM n, b",
                "a|b",
            ),
            (
                "SELECT * FROM TABLE(HOP(DATA => TABLE a, DESCRIPTOR(t), n))",
                "a",
            ),
            (
                "SELECT * FROM TUMBLE(a, DESCRIPTOR(t), n) UNION SELECT n, m FROM b",
                "a|b",
            ),
        ] {
            assert_eq!(names(query).0.join("|"), tables, "{query}");
        }
    }
}
