//! Rewrites a parsed query: Calcite's spellings become DataFusion's, and result columns get plain names.

use crate::errors::at;
use crate::walk::{At, for_each_expr, walk};
use crate::windows;
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, GroupByExpr, Ident, ObjectName, Select, SelectItem, SetExpr, Spanned,
    Statement, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use std::collections::HashSet;

/// Functions that differ only in name.
const RENAMED: &[(&str, &str)] = &[
    ("truncate", "trunc"),
    ("sign", "signum"),
    ("logical_and", "bool_and"),
    ("logical_or", "bool_or"),
    ("every", "bool_and"),
    ("listagg", "string_agg"),
    ("is_nan", "isnan"),
    ("approx_count_distinct", "approx_distinct"),
];

/// A name, a number of arguments, and what stands for the call.
const TEMPLATES: &[(&str, usize, &str)] = &[
    ("mod", 2, "$1 % $2"),
    ("rand_integer", 1, "CAST(floor(random() * $1) AS BIGINT)"),
    ("localtimestamp", 0, "now()"),
    ("localtime", 0, "current_time()"),
    ("year", 1, "date_part('year', $1)"),
    ("quarter", 1, "date_part('quarter', $1)"),
    ("month", 1, "date_part('month', $1)"),
    ("week", 1, "date_part('week', $1)"),
    ("dayofyear", 1, "date_part('doy', $1)"),
    ("dayofmonth", 1, "date_part('day', $1)"),
    ("dayofweek", 1, "date_part('dow', $1) + 1"),
    ("hour", 1, "date_part('hour', $1)"),
    ("minute", 1, "date_part('minute', $1)"),
    ("second", 1, "date_part('second', $1)"),
    ("countif", 1, "count(CASE WHEN $1 THEN 1 END)"),
    ("element", 1, "only_element($1)"),
];

/// How large templates, which repeat their arguments, may make one expression.
const MAX_NODES: usize = 20_000;

/// `own` are the names of the user's functions, which are left as they are.
pub(crate) fn rewrite(statement: &mut Statement, own: &[String]) -> Result<()> {
    name_results(statement);
    walk(statement, &mut |at| {
        match at {
            At::Select(select) => group_by_ends(select),
            At::Expr(expr) => respell(expr, own)?.into_iter().for_each(|new| *expr = new),
            At::Enter => {}
        }
        Ok(())
    })
}

/// An expression without a name gets its own text for one.
fn name_results(statement: &mut Statement) {
    let Statement::Query(query) = statement else {
        return;
    };
    let mut body = &mut *query.body;
    let select = loop {
        body = match body {
            SetExpr::Select(select) => break select,
            SetExpr::Query(inner) => &mut inner.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return,
        };
    };
    let mut seen = HashSet::new();
    for item in &mut select.projection {
        let SelectItem::UnnamedExpr(expr) = item else {
            continue;
        };
        let mut name = match &*expr {
            Expr::CompoundIdentifier(parts) if parts.len() > 2 => {
                parts[parts.len() - 1].to_string()
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => continue,
            other => other.to_string(),
        };
        while !seen.insert(name.clone()) {
            name.push('_');
        }
        *item = SelectItem::ExprWithAlias {
            expr: expr.clone(),
            alias: Ident::with_quote('"', name),
        };
    }
}

pub(crate) fn name_of(function: &Function) -> String {
    function.name.to_string().to_lowercase()
}

fn rename(function: &mut Function, name: &str) {
    function.name = ObjectName::from(vec![Ident::with_span(function.name.span(), name)]);
}

fn arguments(function: &mut Function) -> Vec<&mut Expr> {
    let FunctionArguments::List(list) = &mut function.args else {
        return Vec::new();
    };
    let plain = list.args.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

pub(crate) fn fill(template: &str, arguments: &[&Expr]) -> Result<Expr> {
    let mut expr = Parser::new(&GenericDialect)
        .try_with_sql(template)?
        .parse_expr()?;
    for_each_expr(&mut expr, |part| {
        if let Expr::Value(value) = part
            && let Value::Placeholder(name) = &value.value
            && let Ok(number) = name[1..].parse::<usize>()
        {
            *part = arguments[number - 1].clone();
        }
    });
    let mut nodes = 0;
    for_each_expr(&mut expr, |_| nodes += 1);
    match nodes <= MAX_NODES {
        true => Ok(expr),
        false => Err(at(arguments[0].span(), "the query is nested too deeply")),
    }
}

/// A unit of time, as so many of a unit that intervals have.
fn unit(name: &str, place: &Expr) -> Result<(i64, &'static str)> {
    Ok(match name.to_lowercase().trim_start_matches("sql_tsi_") {
        "microsecond" => (1, "MICROSECOND"),
        "millisecond" => (1000, "MICROSECOND"),
        "second" => (1_000_000, "MICROSECOND"),
        "minute" => (60_000_000, "MICROSECOND"),
        "hour" => (3_600_000_000, "MICROSECOND"),
        "day" => (86_400_000_000, "MICROSECOND"),
        "week" => (604_800_000_000, "MICROSECOND"),
        "month" => (1, "MONTH"),
        "quarter" => (3, "MONTH"),
        "year" => (12, "MONTH"),
        _ => return Err(at(place.span(), format!("`{name}` is not a unit of time"))),
    })
}

const MONTHS_APART: &str = "(date_part('year', $2) - date_part('year', $1)) * 12 \
    + date_part('month', $2) - date_part('month', $1)";

/// `TIMESTAMPADD` and `TIMESTAMPDIFF`, which counts whole units.
fn timestamp_arithmetic(name: &str, [of, a, b]: [&Expr; 3]) -> Result<Expr> {
    let micros = |it| format!("CAST(CAST({it} AS TIMESTAMP) AS BIGINT)");
    let (from, to) = (micros("$1"), micros("$2"));
    let template = match (name, unit(&of.to_string(), of)?) {
        ("timestampadd", (n, "MONTH")) => format!("$2 + months($1 * {n})"),
        ("timestampadd", (n, _)) => format!("CAST({to} + $1 * {n} AS TIMESTAMP)"),
        (_, (n, "MONTH")) => format!(
            "({MONTHS_APART} + CASE WHEN $2 > $1 AND $1 + months({MONTHS_APART}) > $2 THEN -1 \
             WHEN $2 < $1 AND $1 + months({MONTHS_APART}) < $2 THEN 1 ELSE 0 END) / {n}"
        ),
        (_, (n, _)) => format!("({to} - {from}) / {n}"),
    };
    fill(&template, &[a, b])
}

fn respell_call(function: &mut Function) -> Result<Option<Expr>> {
    let name = name_of(function);
    if let Some((_, new)) = RENAMED.iter().find(|it| it.0 == name) {
        rename(function, new);
    } else if name == "avg" || name == "mean" {
        // The mean of decimals would be cut off four digits after theirs.
        for argument in arguments(function) {
            *argument = fill("CAST($1 AS DOUBLE)", &[argument])?;
        }
    }
    let is_plain = function.over.is_none() && function.filter.is_none();
    let all: Vec<&Expr> = arguments(function).into_iter().map(|it| &*it).collect();
    if let ("timestampadd" | "timestampdiff", &[of, a, b]) = (&*name, &all[..]) {
        return timestamp_arithmetic(&name, [of, a, b]).map(Some);
    }
    let mut templates = TEMPLATES.iter().filter(|_| is_plain);
    let template = templates.find(|it| it.0 == name && it.1 == all.len());
    template.map(|it| fill(it.2, &all)).transpose()
}

fn respell(expr: &mut Expr, own: &[String]) -> Result<Option<Expr>> {
    let unit_of = |field: &CeilFloorKind| match field {
        CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) | CeilFloorKind::Scale(_) => None,
        CeilFloorKind::DateTimeField(field) => Some(field.to_string().to_lowercase()),
    };
    match expr {
        Expr::Function(function) if !own.contains(&name_of(function)) => respell_call(function),
        // As a product, so that overflow is an error.
        Expr::BinaryOp {
            left,
            op: BinaryOperator::PGBitwiseShiftLeft,
            right,
        } => fill("$1 * CAST(power(2, $2) AS BIGINT)", &[left, right]).map(Some),
        Expr::Floor { expr, field } if let Some(name) = unit_of(field) => {
            fill(&format!("date_trunc('{name}', $1)"), &[expr]).map(Some)
        }
        Expr::Ceil { expr, field } if let Some(name) = unit_of(field) => {
            let (count, unit) = unit(&name, expr)?;
            let last = "CAST($1 AS TIMESTAMP) - INTERVAL '1' MICROSECOND";
            let template = format!("date_trunc('{name}', {last}) + INTERVAL '{count} {unit}'");
            fill(&template, &[expr]).map(Some)
        }
        _ => Ok(None),
    }
}

/// `GROUP BY TUMBLE(..)` groups by the window's two ends, which `SELECT` can then name.
fn group_by_ends(select: &mut Select) {
    let ends = |key: Expr| match key {
        Expr::Function(call) if windows::is_window_function(&name_of(&call)) => {
            let end = |end| {
                let mut marker = call.clone();
                rename(&mut marker, &format!("{}_{end}", name_of(&call)));
                Expr::Function(marker)
            };
            vec![end("start"), end("end")]
        }
        other => vec![other],
    };
    if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
        *keys = keys.drain(..).flat_map(ends).collect();
    }
}
