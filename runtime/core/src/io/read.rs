//! The file sources, from the user's side, and what the table formats share.

use super::columnar::{ParquetSplits, add_columns};
use super::csv::{CsvSplits, ReadRecord, read_record};
use super::files::{InputFile, Pattern};
use super::json::{JsonSplits, Parse, parse};
use super::lane::{ReadAcross, read_across};
use super::lines::Lines;
use super::text::TextSource;
use crate::batch::{Elements, elements_of};
use crate::columns::Columns;
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Source, Splits};
use crate::graph::{self, NodeId, Transform};
use crate::{Element, Error, PCollection, Pipeline, Result, Row};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

/// Files to read, and what cannot be told from them. A path, URL or glob alone converts to this.
#[derive(Clone)]
pub struct Input {
    pub(super) pattern: Pattern,
    pub(super) delimiter: Option<u8>,
    pub(super) has_header: Option<bool>,
    pub(super) day_first: Option<bool>,
    pub(super) decimal_comma: Option<bool>,
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(pattern: P) -> Input {
        Input::new(pattern)
    }
}

impl Input {
    /// The files at a path, URL or glob, with everything else found from them.
    pub fn new(pattern: impl AsRef<Path>) -> Input {
        let pattern = Pattern::new(pattern.as_ref());
        Input {
            pattern,
            delimiter: None,
            has_header: None,
            day_first: None,
            decimal_comma: None,
        }
    }

    /// What separates a CSV file's fields, such as `b';'`.
    pub fn delimiter(self, delimiter: u8) -> Input {
        let is_usable = delimiter.is_ascii() && !b"\"\r\n".contains(&delimiter);
        let unusable = || {
            Error::Invalid("a delimiter is an ASCII character, and no quote or line ending".into())
        };
        crate::display::or_fail(is_usable.then_some(()).ok_or_else(unusable));
        Input {
            delimiter: Some(delimiter),
            ..self
        }
    }

    /// Whether a CSV file's first row is its header. Without one, fields go by position.
    pub fn has_header(self, has_header: bool) -> Input {
        Input {
            has_header: Some(has_header),
            ..self
        }
    }

    /// Whether `01/02/2024` is the first of February.
    pub fn day_first(self, day_first: bool) -> Input {
        Input {
            day_first: Some(day_first),
            ..self
        }
    }

    /// Whether `1,234` is a little over one.
    pub fn decimal_comma(self, decimal_comma: bool) -> Input {
        Input {
            decimal_comma: Some(decimal_comma),
            ..self
        }
    }
}

/// A row that could not be read as the element type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadRow {
    /// Its path or URL.
    pub file: String,
    /// From 1. In a Parquet file it is the row's number.
    pub line: u64,
    /// A column's name, or for JSON the character's number. Empty if the whole row is at fault.
    pub column: String,
    /// What is wrong.
    pub error: String,
    /// The row itself.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Csv,
    Json,
    Parquet,
}

/// What a source does with the rows that it can read and those that it cannot.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    All,
    Good,
    Bad,
}

#[derive(Clone)]
pub(super) struct TableSource {
    pub input: Input,
    /// With none, a file's extension decides.
    format: Option<Format>,
    /// Stands for the type that rows are read as.
    pub element: Arc<dyn Elements>,
    pub readers: Readers,
    wanted: Wanted,
}

/// What is compiled for the element type. A source has only that of its own format.
#[derive(Clone, Copy)]
pub(super) struct Readers {
    pub json: Parse,
    pub csv: ReadRecord,
    pub columns: ReadAcross,
}

const NO_READERS: Readers = Readers {
    json: |_, _| unreachable!("the format is not JSON"),
    csv: |_, _, _| false,
    columns: |_, _, _| false,
};

impl Source for TableSource {
    fn pattern(&self) -> Option<&Path> {
        Some(&self.input.pattern.pattern)
    }

    fn open(self: Arc<Self>, workers: usize) -> Result<Arc<dyn Splits>> {
        let files = self.input.pattern.find()?;
        let format_of = |file: &Arc<InputFile>| match &*file.extension() {
            "parquet" | "pq" => Format::Parquet,
            "jsonl" | "ndjson" | "json" => Format::Json,
            _ => Format::Csv,
        };
        let format = self.format.unwrap_or(format_of(&files.files[0]));
        if self.format.is_none() && files.files.iter().any(|file| format_of(file) != format) {
            let pattern = self.input.pattern.pattern.display();
            return Err(Error::Invalid(format!(
                "{pattern} matches files of several formats"
            )));
        }
        Ok(match format {
            Format::Csv => Arc::new(CsvSplits::new(self, Lines::new(files, workers))),
            Format::Json => Arc::new(JsonSplits::new(self, Lines::new(files, workers))),
            Format::Parquet => Arc::new(ParquetSplits::open(self, files)?),
        })
    }
}

/// Where a table source puts its rows.
pub(super) struct Rows<'a> {
    out: Outlet<'a>,
    /// For good rows that are not wanted.
    scratch: Option<Box<dyn Elements>>,
    wanted: Wanted,
    count: usize,
}

impl TableSource {
    pub fn is_of_rows(&self) -> bool {
        self.element.same_type(&*elements_of::<Row>())
    }

    /// Whether the collection has the file's own columns.
    pub fn gives_rows(&self) -> bool {
        self.is_of_rows() && self.wanted != Wanted::Bad
    }

    pub fn rows<'a>(&self, out: Outlet<'a>) -> Rows<'a> {
        let scratch = (self.wanted == Wanted::Bad).then(|| self.element.new_empty());
        Rows {
            out,
            scratch,
            wanted: self.wanted,
            count: 0,
        }
    }
}

impl<'a> Rows<'a> {
    /// For rows that all have to be good.
    pub fn all(out: Outlet<'a>) -> Rows<'a> {
        Rows {
            out,
            scratch: None,
            wanted: Wanted::All,
            count: 0,
        }
    }

    /// Stands for the type that rows are read as.
    pub fn element(&self) -> &(dyn Elements + 'static) {
        &**self.scratch.as_ref().unwrap_or(&self.out.batch.elements)
    }

    /// `read` appends one element, or fails, and `describe` then says where and why.
    #[inline]
    pub fn add<E>(
        &mut self,
        read: impl FnOnce(&mut dyn Elements) -> Result<(), E>,
        describe: impl FnOnce(E) -> Result<BadRow>,
    ) -> Result<()> {
        let elements = self
            .scratch
            .as_mut()
            .unwrap_or(&mut self.out.batch.elements);
        match (read(&mut **elements), self.wanted) {
            (Ok(()), Wanted::Bad) => elements.truncate(0),
            (Ok(()), _) => self.count += 1,
            (Err(_), Wanted::Good) => {}
            (Err(error), _) => self.add_bad(describe(error)?)?,
        }
        if self.count >= self.out.limit {
            self.finish();
        }
        Ok(())
    }

    #[cold]
    fn add_bad(&mut self, row: BadRow) -> Result<()> {
        if self.wanted == Wanted::Bad {
            self.out.batch.elements.typed_mut().push(row);
            self.count += 1;
            return Ok(());
        }
        let BadRow {
            file,
            line,
            column,
            error,
            ..
        } = row;
        let column = if column.is_empty() {
            column
        } else {
            format!(", column `{column}`")
        };
        Err(Error::Io(format!("{file}, line {line}{column}: {error}")))
    }

    pub fn finish(&mut self) {
        self.count = 0;
        self.out.send();
    }
}

/// For each of a file's columns, the name that it has in the element type, if that has it.
///
/// Case, spaces and punctuation make no difference. Says why not if a field seems to be misspelt.
pub(super) fn match_columns(
    columns: &[String],
    fields: &[&str],
) -> Result<Vec<Option<String>>, String> {
    let mut names: Vec<Option<String>> = vec![None; columns.len()];
    let plain: Vec<String> = columns.iter().map(|name| plain_name(name)).collect();
    let mut missing = Vec::new();
    for &field in fields {
        let wanted = plain_name(field);
        let alike: Vec<usize> = (0..columns.len())
            .filter(|&it| plain[it] == wanted)
            .collect();
        let exact: Vec<usize> = alike
            .iter()
            .copied()
            .filter(|&it| columns[it] == field)
            .collect();
        match (&exact[..], &alike[..]) {
            ([only], _) | (_, [only]) => names[*only] = Some(field.to_owned()),
            (_, []) => missing.push((field, wanted)),
            _ => return Err(format!("several columns are named `{field}`")),
        }
    }
    // serde would quietly make an optional field `None` in every row.
    for (field, wanted) in missing {
        let is_near = |&it: &usize| {
            names[it].is_none()
                && strsim::damerau_levenshtein(&plain[it], &wanted) <= wanted.len() / 5
        };
        if let Some(near) = (0..columns.len()).find(is_near) {
            return Err(format!(
                "there is no column `{field}`; did you mean `{}`?",
                columns[near]
            ));
        }
    }
    if !fields.is_empty() && names.iter().all(Option::is_none) {
        return Err(format!(
            "no column is a field of the type; the columns are {columns:?}"
        ));
    }
    Ok(names)
}

pub(super) fn plain_name(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

macro_rules! readers {
    ($($(#[$doc:meta])* $name:ident / $try_name:ident: $format:ident, $reader:ident: $read:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<T>(self, input: impl Into<Input>) -> PCollection<T>
        where
            T: Element,
        {
            let readers = Readers { $reader: $read, ..NO_READERS };
            let source = table_source(input.into(), Some(Format::$format), elements_of::<T>(), readers);
            PCollection::new(self.add_table(stringify!($name), source))
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), but gives the bad rows apart.")]
        #[track_caller]
        pub fn $try_name<T>(self, input: impl Into<Input>) -> (PCollection<T>, PCollection<BadRow>)
        where
            T: Element,
        {
            let readers = Readers { $reader: $read, ..NO_READERS };
            let source = table_source(input.into(), Some(Format::$format), elements_of::<T>(), readers);
            let good = self.add_table(stringify!($name), TableSource { wanted: Wanted::Good, ..source.clone() });
            let bad = self.add_table("bad rows of", TableSource { wanted: Wanted::Bad, ..source });
            (PCollection::new(good), PCollection::new(bad))
        }
    )*};
}

#[inline(never)]
fn table_source(
    input: Input,
    format: Option<Format>,
    element: Box<dyn Elements>,
    readers: Readers,
) -> TableSource {
    TableSource {
        input,
        format,
        element: element.into(),
        readers,
        wanted: Wanted::All,
    }
}

impl Pipeline {
    /// The lines of a UTF-8 file, or of all the files that match a glob, in order and without their
    /// endings (`\n`, `\r\n` or `\r`). Large files are divided between the workers.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("a.txt");
    /// std::fs::write(&path, "one\r\ntwo").unwrap();
    /// assert_eq!(Pipeline::new().read_text(&path).to_vec()?, ["one", "two"]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn read_text(self, pattern: impl AsRef<Path>) -> PCollection<String> {
        PCollection::new(self.add_text_source(pattern.as_ref()))
    }

    #[track_caller]
    #[inline(never)]
    fn add_text_source(self, pattern: &Path) -> NodeId {
        let label = format!("read_text {}", pattern.display());
        let source = Transform::Read(self, Arc::new(TextSource(Pattern::new(pattern))));
        graph::add(&label, &[], elements_of::<String>(), source)
    }

    #[track_caller]
    #[inline(never)]
    fn add_table(self, label: &str, source: TableSource) -> NodeId {
        let label = format!("{label} {}", source.input.pattern.pattern.display());
        let is_bad = source.wanted == Wanted::Bad;
        let element = if is_bad {
            elements_of::<BadRow>()
        } else {
            source.element.new_empty()
        };
        graph::add(
            &label,
            &[],
            element,
            Transform::Read(self, Arc::new(source)),
        )
    }

    readers! {
        /// The rows of CSV files, as structs by column name, as tuples by position, or as [`Row`]s. The
        /// separator, the header's place and the spelling of numbers and dates are found from each file.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// # let folder = tempfile::tempdir().unwrap();
        /// # let path = folder.path().join("a.csv");
        /// #[derive(Clone, Serialize, Deserialize)]
        /// struct Ride { total_fare: f64 }
        ///
        /// std::fs::write(&path, "Rides in May\nZone;Total Fare\nA;12,5\n").unwrap();
        /// assert_eq!(Pipeline::new().read_csv::<Ride>(&path).to_vec()?[0].total_fare, 12.5);
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        read_csv / try_read_csv: Csv, csv: read_record::<T>;
        /// One JSON value from each line that is not blank.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// # let folder = tempfile::tempdir().unwrap();
        /// # let path = folder.path().join("a.jsonl");
        /// std::fs::write(&path, "[1, 2]\nnonsense\n").unwrap();
        /// let (good, bad) = Pipeline::new().try_read_json_lines::<(u8, u8)>(&path);
        /// assert_eq!((good.to_vec()?, bad.to_vec()?[0].line), (vec![(1, 2)], 2));
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        read_json_lines / try_read_json_lines: Json, json: parse::<T>;
        /// The rows of Parquet files. Only the columns that the type has are read.
        ///
        /// ```
        /// # use beamcell::prelude::*;
        /// #[derive(Clone, Serialize, Deserialize)]
        /// struct Ride { fare: f64 }
        ///
        /// let rides = Pipeline::new().read_parquet::<Ride>("rides/*.parquet");
        /// # Ok::<(), beamcell::Error>(())
        /// ```
        read_parquet / try_read_parquet: Parquet, columns: read_across::<T>;
    }

    /// CSV, JSON Lines or Parquet, by the files' extension, as [`Row`]s. The columns' types are inferred
    /// from all of the data, which takes a pass of its own.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("a.csv");
    /// std::fs::write(&path, "zone,fare\nA,12.5\n").unwrap();
    /// assert_eq!(Pipeline::new().read_table(&path).to_vec()?[0]["fare"].as_f64(), Some(12.5));
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn read_table(self, input: impl Into<Input>) -> PCollection<Row> {
        PCollection::new(self.add_rows(input.into()))
    }

    #[track_caller]
    #[inline(never)]
    fn add_rows(self, input: Input) -> NodeId {
        let readers = Readers {
            json: parse::<Row>,
            ..NO_READERS
        };
        let source = table_source(input, None, elements_of::<Row>(), readers);
        self.add_table("read_table", source)
    }

    /// The rows of columns in memory. `read_frame` is built on this.
    #[doc(hidden)]
    #[track_caller]
    pub fn read_columns<T>(self, label: &str, columns: Columns) -> PCollection<T>
    where
        T: Element,
    {
        PCollection::new(add_columns(
            self,
            label,
            columns,
            elements_of::<T>(),
            read_across::<T>,
        ))
    }
}
