//! The two ways to write a window, each read as a [`Windowing`].

use super::{Kind, Windowing};
use crate::dialect::name_of;
use crate::errors::at;
use crate::functions::scalar;
use crate::session::TIMESTAMP;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ScalarUDF, cast,
};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, TableAlias, TableFactor,
};
use std::sync::Arc;

const FUNCTIONS: [&str; 3] = ["tumble", "hop", "session"];
const ENDS: [&str; 2] = ["start", "end"];
/// How many windows one row may be in.
const MAX_OVERLAP: i64 = 100_000;

pub(crate) fn is_window_function(name: &str) -> bool {
    FUNCTIONS.iter().any(|it| it.eq_ignore_ascii_case(name))
}

fn micros(interval: &Expr) -> Result<i64> {
    match interval {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(it)), _) if it.months == 0 => {
            Ok(i64::from(it.days).saturating_mul(86_400_000_000) + it.nanoseconds / 1000)
        }
        _ => plan_err!(
            "a window's length is an interval of days or less, such as INTERVAL '10' SECOND"
        ),
    }
}

fn kind(function: &str, intervals: &[Expr]) -> Result<Kind> {
    let lengths: Vec<i64> = intervals.iter().map(micros).collect::<Result<_>>()?;
    let (size, period, offset) = match (function, &lengths[..]) {
        ("session", &[gap @ 1..=i64::MAX]) => return Ok(Kind::Sessions { gap }),
        ("tumble", &[size @ 1..=i64::MAX]) => (size, size, 0),
        ("tumble", &[size @ 1..=i64::MAX, offset]) => (size, size, offset),
        ("hop", &[period @ 1..=i64::MAX, size @ 1..=i64::MAX]) => (size, period, 0),
        ("hop", &[period @ 1..=i64::MAX, size @ 1..=i64::MAX, offset]) => (size, period, offset),
        ("session", _) => return plan_err!("SESSION takes a time and a gap above zero"),
        ("tumble", _) => return plan_err!("TUMBLE takes a time and a size above zero"),
        _ => return plan_err!("HOP takes a time, then a period and a size above zero"),
    };
    if size / period > MAX_OVERLAP {
        return plan_err!("a row can be in up to {MAX_OVERLAP} windows");
    }
    let offset = offset.rem_euclid(period);
    Ok(Kind::Sliding {
        size,
        period,
        offset,
    })
}

fn time(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match expr.get_type(schema)? {
        TIMESTAMP => Ok(expr),
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Ok(cast(expr, TIMESTAMP)),
        other => plan_err!(
            "a window needs a timestamp, and `{expr}` is {other}; convert it, with \
             `to_timestamp_millis(..)` or `CAST(.. AS TIMESTAMP)`"
        ),
    }
}

/// `TUMBLE_START` and the like. They only mark keys of a `GROUP BY`, and are never evaluated.
pub(crate) fn markers() -> impl Iterator<Item = ScalarUDF> {
    let marker = |function: &str, end: &str| {
        let (name, upper) = (format!("{function}_{end}"), function.to_uppercase());
        let misplaced = move |_: &[_], _| {
            plan_err!("the ends of a window need `GROUP BY {upper}(..)`, with the same arguments")
        };
        scalar(&name, |_| Ok(TIMESTAMP), misplaced)
    };
    (FUNCTIONS.into_iter()).flat_map(move |function| ENDS.map(|end| marker(function, end)))
}

/// The function, which end it is, and the arguments.
fn as_marker(key: &Expr) -> Option<(&str, usize, &[Expr])> {
    let Expr::ScalarFunction(call) = key else {
        return None;
    };
    let (function, end) = call.name().split_once('_')?;
    let end = ENDS.iter().position(|it| *it == end)?;
    is_window_function(function).then_some((function, end, &call.args))
}

/// Puts a [`Windowing`] below each aggregation that has markers among its keys.
pub(crate) fn from_group_by(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        let LogicalPlan::Aggregate(old) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let mut markers = old.group_expr.iter().filter_map(as_marker);
        let Some((function, _, arguments)) = markers.next() else {
            return Ok(Transformed::no(plan));
        };
        if markers.any(|other| (other.0, other.2) != (function, arguments)) {
            return plan_err!("a GROUP BY has one window");
        }
        let kind = kind(function, &arguments[1..])?;
        let mut exprs = vec![time(arguments[0].clone(), old.input.schema())?];
        if let Kind::Sessions { .. } = kind {
            exprs.extend(
                old.group_expr
                    .iter()
                    .filter(|it| as_marker(it).is_none())
                    .cloned(),
            );
        }
        let ends = ENDS.map(|end| Column::new_unqualified(format!("__window_{end}")));
        let keys = old.group_expr.iter().map(|key| match as_marker(key) {
            Some((_, end, _)) => Expr::Column(ends[end].clone()).alias(key.qualified_name().1),
            None => key.clone(),
        });
        let keys = keys.collect();
        let input = Windowing::new((*old.input).clone(), kind, exprs, ends)?.into_plan();
        let new = Aggregate::try_new(Arc::new(input), keys, old.aggr_expr.clone())?;
        Ok(Transformed::yes(LogicalPlan::Aggregate(new)))
    });
    Ok(rewritten?.data)
}

/// `TABLE(TUMBLE(TABLE t, DESCRIPTOR(time), size))` and the like, with or without the outer `TABLE`.
#[derive(Debug)]
pub(crate) struct TableFunctions;

impl RelationPlanner for TableFunctions {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (name, arguments, alias) = match &relation {
            TableFactor::TableFunction {
                expr: ast::Expr::Function(call),
                alias,
            } => (&call.name, list(call), alias),
            TableFactor::Table {
                name,
                args: Some(arguments),
                alias,
                ..
            } => (name, &arguments.args[..], alias),
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        let function = name.to_string().to_lowercase();
        if !is_window_function(&function) {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        // An alias goes on the input, so that an aggregation stands right on the windows.
        let (inner, outer) = match alias.clone() {
            Some(alias) if !alias.columns.is_empty() => (None, Some(alias)),
            alias => (alias, None),
        };
        let plan =
            table_function(&function, arguments, inner, context).map_err(|error| match error {
                datafusion::common::DataFusionError::Plan(why) => at(name.span(), why),
                other => other,
            })?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, outer,
        ))))
    }
}

fn list(call: &ast::Function) -> &[FunctionArg] {
    match &call.args {
        FunctionArguments::List(list) => &list.args,
        _ => &[],
    }
}

/// Named arguments are put in the order that they have without names.
fn in_order(arguments: &[FunctionArg]) -> Result<Vec<&ast::Expr>> {
    const ORDER: [&str; 7] = ["data", "timecol", "key", "slide", "size", "gap", "offset"];
    let mut placed = Vec::new();
    for argument in arguments {
        let (name, value) = match argument {
            FunctionArg::Named { name, arg, .. } => (Some(name.value.clone()), arg),
            FunctionArg::ExprNamed { name, arg, .. } => (Some(name.to_string()), arg),
            FunctionArg::Unnamed(value) => (None, value),
        };
        let place = name.map_or(Some(0), |it| {
            ORDER.iter().position(|n| it.eq_ignore_ascii_case(n))
        });
        match (place, value) {
            (Some(place), FunctionArgExpr::Expr(value)) => placed.push((place, value)),
            _ => return plan_err!("a window takes no `{argument}`"),
        }
    }
    placed.sort_by_key(|it| it.0);
    Ok(placed.into_iter().map(|it| it.1).collect())
}

fn table_function(
    function: &str,
    arguments: &[FunctionArg],
    alias: Option<TableAlias>,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let usage = || {
        plan_err!(
            "write `{}(TABLE name, DESCRIPTOR(time), ..)`",
            function.to_uppercase()
        )
    };
    let arguments = in_order(arguments)?;
    let Some((ast::Expr::Subquery(query), arguments)) = arguments.split_first() else {
        return usage();
    };
    let qualifier = alias.as_ref().map(|it| it.name.value.clone());
    let input = context.plan(TableFactor::Derived {
        lateral: false,
        subquery: query.clone(),
        alias,
        sample: None,
    })?;
    let (mut exprs, mut keys, mut intervals) = (Vec::new(), Vec::new(), Vec::new());
    for &argument in arguments {
        let (parts, into) = match argument {
            ast::Expr::Function(it) if name_of(it) == "descriptor" => {
                (in_order(list(it))?, &mut exprs)
            }
            ast::Expr::Function(it) if name_of(it) == "partition_by" => {
                (in_order(list(it))?, &mut keys)
            }
            other => (vec![other], &mut intervals),
        };
        for part in parts {
            into.push(context.sql_to_expr(part.clone(), input.schema())?);
        }
    }
    if exprs.is_empty() {
        return usage();
    }
    exprs[0] = time(exprs[0].clone(), input.schema())?;
    exprs.append(&mut keys);
    let kind = kind(function, &intervals)?;
    let name = |name: String| {
        Column::new(
            qualifier
                .clone()
                .map(datafusion::common::TableReference::bare),
            name,
        )
    };
    let ends = ENDS.map(|end| name(format!("window_{end}")));
    let (old, kept): (Vec<_>, Vec<_>) = (input.schema().columns().into_iter())
        .partition(|column| ends.iter().any(|end| end.name == column.name));
    if old.is_empty() {
        return Ok(Windowing::new(input, kind, exprs, ends)?.into_plan());
    }
    // The new windows take the place of those that an earlier query gave the rows.
    let hidden = ENDS.map(|end| Column::new_unqualified(format!("__new_{end}")));
    let renamed = hidden.clone().into_iter().zip(ends);
    let renamed = renamed.map(|(it, to)| Expr::Column(it).alias_qualified(to.relation, to.name));
    LogicalPlanBuilder::from(Windowing::new(input, kind, exprs, hidden)?.into_plan())
        .project(kept.into_iter().map(Expr::Column).chain(renamed))?
        .build()
}
