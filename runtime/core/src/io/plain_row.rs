//! The quick way to read a struct from a row in which each field has a plain value.
//!
//! Fields are then given to serde by number, which saves comparing their names. Whatever goes wrong is
//! read again the general way, which converts values and explains errors.

use crate::batch::Elements;
use crate::coder::{Decoder, Next, Token, Tokens, Want};
use crate::columns::{Column, Values};
use crate::schema::DataType;
use crate::{Error, Result};
use std::cell::{Cell, OnceCell};

/// Whether rows may be read the quick way.
#[derive(Default)]
pub(super) struct Numbering {
    /// For each column, its field's number. `None` unless they are just the struct's fields.
    numbers: OnceCell<Option<Vec<u64>>>,
    /// Set once a row has been read by name. An alias is listed as a field but has no number, and with
    /// a column for both, that fails.
    is_proven: Cell<bool>,
    is_given_up: Cell<bool>,
}

impl Numbering {
    /// Notes the fields that the general way was asked for.
    pub fn learn<'a>(&self, fields: &[&str], columns: impl ExactSizeIterator<Item = &'a str>) {
        self.numbers.get_or_init(|| {
            let is_whole = columns.len() == fields.len();
            let number = |name| Some(fields.iter().position(|it| *it == name)? as u64);
            columns
                .map(number)
                .collect::<Option<_>>()
                .filter(|_| is_whole)
        });
    }

    /// Appends an element to `out`.
    #[inline]
    pub fn read(
        &self,
        out: &mut dyn Elements,
        quick: impl FnOnce(&[u64], &mut dyn Elements) -> Result<()>,
        general: impl FnOnce(&mut dyn Elements) -> Result<()>,
    ) -> Result<()> {
        let numbers = self.numbers.get().and_then(Option::as_deref);
        let numbers = numbers.filter(|_| self.is_proven.get() && !self.is_given_up.get());
        if numbers.is_some_and(|numbers| quick(numbers, out).is_ok()) {
            return Ok(());
        }
        general(out)?;
        self.is_proven.set(true);
        self.is_given_up.update(|it| it || numbers.is_some());
        Ok(())
    }
}

/// A column, with its type looked up once.
#[derive(Clone, Copy)]
pub(super) struct Lane<'a> {
    column: &'a Column,
    values: Plain<'a>,
}

#[derive(Clone, Copy)]
enum Plain<'a> {
    I64(&'a [i64]),
    I32(&'a [i32]),
    U32(&'a [u32]),
    U64(&'a [u64]),
    F64(&'a [f64]),
    Timestamp(&'a [i64]),
    /// Some rows' text, checked once, where that starts, and where each row does.
    Text(&'a str, i64, &'a [i64]),
    Other,
}

impl<'a> Lane<'a> {
    pub fn new(column: &'a Column, rows: &std::ops::Range<usize>) -> Lane<'a> {
        let values = match (&column.values, &column.data_type) {
            (Values::I64(all), _) => Plain::I64(all),
            (Values::I32(all), _) => Plain::I32(all),
            (Values::U32(all), _) => Plain::U32(all),
            (Values::U64(all), _) => Plain::U64(all),
            (Values::F64(all), _) => Plain::F64(all),
            (Values::Timestamp(all), _) => Plain::Timestamp(all),
            (Values::Bytes { offsets, data }, DataType::Text) => {
                let (start, end) = (offsets[rows.start], offsets[rows.end]);
                let text = simdutf8::basic::from_utf8(&data[start as usize..end as usize]);
                text.map_or(Plain::Other, |text| Plain::Text(text, start, offsets))
            }
            _ => Plain::Other,
        };
        Lane { column, values }
    }

    /// `None` for a null too.
    #[inline]
    fn plain(&self, row: usize) -> Option<&Plain<'a>> {
        self.column.valid[row].then_some(&self.values)
    }

    #[inline]
    pub fn integer(&self, row: usize) -> Option<i64> {
        match self.plain(row)? {
            Plain::I64(all) => Some(all[row]),
            Plain::I32(all) => Some(all[row].into()),
            Plain::U32(all) => Some(all[row].into()),
            Plain::U64(all) => all[row].try_into().ok(),
            _ => None,
        }
    }

    #[inline]
    pub fn float(&self, row: usize) -> Option<f64> {
        match self.plain(row)? {
            Plain::F64(all) => Some(all[row]),
            _ => None,
        }
    }

    #[inline]
    pub fn text(&self, row: usize) -> Option<&'a str> {
        let Plain::Text(text, start, offsets) = *self.plain(row)? else {
            return None;
        };
        text.get((offsets[row] - start) as usize..(offsets[row + 1] - start) as usize)
    }

    #[inline]
    pub fn token(&self, row: usize) -> Token<'a> {
        (self.text(row)).map_or_else(|| self.column.token(row), Token::Text)
    }
}

/// One row of columns, for a struct whose fields they are.
pub(super) struct PlainRow<'a> {
    lanes: &'a [Lane<'a>],
    numbers: &'a [u64],
    row: usize,
    /// The column that is being read.
    at: Cell<usize>,
    /// Set once a value was not plain. A type may forgive the error, and must not get the last word.
    is_refused: Cell<bool>,
}

const BEFORE: usize = usize::MAX;

impl PlainRow<'_> {
    #[inline]
    pub fn read(lanes: &[Lane], numbers: &[u64], row: usize, out: &mut dyn Elements) -> Result<()> {
        let row = PlainRow {
            lanes,
            numbers,
            row,
            at: Cell::new(BEFORE),
            is_refused: Cell::new(false),
        };
        out.decode(&mut Decoder::of_tokens(&row))?;
        if row.is_refused.get() {
            out.truncate(out.len() - 1);
            return Err(row.refuse());
        }
        Ok(())
    }

    #[cold]
    fn refuse(&self) -> Error {
        self.is_refused.set(true);
        Error::Invalid("the value is not plain".into())
    }

    #[inline]
    fn lane(&self) -> Option<&Lane<'_>> {
        self.lanes.get(self.at.get())
    }
}

impl Tokens for PlainRow<'_> {
    fn integer(&self) -> Option<i64> {
        self.lane()?.integer(self.row)
    }

    fn float(&self) -> Option<f64> {
        self.lane()?.float(self.row)
    }

    fn text(&self) -> Option<&str> {
        self.lane()?.text(self.row)
    }

    fn timestamp(&self) -> Option<i64> {
        match self.lane()?.plain(self.row)? {
            Plain::Timestamp(all) => Some(all[self.row]),
            _ => None,
        }
    }

    fn token(&self, want: Want) -> Result<Token<'_>> {
        let token = match (self.lane(), want) {
            (None, Want::Struct(_)) => Some(Token::Struct),
            (Some(lane), Want::Option) if lane.column.valid[self.row] => Some(Token::Some),
            (Some(_), Want::Option) => Some(Token::None),
            (Some(lane), Want::Scalar(wanted, _)) => {
                Some(lane.token(self.row)).filter(|token| token.is_a(wanted))
            }
            (Some(lane), Want::Enum(_)) => lane.text(self.row).map(Token::UnitVariant),
            _ => None,
        };
        token.ok_or_else(|| self.refuse())
    }

    fn next(&self) -> Next<'_> {
        self.at.update(|at| at.wrapping_add(1));
        (self.numbers.get(self.at.get())).map_or(Next::End, |&it| Next::Numbered(it))
    }
}
