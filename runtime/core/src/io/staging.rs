//! The form in which a sink's elements wait for the commit.
//!
//! A table's columns are known only from all its rows. Nearly always they are flat, and just what the
//! type declares, so rows wait as those columns. Any that are not wait in the coder's form, and the
//! columns are then found from all the rows.

use super::formats::{Format, WriteLines};
use crate::batch::Elements;
use crate::coder::{Encoder, Flat, Token};
use crate::columns::{Columns, columns_as};
use crate::schema::DataType;
use crate::{Error, Result};
use std::ops::Range;

/// What some staged bytes are.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub rows: usize,
    pub is_flat: bool,
}

/// The rows of one window that a worker has gathered.
pub(super) struct Staging {
    rows: usize,
    buffer: Buffer,
}

enum Buffer {
    Lines(WriteLines, Vec<u8>),
    Table(Encoder),
}

impl Staging {
    /// With no `declared`, it does not try columns.
    pub fn new(format: Format, declared: Option<&DataType>) -> Staging {
        let buffer = match format {
            Format::Lines(write) => Buffer::Lines(write, Vec::new()),
            _ => {
                let flat = declared.and_then(Flat::of_all);
                Buffer::Table(flat.map_or_else(Encoder::default, Encoder::flat))
            }
        };
        Staging { rows: 0, buffer }
    }

    /// Gives about how many bytes that took, or `None` if the rows are not flat, and were not added.
    pub fn add(&mut self, elements: &dyn Elements, rows: Range<usize>) -> Result<Option<usize>> {
        let (before, count) = (self.len(), rows.len());
        match &mut self.buffer {
            Buffer::Lines(write, text) => {
                write(elements, rows, text).map_err(|error| Error::Step(error.to_string()))?;
            }
            Buffer::Table(encoder) => match encoder.put_all(elements, rows) {
                Err(_) if encoder.as_flat().is_some() => return Ok(None),
                other => other?,
            },
        }
        self.rows += count;
        Ok(Some(self.len() - before))
    }

    fn len(&self) -> usize {
        match &self.buffer {
            Buffer::Lines(_, text) => text.len(),
            Buffer::Table(encoder) => encoder.written(),
        }
    }

    pub fn finish(self) -> (Form, Vec<u8>) {
        let (rows, len) = (self.rows, self.len());
        let (is_flat, bytes) = match self.buffer {
            Buffer::Lines(_, text) => (false, text),
            Buffer::Table(mut encoder) => match encoder.as_flat().map(Flat::take) {
                None => (false, encoder.into_bytes()),
                Some(columns) => {
                    let mut bytes = Vec::with_capacity(len + 8 * columns.len());
                    for (_, column) in &columns {
                        column.write_raw(rows, &mut bytes);
                    }
                    (true, bytes)
                }
            },
        };
        (Form { rows, is_flat }, bytes)
    }
}

impl Form {
    /// Staged rows as columns of `data_type`, which is `declared` or was found from all the rows.
    pub fn columns(
        self,
        bytes: Vec<u8>,
        declared: &DataType,
        data_type: &DataType,
    ) -> Result<Columns> {
        if !self.is_flat || data_type != declared {
            return columns_as(&[self.encoded(bytes, declared)?], data_type.clone());
        }
        let (mut columns, mut rest) = (columns_as(&[], declared.clone())?, &bytes[..]);
        for (_, column) in &mut columns {
            column.read_raw(self.rows, &mut rest);
        }
        Ok(columns)
    }

    /// Staged rows in the coder's form.
    pub fn encoded(self, bytes: Vec<u8>, declared: &DataType) -> Result<Vec<u8>> {
        if !self.is_flat {
            return Ok(bytes);
        }
        let (columns, mut out) = (self.columns(bytes, declared, declared)?, Encoder::default());
        let start = match declared {
            DataType::Struct(_) => Some(Token::Struct),
            DataType::Tuple(_) => Some(Token::Tuple),
            _ => None,
        };
        for row in 0..self.rows {
            let values = columns.iter().flat_map(|(name, column)| {
                let value = match (column.token(row), &column.data_type) {
                    (Token::Text(name), DataType::Enum) => Token::UnitVariant(name),
                    (token, _) => token,
                };
                let name = (start == Some(Token::Struct)).then_some(Token::Text(name));
                name.into_iter().chain([value])
            });
            let mut tokens = (start.into_iter().chain(values)).chain(start.and(Some(Token::End)));
            tokens.try_for_each(|token| token.write(&mut out))?;
        }
        Ok(out.into_bytes())
    }
}
