//! Reads a record as an element, of whatever type asks for it.

use super::write::unguard;
use super::{CsvSplits, Field};
use crate::batch::Elements;
use crate::coder::{Decoder, Next, Token, Tokens, Want};
use crate::io::plain_row::{self, FieldOrder, PlainRow};
use crate::io::spelling::{self, Misread, Question};
use crate::schema::DataType;
use crate::{Element, Error, Result, Row, Value};
use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

/// What all the records of a split have in common.
pub(super) struct Layout<'a> {
    csv: &'a CsvSplits,
    split: usize,
    fields: Vec<Field>,
    order: FieldOrder,
    /// Set if the elements are `Row`s.
    names: Option<Arc<Vec<String>>>,
}

impl<'a> Layout<'a> {
    pub fn new(csv: &'a CsvSplits, split: usize) -> Result<Layout<'a>> {
        let fields = csv.fields(split)?;
        let names = || Arc::new(fields.iter().map(|it| it.0.clone()).collect());
        Ok(Layout {
            names: csv.source.is_of_rows().then(names),
            order: FieldOrder::default(),
            csv,
            split,
            fields,
        })
    }

    /// Appends the record's element. An error comes with the column that is at fault, if one is.
    #[inline]
    pub fn read(
        &self,
        cells: &[Cow<'_, str>],
        out: &mut dyn Elements,
    ) -> Result<(), (Error, Option<usize>)> {
        let record = Record {
            layout: self,
            cells,
        };
        let by_name = Cells {
            record,
            next: Cell::new(0),
            place: Cell::new(Place::Before),
        };
        let read = match &self.names {
            Some(names) => by_name.row(names).map(|row| out.typed_mut().push(row)),
            None => self.order.read(
                out,
                |order, out| (self.csv.source.readers.csv)(&record, order, out),
                |out| out.decode(&mut Decoder::of_tokens(&by_name)),
            ),
        };
        read.map_err(|error| {
            let field = self.fields.get(by_name.at());
            let field = field.filter(|_| by_name.place.get() != Place::After);
            (error, field.and_then(|it| it.2))
        })
    }
}

#[derive(Clone, Copy)]
pub(in crate::io) struct Record<'a> {
    layout: &'a Layout<'a>,
    cells: &'a [Cow<'a, str>],
}

pub(in crate::io) type ReadRecord = fn(&Record<'_>, &[usize], &mut dyn Elements) -> bool;

pub(in crate::io) fn read_record<T: Element>(
    record: &Record,
    order: &[usize],
    out: &mut dyn Elements,
) -> bool {
    plain_row::read::<T>(record, order, out)
}

impl<'a> Record<'a> {
    /// The text and the column of a field.
    #[inline]
    fn cell(&self, at: usize) -> Option<(&'a str, usize)> {
        let column = self.layout.fields.get(at)?.2?;
        Some((&self.cells[column], column))
    }

    #[inline]
    fn read(&self, at: usize, wanted: &DataType) -> Result<Token<'a>, Misread> {
        let (text, column) = self.cell(at).unwrap_or_default();
        spelling::read(unguard(text), wanted, &|it| self.answer(column, it))
    }

    fn answer(&self, column: usize, question: Question) -> Option<bool> {
        self.layout.csv.answer(self.layout.split, column, question)
    }
}

impl PlainRow for Record<'_> {
    fn integer(&self, at: usize) -> Option<i64> {
        self.cell(at)?.0.parse().ok()
    }

    fn float(&self, at: usize) -> Option<f64> {
        let (text, column) = self.cell(at)?;
        let value = text.parse().ok()?;
        spelling::point_is_decimal(text, &|it| self.answer(column, it)).then_some(value)
    }

    fn text(&self, at: usize) -> Option<&str> {
        Some(unguard(self.cell(at)?.0))
    }

    #[inline]
    fn is_null(&self, at: usize) -> bool {
        let (text, _) = self.cell(at).unwrap_or_default();
        match self.layout.fields[at].1 {
            DataType::Text => text.is_empty(),
            _ => spelling::is_missing(text),
        }
    }

    fn other(&self, at: usize, wanted: &DataType) -> Option<Token<'_>> {
        self.read(at, wanted).ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Before,
    Within { has_names: bool },
    After,
}

/// One record, as the element type asks for it.
struct Cells<'a> {
    record: Record<'a>,
    /// The field after the one that is being read.
    next: Cell<usize>,
    place: Cell<Place>,
}

impl Cells<'_> {
    /// The field that is being read, or else a place past them all.
    #[inline]
    fn at(&self) -> usize {
        self.next.get().wrapping_sub(1)
    }

    fn row(&self, names: &Arc<Vec<String>>) -> Result<Row> {
        self.place.set(Place::Within { has_names: false });
        let mut values = Vec::with_capacity(names.len());
        while let Next::Item = self.next() {
            let value = Value::of(self.token(Want::Any)?);
            values
                .push(value.expect("a `Value` holds each type that a column can be found to have"));
        }
        Ok(Row::of(names.clone(), values))
    }
}

impl Tokens for Cells<'_> {
    fn integer(&self) -> Option<i64> {
        self.record.integer(self.at())
    }

    fn float(&self) -> Option<f64> {
        self.record.float(self.at())
    }

    fn text(&self) -> Option<&str> {
        self.record.text(self.at())
    }

    #[inline(always)]
    fn token(&self, want: Want) -> Result<Token<'_>> {
        let Layout { fields, order, .. } = self.record.layout;
        if self.place.get() == Place::Before {
            if let Want::Struct(wanted) = want {
                order.learn(wanted, fields.iter().map(|it| &*it.0));
            }
            let has_names = matches!(want, Want::Struct(_) | Want::Map | Want::Any);
            self.place.set(Place::Within { has_names });
            if has_names || matches!(want, Want::List | Want::Tuple(_)) {
                return Ok(Token::Struct);
            }
            self.next.set(1);
        }
        let at = self.at();
        let data_type = match want {
            Want::Scalar(data_type, _) => data_type,
            Want::Option | Want::Any if self.record.is_null(at) => return Ok(Token::None),
            Want::Option => return Ok(Token::Some),
            Want::Any => &fields[at].1,
            Want::Enum(_) => &DataType::Enum,
            _ => {
                return Err(Error::Invalid(
                    "a CSV field holds one value, not a list or a struct".into(),
                ));
            }
        };
        self.record.read(at, data_type).map_err(|misread| {
            let (text, _) = self.record.cell(at).unwrap_or_default();
            Error::Invalid(spelling::explain(misread, text, data_type))
        })
    }

    #[inline]
    fn next(&self) -> Next<'_> {
        let Some((name, ..)) = self.record.layout.fields.get(self.next.get()) else {
            self.place.set(Place::After);
            return Next::End;
        };
        self.next.update(|next| next + 1);
        if self.place.get() == (Place::Within { has_names: true }) {
            Next::Field(name)
        } else {
            Next::Item
        }
    }
}
