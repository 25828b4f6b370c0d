//! Some rows of a collection, as text.

use super::cells::Kind;
use super::selection::Narrowing;
use super::sheet::Sheet;
use crate::Result;
use crate::cache::Cached;
use crate::columns::{Column, Columns};
use crate::display::{Table, shorten};
use crate::interactive::tabulate::{cell_text, to_columns};
use serde::Deserialize;
use serde_json::{Value, json};
use std::ops::Range;

/// A page's cells share this many characters, though each has at least what a static table gives it.
const PAGE_CHARS: usize = 2_000_000;
const MAX_CELL_CHARS: usize = 20_000;

#[derive(Deserialize)]
pub(super) struct Wanted {
    /// `None` asks for the last rows.
    pub offset: Option<usize>,
    pub limit: usize,
}

impl Wanted {
    /// How many first rows it takes to answer.
    pub fn end(&self) -> Option<usize> {
        Some(self.offset?.saturating_add(self.limit))
    }

    /// A page past the end is the last one.
    fn among(&self, len: usize) -> Range<usize> {
        let limit = self.limit.min(Table::MAX_ROWS);
        let start = match self.offset {
            Some(offset) if offset < len => offset,
            _ => len.saturating_sub(limit),
        };
        start..len.min(start + limit)
    }
}

/// The position in the collection of the first element that the result holds.
pub(super) fn first_row(result: &Cached) -> u64 {
    u64::from(result.is_latest) * (result.rows - result.data.len() as u64)
}

pub(super) fn of(
    result: &Cached,
    window_info: bool,
    narrowing: &Narrowing,
    wanted: &Wanted,
) -> Result<Value> {
    let chars =
        |cells: usize| (PAGE_CHARS / cells.max(1)).clamp(Table::MAX_CELL_CHARS, MAX_CELL_CHARS);
    if narrowing.is_empty() {
        return plain(result, window_info, wanted, &chars);
    }
    let sheet = Sheet::of(result, window_info)?;
    let selection = sheet.select(narrowing)?;
    let ranks = wanted.among(selection.len);
    let page = Page {
        header: sheet.header(),
        offset: ranks.start,
        matches: selection.len as u64,
        rows: selection.rows(&sheet, ranks),
    };
    Ok(page.json(result, &chars, &|column, row| sheet.cell(column, row)))
}

/// In the collection's own order, for which only the page's rows are turned into columns. `chars` says
/// how long each of so many cells may be.
pub(super) fn plain(
    result: &Cached,
    window_info: bool,
    wanted: &Wanted,
    chars: &dyn Fn(usize) -> usize,
) -> Result<Value> {
    let rows = wanted.among(result.data.len());
    let columns = to_columns(result, rows.clone(), window_info)?;
    let page = Page {
        header: &columns,
        offset: rows.start,
        matches: result.rows - first_row(result),
        rows: rows.clone().collect(),
    };
    Ok(page.json(result, chars, &|column, row| {
        (&columns[column].1, row - rows.start)
    }))
}

struct Page<'a> {
    header: &'a Columns,
    offset: usize,
    matches: u64,
    /// Positions among the elements that the result holds.
    rows: Vec<usize>,
}

impl<'a> Page<'a> {
    fn json(
        &self,
        result: &Cached,
        chars: &dyn Fn(usize) -> usize,
        cell: &dyn Fn(usize, usize) -> (&'a Column, usize),
    ) -> Value {
        let (settings, first) = (crate::options::settings(), first_row(result));
        let chars = chars(self.rows.len() * self.header.len());
        let text = |(column, row)| {
            cell_text(column, row, 4 * chars, &settings).map(|it| shorten(&it, chars).into_owned())
        };
        let row = |&row: &usize| {
            let cells = (0..self.header.len()).map(|column| text(cell(column, row)));
            json!({ "index": first + row as u64, "cells": cells.collect::<Value>() })
        };
        let column = |(name, column): &(String, Column)| json!({ "name": name, "type": column.data_type.to_string(), "kind": Kind::of(column) });
        let complete = result.stream.as_ref().map(|stream| stream.complete_rows);
        json!({
            "columns": self.header.iter().map(column).collect::<Value>(),
            "rows": self.rows.iter().map(row).collect::<Value>(),
            "offset": self.offset,
            "matches": self.matches,
            "total": result.rows,
            "isLowerBound": result.cut_short,
            "skipped": first,
            "cutShortFrom": complete.filter(|&rows| rows < result.rows),
        })
    }
}
