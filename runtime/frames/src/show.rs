//! Shows a data frame that ends a cell, as `show!` does a collection.

use beamcell::display::last_value::{Last, checked, show};
use beamcell::display::{Output, Table, TableColumn};
use beamcell::{Error, Result};
use polars::prelude::{AnyValue, Column, DataFrame};

pub trait AsFrame {
    fn show_last(&self);
}

impl AsFrame for &&&&Last<'_, DataFrame> {
    fn show_last(&self) {
        show(render(self.0, self.1));
    }
}

pub trait AsFrameOutcome {
    fn show_last(&self);
}

impl AsFrameOutcome for &&&&Last<'_, Result<DataFrame>> {
    fn show_last(&self) {
        show(render(checked(self.0), self.1));
    }
}

fn render(frame: &DataFrame, name: &str) -> Result<Output> {
    let rows = frame.height().min(Table::default_rows());
    let column = |column: &Column| {
        let cell = |row| match column.get(row) {
            Ok(value) => Ok(text(&value)),
            Err(error) => Err(Error::Invalid(error.to_string())),
        };
        Ok(TableColumn {
            name: column.name().to_string(),
            type_name: column.dtype().to_string(),
            is_number: column.dtype().is_primitive_numeric(),
            cells: (0..rows).map(cell).collect::<Result<_>>()?,
        })
    };
    let table = Table {
        title: if name.is_empty() { "DataFrame" } else { name }.into(),
        columns: frame.columns().iter().map(column).collect::<Result<_>>()?,
        rows: frame.height() as u64,
        ..Table::default()
    };
    Ok(table.render())
}

/// polars would quote and shorten strings, and round floats.
fn text(value: &AnyValue<'_>) -> Option<String> {
    Some(match value {
        AnyValue::Null => return None,
        AnyValue::Float32(x) => format!("{x:?}"),
        AnyValue::Float64(x) => format!("{x:?}"),
        other => other
            .get_str()
            .map_or_else(|| other.to_string(), String::from),
    })
}
