//! `FROM t, UNNEST(t.items)`, which DataFusion plans as a join with a subquery but cannot run.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{NullHandling, Result, plan_err};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, lit};

pub(crate) fn unnest_in_place(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| match &plan {
        LogicalPlan::Join(join) if is_lateral_unnest(&join.right, false, false) => {
            rewrite(join).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(plan)),
    });
    Ok(rewritten?.data)
}

fn is_lateral_unnest(plan: &LogicalPlan, is_lateral: bool, unnests: bool) -> bool {
    match plan {
        LogicalPlan::Subquery(it) => is_lateral_unnest(&it.subquery, true, unnests),
        LogicalPlan::Unnest(it) => is_lateral_unnest(&it.input, is_lateral, true),
        LogicalPlan::Projection(it) => is_lateral_unnest(&it.input, is_lateral, unnests),
        LogicalPlan::SubqueryAlias(it) => is_lateral_unnest(&it.input, is_lateral, unnests),
        LogicalPlan::EmptyRelation(_) => is_lateral && unnests,
        _ => false,
    }
}

fn rewrite(join: &Join) -> Result<LogicalPlan> {
    let condition = join.filter.clone().filter(|it| *it != lit(true));
    if !(join.join_type == JoinType::Inner
        || join.join_type == JoinType::Left && condition.is_none())
    {
        return plan_err!("UNNEST goes after a comma, CROSS JOIN, or LEFT JOIN with ON TRUE");
    }
    let plan = graft(&join.right, join)?;
    match condition {
        Some(condition) => plan.filter(condition)?.build(),
        None => plan.build(),
    }
}

/// The plan on top of the join's left side in place of one empty row, with that side's columns first.
fn graft(plan: &LogicalPlan, join: &Join) -> Result<LogicalPlanBuilder> {
    let left = join.left.schema().columns().into_iter().map(Expr::Column);
    let inward = |expr: Expr| match expr {
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        other => Ok(Transformed::no(other)),
    };
    let own: Vec<Expr> = match plan {
        LogicalPlan::Subquery(it) => return graft(&it.subquery, join),
        LogicalPlan::Unnest(it) => {
            let options = it.options.clone().with_null_handling(match join.join_type {
                JoinType::Left => NullHandling::PreserveAndExpandEmpty,
                _ => NullHandling::Drop,
            });
            let input = graft(&it.input, join)?;
            return input.unnest_columns_with_options(it.exec_columns.clone(), options);
        }
        LogicalPlan::Projection(it) => {
            let inward = |expr: &Expr| Ok(expr.clone().unalias().transform_up(inward)?.data);
            it.expr.iter().map(inward).collect::<Result<_>>()?
        }
        LogicalPlan::SubqueryAlias(it) => {
            let columns = it.input.schema().columns();
            columns.into_iter().map(Expr::Column).collect()
        }
        _ => return Ok(LogicalPlanBuilder::from(join.left.clone())),
    };
    let named = own.into_iter().zip(plan.schema().columns());
    let named = named.map(|(expr, name)| expr.alias_qualified(name.relation, name.name));
    graft(plan.inputs()[0], join)?.project(left.chain(named))
}
