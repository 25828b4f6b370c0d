//! `TUMBLE`, `HOP` and `SESSION`.
//!
//! In `GROUP BY` or as a table function, each becomes one node of the plan, which adds the window's two ends
//! to every row. On plain tables that is lowered to ordinary SQL; otherwise it is the engine's windowing.

mod lower;
mod syntax;

pub(crate) use lower::{lower_plain, times};
pub(crate) use syntax::{TableFunctions, from_group_by, is_window_function, markers};

use crate::session::TIMESTAMP;
use beamcell::Window;
use datafusion::arrow::datatypes::Field;
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Lengths are in microseconds. A tumbling window is one whose period is its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub(crate) enum Kind {
    Sliding { size: i64, period: i64, offset: i64 },
    Sessions { gap: i64 },
}

impl Kind {
    pub fn window(self) -> Window {
        let length = |micros: i64| Duration::from_micros(micros as u64);
        match self {
            Kind::Sliding {
                size,
                period,
                offset,
            } => Window::sliding(length(size), length(period)).offset(length(offset)),
            Kind::Sessions { gap } => Window::sessions(length(gap)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Windowing {
    pub input: LogicalPlan,
    pub kind: Kind,
    pub time: Expr,
    /// Sessions are those of each key.
    pub keys: Vec<Expr>,
    /// The start and the end, which come after the input's columns.
    pub ends: [Column; 2],
    schema: DFSchemaRef,
}

impl Windowing {
    /// `exprs` are the time, and then the keys.
    fn new(
        input: LogicalPlan,
        kind: Kind,
        mut exprs: Vec<Expr>,
        ends: [Column; 2],
    ) -> Result<Self> {
        let field = |it: &Column| {
            (
                it.relation.clone(),
                Field::new(&it.name, TIMESTAMP, true).into(),
            )
        };
        let added = DFSchema::new_with_metadata(ends.iter().map(field).collect(), HashMap::new())?;
        Ok(Windowing {
            schema: Arc::new(input.schema().join(&added)?),
            time: exprs.remove(0),
            keys: exprs,
            input,
            kind,
            ends,
        })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Windowing> {
        match plan {
            LogicalPlan::Extension(it) => it.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    fn into_plan(self) -> LogicalPlan {
        let node = Arc::new(self);
        LogicalPlan::Extension(Extension { node })
    }
}

impl PartialOrd for Windowing {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Windowing {
    fn name(&self) -> &str {
        "Windowing"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        [std::slice::from_ref(&self.time), &self.keys].concat()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Windowing: {:?} on {}", self.kind, self.time)
    }

    fn with_exprs_and_inputs(
        &self,
        exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        Windowing::new(inputs.remove(0), self.kind, exprs, self.ends.clone())
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let passed = 0..self.input.schema().fields().len();
        let wanted = wanted.iter().copied().filter(|it| passed.contains(it));
        Some(vec![wanted.collect()])
    }
}
