//! Aggregates a table's rows as the engine makes them, so that they need never all be held.
//!
//! DataFusion runs the lowest aggregation on each frame, while that is still in the processor's cache, and
//! the query then puts those results together.

use crate::arrays::{batch, lenient};
use crate::errors::failed;
use crate::split::{Node, mapped};
use crate::tables::Collection;
use crate::windows::SLICE;
use beamcell::extension::sql::{Frame, Mapped, Origin, Rowwise};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, TableScan, cast, ident,
};
use std::sync::Arc;

/// Enough to pay for starting a plan.
const FRAME_ROWS: usize = 1 << 16;

/// What puts together an aggregate's results for parts of its input, if anything can.
pub(crate) fn merger(aggregate: &Expr) -> Option<fn(Expr) -> Expr> {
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

/// The scan below the node, if all that is between them takes one row at a time.
fn scan_below(node: &LogicalPlan) -> Option<&TableScan> {
    let subqueries = node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop));
    match node.inputs()[0] {
        _ if matches!(subqueries, Ok(TreeNodeRecursion::Stop)) => None,
        LogicalPlan::TableScan(scan) => Some(scan),
        it @ (LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)) => scan_below(it),
        _ => None,
    }
}

/// The plan is on plain tables, and has been optimized.
pub(crate) fn combine_early(state: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut count = 0;
    let rewritten = plan.transform_up(|mut plan| {
        // The columns of a rewritten input can be null where the old one's could not.
        if count > 0 {
            plan = plan.recompute_schema()?;
        }
        if let LogicalPlan::Aggregate(it) = &plan
            && let Some(new) = rewrite(state, &plan, it, count)?
        {
            (plan, count) = (new, count + 1);
        }
        Ok(Transformed::new_transformed(plan, count > 0))
    });
    Ok(rewritten?.data)
}

fn rewrite(
    state: &SessionState,
    plan: &LogicalPlan,
    old: &Aggregate,
    number: usize,
) -> Result<Option<LogicalPlan>> {
    let mergers: Option<Vec<_>> = old.aggr_expr.iter().map(merger).collect();
    let scan = scan_below(plan).filter(|_| !matches!(old.group_expr[..], [Expr::GroupingSet(_)]));
    let (Some(mergers), Some((table, columns))) = (mergers, scan.and_then(Collection::of)) else {
        return Ok(None);
    };
    // Rows that are held anyway are turned into frames once, for all queries.
    if table.table.is_cached || !matches!(table.table.origin, Origin::Elements(_)) {
        return Ok(None);
    }
    let names: Vec<String> = (0..old.schema.fields().len())
        .map(|it| format!("__{it}"))
        .collect();
    let aliased = old.schema.columns().into_iter().zip(&names);
    let partial = LogicalPlanBuilder::from(plan.clone())
        .project(aliased.map(|(column, name)| Expr::Column(column).alias(name)))?
        .build()?;
    let (state, schema) = (state.clone(), lenient(partial.schema().as_arrow()));
    let own = schema.clone();
    let piece = table.read_in(&columns, FRAME_ROWS)?.map(Arc::new(move || {
        Ok(Box::new(Combining {
            node: Node::above_scan(&state, &partial).map_err(failed)?,
            schema: own.clone(),
        }))
    }));
    let table = provider_as_source(Arc::new(table.derived(number, piece, schema)));
    let mut new = LogicalPlanBuilder::scan("__partial", table, None)?;
    let keys = old.group_expr.len();
    // Slices of windows are put together by the steps above them.
    if !old.schema.has_column_with_unqualified_name(SLICE) {
        let merged = mergers
            .iter()
            .zip(&names[keys..])
            .map(|(merge, name)| merge(ident(name)));
        let (by, merged) = (names[..keys].iter().map(ident).collect(), merged.collect());
        new =
            LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(new.build()?), by, merged)?).into();
    }
    let columns = new.schema().columns().into_iter().zip(old.schema.iter());
    let columns = columns.map(|(column, (qualifier, field))| {
        let mut expr = cast(Expr::Column(column), field.data_type().clone());
        // With no frame at all, a count is still zero.
        if keys == 0 && !field.is_nullable() {
            let zero = datafusion::common::ScalarValue::new_zero(field.data_type())?;
            expr =
                datafusion::logical_expr::when(expr.clone().is_null(), Expr::Literal(zero, None))
                    .otherwise(expr)?;
        }
        Ok(expr.alias_qualified(qualifier.cloned(), field.name()))
    });
    let columns: Vec<Expr> = columns.collect::<Result<_>>()?;
    new.project(columns)?.build().map(Some)
}

struct Combining {
    node: Node,
    schema: SchemaRef,
}

impl Rowwise for Combining {
    fn process(&mut self, _: usize, frame: &Frame) -> beamcell::Result<Option<Mapped>> {
        let arrays = crate::arrays::batch_of(frame).columns().to_vec();
        let results = self.node.run(vec![(arrays, frame.rows())]);
        let results =
            results.and_then(|it| batch(&self.schema, it.columns().to_vec(), it.num_rows()));
        results.map(|it| Some(mapped(it, None))).map_err(failed)
    }
}
