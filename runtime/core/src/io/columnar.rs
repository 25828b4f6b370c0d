//! Elements from columns: Parquet files, data frames, and `Row`s read as another type.

use super::extension::{Bytes, FILES, ParquetFile};
use super::files::Files;
use super::read::{BadRow, Rows, TableSource, match_columns};
use super::spelling;
use crate::batch::{Batch, Elements, elements_of};
use crate::coder::{Decoder, Encoder, Next, Token, Tokens, Want};
use crate::columns::{Column, Columns, Values, columns};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, ParDo, Source, Splits};
use crate::graph::{self, NodeId, Transform};
use crate::schema::DataType;
use crate::{Element, Error, PCollection, Pipeline, Result, Row};
use std::cell::{Cell, RefCell};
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
    out: &mut Rows<'_>,
) -> Result<()> {
    let cursor = Cursor::new(columns, &rows);
    for row in rows {
        out.add(
            |out| cursor.read(row, out),
            |error| {
                let column = cursor
                    .next
                    .get()
                    .and_then(|next| columns.get(next.checked_sub(1)?));
                let cells = columns
                    .iter()
                    .map(|it| it.1.text(row, 1000).unwrap_or_default());
                Ok(BadRow {
                    file: file.into(),
                    line: (first_line + row) as u64,
                    column: column.map_or("", |column| column.0).into(),
                    error: error.to_string(),
                    text: cells.collect::<Vec<_>>().join(","),
                })
            },
        )?;
    }
    Ok(())
}

/// Appends an element for each of the first `len` rows. `on_bad` is given those that are none.
pub(crate) fn decode_rows(
    columns: &Columns,
    len: usize,
    out: &mut dyn Elements,
    on_bad: &mut dyn FnMut(usize, Error) -> Result<()>,
) -> Result<()> {
    let columns: Vec<_> = columns.iter().map(|it| (&*it.0, &it.1)).collect();
    let cursor = Cursor::new(&columns, &(0..len));
    (0..len).try_for_each(|row| cursor.read(row, out).or_else(|error| on_bad(row, error)))
}

/// One row, as the element type asks for it.
struct Cursor<'a> {
    columns: &'a [(&'a str, &'a Column)],
    /// For each column of text, the rows' text, checked once, where that starts, and where each row does.
    texts: Vec<Option<(&'a str, i64, &'a [i64])>>,
    row: Cell<usize>,
    /// The column after the one that is being read, once the row is open.
    next: Cell<Option<usize>>,
    has_names: Cell<bool>,
    /// The value that the next token is of.
    value: Cell<Option<(&'a Column, usize)>>,
    /// The lists and structs within a column that are being read.
    open: RefCell<Vec<Open<'a>>>,
}

enum Open<'a> {
    Items(&'a Column, Range<usize>),
    Fields {
        fields: std::slice::Iter<'a, (String, Column)>,
        row: usize,
        has_names: bool,
    },
    /// A map's keys, values, rows, and the row whose value is still to be read.
    Entries(&'a Column, &'a Column, Range<usize>, Option<usize>),
}

impl<'a> Cursor<'a> {
    fn new(columns: &'a [(&'a str, &'a Column)], rows: &Range<usize>) -> Cursor<'a> {
        let text = |&(_, column): &(&str, &'a Column)| match (&column.data_type, &column.values) {
            (DataType::Text, Values::Bytes { offsets, data }) => {
                let bytes = &data[offsets[rows.start] as usize..offsets[rows.end] as usize];
                let text = simdutf8::basic::from_utf8(bytes).ok()?;
                Some((text, offsets[rows.start], &offsets[..]))
            }
            _ => None,
        };
        Cursor {
            texts: columns.iter().map(text).collect(),
            columns,
            row: Cell::new(0),
            next: Cell::new(None),
            has_names: Cell::new(false),
            value: Cell::new(None),
            open: RefCell::default(),
        }
    }

    /// Appends the row's element.
    #[inline]
    fn read(&self, row: usize, out: &mut dyn Elements) -> Result<()> {
        self.row.set(row);
        self.next.set(None);
        self.value.set(None);
        self.open.borrow_mut().clear();
        out.decode(&mut Decoder::of_tokens(self))
    }

    /// The value that is being read, if it is not null, and not within a list or a struct.
    #[inline]
    fn plain(&self) -> Option<(&'a Values, usize)> {
        let (column, row) = self.value.get()?;
        (self.open.borrow().is_empty() && column.valid[row]).then_some((&column.values, row))
    }

    fn open(&self, column: &'a Column, row: usize, want: Want) -> Option<Token<'a>> {
        let has_names = !matches!(want, Want::Tuple(_) | Want::List);
        let (open, token) = match &column.values {
            Values::Struct(fields) => (
                Open::Fields {
                    fields: fields.iter(),
                    row,
                    has_names,
                },
                Token::Struct,
            ),
            Values::List { offsets, items } => {
                let rows = offsets[row] as usize..offsets[row + 1] as usize;
                match (&items.values, want) {
                    (Values::Struct(pair), Want::Map) if pair.len() == 2 => (
                        Open::Entries(&pair[0].1, &pair[1].1, rows, None),
                        Token::Map,
                    ),
                    _ => (Open::Items(items, rows), Token::List),
                }
            }
            _ => return None,
        };
        self.open.borrow_mut().push(open);
        Some(token)
    }
}

impl Tokens for Cursor<'_> {
    fn integer(&self) -> Option<i64> {
        match self.plain()? {
            (Values::I64(all), row) => Some(all[row]),
            (Values::I32(all), row) => Some(all[row].into()),
            (Values::U32(all), row) => Some(all[row].into()),
            (Values::U64(all), row) => all[row].try_into().ok(),
            _ => None,
        }
    }

    fn float(&self) -> Option<f64> {
        match self.plain()? {
            (Values::F64(all), row) => Some(all[row]),
            _ => None,
        }
    }

    fn text(&self) -> Option<&str> {
        let (_, row) = self.plain()?;
        let (text, start, offsets) = self.texts[self.next.get()? - 1]?;
        text.get((offsets[row] - start) as usize..(offsets[row + 1] - start) as usize)
    }

    fn token(&self, want: Want) -> Result<Token<'_>> {
        if self.next.get().is_none() {
            self.has_names
                .set(matches!(want, Want::Struct(_) | Want::Map | Want::Any));
            self.next.set(Some(0));
            if self.has_names.get() || matches!(want, Want::Tuple(_)) {
                return Ok(Token::Struct);
            }
            if self.columns.len() != 1 {
                return Err(Error::Invalid(
                    "there are several columns; read a struct or a tuple".into(),
                ));
            }
            self.next();
        }
        let entry_value = || match self.open.borrow_mut().last_mut()? {
            Open::Entries(_, values, _, row) => Some((*values, row.take()?)),
            _ => None,
        };
        let (column, row) = self
            .value
            .take()
            .or_else(entry_value)
            .ok_or(Error::Invalid("there is no value".into()))?;
        let token = column.token(row);
        match (want, token) {
            (Want::Scalar(wanted, _), _) if token.is_a(wanted) => Ok(token),
            (Want::Option | Want::Any, Token::None) => Ok(Token::None),
            (Want::Option, _) => (self.value.set(Some((column, row))), Ok(Token::Some)).1,
            (_, Token::None) => Err(Error::Invalid(
                "there is no value; make the field an `Option`".into(),
            )),
            (Want::Scalar(wanted, _), _) => convert(column, row, wanted),
            (Want::Enum(_), Token::Text(name)) => Ok(Token::UnitVariant(name)),
            _ => Ok(self.open(column, row, want).unwrap_or(token)),
        }
    }

    fn next(&self) -> Next<'_> {
        let mut open = self.open.borrow_mut();
        let (value, name) = match open.last_mut() {
            None => {
                let index = self.next.get().unwrap_or(0);
                self.next.set(Some(index + 1));
                let column = self.columns.get(index);
                (
                    column.map(|it| (it.1, self.row.get())),
                    column.map(|it| it.0).filter(|_| self.has_names.get()),
                )
            }
            Some(Open::Items(items, rows)) => (rows.next().map(|row| (*items, row)), None),
            Some(Open::Entries(keys, _, rows, row)) => {
                (*row = rows.next(), (row.map(|row| (*keys, row)), None)).1
            }
            Some(Open::Fields {
                fields,
                row,
                has_names,
            }) => {
                let field = fields.next();
                (
                    field.map(|it| (&it.1, *row)),
                    field.map(|it| &*it.0).filter(|_| *has_names),
                )
            }
        };
        self.value.set(value);
        match (value, name) {
            (None, _) => (open.pop(), Next::End).1,
            (_, Some(name)) => Next::Field(name),
            (_, None) => Next::Item,
        }
    }
}

/// A value as another type, where it is the same value there.
#[cold]
fn convert<'a>(column: &'a Column, row: usize, wanted: &DataType) -> Result<Token<'a>> {
    let token = column.token(row);
    let converted = match (token, wanted) {
        (Token::Text(text), _) => spelling::read(text, wanted, &|_| None).ok(),
        (Token::F32(x), DataType::F64) => Some(Token::F64(x.into())),
        (Token::F64(x), DataType::F32) => Some(Token::F32(x as f32)),
        (Token::F64(x), _) if x.fract() == 0.0 => Token::of_integer(x as i128, wanted),
        _ => token.integer().and_then(|x| Token::of_integer(x, wanted)),
    };
    converted.ok_or_else(|| {
        let (text, found) = (column.text(row, 80).unwrap_or_default(), &column.data_type);
        Error::Invalid(format!("the {found} `{text}` cannot be read as {wanted}"))
    })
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
        let choice = choose(&names, &self.source.element.data_type());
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
}

const ROWS_PER_SPLIT: usize = 16 << 10;

#[track_caller]
#[inline(never)]
pub(super) fn add_columns(
    p: Pipeline,
    label: &str,
    columns: Columns,
    element: Box<dyn Elements>,
) -> NodeId {
    let source = InMemory {
        columns,
        element: element.new_empty(),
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
            choose(&names(&self.columns), &self.element.data_type()).map_err(Error::Invalid)?;
        let (range, mut rows) = (
            split * ROWS_PER_SPLIT..self.len().min((split + 1) * ROWS_PER_SPLIT),
            Rows::all(out),
        );
        read_rows(
            "the data frame",
            1,
            &chosen(&self.columns, &choice),
            range,
            &mut rows,
        )?;
        rows.finish();
        Ok(())
    }
}

/// Holds the type that rows are read as.
#[derive(Clone)]
struct RowsAs(DataType);

impl ParDo for RowsAs {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new((*self).clone()))
    }
}

impl Operator for RowsAs {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        let mut encoder = Encoder::default();
        input.elements.encode(0..input.len(), &mut encoder)?;
        let all = columns(&[encoder.into_bytes()], &DataType::Struct(Vec::new()))?;
        let choice = choose(&names(&all), &self.0).map_err(Error::Step)?;
        let mut rows = Rows::all(Outlet {
            limit: usize::MAX,
            ..out.reborrow()
        });
        let read = read_rows("", 0, &chosen(&all, &choice), 0..input.len(), &mut rows);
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
    #[track_caller]
    pub fn rows_as<T>(self) -> PCollection<T>
    where
        T: Element,
    {
        let element = elements_of::<T>();
        let transform = Transform::ParDo(Arc::new(RowsAs(element.data_type())));
        PCollection::new(graph::add("rows_as", &[self.node], element, transform))
    }
}
