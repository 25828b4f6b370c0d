//! Quick access to the plain values of columns.

use super::plain_row::{self, PlainRow};
use crate::Element;
use crate::batch::Elements;
use crate::coder::Token;
use crate::columns::{Column, Values};
use crate::schema::DataType;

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

/// One row of some columns.
pub(super) struct Across<'a> {
    pub lanes: &'a [Lane<'a>],
    pub row: usize,
}

pub(super) type ReadAcross = fn(&Across<'_>, &[usize], &mut dyn Elements) -> bool;

pub(super) fn read_across<T: Element>(
    row: &Across,
    order: &[usize],
    out: &mut dyn Elements,
) -> bool {
    plain_row::read::<T>(row, order, out)
}

impl PlainRow for Across<'_> {
    #[inline]
    fn integer(&self, at: usize) -> Option<i64> {
        self.lanes[at].integer(self.row)
    }

    #[inline]
    fn float(&self, at: usize) -> Option<f64> {
        self.lanes[at].float(self.row)
    }

    #[inline]
    fn text(&self, at: usize) -> Option<&str> {
        self.lanes[at].text(self.row)
    }

    #[inline]
    fn is_null(&self, at: usize) -> bool {
        !self.lanes[at].column.valid[self.row]
    }

    fn other(&self, at: usize, wanted: &DataType) -> Option<Token<'_>> {
        match (self.lanes[at].token(self.row), wanted) {
            (Token::Text(name), DataType::Enum) => Some(Token::UnitVariant(name)),
            (token, _) => Some(token),
        }
    }
}
