//! The file sinks, from the user's side, and how each format is written.

use super::extension::FILES;
use super::sink::FileSink;
use crate::batch::Elements;
use crate::coder::Encoder;
use crate::columns::columns_as;
use crate::schema::DataType;
use crate::{Element, Error, PCollection, Result};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

pub(super) type WriteLines = fn(&dyn Elements, Range<usize>, &mut Vec<u8>) -> io::Result<()>;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Lines(WriteLines),
    Csv,
    Parquet,
}

impl Format {
    /// Appends the elements as they wait for the commit. A table's columns are known only from all
    /// its rows, so those wait in the coder's form.
    pub fn stage(
        self,
        elements: &dyn Elements,
        rows: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let Format::Lines(write) = self {
            return write(elements, rows, out).map_err(|error| Error::Step(error.to_string()));
        }
        let mut encoder = Encoder::default();
        elements.encode(rows, &mut encoder)?;
        out.extend_from_slice(encoder.bytes());
        Ok(())
    }

    /// Writes one shard from staged chunks. `suffix` says whether to compress it.
    pub fn write(
        self,
        path: &Path,
        suffix: &str,
        data_type: &DataType,
        chunks: &mut dyn Iterator<Item = Result<Vec<u8>>>,
    ) -> Result<()> {
        let failed = Error::io(
            "write to",
            path.parent().and_then(Path::parent).unwrap_or(path),
        );
        let to_columns = |chunk: Result<Vec<u8>>| columns_as(&[chunk?], data_type.clone());
        if let Format::Parquet = self {
            let mut batches = [Ok(Vec::new())].into_iter().chain(chunks).map(to_columns);
            return FILES.get()?.write_parquet(path, &mut batches);
        }
        let mut text: Box<dyn Iterator<Item = Result<Vec<u8>>>> = match self {
            Format::Csv => {
                let header = columns_as(&[], data_type.clone()).and_then(|all| {
                    csv_records([all.iter().map(|column| guard(column.0.clone()))])
                });
                Box::new([header].into_iter().chain(chunks.map(move |chunk| {
                    let all = to_columns(chunk)?;
                    let cell = |column: &crate::columns::Column, row| {
                        let text = column.text(row, usize::MAX / 2).unwrap_or_default();
                        if column.data_type.is_number() {
                            text
                        } else {
                            guard(text)
                        }
                    };
                    let all = &all;
                    csv_records(
                        (0..all[0].1.valid.len())
                            .map(|row| all.iter().map(move |it| cell(&it.1, row))),
                    )
                })))
            }
            _ => Box::new(chunks),
        };
        let mut copy =
            |out: &mut dyn Write| text.try_for_each(|it| out.write_all(&it?).map_err(&failed));
        let mut file = File::create(path).map_err(&failed)?;
        let finished = if suffix.ends_with(".gz") {
            let mut out = flate2::write::GzEncoder::new(&file, flate2::Compression::default());
            copy(&mut out)?;
            out.try_finish()
        } else if suffix.ends_with(".zst") {
            let mut out = zstd::Encoder::new(&file, 0).map_err(&failed)?;
            copy(&mut out)?;
            out.do_finish()
        } else {
            Ok(copy(&mut file)?)
        };
        finished.and_then(|()| file.sync_data()).map_err(&failed)
    }
}

fn csv_records(records: impl IntoIterator<Item = impl Iterator<Item = String>>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        writer
            .write_record(record)
            .map_err(|error| Error::Io(error.to_string()))?;
    }
    writer
        .into_inner()
        .map_err(|error| Error::Io(error.to_string()))
}

#[inline]
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Puts `'` before text that a spreadsheet would run as a formula.
fn guard(text: String) -> String {
    if is_formula(&text) {
        format!("'{text}")
    } else {
        text
    }
}

/// Undoes [`guard`].
#[inline]
pub(super) fn unguard(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| is_formula(rest))
        .unwrap_or(text)
}

fn display_lines<T: Display + 'static>(
    elements: &dyn Elements,
    rows: Range<usize>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    elements.typed::<T>()[rows]
        .iter()
        .try_for_each(|element| writeln!(out, "{element}"))
}

fn json_lines<T: Element>(
    elements: &dyn Elements,
    rows: Range<usize>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    for element in &elements.typed::<T>()[rows] {
        serde_json::to_writer(&mut *out, element)?;
        out.push(b'\n');
    }
    Ok(())
}

impl<T> PCollection<T> {
    /// Adds a sink, which [`Pipeline::run`](crate::Pipeline::run) runs: a line for each element, in
    /// order, in files named like `prefix-00000-of-00001`, with a set for each window. They replace the
    /// files of this sink's earlier run, and no others. A prefix that ends in `.gz` or `.zst` has them
    /// compressed.
    #[track_caller]
    pub fn write_text(self, prefix: impl AsRef<Path>)
    where
        T: Display + 'static,
    {
        FileSink::add(
            "write_text",
            self.node,
            prefix.as_ref(),
            Format::Lines(display_lines::<T>),
            "",
        );
    }

    /// Like [`write_text`](Self::write_text), with each element as JSON.
    #[track_caller]
    pub fn write_json_lines(self, prefix: impl AsRef<Path>)
    where
        T: Element,
    {
        FileSink::add(
            "write_json_lines",
            self.node,
            prefix.as_ref(),
            Format::Lines(json_lines::<T>),
            ".jsonl",
        );
    }

    /// Like [`write_text`](Self::write_text), with the columns that `show!` has, under a header.
    #[track_caller]
    pub fn write_csv(self, prefix: impl AsRef<Path>) {
        FileSink::add("write_csv", self.node, prefix.as_ref(), Format::Csv, ".csv");
    }

    /// Like [`write_csv`](Self::write_csv), as Parquet.
    #[track_caller]
    pub fn write_parquet(self, prefix: impl AsRef<Path>) {
        FileSink::add(
            "write_parquet",
            self.node,
            prefix.as_ref(),
            Format::Parquet,
            ".parquet",
        );
    }
}
