//! DataFusion's errors, as users see them: the cause, and its place in the query.

use beamcell::Error;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Diagnostic, Location, SchemaError, Span};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer;

/// A mistake at a place in the query.
pub(crate) fn at(span: tokenizer::Span, message: impl Into<String>) -> DataFusionError {
    let (message, span) = (message.into(), Span::try_from_sqlparser_span(span));
    DataFusionError::Plan(message.clone()).with_diagnostic(Diagnostic::new_error(message, span))
}

/// Carries one of Beamcell's errors through DataFusion.
pub(crate) fn carried(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// "; did you mean ..?", if one of the names is near enough.
pub(crate) fn suggestion<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let lower = wanted.to_lowercase();
    let distance = |name: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &lower);
    let near = names.into_iter().filter(|name| *name != wanted);
    let nearest = near.min_by_key(distance);
    let nearest = nearest.filter(|name| distance(name) <= (wanted.len() / 3).max(2));
    nearest.map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}

fn message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound {
                field,
                valid_fields,
            } => {
                let mut names: Vec<&str> = valid_fields.iter().map(|it| &*it.name).collect();
                let near = suggestion(&field.name, names.iter().copied());
                names.sort_unstable();
                names.dedup();
                let hint = match near.is_empty() && !names.is_empty() {
                    true => format!("; the columns are {}", names.join(", ")),
                    false => near,
                };
                format!("there is no column `{}`{hint}", field.flat_name())
            }
            other => other.to_string(),
        },
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => text.clone(),
            ParserError::RecursionLimitExceeded => "the query is nested too deeply".into(),
        },
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::DivideByZero => "division by zero".into(),
            ArrowError::ArithmeticOverflow(text) => format!("integer overflow: {text}"),
            other => other.to_string(),
        },
        DataFusionError::ResourcesExhausted(cause) => format!(
            "the query needs more than the budget allows; `ib::options()` has `memory_budget` and \
             `disk_budget`\n  {cause}"
        ),
        DataFusionError::Plan(text) if text.starts_with("Invalid function") => format!(
            "{}\nTo call Rust from SQL, bind `sql::function(..)` or `sql::aggregate(..)` to a \
             variable of that name.",
            text.replace('\n', " ")
        ),
        other => other.message().into_owned(),
    }
}

/// For an error that came as the query ran.
pub(crate) fn failed(error: DataFusionError) -> Error {
    let own = match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref::<Error>(),
        _ => None,
    };
    match own {
        Some(Error::Step(cause) | Error::Invalid(cause)) => Error::Invalid(cause.clone()),
        Some(other) => other.clone(),
        None => Error::Invalid(message(&error)),
    }
}

/// For one that came as it was parsed or planned.
pub(crate) fn explain(error: &DataFusionError, query: &str) -> Error {
    let error = error.iter().next().unwrap_or(error);
    let mut text = message(error);
    let mut span = error.diagnostic().and_then(|it| it.span);
    // The parser has the place only in its message.
    if let Some((cause, place)) = text.rsplit_once(" at Line: ")
        && let Some((line, column)) = place.split_once(", Column: ")
        && let (Ok(line), Ok(column)) = (line.parse(), column.parse())
    {
        let start = Location { line, column };
        (text, span) = (cause.to_owned(), Some(Span::new(start, start)));
    } else if text.ends_with("found: EOF") {
        let (line, last) = (1..)
            .zip(query.trim_end().lines())
            .last()
            .unwrap_or((1, ""));
        let column = last.chars().count() as u64 + 1;
        span = Some(Span::new(
            Location { line, column },
            Location { line, column },
        ));
    }
    let text = beamcell::display::shorten(&text, 1000);
    let place = span.and_then(|span| excerpt(query, span));
    Error::Invalid(format!("{text}{}", place.unwrap_or_default()))
}

fn excerpt(query: &str, Span { start, end }: Span) -> Option<String> {
    const WIDTH: usize = 100;
    let line = query.lines().nth((start.line as usize).checked_sub(1)?)?;
    let column = (start.column as usize).checked_sub(1)?;
    let skipped = column.saturating_sub(WIDTH * 3 / 4);
    let shown = line.chars().skip(skipped).take(WIDTH);
    let shown: String = shown
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    let len = match end.line == start.line {
        true => end.column.saturating_sub(start.column) as usize,
        false => 1,
    };
    let carets = "^".repeat(len.clamp(1, WIDTH - (column - skipped)));
    Some(format!(
        "\n  at line {}, column {}\n    {shown}\n    {}{carets}",
        start.line,
        start.column,
        " ".repeat(column - skipped)
    ))
}
