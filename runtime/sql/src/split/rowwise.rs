//! The pieces that take one row at a time.

use super::evaluate::Exprs;
use crate::arrays::{self, batch, batch_of, frame, lenient};
use crate::errors::failed;
use crate::windows::{Kind, Windowing, times};
use beamcell::extension::sql::{Frame, Mapped, Piece, Rowwise, Start};
use beamcell::{Interval, Timestamp};
use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, TimestampMicrosecondArray, UInt32Array,
};
use datafusion::arrow::compute::{filter_record_batch, take_arrays};
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use std::ops::Range;
use std::sync::Arc;

pub(super) fn mapped(batch: RecordBatch, sources: Option<Vec<u32>>) -> Mapped {
    Mapped {
        frame: frame(batch),
        sources,
        places: None,
    }
}

struct Stateless<F>(Arc<F>);

impl<F: Fn(&RecordBatch) -> Result<Mapped> + Send + Sync> Rowwise for Stateless<F> {
    fn process(&mut self, _: usize, frame: &Frame) -> beamcell::Result<Option<Mapped>> {
        self.0(batch_of(frame)).map(Some).map_err(failed)
    }
}

fn stateless(
    f: impl Fn(&RecordBatch) -> Result<Mapped> + Send + Sync + 'static,
) -> Start<dyn Rowwise> {
    let f = Arc::new(f);
    Arc::new(move || Ok(Box::new(Stateless(f.clone()))))
}

/// Takes the node's columns from a table's, by name.
pub(super) fn select(input: Piece, node: &LogicalPlan) -> Piece {
    let schema = lenient(node.schema().as_arrow());
    input.map(stateless(move |rows| {
        Ok(mapped(arrays::select(rows, &schema)?, None))
    }))
}

/// Gives the columns the node's names.
pub(super) fn rename(input: Piece, node: &LogicalPlan) -> Piece {
    let schema = lenient(node.schema().as_arrow());
    input.map(stateless(move |rows| {
        Ok(mapped(
            batch(&schema, rows.columns().to_vec(), rows.num_rows())?,
            None,
        ))
    }))
}

pub(super) fn project(
    state: &SessionState,
    input: Piece,
    node: &LogicalPlan,
    exprs: &[Expr],
) -> Result<Piece> {
    let exprs = Exprs::new(state, exprs, node.inputs()[0].schema())?;
    let schema = lenient(node.schema().as_arrow());
    Ok(input.map(stateless(move |rows| {
        Ok(mapped(
            batch(&schema, exprs.evaluate(rows)?, rows.num_rows())?,
            None,
        ))
    })))
}

pub(super) fn filter(
    state: &SessionState,
    input: Piece,
    node: &LogicalPlan,
    condition: &Expr,
) -> Result<Piece> {
    let condition = Exprs::new(state, std::slice::from_ref(condition), node.schema())?;
    Ok(input.map(stateless(move |rows| {
        let holds = condition.evaluate(rows)?.remove(0);
        let holds = arrays::cast(&holds, &datafusion::arrow::datatypes::DataType::Boolean)?;
        let kept = (0..)
            .zip(holds.as_boolean())
            .filter(|it| it.1 == Some(true));
        let sources = kept.map(|it| it.0).collect();
        Ok(mapped(
            filter_record_batch(rows, holds.as_boolean())?,
            Some(sources),
        ))
    })))
}

/// The columns of windows' starts and ends.
pub(super) fn ends(windows: impl Iterator<Item = Interval>) -> [ArrayRef; 2] {
    let micros = |it: Interval| (it.start.as_micros(), it.end.as_micros());
    let (starts, ends): (Vec<i64>, Vec<i64>) = windows.map(micros).unzip();
    [starts, ends].map(|it| Arc::new(TimestampMicrosecondArray::from(it)) as ArrayRef)
}

/// Sessions get their ends later, once they have merged.
pub(super) fn window_into(
    state: &SessionState,
    input: Piece,
    node: &LogicalPlan,
    windowing: &Windowing,
) -> Result<Piece> {
    let time = Exprs::new(
        state,
        std::slice::from_ref(&windowing.time),
        windowing.input.schema(),
    )?;
    let (schema, kind) = (lenient(node.schema().as_arrow()), windowing.kind);
    let window = kind.window();
    let assign = stateless(move |rows| {
        let (mut sources, mut places, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for (row, &time) in (0..).zip(times(&time.evaluate(rows)?[0])?) {
            let time = Timestamp::from_micros(time);
            window.assign(time, &mut own);
            places.extend(own.drain(..).map(|window| (time, window)));
            sources.resize(places.len(), row);
        }
        let mut rows = rows.clone();
        if let Kind::Sliding { size, period, .. } = kind {
            let mut arrays = match size == period {
                true => rows.columns().to_vec(),
                false => take_arrays(rows.columns(), &UInt32Array::from(sources), None)?,
            };
            arrays.extend(ends(places.iter().map(|place| place.1)));
            rows = batch(&schema, arrays, places.len())?;
        }
        let places = Some(places);
        Ok(Mapped {
            places,
            ..mapped(rows, None)
        })
    });
    Ok(input.window_into(&kind.window(), assign))
}

/// Keeps the rows at these positions in the whole stream, and then ends.
pub(super) fn limit(input: Piece, wanted: Range<usize>) -> Piece {
    Piece::in_order(
        vec![input],
        Arc::new(move || Ok(Box::new(Limit(wanted.clone())))),
    )
}

/// The positions are counted from the next row.
struct Limit(Range<usize>);

impl Rowwise for Limit {
    fn process(&mut self, _: usize, frame: &Frame) -> beamcell::Result<Option<Mapped>> {
        let (Range { start, end }, len) = (self.0.clone(), frame.rows());
        self.0 = start.saturating_sub(len)..end.saturating_sub(len);
        let rows = start.min(len)..end.min(len);
        let sources = rows.clone().map(|row| row as u32).collect();
        Ok(Some(mapped(
            batch_of(frame).slice(rows.start, rows.len()),
            Some(sources),
        )))
    }

    fn is_done(&self) -> bool {
        self.0.is_empty()
    }
}
