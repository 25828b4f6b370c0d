//! A result as columns, and columns as a table's text.

use crate::cache::{Cached, StreamState};
use crate::coder::{Encoder, Token};
use crate::columns::{Column, Columns, columns};
use crate::display::{Table, TableColumn, counted};
use crate::engine::failure::{self, Stop};
use crate::engine::job::check_interrupt;
use crate::options::Settings;
use crate::{Context, Error, Interval, Metrics, Result, Timestamp, Timing, batch};
use serde::{Deserialize, Serialize};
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

/// Of the elements at these positions.
pub(crate) fn to_columns(
    result: &Cached,
    wanted: Range<usize>,
    with_window_info: bool,
) -> Result<Columns> {
    let convert = || {
        let (mut values, mut infos) = (Vec::new(), Encoder::default());
        // A table is still drawn after an interrupt, to say where its stream stopped.
        let is_long = wanted.len() > Table::MAX_ROWS;
        result.data.for_each(wanted, |batch, rows| {
            let mut encoder = Encoder::default();
            batch.elements.encode(rows.clone(), &mut encoder)?;
            values.push(encoder.into_bytes());
            for row in rows.filter(|_| with_window_info) {
                WindowInfo::from(batch.stamps.context(row)).serialize(&mut infos)?;
            }
            if is_long { check_interrupt() } else { Ok(()) }
        })?;
        let declared = result
            .columns
            .clone()
            .unwrap_or_else(|| result.data.element().data_type());
        let mut all = columns(&values, &declared)?;
        if with_window_info {
            let declared = batch::elements_of::<WindowInfo>().data_type();
            for (name, column) in columns(&[infos.into_bytes()], &declared)? {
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
