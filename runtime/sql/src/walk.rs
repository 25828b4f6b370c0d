//! The one walk over a parsed query. Each visitor of its own would be compiled for all of SQL's syntax.

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, Select, VisitMut, VisitorMut};
use std::ops::ControlFlow;

pub(crate) enum At<'a> {
    Select(&'a mut Select),
    /// An expression, before and after its parts.
    Enter,
    Expr(&'a mut Expr),
}

struct Walk<'a>(&'a mut dyn FnMut(At<'_>) -> Result<()>);

impl Walk<'_> {
    fn at(&mut self, at: At<'_>) -> ControlFlow<Box<DataFusionError>> {
        match self.0(at) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(Box::new(error)),
        }
    }
}

impl VisitorMut for Walk<'_> {
    type Break = Box<DataFusionError>;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.at(At::Select(select))
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Self::Break> {
        self.at(At::Enter)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        self.at(At::Expr(expr))
    }
}

pub(crate) fn walk(
    node: &mut impl VisitMut,
    visit: &mut dyn FnMut(At<'_>) -> Result<()>,
) -> Result<()> {
    let error = node.visit(&mut Walk(visit)).break_value();
    error.map_or(Ok(()), |error| Err(*error))
}

/// Visits each expression after its parts.
pub(crate) fn for_each_expr(node: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    let _ = walk(node, &mut |at| {
        if let At::Expr(expr) = at {
            visit(expr);
        }
        Ok(())
    });
}
