//! The file sinks, from the user's side.

use super::sink::FileSink;
use crate::batch::Elements;
use crate::{Element, PCollection};
use std::fmt::Display;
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
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let out = folder.path();
    /// let p = Pipeline::new();
    /// p.create([1, 2]).write_text(out.join("xs"));
    /// p.run()?;
    /// let written = std::fs::read_to_string(out.join("xs-00000-of-00001")).unwrap();
    /// assert_eq!(written, "1\n2\n");
    /// # Ok::<(), beamcell::Error>(())
    /// ```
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
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let out = folder.path();
    /// let p = Pipeline::new();
    /// p.create([1, 2]).write_json_lines(out.join("xs"));
    /// p.run()?;
    /// let written = std::fs::read_to_string(out.join("xs-00000-of-00001.jsonl")).unwrap();
    /// assert_eq!(written, "1\n2\n");
    /// # Ok::<(), beamcell::Error>(())
    /// ```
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
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let out = folder.path();
    /// let p = Pipeline::new();
    /// p.create([1, 2]).write_csv(out.join("xs"));
    /// p.run()?;
    /// let written = std::fs::read_to_string(out.join("xs-00000-of-00001.csv")).unwrap();
    /// assert_eq!(written, "value\n1\n2\n");
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn write_csv(self, prefix: impl AsRef<Path>) {
        FileSink::add("write_csv", self.node, prefix.as_ref(), Format::Csv, ".csv");
    }

    /// Like [`write_csv`](Self::write_csv), as Parquet.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// Pipeline::new().create([(1, 2.5)]).write_parquet("out/pairs");
    /// # Ok::<(), beamcell::Error>(())
    /// ```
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
