//! A result as columns, and columns as a table's text.

use crate::cache::Cached;
use crate::coder::{Encoder, Token};
use crate::columns::{Column, Columns, columns};
use crate::display::{Table, TableColumn};
use crate::engine::failure::{self, Stop};
use crate::engine::job::check_interrupt;
use crate::{Context, Error, Interval, Result, Timestamp, Timing, batch};
use serde::{Deserialize, Serialize};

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

/// Of the first `limit` elements.
pub(super) fn to_columns(result: &Cached, limit: usize, with_window_info: bool) -> Result<Columns> {
    let convert = || {
        let (mut values, mut infos) = (Vec::new(), Encoder::default());
        result.data.for_each(limit, |batch, rows| {
            let mut encoder = Encoder::default();
            batch.elements.encode(rows.clone(), &mut encoder)?;
            values.push(encoder.into_bytes());
            for row in rows.filter(|_| with_window_info) {
                WindowInfo::from(batch.stamps.context(row)).serialize(&mut infos)?;
            }
            check_interrupt()
        })?;
        let declared = result
            .columns
            .clone()
            .unwrap_or_else(|| result.data.element().data_type());
        let mut all = columns(&values, &declared)?;
        if with_window_info {
            let declared = batch::elements_of::<WindowInfo>().data_type();
            for (mut name, column) in columns(&[infos.into_bytes()], &declared)? {
                while all.iter().any(|own| own.0 == name) {
                    name.push('_');
                }
                all.push((name, column));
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

pub(super) fn to_text((name, column): (String, Column)) -> TableColumn {
    let settings = crate::options::settings();
    let time = |row| match column.token(row) {
        Token::Timestamp(micros) => settings.print_time(Timestamp::from_micros(micros)).ok(),
        _ => None,
    };
    let cell = |row| time(row).or_else(|| column.text(row, 4 * Table::MAX_CELL_CHARS));
    TableColumn {
        name,
        type_name: column.data_type.to_string(),
        is_number: column.data_type.is_number(),
        cells: (0..column.valid.len()).map(cell).collect(),
    }
}
