//! Finds columns as they are typed, or else in any case, which DataFusion cannot do by itself.

use crate::errors::at;
use crate::walk::for_each_expr;
use crate::{session, syntax};
use datafusion::common::{Column, DataFusionError, Result, SchemaError};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{self, Spanned, Statement};
use std::collections::BTreeSet;

/// Plans the statement. A name is changed only where it was not found, so a right query stays as it is.
pub(crate) fn resolve(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    const MAX_ATTEMPTS: usize = 200;
    let runtime = session::local_runtime()?;
    let mut attempts = 1..MAX_ATTEMPTS;
    loop {
        let error =
            match runtime.block_on(state.statement_to_plan(syntax::for_datafusion(&statement))) {
                Ok(plan) => return Ok(plan),
                Err(error) => error,
            };
        let mended = error
            .iter()
            .filter(|it| mend(&mut statement, it) || mend_negation(&mut statement, it))
            .count();
        if mended == 0 || attempts.next().is_none() {
            return Err(place(error, &mut statement));
        }
    }
}

fn parts(expr: &ast::Expr) -> &[ast::Ident] {
    match expr {
        ast::Expr::Identifier(name) => std::slice::from_ref(name),
        ast::Expr::CompoundIdentifier(parts) => parts,
        _ => &[],
    }
}

/// If the error is a column that was not found: that, and the columns that there are.
fn missing_column(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound {
                field,
                valid_fields,
            } => Some((field, valid_fields)),
            _ => None,
        },
        _ => None,
    }
}

/// Whether the expression is the very mention of the column that was not found.
fn mentions(expr: &ast::Expr, column: &Column) -> bool {
    let names: Vec<&str> = parts(expr).iter().map(|it| &*it.value).collect();
    let is_there = |at: datafusion::common::Span| {
        let mut starts = parts(expr).iter().map(|it| it.span.start);
        starts.any(|it| (it.line, it.column) == (at.start.line, at.start.column))
    };
    names.join(".") == column.flat_name() && column.spans.first().is_none_or(is_there)
}

/// Changes the case of a column's name to one that exists, and says whether it could.
fn mend(statement: &mut Statement, error: &DataFusionError) -> bool {
    let Some((missing, all)) = missing_column(error) else {
        return false;
    };
    let spell = |it: &Column| match (&missing.relation, &it.relation) {
        (Some(_), Some(table)) => vec![table.table().to_owned(), it.name.clone()],
        _ => vec![it.name.clone()],
    };
    let wanted = spell(missing).join(".");
    let is_alike = |it: &Vec<String>| it.join(".").eq_ignore_ascii_case(&wanted);
    let alike: BTreeSet<Vec<String>> = all.iter().map(spell).filter(is_alike).collect();
    let found = alike
        .first()
        .filter(|it| alike.len() == 1 && it.join(".") != wanted);
    let mut is_mended = false;
    for_each_expr(statement, |expr| {
        let is_quoted = parts(expr).iter().any(|it| it.quote_style.is_some());
        if let Some(found) = found.filter(|_| !is_quoted && mentions(expr, missing)) {
            let parts = parts(expr).iter().zip(found);
            let mut parts: Vec<_> = parts
                .map(|it| ast::Ident::with_span(it.0.span, it.1))
                .collect();
            *expr = match parts.len() {
                1 => ast::Expr::Identifier(parts.remove(0)),
                _ => ast::Expr::CompoundIdentifier(parts),
            };
            is_mended = true;
        }
    });
    // `PI` is a function in Calcite, unless a column has the name.
    if !is_mended && missing.relation.is_none() && missing.name.eq_ignore_ascii_case("pi") {
        for_each_expr(statement, |expr| {
            if mentions(expr, missing) {
                let pi = ast::Value::Number(std::f64::consts::PI.to_string(), false);
                (*expr, is_mended) = (ast::Expr::value(pi), true);
            }
        });
    }
    is_mended
}

/// DataFusion negates no unsigned number, such as a count, but multiplies one.
fn mend_negation(statement: &mut Statement, error: &DataFusionError) -> bool {
    let is_negation = error
        .find_root()
        .message()
        .starts_with("Unary operator '-'");
    let place = error
        .diagnostic()
        .and_then(|it| it.span.filter(|_| is_negation));
    let mut is_mended = false;
    for_each_expr(statement, |expr| {
        if let ast::Expr::UnaryOp {
            op: ast::UnaryOperator::Minus,
            expr: operand,
        } = expr
            && place.is_some()
            && place == datafusion::common::Span::try_from_sqlparser_span(operand.span())
            && let Ok(product) = crate::dialect::fill("$1 * -1", &[operand])
        {
            (*expr, is_mended) = (product, true);
        }
    });
    is_mended
}

/// Gives a missing column its place, where DataFusion has not.
fn place(error: DataFusionError, statement: &mut Statement) -> DataFusionError {
    let first = error.iter().next().filter(|it| it.diagnostic().is_none());
    let mut found = None;
    if let Some((column, _)) = first.and_then(missing_column) {
        for_each_expr(statement, |expr| {
            if found.is_none() && mentions(expr, column) {
                found = at(expr.span(), "").diagnostic().cloned();
            }
        });
    }
    match found {
        Some(diagnostic) => error.with_diagnostic(diagnostic),
        None => error,
    }
}
