//! Elements from columns: Parquet files, data frames, and `Row`s read as another type.

use super::cursor::Cursor;
use super::extension::{Bytes, FILES, ParquetFile};
use super::files::Files;
use super::lane::{ReadAcross, read_across};
use super::read::{BadRow, Rows, TableSource, match_columns};
use crate::batch::{Batch, Elements, elements_of};
use crate::coder::{Encoder, Flat};
use crate::columns::{Column, Columns, columns_as};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, ParDo, Source, Splits};
use crate::graph::{self, NodeId, Transform};
use crate::schema::DataType;
use crate::{Element, Error, PCollection, Pipeline, Result, Row};
use std::ops::Range;
use std::sync::Arc;

/// The positions of the columns that a type reads, each with the name that the type has for it.
fn choose(names: &[String], declared: &DataType) -> Result<Vec<(usize, String)>, String> {
    let fields = declared.field_names();
    let names = match declared {
        DataType::Tuple(items) => names.iter().take(items.len()).cloned().map(Some).collect(),
        _ if fields.is_empty() => names.iter().cloned().map(Some).collect(),
        _ => match_columns(names, &fields)?,
    };
    Ok(names
        .into_iter()
        .enumerate()
        .filter_map(|(index, name)| Some((index, name?)))
        .collect())
}

/// Reads some rows of the columns. `first_line` is the number that row zero has in errors.
fn read_rows(
    file: &str,
    first_line: usize,
    columns: &[(&str, &Column)],
    rows: Range<usize>,
    quick: ReadAcross,
    out: &mut Rows<'_>,
) -> Result<()> {
    let cursor = Cursor::new(columns, &rows, out.element(), quick);
    for row in rows {
        out.add(
            |out| cursor.read(row, out),
            |error| {
                let cells = columns
                    .iter()
                    .map(|it| it.1.text(row, 1000).unwrap_or_default());
                Ok(BadRow {
                    file: file.into(),
                    line: (first_line + row) as u64,
                    column: cursor.column().unwrap_or_default().into(),
                    error: error.to_string(),
                    text: cells.collect::<Vec<_>>().join(","),
                })
            },
        )?;
    }
    Ok(())
}

fn chosen<'a>(all: &'a Columns, choice: &'a [(usize, String)]) -> Vec<(&'a str, &'a Column)> {
    choice
        .iter()
        .map(|(index, name)| (&**name, &all[*index].1))
        .collect()
}

fn names(columns: &Columns) -> Vec<String> {
    columns.iter().map(|column| column.0.clone()).collect()
}

pub(super) struct ParquetSplits {
    source: Arc<TableSource>,
    files: Files,
    open: Vec<Box<dyn ParquetFile>>,
    /// Each a file and a row group.
    splits: Vec<(usize, usize)>,
}

impl ParquetSplits {
    pub fn open(source: Arc<TableSource>, files: Files) -> Result<ParquetSplits> {
        let (mut open, mut splits) = (Vec::new(), Vec::new());
        for (index, file) in files.files.iter().enumerate() {
            let named = |error| Error::Io(format!("{}: {error}", file.path.display()));
            let parquet = FILES.get()?.open_parquet(file.clone()).map_err(named)?;
            splits.extend((0..parquet.row_groups()).map(|group| (index, group)));
            open.push(parquet);
        }
        Ok(ParquetSplits {
            source,
            files,
            open,
            splits,
        })
    }
}

impl Splits for ParquetSplits {
    fn stamp(&self) -> u128 {
        self.files.stamp
    }

    fn count(&self) -> usize {
        self.splits.len()
    }

    fn data_type(&self) -> Option<DataType> {
        let columns = self.open[0]
            .schema()
            .into_iter()
            .map(|(name, it)| Some((name, it.ok()?)));
        columns
            .collect::<Option<_>>()
            .filter(|_| self.source.gives_rows())
            .map(DataType::Struct)
    }

    fn parquet_files(&self) -> Option<Vec<(String, Arc<dyn Bytes>)>> {
        let files = self.files.files.iter();
        let files = files.map(|it| (it.path.display().to_string(), it.clone() as Arc<dyn Bytes>));
        self.source.gives_rows().then(|| files.collect())
    }

    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()> {
        let (file, group) = self.splits[split];
        let (path, parquet) = (
            self.files.files[file].path.display().to_string(),
            &self.open[file],
        );
        let names: Vec<String> = parquet
            .schema()
            .into_iter()
            .map(|column| column.0)
            .collect();
        let choice = choose(&names, &self.source.element.readable_type());
        let (positions, names): (Vec<_>, Vec<_>) = choice
            .map_err(|why| Error::Io(format!("{path}: {why}")))?
            .into_iter()
            .unzip();
        let mut rows = self.source.rows(out);
        let read = parquet.read(group, &positions, &mut |first_row, batch| {
            let columns: Vec<_> = names
                .iter()
                .zip(&batch)
                .map(|(name, it)| (&**name, &it.1))
                .collect();
            read_rows(
                &path,
                first_row + 1,
                &columns,
                0..batch[0].1.valid.len(),
                self.source.readers.columns,
                &mut rows,
            )
        });
        read.map_err(|error| match error {
            Error::Invalid(why) => Error::Io(format!("{path}: {why}")),
            other => other,
        })?;
        rows.finish();
        Ok(())
    }
}

struct InMemory {
    columns: Columns,
    element: Box<dyn Elements>,
    quick: ReadAcross,
}

const ROWS_PER_SPLIT: usize = 16 << 10;

#[track_caller]
#[inline(never)]
pub(super) fn add_columns(
    p: Pipeline,
    label: &str,
    columns: Columns,
    element: Box<dyn Elements>,
    quick: ReadAcross,
) -> NodeId {
    let source = InMemory {
        columns,
        element: element.new_empty(),
        quick,
    };
    graph::add(label, &[], element, Transform::Read(p, Arc::new(source)))
}

impl InMemory {
    fn len(&self) -> usize {
        self.columns
            .first()
            .map_or(0, |column| column.1.valid.len())
    }
}

impl Source for InMemory {
    fn is_in_memory(&self) -> bool {
        true
    }

    fn open(self: Arc<Self>, _: usize) -> Result<Arc<dyn Splits>> {
        Ok(self)
    }
}

impl Splits for InMemory {
    fn stamp(&self) -> u128 {
        0
    }

    fn count(&self) -> usize {
        self.len().div_ceil(ROWS_PER_SPLIT)
    }

    fn data_type(&self) -> Option<DataType> {
        let columns = self
            .columns
            .iter()
            .map(|(name, it)| (name.clone(), it.data_type.clone()));
        self.element
            .same_type(&*elements_of::<Row>())
            .then(|| DataType::Struct(columns.collect()))
    }

    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()> {
        let choice =
            choose(&names(&self.columns), &self.element.readable_type()).map_err(Error::Invalid)?;
        let (range, mut rows) = (
            split * ROWS_PER_SPLIT..self.len().min((split + 1) * ROWS_PER_SPLIT),
            Rows::all(out),
        );
        read_rows(
            "the data frame",
            1,
            &chosen(&self.columns, &choice),
            range,
            self.quick,
            &mut rows,
        )?;
        rows.finish();
        Ok(())
    }
}

#[derive(Clone)]
struct RowsAs {
    /// The type that rows are read as.
    wanted: DataType,
    quick: ReadAcross,
    /// That of the last rows, which the next ones nearly always have too.
    last: DataType,
}

impl RowsAs {
    fn columns(&mut self, input: &Batch) -> Result<Columns> {
        let (elements, rows) = (&*input.elements, 0..input.len());
        if let Some(mut encoder) = Flat::of_all(&self.last).map(Encoder::flat)
            && encoder.put_all(elements, rows.clone()).is_ok()
            && let Some(flat) = encoder.as_flat()
        {
            return Ok(flat.take());
        }
        let mut encoder = Encoder::default();
        elements.encode(rows, &mut encoder)?;
        let encoded = [encoder.into_bytes()];
        self.last = DataType::of(encoded.iter().map(Ok), &DataType::Struct(Vec::new()))?;
        columns_as(&encoded, self.last.clone())
    }
}

impl ParDo for RowsAs {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new((*self).clone()))
    }
}

impl Operator for RowsAs {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        let all = self.columns(input)?;
        let choice = choose(&names(&all), &self.wanted).map_err(Error::Step)?;
        let mut rows = Rows::all(Outlet {
            limit: usize::MAX,
            ..out.reborrow()
        });
        let read = read_rows(
            "",
            0,
            &chosen(&all, &choice),
            0..input.len(),
            self.quick,
            &mut rows,
        );
        // The step's failure names the row itself, which has no line.
        read.map_err(|error| {
            Error::Step(
                error
                    .to_string()
                    .splitn(3, ", ")
                    .last()
                    .unwrap_or_default()
                    .into(),
            )
        })?;
        out.send_in_place_of(input);
        Ok(())
    }
}

impl PCollection<Row> {
    /// The rows as structs, by column name, or as tuples, by position.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let rows = Pipeline::new().create([Row::new().with("id", 7).with("fare", 2.5)]);
    /// assert_eq!(rows.rows_as::<(u32, f64)>().to_vec()?, [(7, 2.5)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn rows_as<T>(self) -> PCollection<T>
    where
        T: Element,
    {
        let element = elements_of::<T>();
        let transform = Transform::ParDo(Arc::new(RowsAs {
            wanted: element.readable_type(),
            quick: read_across::<T>,
            last: DataType::Struct(Vec::new()),
        }));
        PCollection::new(graph::add("rows_as", &[self.node], element, transform))
    }
}
