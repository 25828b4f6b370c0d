//! The pieces that make any number of rows from each row: `UNNEST`, and a join with a table.

use super::evaluate::{Keys, Node, ROW};
use super::rowwise::mapped;
use crate::arrays::{batch, batch_of, lenient};
use crate::errors::failed;
use beamcell::extension::sql::{Frame, Mapped, Piece, Rowwise};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_arrays};
use datafusion::arrow::datatypes::{SchemaRef, UInt32Type};
use datafusion::common::{HashMap, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use std::sync::Arc;

struct Expanding {
    node: Node,
    schema: SchemaRef,
    table: Option<Table>,
}

/// The plain side of a join. All its rows come before the first of the other side.
struct Table {
    /// Its place among the join's inputs.
    side: usize,
    schema: SchemaRef,
    arrived: Vec<RecordBatch>,
    rows: Option<RecordBatch>,
    /// Its own, and the other side's. With them, DataFusion is given only the rows that may match.
    keys: Option<[Keys; 2]>,
    index: HashMap<Vec<u8>, Vec<u32>>,
}

impl Table {
    fn rows_for(&mut self, other: &RecordBatch) -> Result<(Vec<ArrayRef>, usize)> {
        let rows = match &self.rows {
            Some(rows) => rows,
            None => {
                let rows = concat_batches(&self.schema, &std::mem::take(&mut self.arrived))?;
                if let Some([keys, _]) = &self.keys {
                    for (row, key) in (0..).zip(&keys.of(&rows)?) {
                        self.index.entry_ref(key.data()).or_default().push(row);
                    }
                }
                self.rows.insert(rows)
            }
        };
        let Some([_, keys]) = &self.keys else {
            return Ok((rows.columns().to_vec(), rows.num_rows()));
        };
        let keys = keys.of(other)?;
        let mut found: Vec<_> = keys
            .iter()
            .filter_map(|it| self.index.get(it.data()))
            .collect();
        found.sort_unstable_by_key(|rows| rows[0]);
        found.dedup_by_key(|rows| rows[0]);
        let found: UInt32Array = found.into_iter().flatten().copied().collect();
        Ok((take_arrays(rows.columns(), &found, None)?, found.len()))
    }
}

impl Expanding {
    fn expand(&mut self, rows: &RecordBatch) -> Result<Mapped> {
        let (mut arrays, len) = (rows.columns().to_vec(), rows.num_rows());
        arrays.push(Arc::new(UInt32Array::from_iter_values(0..len as u32)));
        let mut inputs = vec![(arrays, len)];
        if let Some(table) = &mut self.table {
            inputs.insert(table.side, table.rows_for(rows)?);
        }
        let mut output = self.node.run(inputs)?;
        let sources = output.remove_column(output.schema_ref().index_of(ROW)?);
        let sources = sources.as_primitive::<UInt32Type>().values();
        // In the order of the input, whatever the size of its batches.
        let mut order: Vec<u32> = (0..sources.len() as u32).collect();
        order.sort_by_key(|&row| sources[row as usize]);
        let sources: Vec<u32> = order.iter().map(|&row| sources[row as usize]).collect();
        let arrays = take_arrays(output.columns(), &UInt32Array::from(order), None)?;
        Ok(mapped(
            batch(&self.schema, arrays, sources.len())?,
            Some(sources),
        ))
    }
}

impl Rowwise for Expanding {
    fn process(&mut self, side: usize, frame: &Frame) -> beamcell::Result<Option<Mapped>> {
        match self.table.as_mut().filter(|_| side == 0) {
            Some(table) => table.arrived.push(batch_of(frame).clone()),
            None => return self.expand(batch_of(frame)).map(Some).map_err(failed),
        }
        Ok(None)
    }
}

pub(super) fn unnest(state: &SessionState, input: Piece, node: &LogicalPlan) -> Piece {
    let (state, node) = (state.clone(), node.clone());
    input.map(Arc::new(move || {
        Ok(Box::new(Expanding {
            node: Node::new(&state, &node, Some(0)).map_err(failed)?,
            schema: lenient(node.schema().as_arrow()),
            table: None,
        }))
    }))
}

/// `side` is the table's.
pub(super) fn join(
    state: &SessionState,
    node: &LogicalPlan,
    join: &Join,
    side: usize,
    table: Piece,
    stream: Piece,
) -> Result<Piece> {
    let (exprs, inputs): ((Vec<Expr>, Vec<Expr>), _) =
        (join.on.iter().cloned().unzip(), node.inputs());
    let keys = |side: usize| Keys::new(state, [&exprs.0, &exprs.1][side], inputs[side].schema());
    // `NOT IN` has to know of every null in the table.
    let keys = match join.on.is_empty() || join.null_aware {
        true => None,
        false => Some([keys(side)?, keys(1 - side)?]),
    };
    let (state, schema) = (state.clone(), lenient(inputs[side].schema().as_arrow()));
    let node = node.clone();
    Ok(Piece::in_order(
        vec![table, stream],
        Arc::new(move || {
            Ok(Box::new(Expanding {
                node: Node::new(&state, &node, Some(1 - side)).map_err(failed)?,
                schema: lenient(node.schema().as_arrow()),
                table: Some(Table {
                    side,
                    schema: schema.clone(),
                    arrived: Vec::new(),
                    rows: None,
                    keys: keys.clone(),
                    index: HashMap::default(),
                }),
            }))
        }),
    ))
}
