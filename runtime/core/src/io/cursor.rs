//! Reads a row of some columns as an element, of whatever type asks for it.

use super::lane::{Across, Lane, ReadAcross};
use super::plain_row::FieldOrder;
use super::spelling;
use crate::batch::Elements;
use crate::coder::{Decoder, Next, Token, Tokens, Want};
use crate::columns::{Column, Columns, Values};
use crate::schema::DataType;
use crate::{Error, Result, Row, Value};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

/// Appends an element for each of the first `len` rows. `on_bad` is given those that are none.
pub(crate) fn decode_rows(
    columns: &Columns,
    len: usize,
    out: &mut dyn Elements,
    on_bad: &mut dyn FnMut(usize, Error) -> Result<()>,
) -> Result<()> {
    let columns: Vec<_> = columns.iter().map(|it| (&*it.0, &it.1)).collect();
    let cursor = Cursor::new(&columns, &(0..len), out, |_, _, _| false);
    (0..len).try_for_each(|row| cursor.read(row, out).or_else(|error| on_bad(row, error)))
}

/// One row, as the element type asks for it.
pub(super) struct Cursor<'a> {
    columns: &'a [(&'a str, &'a Column)],
    lanes: Vec<Lane<'a>>,
    order: FieldOrder,
    quick: ReadAcross,
    /// Set if the elements are `Row`s.
    names: Option<Arc<Vec<String>>>,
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
    pub fn new(
        columns: &'a [(&'a str, &'a Column)],
        rows: &Range<usize>,
        element: &dyn Elements,
        quick: ReadAcross,
    ) -> Cursor<'a> {
        let names = || Arc::new(columns.iter().map(|it| it.0.to_owned()).collect());
        Cursor {
            lanes: columns.iter().map(|it| Lane::new(it.1, rows)).collect(),
            order: FieldOrder::default(),
            quick,
            names: element.as_rows().map(|_| names()),
            columns,
            row: Cell::new(0),
            next: Cell::new(None),
            has_names: Cell::new(false),
            value: Cell::new(None),
            open: RefCell::default(),
        }
    }

    /// The name of the column that was being read.
    pub fn column(&self) -> Option<&'a str> {
        Some(self.columns.get(self.next.get()?.checked_sub(1)?)?.0)
    }

    /// Appends the row's element.
    #[inline]
    pub fn read(&self, row: usize, out: &mut dyn Elements) -> Result<()> {
        if let Some(plain) = self.as_row(row) {
            out.typed_mut().push(plain);
            return Ok(());
        }
        let lanes = &self.lanes;
        self.order.read(
            out,
            |order, out| (self.quick)(&Across { lanes, row }, order, out),
            |out| self.read_by_name(row, out),
        )
    }

    /// If `Row`s are wanted, and it has no list or struct.
    #[inline]
    fn as_row(&self, row: usize) -> Option<Row> {
        let (names, mut values) = (self.names.clone()?, Vec::with_capacity(self.lanes.len()));
        for lane in &self.lanes {
            values.push(Value::of(lane.token(row))?);
        }
        Some(Row::of(names, values))
    }

    fn read_by_name(&self, row: usize, out: &mut dyn Elements) -> Result<()> {
        self.row.set(row);
        self.next.set(None);
        self.value.set(None);
        self.open.borrow_mut().clear();
        out.decode(&mut Decoder::of_tokens(self))
    }

    /// The column that is being read, unless the value is within a list or a struct.
    #[inline]
    fn plain(&self) -> Option<(&Lane<'a>, usize)> {
        let (_, row) = self.value.get().filter(|_| self.open.borrow().is_empty())?;
        Some((&self.lanes[self.next.get()? - 1], row))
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
        self.plain().and_then(|(lane, row)| lane.integer(row))
    }

    fn float(&self) -> Option<f64> {
        self.plain().and_then(|(lane, row)| lane.float(row))
    }

    fn text(&self) -> Option<&str> {
        self.plain().and_then(|(lane, row)| lane.text(row))
    }

    fn token(&self, want: Want) -> Result<Token<'_>> {
        if self.next.get().is_none() {
            self.has_names
                .set(matches!(want, Want::Struct(_) | Want::Map | Want::Any));
            self.next.set(Some(0));
            if let Want::Struct(fields) = want {
                let names = self.columns.iter().map(|it| it.0);
                self.order.learn(fields, names);
            }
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
