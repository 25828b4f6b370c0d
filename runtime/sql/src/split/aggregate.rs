//! An aggregation by key and window. It holds partial results rather than rows.

use super::evaluate::{Exprs, Keys};
use super::slots::{Gathered, KeyIds, Slots};
use crate::arrays::{batch, batch_of, frame, lenient};
use crate::errors::failed;
use beamcell::Context;
use beamcell::extension::sql::{Frame, Groups, Op, Piece};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Aggregate, EmitTo, Expr, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use std::sync::Arc;

/// Whether each row belongs to one group, and may be added in any order.
pub(super) fn can_combine(node: &Aggregate) -> bool {
    let is_ordered = |expr: &Expr| match expr.clone().unalias() {
        Expr::AggregateFunction(it) => !it.params.order_by.is_empty(),
        _ => true,
    };
    !matches!(node.group_expr[..], [Expr::GroupingSet(_)]) && !node.aggr_expr.iter().any(is_ordered)
}

struct Function {
    function: Arc<AggregateFunctionExpr>,
    arguments: Exprs,
    /// None or one.
    filter: Exprs,
    /// Those of a partial result's columns.
    types: Vec<DataType>,
}

impl Function {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        if self.function.groups_accumulator_supported() {
            return self.function.create_groups_accumulator();
        }
        let function = self.function.clone();
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || {
            function.create_accumulator()
        })))
    }
}

pub(super) fn piece(state: &SessionState, input: Piece, node: &Aggregate) -> Result<Piece> {
    let (logical, context) = (node.input.schema(), PhysicalPlanningContext::default());
    let physical = lenient(logical.as_arrow());
    let function = |expr| {
        let properties = state.execution_props();
        let it =
            LoweredAggregateBuilder::new(expr, logical, &physical, properties, &context).build()?;
        let fields = it.aggregate.state_fields()?;
        Ok(Function {
            arguments: Exprs(it.aggregate.expressions()),
            filter: Exprs(it.filter.into_iter().collect()),
            types: fields.iter().map(|it| it.data_type().clone()).collect(),
            function: it.aggregate,
        })
    };
    let functions: Arc<[Function]> = node.aggr_expr.iter().map(function).collect::<Result<_>>()?;
    let keys = Keys::new(state, &node.group_expr, logical)?;
    let schema = lenient(node.schema.as_arrow());
    let start = move || -> beamcell::Result<Box<dyn Groups>> {
        Ok(Box::new(Aggregating {
            keys: KeyIds::new(keys.clone()),
            slots: Slots::new(functions.iter().flat_map(|it| it.types.clone())),
            functions: functions.clone(),
            schema: schema.clone(),
        }))
    };
    Piece::group(vec![input], Arc::new(start)).map_err(DataFusionError::Plan)
}

struct Aggregating {
    keys: KeyIds,
    /// Each row is a partial result of every function.
    slots: Slots,
    functions: Arc<[Function]>,
    schema: SchemaRef,
}

/// Gives, for each function, an accumulator with a group for each slot that has rows.
fn merge(functions: &[Function], rows: &Gathered) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
    let (groups, mut rest) = (rows.groups(), &rows.arrays[..]);
    let merge = |function: &Function| {
        let (mut accumulator, own) = (function.accumulator()?, rest.split_at(function.types.len()));
        rest = own.1;
        accumulator.merge_batch(own.0, &groups, groups.last().map_or(0, |last| last + 1))?;
        Ok(accumulator)
    };
    functions.iter().map(merge).collect()
}

impl Aggregating {
    fn partial_results(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut all = Vec::new();
        for it in &*self.functions {
            let (arguments, filter) = (it.arguments.evaluate(rows)?, it.filter.evaluate(rows)?);
            let filter = filter.first().map(|filter| filter.as_boolean());
            all.extend(it.accumulator()?.convert_to_state(&arguments, filter)?);
        }
        Ok(all)
    }

    /// A pane with no rows gives none.
    fn fire(&mut self, ops: &[Op], input: Option<&RecordBatch>) -> Result<Vec<(Frame, Vec<u32>)>> {
        let input = input.map(|rows| self.partial_results(rows)).transpose()?;
        let fired = self.slots.apply(ops, input)?;
        self.slots.tidy(|rows| {
            let states = merge(&self.functions, &rows)?.into_iter();
            let states: Vec<_> = states
                .map(|mut it| it.state(EmitTo::All))
                .collect::<Result<_>>()?;
            Ok(Gathered {
                arrays: states.concat(),
                lengths: rows.lengths.iter().map(|&len| len.min(1)).collect(),
            })
        })?;
        let keys = ops.iter().filter_map(|op| match op {
            Op::Fire { key, .. } => Some(*key),
            _ => None,
        });
        let panes = (0..).zip(keys).zip(&fired.lengths).filter(|it| *it.1 > 0);
        let (fires, keys): (Vec<u32>, Vec<u32>) = panes.map(|it| it.0).unzip();
        if fires.is_empty() {
            return Ok(Vec::new());
        }
        let mut arrays = self.keys.columns(&keys)?;
        for mut accumulator in merge(&self.functions, &fired)? {
            arrays.push(accumulator.evaluate(EmitTo::All)?);
        }
        Ok(vec![(
            frame(batch(&self.schema, arrays, fires.len())?),
            fires,
        )])
    }
}

impl Groups for Aggregating {
    fn key_ids(&mut self, frame: &Frame) -> beamcell::Result<Vec<u32>> {
        self.keys.of(batch_of(frame)).map_err(failed)
    }

    fn key_bytes(&self, id: u32) -> &[u8] {
        self.keys.bytes(id)
    }

    fn retain_keys(&mut self, is_kept: &[bool]) {
        self.keys.retain(is_kept);
    }

    fn apply(
        &mut self,
        ops: &[Op],
        _: &[Context],
        input: Option<(usize, &Frame)>,
    ) -> beamcell::Result<Vec<(Frame, Vec<u32>)>> {
        self.fire(ops, input.map(|it| batch_of(it.1)))
            .map_err(failed)
    }
}
