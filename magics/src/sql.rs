//! The options of `%%beam_sql`.

use crate::Magic;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sql {
    pub output: Option<String>,
    pub is_verbose: bool,
    /// A runner's name, or a variable's.
    pub runner: Option<String>,
    pub query: String,
}

pub const SQL_HELP: &str = "\
%%beam_sql [OPTIONS]
QUERY

Runs a query whose tables are the notebook's collections, by variable name, and shows the result.
The result is a PCollection<Row>, for later queries and for Rust.

  -o, --output-name NAME   the result's variable; without it, one is made up
  -r, --runner NAME        computes the table on `flink` or `prism`, or on the Runner in that variable
  -v, --verbose            also shows the columns of the tables and of the result, and the plan
  -h, --help               shows this

A variable that holds `sql::function(..)` or `sql::aggregate(..)` is a function of that name.";

fn next_word<'a>(text: &mut &'a str) -> &'a str {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    *text = rest.trim_start();
    word
}

/// The query is what follows the options on their line, and then the rest of the cell.
pub(crate) fn parse(mut line: &str, rest: &str) -> Option<Magic> {
    let mut sql = Sql::default();
    while line.starts_with('-') && !line.starts_with("-- ") {
        match next_word(&mut line) {
            "-h" | "--help" => return Some(Magic::SqlHelp),
            "-v" | "--verbose" => sql.is_verbose = true,
            "-o" | "--output-name" => sql.output = Some(next_word(&mut line).into()),
            "-r" | "--runner" => sql.runner = Some(next_word(&mut line).into()),
            other if let Some(name) = other.strip_prefix("--runner=") => {
                sql.runner = Some(name.into())
            }
            other => sql.output = Some(other.strip_prefix("--output-name=")?.into()),
        }
    }
    sql.query = format!("{line}\n{rest}");
    Some(Magic::Sql(sql))
}
