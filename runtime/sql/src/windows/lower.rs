//! Windows on plain tables, as operators that DataFusion has.

use super::{Kind, Windowing};
use crate::functions::scalar;
use crate::session::TIMESTAMP;
use crate::split::is_plain;
use beamcell::Timestamp;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, TimestampMicrosecondArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimestampMicrosecondType};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result, exec_err};
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, PartitionEvaluator,
    Signature, Volatility, WindowUDF, WindowUDFImpl, cast, ident,
};
use std::sync::{Arc, LazyLock};

pub(crate) fn lower_plain(plan: LogicalPlan) -> Result<LogicalPlan> {
    let lowered = plan.transform_down_with_subqueries(|plan| {
        let plain = |plan| Windowing::of(plan).filter(|it| is_plain(&it.input));
        let lowered = match (&plan, plain(&plan)) {
            (_, Some(it)) => {
                Some(add_ends(it, it.input.clone(), [&it.time; 2], &it.keys)?.build()?)
            }
            (LogicalPlan::Aggregate(aggregate), _) if let Some(it) = plain(&aggregate.input) => {
                aggregate_by_window(aggregate, it)?
            }
            _ => None,
        };
        Ok(lowered.map_or(Transformed::no(plan), Transformed::yes))
    });
    Ok(lowered?.data)
}

/// In microseconds.
pub(crate) fn times(array: &ArrayRef) -> Result<&[i64]> {
    match array.null_count() {
        0 => Ok(array.as_primitive::<TimestampMicrosecondType>().values()),
        _ => exec_err!(
            "a row's time is NULL, so it is in no window; leave such rows out before the window, \
             with `WHERE .. IS NOT NULL`"
        ),
    }
}

fn on_times(
    name: String,
    result: DataType,
    time: &Expr,
    call: impl Fn(&[i64]) -> ArrayRef + Send + Sync + 'static,
) -> Expr {
    let function = scalar(
        &name,
        move |_| Ok(result.clone()),
        move |all, rows| Ok(call(times(&all[0].to_array(rows)?)?).into()),
    );
    function.call(vec![time.clone()])
}

fn array(times: Vec<i64>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(times))
}

fn floor(time: &Expr, period: i64, offset: i64) -> Expr {
    on_times(
        format!("floor_{period}_{offset}"),
        TIMESTAMP,
        time,
        move |times| {
            // Neighbours are mostly in one period, which saves the division.
            let mut last = 0..0;
            let floor = |&time: &i64| {
                if !last.contains(&time) {
                    let start = time.saturating_sub(time.saturating_sub(offset).rem_euclid(period));
                    last = start..start.saturating_add(period);
                }
                last.start
            };
            array(times.iter().map(floor).collect())
        },
    )
}

fn later(time: &Expr, by: i64) -> Expr {
    on_times(format!("plus_{by}"), TIMESTAMP, time, move |times| {
        array(times.iter().map(|time| time.saturating_add(by)).collect())
    })
}

/// For each row, the list of its windows' starts.
fn starts(time: &Expr, kind: Kind) -> Expr {
    let (item, window) = (
        Arc::new(Field::new_list_field(TIMESTAMP, true)),
        kind.window(),
    );
    on_times(
        format!("starts_{kind:?}"),
        DataType::List(item.clone()),
        time,
        move |times| {
            let (mut starts, mut own, mut last) = (Vec::new(), Vec::new(), None);
            let offsets = OffsetBuffer::from_lengths(times.iter().map(|&time| {
                if last.replace(time) != Some(time) {
                    own.clear();
                    window.assign(Timestamp::from_micros(time), &mut own);
                }
                starts.extend(own.iter().map(|it| it.start.as_micros()));
                own.len()
            }));
            Arc::new(ListArray::new(item.clone(), offsets, array(starts), None))
        },
    )
}

fn named(expr: Expr, name: &Column) -> Expr {
    expr.alias_qualified(name.relation.clone(), &name.name)
}

/// The input's columns, and the two ends. A row stands for times from the first to the last of `span`.
fn add_ends(
    windowing: &Windowing,
    input: LogicalPlan,
    span: [&Expr; 2],
    keys: &[Expr],
) -> Result<LogicalPlanBuilder> {
    let columns: Vec<Expr> = input
        .schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    let with = |added: &[Expr]| [&columns[..], added].concat();
    let (mut plan, start) = (LogicalPlanBuilder::from(input), ident("__start"));
    let end = match windowing.kind {
        Kind::Sliding {
            size,
            period,
            offset,
        } => {
            plan = match size == period {
                true => plan.project(with(&[floor(span[0], period, offset).alias("__start")]))?,
                false => {
                    let options = datafusion::common::UnnestOptions::new();
                    let plan =
                        plan.project(with(&[starts(span[0], windowing.kind).alias("__start")]))?;
                    plan.unnest_column_with_options("__start", options)?
                }
            };
            later(&start, size)
        }
        Kind::Sessions { gap } => {
            let end = |is_end, name| -> Result<Expr> {
                let function = WindowUDF::from(SessionEnd { gap, is_end });
                let call = function.call(span.map(Expr::clone).to_vec());
                let order = vec![span[0].clone().sort(true, false)];
                Ok(call
                    .partition_by(keys.to_vec())
                    .order_by(order)
                    .build()?
                    .alias(name))
            };
            plan = plan.window([end(false, "__start")?, end(true, "__end")?])?;
            ident("__end")
        }
    };
    let [first, second] = &windowing.ends;
    plan.project(with(&[named(start, first), named(end, second)]))
}

/// Gives each row the start or the end of its session. The rows are those of one key, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct SessionEnd {
    gap: i64,
    is_end: bool,
}

impl WindowUDFImpl for SessionEnd {
    fn name(&self) -> &str {
        ["start_of_session", "end_of_session"][usize::from(self.is_end)]
    }

    fn signature(&self) -> &Signature {
        static SPAN: LazyLock<Signature> =
            LazyLock::new(|| Signature::any(2, Volatility::Immutable));
        &SPAN
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(*self))
    }

    fn field(&self, of: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(of.name(), TIMESTAMP, true).into())
    }
}

impl PartitionEvaluator for SessionEnd {
    fn evaluate_all(&mut self, span: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let (firsts, lasts) = (times(&span[0])?, times(&span[1])?);
        let mut ends = Vec::with_capacity(rows);
        while let Some(&start) = firsts.get(ends.len()) {
            let (mut next, mut end) = (ends.len(), start.saturating_add(1));
            while next == ends.len() || firsts.get(next).is_some_and(|&first| first < end) {
                end = end.max(lasts[next].saturating_add(self.gap));
                next += 1;
            }
            ends.resize(next, if self.is_end { end } else { start });
        }
        Ok(array(ends))
    }
}

/// What puts together an aggregate's results for parts of a window, if anything can.
fn merger(aggregate: &Expr) -> Option<fn(Expr) -> Expr> {
    match aggregate {
        Expr::Alias(alias) => merger(&alias.expr),
        Expr::AggregateFunction(it) if !it.params.distinct => match it.func.name() {
            "count" | "sum" => Some(sum),
            "min" => Some(min),
            "max" => Some(max),
            _ => None,
        },
        _ => None,
    }
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

/// A faster plan for an aggregation by window. It groups by the start alone. Where it can, it first
/// aggregates by slices of time, so that each row is handled once and the rest of the work is on few.
fn aggregate_by_window(old: &Aggregate, windowing: &Windowing) -> Result<Option<LogicalPlan>> {
    let end_of = |key: &Expr| {
        let key = key.clone().unalias();
        windowing
            .ends
            .iter()
            .position(|end| key.try_as_col() == Some(end))
    };
    let keys = old.group_expr.iter().filter(|key| end_of(key).is_none());
    let mut keys: Vec<Expr> = keys.map(|key| key.clone().unalias()).collect();
    let is_apart = |expr: &Expr| {
        let columns = expr.column_refs();
        !matches!(expr, Expr::GroupingSet(_))
            && !windowing.ends.iter().any(|it| columns.contains(it))
    };
    if keys.len() == old.group_expr.len() || !keys.iter().chain(&old.aggr_expr).all(is_apart) {
        return Ok(None);
    }
    let numbered = |all: &[Expr], prefix: &str| -> (Vec<Expr>, Vec<Expr>) {
        let pair = |(index, expr): (usize, &Expr)| {
            let name = format!("{prefix}{index}");
            (expr.clone().unalias().alias(&name), ident(name))
        };
        all.iter().enumerate().map(pair).unzip()
    };
    let (time, mut aggregates) = (&windowing.time, old.aggr_expr.clone());
    let slice = match windowing.kind {
        Kind::Sliding { size, period, .. } if size == period => None,
        Kind::Sliding {
            size,
            period,
            offset,
        } => Some(floor(time, greatest_common_divisor(size, period), offset)),
        Kind::Sessions { gap } => Some(floor(time, gap, 0)),
    };
    let mergers: Option<Vec<_>> = aggregates.iter().map(merger).collect();
    let places = windowing
        .keys
        .iter()
        .map(|own| keys.iter().position(|key| key == own));
    let windowed = match (slice, mergers, places.collect::<Option<Vec<_>>>()) {
        (Some(slice), Some(mergers), Some(places)) => {
            let ((mut by, key_columns), (mut parts, part_columns)) =
                (numbered(&keys, "__key"), numbered(&aggregates, "__part"));
            by.push(slice.alias("__slice"));
            let mut span = [ident("__slice"), ident("__slice")];
            if let Kind::Sessions { .. } = windowing.kind {
                parts.extend([
                    min(time.clone()).alias("__first"),
                    max(time.clone()).alias("__last"),
                ]);
                span = [ident("__first"), ident("__last")];
            }
            let sliced = Aggregate::try_new(Arc::new(windowing.input.clone()), by, parts)?;
            aggregates = mergers
                .iter()
                .zip(part_columns)
                .map(|(merge, it)| merge(it))
                .collect();
            keys = key_columns;
            let own: Vec<Expr> = places.iter().map(|&place| keys[place].clone()).collect();
            add_ends(
                windowing,
                LogicalPlan::Aggregate(sliced),
                span.each_ref(),
                &own,
            )?
        }
        _ => add_ends(
            windowing,
            windowing.input.clone(),
            [time; 2],
            &windowing.keys,
        )?,
    };

    let ((mut by, key_columns), (aggregates, results)) =
        (numbered(&keys, "__by"), numbered(&aggregates, "__result"));
    let mut ends = windowing.ends.clone().map(Expr::Column);
    match windowing.kind {
        Kind::Sliding { size, .. } => {
            by.push(ends[0].clone());
            ends[1] = later(&ends[0], size);
        }
        // Sessions of several keys may start or end together, so it has to be by the ends that were named.
        Kind::Sessions { .. } => {
            let is_named = |end: &usize| old.group_expr.iter().any(|it| end_of(it) == Some(*end));
            by.extend((0..2).filter(is_named).map(|end| ends[end].clone()));
        }
    }
    let plan = Aggregate::try_new(Arc::new(windowed.build()?), by, aggregates)?;
    let mut key_columns = key_columns.into_iter();
    let keys = old.group_expr.iter().filter_map(|key| match end_of(key) {
        Some(end) => Some(ends[end].clone()),
        None => key_columns.next(),
    });
    let columns = keys.chain(results).zip(old.schema.iter());
    let columns = columns.map(|(expr, (qualifier, field))| {
        named(
            cast(expr, field.data_type().clone()),
            &(qualifier, field).into(),
        )
    });
    let plan = LogicalPlanBuilder::from(LogicalPlan::Aggregate(plan));
    plan.project(columns.collect::<Vec<_>>())?.build().map(Some)
}
