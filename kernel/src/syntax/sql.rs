//! How a `%%beam_sql` cell names things, which is the same in the kernel and in an export.

use beamcell_wire::RunnerChoice;

/// How the name of a result starts, if the cell gives it none.
pub const MADE_UP: &str = "sql_output_";

pub fn make_up_name(is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = (1..).map(|number| format!("{MADE_UP}{number}"));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

pub fn check_output(name: &str) -> Result<(), String> {
    match syn::parse_str::<syn::Ident>(name) {
        Ok(_) => Ok(()),
        Err(_) => Err(format!("`{name}` cannot be the name of a Rust variable")),
    }
}

/// The variable that has the name, or else the only one that has it in another case.
pub fn find<'a, T: Copy>(
    variables: impl Iterator<Item = (&'a String, T)>,
    name: &str,
) -> Option<T> {
    let alike: Vec<_> = variables
        .filter(|it| it.0.eq_ignore_ascii_case(name))
        .collect();
    let only = alike.first().filter(|_| alike.len() == 1);
    alike.iter().find(|it| it.0 == name).or(only).map(|it| it.1)
}

/// The runner of a name that no variable has.
pub fn runner(name: &str) -> Result<RunnerChoice, String> {
    match name.to_lowercase().trim_end_matches("runner") {
        "embedded" | "direct" => Ok(RunnerChoice::Embedded),
        "flink" => Ok(RunnerChoice::Flink),
        "prism" => Ok(RunnerChoice::Prism),
        _ => Err(format!(
            "`{name}` is not `flink`, `prism`, or a variable that holds a `Runner`"
        )),
    }
}
