//! Splits a cell into its magics and its Rust.
//!
//! Magics stand on the first lines of a cell, before any Rust, where `%`, `:` and `!` can mean
//! nothing else. One table feeds parsing, `%help` and completion.

mod sql;

pub use sql::{SQL_HELP, Sql};

#[derive(Clone, Debug, PartialEq)]
pub enum Magic {
    Help,
    Time,
    WriteFile {
        path: String,
        append: bool,
        text: String,
    },
    Shell(String),
    /// A crate, and its entry in `Cargo.toml` if one was given.
    Dep {
        name: String,
        spec: Option<String>,
    },
    Vars,
    Refresh,
    Recover,
    Sql(Sql),
    SqlHelp,
}

pub struct Declaration {
    pub name: &'static str,
    pub arguments: &'static str,
    pub help: &'static str,
    /// Takes the arguments and the rest of the cell. `None` means that they are wrong.
    parse: fn(&str, &str) -> Option<Magic>,
}

pub const MAGICS: &[Declaration] = &[
    Declaration {
        name: "%help",
        arguments: "",
        help: "lists the magics",
        parse: |arguments, _| arguments.is_empty().then_some(Magic::Help),
    },
    Declaration {
        name: "%%beam_sql",
        arguments: "[-o NAME] [-r RUNNER] [-v] [-h]",
        help: "runs the rest of the cell as a query on the notebook's collections",
        parse: sql::parse,
    },
    Declaration {
        name: "%beam_sql",
        arguments: "[-o NAME] [-r RUNNER] [-v] [-h] QUERY",
        help: "the same, for a query that starts on this line",
        parse: sql::parse,
    },
    Declaration {
        name: "%%time",
        arguments: "",
        help: "says how long the cell took to compile and to run",
        parse: |arguments, _| arguments.is_empty().then_some(Magic::Time),
    },
    Declaration {
        name: "%%writefile",
        arguments: "[-a] PATH",
        help: "writes the rest of the cell to a file, or with -a appends it",
        parse: write_file,
    },
    Declaration {
        name: "!",
        arguments: "COMMAND",
        help: "runs a shell command, and fails the cell if it fails",
        parse: |command, _| (!command.is_empty()).then(|| Magic::Shell(command.into())),
    },
    Declaration {
        name: ":dep",
        arguments: "NAME [= SPEC]",
        help: "adds a crate, as a line of Cargo.toml would",
        parse: dep,
    },
    Declaration {
        name: ":vars",
        arguments: "",
        help: "lists the variables, with their types and states",
        parse: |arguments, _| arguments.is_empty().then_some(Magic::Vars),
    },
    Declaration {
        name: "%refresh",
        arguments: "",
        help: "runs the stale cells again, in dependency order",
        parse: |arguments, _| arguments.is_empty().then_some(Magic::Refresh),
    },
    Declaration {
        name: "%recover",
        arguments: "",
        help: "after a crash or a stuck step, builds the pipelines again in a new process",
        parse: |arguments, _| arguments.is_empty().then_some(Magic::Recover),
    },
];

fn write_file(arguments: &str, text: &str) -> Option<Magic> {
    let appending = ["-a ", "--append "]
        .iter()
        .find_map(|flag| arguments.strip_prefix(flag));
    let path = appending
        .unwrap_or(arguments)
        .trim()
        .trim_matches(['"', '\'']);
    let ending = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    (!path.is_empty() && !path.starts_with('-')).then(|| Magic::WriteFile {
        path: path.into(),
        append: appending.is_some(),
        text: format!("{text}{ending}"),
    })
}

fn dep(arguments: &str, _: &str) -> Option<Magic> {
    let (name, spec) = match arguments.split_once('=') {
        Some((name, spec)) => (name.trim(), Some(spec.trim().to_owned())),
        None => (arguments, None),
    };
    let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
    is_name.then(|| Magic::Dep {
        name: name.into(),
        spec,
    })
}

#[derive(Debug, PartialEq)]
pub struct Cell {
    pub magics: Vec<Magic>,
    /// The cell with its magics blanked out, so that positions in it are positions in the cell.
    pub rust: String,
}

pub fn parse(cell: &str) -> Result<Cell, String> {
    let (mut magics, mut rust, mut rest) = (Vec::new(), String::new(), cell);
    while let Some(whole) = rest.split_inclusive('\n').next() {
        let (line, after) = (whole.trim(), &rest[whole.len()..]);
        if line.is_empty() || line.starts_with("//") {
            rust += whole;
        } else if line.starts_with(['%', '!', ':']) && !line.starts_with("::") {
            let mut magic = parse_line(line, after)?;
            if let Magic::Sql(Sql { query, .. }) = &mut magic {
                // So that places in the query are places in the cell.
                let before = cell[..cell.len() - after.len()].trim_end();
                let own = query.len() - after.len() - 1;
                let blanks = before[..before.len() - own].chars();
                query.insert_str(0, &blanks.map(blank).collect::<String>());
            }
            let takes_rest = matches!(
                magic,
                Magic::WriteFile { .. } | Magic::Sql(_) | Magic::SqlHelp
            );
            magics.push(magic);
            if takes_rest {
                return Ok(Cell { magics, rust });
            }
            rust.extend(whole.bytes().map(|byte| blank(byte.into())));
        } else {
            break;
        }
        rest = after;
    }
    rust += rest;
    Ok(Cell { magics, rust })
}

fn blank(c: char) -> char {
    if c == '\n' { c } else { ' ' }
}

fn parse_line(line: &str, rest: &str) -> Result<Magic, String> {
    let (name, arguments) = match line.strip_prefix('!') {
        Some(command) => ("!", command),
        None => line.split_once(char::is_whitespace).unwrap_or((line, "")),
    };
    let Some(magic) = MAGICS.iter().find(|magic| magic.name == name) else {
        let distance = |magic: &&Declaration| strsim::damerau_levenshtein(magic.name, name);
        let near = MAGICS
            .iter()
            .filter(|magic| magic.name.len() > 1 && distance(magic) <= 2);
        return Err(match near.min_by_key(distance) {
            Some(near) => format!("there is no magic `{name}`; did you mean `{}`?", near.name),
            None => format!("there is no magic `{name}`; `%help` lists them"),
        });
    };
    (magic.parse)(arguments.trim(), rest).ok_or_else(|| format!("write `{}`", magic.usage()))
}

impl Declaration {
    pub fn usage(&self) -> String {
        let space = if self.name == "!" || self.arguments.is_empty() {
            ""
        } else {
            " "
        };
        format!("{}{space}{}", self.name, self.arguments)
    }
}

/// The text of `%help`.
pub fn help() -> String {
    let width = MAGICS.iter().map(|it| it.usage().len()).max().unwrap_or(0);
    let lines = MAGICS
        .iter()
        .map(|magic| format!("  {:width$}  {}\n", magic.usage(), magic.help));
    format!(
        "Magics go on the first lines of a cell.\n\n{}",
        lines.collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_keep_positions() {
        let source = "%%time\n// é\n!echo é\nlet a = !true;\n!a";
        let cell = parse(source).unwrap();
        assert_eq!(cell.magics, [Magic::Time, Magic::Shell("echo é".into())]);
        assert_eq!(cell.rust.find("let a"), source.find("let a"));
        assert!(cell.rust.ends_with("\n!a"));
    }

    #[test]
    fn writefile_takes_the_rest_as_text() {
        let cell = parse("%%writefile -a \"a b.txt\"\n%help\nend").unwrap();
        let (path, text) = ("a b.txt".into(), "%help\nend\n".into());
        assert_eq!(
            cell.magics,
            [Magic::WriteFile {
                path,
                append: true,
                text
            }]
        );
        assert_eq!(cell.rust, "");
    }

    #[test]
    fn a_query_keeps_its_place_in_the_cell() {
        let cell = parse("%%time\n%beam_sql -v --output-name=a SELECT 1 -- one\nFROM t").unwrap();
        let sql = Sql {
            output: Some("a".into()),
            is_verbose: true,
            runner: None,
            query: format!("      \n{:29}SELECT 1 -- one\nFROM t", ""),
        };
        assert_eq!(cell.magics, [Magic::Time, Magic::Sql(sql)]);
        assert!(parse("%%beam_sql -x").unwrap_err().contains("[-o NAME]"));
    }

    #[test]
    fn an_absolute_path_is_rust() {
        assert!(parse("::std::mem::drop(1);").unwrap().magics.is_empty());
    }

    #[test]
    fn mistakes_say_what_to_write() {
        assert!(parse("%time").unwrap_err().contains("`%%time`"));
        assert!(parse("%nonesuch").unwrap_err().contains("`%help`"));
        assert_eq!(parse(":dep").unwrap_err(), "write `:dep NAME [= SPEC]`");
    }
}
