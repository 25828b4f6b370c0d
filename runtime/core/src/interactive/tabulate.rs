//! A result as columns, and columns as a table's text.

use crate::batch::Batch;
use crate::cache::{Cached, Stored, StreamState};
use crate::coder::{Encoder, Flat, Token};
use crate::columns::{Column, Columns, columns};
use crate::display::{Table, TableColumn, counted};
use crate::engine::failure::{self, Stop};
use crate::engine::interrupt::check_interrupt;
use crate::engine::stage::map_in_parallel;
use crate::options::Settings;
use crate::schema::DataType;
use crate::{Context, Error, Interval, Metrics, Result, Timestamp, Timing, batch};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::ops::Range;

/// What an element does not have is null.
#[derive(Clone, Serialize, Deserialize)]
struct WindowInfo {
    event_time: Option<Timestamp>,
    window_start: Option<Timestamp>,
    window_end: Option<Timestamp>,
    pane_timing: Option<Timing>,
    pane_index: Option<u32>,
}

impl From<Context> for WindowInfo {
    fn from(
        Context {
            timestamp,
            window,
            pane,
        }: Context,
    ) -> WindowInfo {
        let is_finite = ![Timestamp::MIN, Interval::GLOBAL.max_timestamp()].contains(&timestamp);
        let window = Some(window).filter(|&window| window != Interval::GLOBAL);
        let pane = Some(pane).filter(|pane| pane.timing != Timing::Unknown);
        WindowInfo {
            event_time: is_finite.then_some(timestamp),
            window_start: window.map(|window| window.start),
            window_end: window.map(|window| window.end),
            pane_timing: pane.map(|pane| pane.timing),
            pane_index: pane.map(|pane| pane.index),
        }
    }
}

pub(crate) const PART_ROWS: usize = 1 << 16;

/// The first `len` rows in one or more parts, which all have the same columns. The workers make them, and
/// give each to `keep`. All but the last of several have [`PART_ROWS`].
pub(crate) fn to_parts<T: Borrow<Columns> + Send>(
    result: &Cached,
    len: usize,
    with_window_info: bool,
    keep: impl Fn(Range<usize>, Columns) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let part = |rows: Range<usize>| keep(rows.clone(), to_columns(result, rows, with_window_info)?);
    let workers = crate::options::read(|it| it.workers);
    let mut parts = map_in_parallel(workers, len.div_ceil(PART_ROWS).max(1), |index| {
        part(index * PART_ROWS..len.min((index + 1) * PART_ROWS))
    })?;
    fn types(columns: &Columns) -> impl Iterator<Item = (&String, &DataType)> {
        columns.iter().map(|it| (&it.0, &it.1.data_type))
    }
    // The type of JSON, for one, shows only in all its values together.
    if !(parts.iter()).all(|it| types(it.borrow()).eq(types(parts[0].borrow()))) {
        parts.clear();
        parts.push(part(0..len)?);
    }
    Ok(parts)
}

/// Of the elements at these positions.
pub(crate) fn to_columns(
    result: &Cached,
    wanted: Range<usize>,
    with_window_info: bool,
) -> Result<Columns> {
    let convert = || {
        let (data, declared) = (&result.data, result.columns.clone());
        let declared = declared.unwrap_or_else(|| data.element().data_type());
        let mut all = encoded_as(data, wanted.clone(), &declared, &|batch, rows, encoder| {
            encoder.put_all(&*batch.elements, rows)
        })?;
        if with_window_info {
            let declared = batch::elements_of::<WindowInfo>().data_type();
            let infos = encoded_as(data, wanted, &declared, &|batch, rows, encoder| {
                let mut infos = rows.map(|row| WindowInfo::from(batch.stamps.context(row)));
                infos.try_for_each(|info| info.serialize(&mut *encoder))
            })?;
            for (name, column) in infos {
                all.push((unused_name(name, all.iter().map(|own| &own.0)), column));
            }
        }
        Ok(all)
    };
    // This runs the element type's own serde code, which may panic.
    failure::catch(convert).unwrap_or_else(|stop| match stop {
        Stop::Failed(error) => Err(error),
        _ => Err(Error::Interrupted),
    })
}

type Encode<'a> = &'a dyn Fn(&Batch, Range<usize>, &mut Encoder) -> Result<()>;

/// The columns of what `encode` writes for these rows. Many go straight to columns if they are flat.
fn encoded_as(
    data: &Stored,
    wanted: Range<usize>,
    declared: &DataType,
    encode: Encode<'_>,
) -> Result<Columns> {
    // A table is still drawn after an interrupt, to say where its stream stopped.
    let is_long = wanted.len() > Table::MAX_ROWS;
    if let Some(mut flat) = Flat::of_all(declared).filter(|_| is_long) {
        flat.reserve(wanted.len());
        let mut encoder = Encoder::flat(flat);
        let encoded = data.for_each(wanted.clone(), |batch, rows| {
            encode(batch, rows, &mut encoder).and_then(|()| check_interrupt())
        });
        if let (Ok(()), Some(flat)) = (encoded, encoder.as_flat()) {
            return Ok(flat.take());
        }
    }
    let mut values = Vec::new();
    data.for_each(wanted, |batch, rows| {
        let mut encoder = Encoder::default();
        encode(batch, rows, &mut encoder)?;
        values.push(encoder.into_bytes());
        if is_long { check_interrupt() } else { Ok(()) }
    })?;
    columns(&values, declared)
}

/// A user's field keeps its name.
fn unused_name<'a>(mut name: String, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    while taken.clone().any(|own| *own == name) {
        name.push('_');
    }
    name
}

pub(super) fn describe(stream: &StreamState) -> String {
    [std::slice::from_ref(&stream.status), &stream.notes]
        .concat()
        .join("; ")
}

/// What has to be said wherever the result is shown.
pub(crate) fn remarks(result: &Cached) -> Vec<String> {
    let mut remarks = Vec::from_iter(Metrics::of([&result.tallies]).remarks());
    if let Some(stream) = &result.stream {
        remarks.push(describe(stream));
        if stream.complete_rows < result.rows {
            let incomplete = counted(result.rows - stream.complete_rows, "row");
            remarks.insert(0, format!("{incomplete} of windows cut short"));
        }
    }
    remarks
}

/// A table of up to `limit` rows, with no title. With `may_be_latest`, a stream's are its last.
pub(super) fn to_table(
    result: &Cached,
    limit: usize,
    may_be_latest: bool,
    with_window_info: bool,
) -> Result<Table> {
    let is_latest = may_be_latest && (result.is_latest || result.stream.is_some());
    let (held, len) = (result.data.len(), result.data.len().min(limit));
    let wanted = if is_latest { held - len..held } else { 0..len };
    let first_row = if is_latest {
        result.rows - len as u64
    } else {
        0
    };
    let columns = to_columns(result, wanted, with_window_info)?;
    let mut columns: Vec<_> = columns.into_iter().map(to_text).collect();
    let warnings = remarks(result);
    if let Some(stream) = &result.stream {
        let rows = first_row..first_row + len as u64;
        if stream.complete_rows < rows.end {
            let mark = |row| {
                if row < stream.complete_rows {
                    "complete"
                } else {
                    "cut short"
                }
            };
            let column = TableColumn {
                name: unused_name("window".into(), columns.iter().map(|it| &it.name)),
                type_name: String::new(),
                is_number: false,
                cells: rows.map(|row| Some(mark(row).into())).collect(),
            };
            columns.insert(columns.len().min(Table::MAX_COLUMNS - 1), column);
        }
    }
    Ok(Table {
        columns,
        rows: result.rows,
        cut_short: result.cut_short,
        is_latest,
        warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
        ..Table::default()
    })
}

/// `None` for a null. Stops soon after `limit` bytes.
pub(crate) fn cell_text(
    column: &Column,
    row: usize,
    limit: usize,
    settings: &Settings,
) -> Option<String> {
    let time = match column.token(row) {
        Token::Timestamp(micros) => settings.print_time(Timestamp::from_micros(micros)).ok(),
        _ => None,
    };
    time.or_else(|| column.text(row, limit))
}

fn to_text((name, column): (String, Column)) -> TableColumn {
    let settings = crate::options::settings();
    let cell = |row| cell_text(&column, row, 4 * Table::MAX_CELL_CHARS, &settings);
    TableColumn {
        name,
        type_name: column.data_type.to_string(),
        is_number: column.data_type.is_number(),
        cells: (0..column.valid.len()).map(cell).collect(),
    }
}
