//! The pieces that hold a window's rows until it closes.

use super::evaluate::{Keys, Node};
use super::rowwise::ends;
use super::slots::{Gathered, KeyIds, Slots};
use crate::arrays::{batch, batch_of, frame, lenient};
use crate::errors::failed;
use crate::windows::Windowing;
use beamcell::Context;
use beamcell::extension::sql::{Frame, Groups, Op, Piece};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use std::sync::Arc;

/// Runs the node on the rows of each window.
pub(super) fn by_window(
    state: &SessionState,
    inputs: Vec<Piece>,
    node: &LogicalPlan,
) -> Result<Piece> {
    gather(state, inputs, node, &[], true)
}

/// Gives each row the ends of its session.
pub(super) fn sessions(
    state: &SessionState,
    input: Piece,
    node: &LogicalPlan,
    windowing: &Windowing,
) -> Result<Piece> {
    gather(state, vec![input], node, &windowing.keys, false)
}

fn gather(
    state: &SessionState,
    inputs: Vec<Piece>,
    node: &LogicalPlan,
    keys: &[Expr],
    runs_node: bool,
) -> Result<Piece> {
    let keys = Keys::new(state, keys, node.inputs()[0].schema())?;
    let (state, node) = (state.clone(), node.clone());
    let start = move || -> beamcell::Result<Box<dyn Groups>> {
        let slots = |input: &LogicalPlan| {
            Slots::new(
                input
                    .schema()
                    .fields()
                    .iter()
                    .map(|it| it.data_type().clone()),
            )
        };
        let runner = runs_node.then(|| Node::new(&state, &node, None));
        Ok(Box::new(Gathering {
            keys: KeyIds::new(keys.clone()),
            sides: node.inputs().into_iter().map(slots).collect(),
            node: runner.transpose().map_err(failed)?,
            schema: lenient(node.schema().as_arrow()),
        }))
    };
    Piece::group(inputs, Arc::new(start)).map_err(DataFusionError::Plan)
}

struct Gathering {
    keys: KeyIds,
    sides: Vec<Slots>,
    /// With none, the windows are sessions, whose ends are added.
    node: Option<Node>,
    schema: SchemaRef,
}

impl Gathering {
    fn fire(
        &mut self,
        ops: &[Op],
        contexts: &[Context],
        input: Option<(usize, &Frame)>,
    ) -> Result<Vec<(Frame, Vec<u32>)>> {
        let mut fired: Vec<Gathered> = Vec::new();
        for (side, slots) in self.sides.iter_mut().enumerate() {
            let own = input.filter(|it| it.0 == side);
            fired.push(slots.apply(ops, own.map(|it| batch_of(it.1).columns().to_vec()))?);
            slots.tidy(Ok)?;
        }
        let Some(node) = &mut self.node else {
            let Gathered {
                mut arrays,
                lengths,
            } = fired.remove(0);
            let fires = (0..)
                .zip(lengths)
                .flat_map(|(fire, len)| std::iter::repeat_n(fire, len));
            let fires: Vec<u32> = fires.collect();
            arrays.extend(ends(
                fires.iter().map(|&fire| contexts[fire as usize].window),
            ));
            return Ok(vec![(
                frame(batch(&self.schema, arrays, fires.len())?),
                fires,
            )]);
        };
        let (mut starts, mut panes) = (vec![0; fired.len()], Vec::new());
        for fire in 0..contexts.len() {
            let inputs = fired.iter().zip(&mut starts).map(|(side, start)| {
                let len = side.lengths[fire];
                let slice = |array: &ArrayRef| array.slice(*start, len);
                let arrays = side.arrays.iter().map(slice).collect();
                *start += len;
                (arrays, len)
            });
            let rows = node.run(inputs.collect())?;
            let (arrays, len) = (rows.columns().to_vec(), rows.num_rows());
            panes.push((
                frame(batch(&self.schema, arrays, len)?),
                vec![fire as u32; len],
            ));
        }
        Ok(panes)
    }
}

impl Groups for Gathering {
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
        contexts: &[Context],
        input: Option<(usize, &Frame)>,
    ) -> beamcell::Result<Vec<(Frame, Vec<u32>)>> {
        self.fire(ops, contexts, input).map_err(failed)
    }
}
