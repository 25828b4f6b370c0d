//! Arithmetic that neither wraps nor loses digits without a word. DataFusion's own does both.

use crate::functions::scalar;
use datafusion::arrow::array::{ArrayRef, AsArray, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Projection, cast};
use datafusion::physical_expr_common::datum::apply;
use datafusion::sql::sqlparser::ast::BinaryOperator;
use std::sync::Arc;

/// Gives operands the types in which users expect the result.
#[derive(Debug)]
pub(crate) struct Operands;

impl ExprPlanner for Operands {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
        if matches!(raw.op, Plus | Minus | Multiply | Divide | Modulo) {
            for operand in [&mut raw.left, &mut raw.right] {
                let wanted = match operand.get_type(schema) {
                    // A count is unsigned, and with a signed number would become a decimal.
                    Ok(it) if it.is_unsigned_integer() => DataType::Int64,
                    Ok(it) if it.is_decimal() && raw.op == Divide => DataType::Float64,
                    _ => continue,
                };
                *operand = cast(std::mem::take(operand), wanted);
            }
        }
        Ok(PlannerResult::Original(raw))
    }
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn checked(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (name, kernel): (&str, Kernel) = match &expr {
        Expr::BinaryExpr(it) if it.op == Operator::Plus => ("checked_add", numeric::add),
        Expr::BinaryExpr(it) if it.op == Operator::Minus => ("checked_sub", numeric::sub),
        Expr::BinaryExpr(it) if it.op == Operator::Multiply => ("checked_mul", numeric::mul),
        Expr::Negative(_) => ("checked_neg", |x, _| numeric::neg(x.get().0)),
        _ => return Ok(Transformed::no(expr)),
    };
    let operands = match &expr {
        Expr::BinaryExpr(it) => [&it.left, &it.right],
        Expr::Negative(it) => [it, it],
        _ => unreachable!("it has a kernel"),
    };
    // The right one first, since chains lean to the left and a type takes a walk down.
    match operands[1].get_type(schema) {
        Ok(it) if it.is_integer() && operands[0].get_type(schema).is_ok_and(|left| left == it) => {
            let function = scalar(
                name,
                move |_| Ok(it.clone()),
                move |operands, _| apply(&operands[0], &operands[1], kernel),
            );
            let operands = operands.map(|operand| (**operand).clone());
            Ok(Transformed::yes(function.call(operands.to_vec())))
        }
        _ => Ok(Transformed::no(expr)),
    }
}

/// The argument, if the expression is a `SUM`.
fn summand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Alias(alias) => summand(&mut alias.expr),
        Expr::AggregateFunction(it) if it.func.name() == "sum" => it.params.args.first_mut(),
        Expr::WindowFunction(it) => match &it.fun {
            WindowFunctionDefinition::AggregateUDF(f) if f.name() == "sum" => {
                it.params.args.first_mut()
            }
            _ => None,
        },
        _ => None,
    }
}

fn narrow(sum: Expr, to: &DataType) -> Expr {
    let function = scalar(
        "checked_sum",
        |_| Ok(DataType::Int64),
        |sums, rows| {
            let sums = sums[0].to_array(rows)?;
            let sums = sums.as_primitive::<Decimal128Type>();
            let narrowed = sums.try_unary::<_, Int64Type, _>(|sum| {
                let overflow = |_| ArrowError::ArithmeticOverflow(format!("a sum is {sum}"));
                i64::try_from(sum).map_err(overflow)
            });
            Ok((Arc::new(narrowed?) as ArrayRef).into())
        },
    );
    cast(function.call(vec![sum]), to.clone())
}

/// Sums integers in 128 bits, and then narrows the sums.
fn widen_sums(plan: LogicalPlan, input: &DFSchema) -> Result<LogicalPlan> {
    let old = plan.schema().clone();
    let widened = plan.map_expressions(|mut expr| {
        let (qualifier, name) = expr.qualified_name();
        match summand(&mut expr).filter(|it| it.get_type(input).is_ok_and(|it| it.is_integer())) {
            Some(it) => *it = cast(std::mem::take(it), DataType::Decimal128(20, 0)),
            None => return Ok(Transformed::no(expr)),
        }
        Ok(Transformed::yes(
            expr.unalias().alias_qualified(qualifier, name),
        ))
    })?;
    if !widened.transformed {
        return Ok(widened.data);
    }
    let plan = widened.data.recompute_schema()?;
    let types = plan.schema().fields().iter().map(|it| it.data_type());
    let columns = old.iter().zip(types).map(|((qualifier, old), new)| {
        let column = Expr::Column((qualifier, old).into());
        match old.data_type() == new {
            true => column,
            false => {
                narrow(column, old.data_type()).alias_qualified(qualifier.cloned(), old.name())
            }
        }
    });
    let columns = columns.collect();
    Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// Makes integer overflow an error. Types have to have been coerced, and constants not yet folded.
pub(crate) fn check_overflow(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        let plan = plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = expr.transform_up(|expr| checked(expr, &schema))?;
            Ok(expr.update_data(|expr| name.restore(expr)))
        })?;
        Ok(Transformed::yes(match plan.data {
            plan @ (LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) => {
                widen_sums(plan, &schema)?
            }
            plan => plan,
        }))
    });
    Ok(rewritten?.data)
}
