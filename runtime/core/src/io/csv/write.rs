//! Columns as CSV text that a spreadsheet will not run.

use crate::columns::Columns;
use crate::io::lane::Lane;
use crate::{Error, Result};

pub(in crate::io) fn header(columns: &Columns) -> Result<Vec<u8>> {
    records(1, columns, |column, _, out| {
        out.push_str(&columns[column].0);
        true
    })
}

pub(in crate::io) fn rows(columns: &Columns) -> Result<Vec<u8>> {
    let len = columns[0].1.valid.len();
    let lanes: Vec<_> = columns
        .iter()
        .map(|it| Lane::new(&it.1, &(0..len)))
        .collect();
    records(len, columns, |column, row, out| {
        let (text, column) = (lanes[column].text(row), &columns[column].1);
        match text {
            Some(text) => out.push_str(text),
            None => column.write_cell(row, usize::MAX / 2, out),
        }
        !column.data_type.is_number()
    })
}

/// `cell` writes a column's text in a row, and says whether that could be a formula.
fn records(
    count: usize,
    columns: &Columns,
    cell: impl Fn(usize, usize, &mut String) -> bool,
) -> Result<Vec<u8>> {
    let failed = |error: &dyn ToString| Error::Io(error.to_string());
    let mut writer = csv::Writer::from_writer(Vec::new());
    let (mut record, mut text) = (csv::ByteRecord::new(), String::new());
    for row in 0..count {
        record.clear();
        for column in 0..columns.len() {
            text.clear();
            if cell(column, row, &mut text) && is_formula(&text) {
                text.insert(0, '\'');
            }
            record.push_field(text.as_bytes());
        }
        writer
            .write_byte_record(&record)
            .map_err(|it| failed(&it))?;
    }
    writer.into_inner().map_err(|it| failed(&it))
}

/// Such text is written after a `'`.
#[inline]
fn is_formula(text: &str) -> bool {
    let first = text.bytes().find(|&byte| byte != b'\'');
    matches!(first, Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r'))
}

/// Text as it was before it was written.
#[inline]
pub(super) fn unguard(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| is_formula(rest))
        .unwrap_or(text)
}
