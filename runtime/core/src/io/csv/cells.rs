//! Reads a record as an element, of whatever type asks for it.

use super::write::unguard;
use super::{CsvSplits, Field};
use crate::batch::Elements;
use crate::coder::{Decoder, Next, Token, Tokens, Want};
use crate::io::plain_row::Numbering;
use crate::io::spelling;
use crate::schema::DataType;
use crate::{Error, Result, Row, Value};
use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

/// What all the records of a split have in common.
pub(super) struct Layout<'a> {
    csv: &'a CsvSplits,
    split: usize,
    fields: Vec<Field>,
    numbering: Numbering,
    /// Set if the elements are `Row`s.
    names: Option<Arc<Vec<String>>>,
}

impl<'a> Layout<'a> {
    pub fn new(csv: &'a CsvSplits, split: usize) -> Result<Layout<'a>> {
        let fields = csv.fields(split)?;
        let names = || Arc::new(fields.iter().map(|it| it.0.clone()).collect());
        Ok(Layout {
            names: csv.source.is_of_rows().then(names),
            numbering: Numbering::default(),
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
        let by_name = Cells::new(self, cells, None);
        let read = match &self.names {
            Some(names) => by_name.row(names).map(|row| out.typed_mut().push(row)),
            None => self.numbering.read(
                out,
                |numbers, out| {
                    let numbered = Cells::new(self, cells, Some(numbers));
                    out.decode(&mut Decoder::of_tokens(&numbered))
                },
                |out| out.decode(&mut Decoder::of_tokens(&by_name)),
            ),
        };
        let is_within = by_name.place.get() != Place::After;
        read.map_err(|error| {
            (
                error,
                by_name.current().filter(|_| is_within).map(|it| it.1),
            )
        })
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
    layout: &'a Layout<'a>,
    cells: &'a [Cow<'a, str>],
    /// Set if the fields are given by number.
    numbers: Option<&'a [u64]>,
    /// The field after the one that is being read.
    next: Cell<usize>,
    place: Cell<Place>,
}

impl<'a> Cells<'a> {
    #[inline]
    fn new(layout: &'a Layout<'a>, cells: &'a [Cow<'a, str>], numbers: Option<&'a [u64]>) -> Self {
        Cells {
            layout,
            cells,
            numbers,
            next: Cell::new(0),
            place: Cell::new(Place::Before),
        }
    }

    /// The text and the column of the field that is being read.
    #[inline]
    fn current(&self) -> Option<(&str, usize)> {
        let column = self.layout.fields.get(self.next.get().wrapping_sub(1))?.2?;
        Some((&self.cells[column], column))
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
        self.current()?.0.parse().ok()
    }

    fn float(&self) -> Option<f64> {
        let (text, column) = self.current()?;
        let ask = |question| self.layout.csv.answer(self.layout.split, column, question);
        let value = text.parse().ok()?;
        spelling::point_is_decimal(text, &ask).then_some(value)
    }

    fn text(&self) -> Option<&str> {
        Some(unguard(self.current()?.0))
    }

    #[inline]
    fn token(&self, want: Want) -> Result<Token<'_>> {
        if self.place.get() == Place::Before {
            if let Want::Struct(fields) = want {
                let names = self.layout.fields.iter().map(|it| &*it.0);
                self.layout.numbering.learn(fields, names);
            }
            let has_names = matches!(want, Want::Struct(_) | Want::Map | Want::Any);
            self.place.set(Place::Within { has_names });
            if has_names || matches!(want, Want::List | Want::Tuple(_)) {
                return Ok(Token::Struct);
            }
            self.next.set(1);
        }
        let own_type = &self.layout.fields[self.next.get() - 1].1;
        let (text, column) = self.current().unwrap_or_default();
        let is_missing = || {
            if let DataType::Text = own_type {
                text.is_empty()
            } else {
                spelling::is_missing(text)
            }
        };
        let data_type = match want {
            Want::Scalar(DataType::Text, _) => return Ok(Token::Text(unguard(text))),
            Want::Scalar(data_type, _) => data_type,
            Want::Option | Want::Any if is_missing() => return Ok(Token::None),
            Want::Option => return Ok(Token::Some),
            Want::Any => own_type,
            Want::Enum(_) => &DataType::Enum,
            _ => {
                return Err(Error::Invalid(
                    "a CSV field holds one value, not a list or a struct".into(),
                ));
            }
        };
        let read = spelling::read(unguard(text), data_type, &|question| {
            self.layout.csv.answer(self.layout.split, column, question)
        });
        read.map_err(|misread| Error::Invalid(spelling::explain(misread, text, data_type)))
    }

    fn next(&self) -> Next<'_> {
        let Some((name, ..)) = self.layout.fields.get(self.next.get()) else {
            self.place.set(Place::After);
            return Next::End;
        };
        let index = self.next.replace(self.next.get() + 1);
        if let Some(numbers) = self.numbers {
            Next::Numbered(numbers[index])
        } else if self.place.get() == (Place::Within { has_names: true }) {
            Next::Field(name)
        } else {
            Next::Item
        }
    }
}
