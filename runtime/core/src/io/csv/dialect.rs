//! Finds a CSV file's delimiter and header from its first lines.

use super::records::Records;
use crate::Input;
use crate::io::read::plain_name;

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_RECORDS: usize = 200;

pub(super) struct Dialect {
    pub delimiter: u8,
    /// Empty for a file with no rows.
    pub names: Vec<String>,
    /// Records that start on this line or before it are no data.
    pub header_line: u64,
    /// Whether the header has a space after each delimiter, which then belongs to no value.
    pub is_spaced: bool,
}

struct Record {
    line: u64,
    /// Without the empty ones at the end.
    cells: Vec<String>,
    len: usize,
    is_spaced: bool,
}

impl Record {
    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    fn numbers(&self) -> usize {
        let is_number = |cell: &&String| {
            cell.replace(',', ".")
                .parse::<f64>()
                .is_ok_and(f64::is_finite)
        };
        self.filled().filter(is_number).count()
    }
}

fn sample(text: &str, delimiter: u8, after_line: u64) -> Vec<Record> {
    let mut records = Records::new(text, delimiter, 1);
    let next = || {
        records.advance().then(|| {
            let mut cells: Vec<String> = records.fields.iter().map(|it| it.trim().into()).collect();
            while cells.pop_if(|cell| cell.is_empty()).is_some() {}
            Record {
                line: records.line,
                cells,
                len: records.fields.len(),
                is_spaced: records.fields[1..].iter().all(|it| it.starts_with(' ')),
            }
        })
    };
    std::iter::from_fn(next)
        .filter(|it| it.line > after_line)
        .take(SAMPLE_RECORDS)
        .collect()
}

/// The commonest value, or the greatest of those, and how often it occurs.
fn mode(values: impl Iterator<Item = usize> + Clone) -> (usize, usize) {
    let counted = values
        .clone()
        .map(|value| (values.clone().filter(|&it| it == value).count(), value));
    counted
        .max()
        .map_or((0, 0), |(count, value)| (value, count))
}

/// The first record that is as wide as the data, and so is no title.
fn widest_early(records: &[Record]) -> usize {
    let (width, _) = mode(records.iter().map(|record| record.cells.len()));
    let (len, _) = mode(records.iter().map(|record| record.len));
    let is_full = |record: &Record| {
        let filled = record.filled().count();
        record.cells.len() >= width.max(len.min(2))
            && (2 * filled > record.cells.len() || record.cells[0].is_empty())
    };
    let found = records.iter().position(is_full).unwrap_or(0);
    // Rows that are wider than their header are an error, and no reason to take one for the header.
    let is_names = |record: &Record| record.filled().count() > 1 && record.numbers() == 0;
    match found.checked_sub(1) {
        Some(before) if records[found].numbers() > 0 && is_names(&records[before]) => before,
        _ => found,
    }
}

/// `fields` are those of the element type, if it is a struct.
pub(super) fn detect(text: &str, input: &Input, fields: &[&str]) -> Result<Dialect, String> {
    // Excel writes and obeys a first line such as `sep=;`.
    let declared = text
        .lines()
        .next()
        .and_then(|line| match line.trim_matches('"').as_bytes() {
            [b's', b'e', b'p', b'=', delimiter] => Some(*delimiter),
            _ => None,
        });
    let candidates = input
        .delimiter
        .or(declared)
        .map_or(DELIMITERS.to_vec(), |only| vec![only]);
    let wanted: Vec<String> = fields.iter().map(|field| plain_name(field)).collect();
    let matches = |record: &Record| {
        record
            .cells
            .iter()
            .filter(|it| wanted.contains(&plain_name(it)))
            .count()
    };
    let judge = |(_, records): &(u8, Vec<Record>)| {
        let (len, count) = mode(records.iter().map(|record| record.len));
        (
            records.iter().map(matches).max(),
            if len > 1 { count } else { 0 },
            len,
        )
    };
    let samples = candidates
        .into_iter()
        .rev()
        .map(|it| (it, sample(text, it, declared.is_some().into())));
    let (delimiter, records) = samples.max_by_key(judge).expect("there is a candidate");
    let Some(first) = records.first() else {
        return Ok(Dialect {
            delimiter,
            names: Vec::new(),
            header_line: u64::MAX,
            is_spaced: false,
        });
    };
    let numbered = |index: usize| format!("column_{}", index + 1);
    if input.has_header == Some(false) {
        let names = fields
            .iter()
            .map(|field| field.to_string())
            .chain((fields.len()..).map(numbered));
        return Ok(Dialect {
            delimiter,
            names: names.take(first.len).collect(),
            header_line: first.line - 1,
            is_spaced: false,
        });
    }
    let named = records
        .iter()
        .rev()
        .max_by_key(|record| matches(record))
        .filter(|it| matches(it) > 0);
    let header = named.unwrap_or_else(|| &records[widest_early(&records)]);
    if input.has_header.is_none() && named.is_none() && header.numbers() == header.filled().count()
    {
        return Err("the file seems to have no header; \
            say so with `Input::new(path).has_header(false)`, or `(true)` if it has"
            .into());
    }
    // A column with no name is one only if it has values.
    let below = records.iter().filter(|record| record.line >= header.line);
    let width = below
        .map(|record| record.cells.len())
        .max()
        .unwrap_or(0)
        .min(header.len);
    let name = |index| {
        header
            .cells
            .get(index)
            .filter(|it: &&String| !it.is_empty())
            .map(|it| super::write::unguard(it).to_owned())
    };
    let names = (0..width)
        .map(|index| name(index).unwrap_or_else(|| numbered(index)))
        .collect();
    Ok(Dialect {
        delimiter,
        names,
        header_line: header.line,
        is_spaced: header.is_spaced && header.len > 1,
    })
}
