//! The quick way to read a struct from a row in which each field has a plain value.
//!
//! It is a deserializer of its own, which only a cell that adds a reader compiles. It gives the fields in
//! order, with no names, and its error has no size. Whatever it refuses is read again the general way, which
//! converts values and explains errors.

use crate::batch::Elements;
use crate::coder::Token;
use crate::schema::DataType;
use crate::{Element, Result};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};
use std::cell::{Cell, OnceCell};
use std::fmt;

/// Each method is given the place of a column.
pub(super) trait PlainRow {
    fn integer(&self, at: usize) -> Option<i64>;
    fn float(&self, at: usize) -> Option<f64>;
    fn text(&self, at: usize) -> Option<&str>;
    fn is_null(&self, at: usize) -> bool;
    /// For the rarer types. A token of another type is refused.
    fn other(&self, at: usize, wanted: &DataType) -> Option<Token<'_>>;
}

/// Whether rows may be read the quick way.
#[derive(Default)]
pub(super) struct FieldOrder {
    /// For each field, its column. `None` unless the columns are just the struct's fields.
    order: OnceCell<Option<Vec<usize>>>,
    /// Set once a row has been read by name. An alias is listed as a field but is none, and with a column
    /// for both, that fails.
    is_proven: Cell<bool>,
    is_given_up: Cell<bool>,
}

impl FieldOrder {
    /// Notes the fields that the general way was asked for.
    pub fn learn<'a>(&self, fields: &[&str], columns: impl Iterator<Item = &'a str> + Clone) {
        self.order.get_or_init(|| {
            let is_whole = columns.clone().count() == fields.len();
            let column = |field: &&str| columns.clone().position(|it| it == *field);
            is_whole.then(|| fields.iter().map(column).collect())?
        });
    }

    /// Appends an element to `out`. `quick` says whether it could.
    #[inline]
    pub fn read(
        &self,
        out: &mut dyn Elements,
        quick: impl FnOnce(&[usize], &mut dyn Elements) -> bool,
        general: impl FnOnce(&mut dyn Elements) -> Result<()>,
    ) -> Result<()> {
        let order = self.order.get().and_then(Option::as_deref);
        let order = order.filter(|_| self.is_proven.get() && !self.is_given_up.get());
        if order.is_some_and(|order| quick(order, out)) {
            return Ok(());
        }
        general(out)?;
        self.is_proven.set(true);
        self.is_given_up.update(|it| it || order.is_some());
        Ok(())
    }
}

/// Appends the row's element if it can, and says whether it could.
#[inline]
pub(super) fn read<T: Element>(
    row: &impl PlainRow,
    order: &[usize],
    out: &mut dyn Elements,
) -> bool {
    let is_refused = &Cell::new(false);
    let (order, at) = (order.iter(), 0);
    let field = Field {
        row,
        at,
        is_refused,
    };
    match T::deserialize(Fields { field, order }) {
        // A field may forgive an error, and must not get the last word.
        Ok(element) if !is_refused.get() => out.typed_mut().push(element),
        _ => return false,
    }
    true
}

#[derive(Debug)]
struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value is not plain")
    }
}

impl std::error::Error for Refused {}

impl de::Error for Refused {
    fn custom<T: fmt::Display>(_: T) -> Refused {
        Refused
    }
}

struct Fields<'a, R> {
    field: Field<'a, R>,
    order: std::slice::Iter<'a, usize>,
}

impl<'de, R: PlainRow> de::Deserializer<'de> for Fields<'de, R> {
    type Error = Refused;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Refused> {
        self.field.or_refuse(None)
    }

    #[inline]
    fn deserialize_struct<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Refused>
    where
        V: Visitor<'de>,
    {
        let field = Field { ..self.field };
        field.or_refuse(visitor.visit_seq(self).ok())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, R: PlainRow> de::SeqAccess<'de> for Fields<'de, R> {
    type Error = Refused;

    #[inline]
    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Refused>
    where
        S: DeserializeSeed<'de>,
    {
        let at = *self.field.or_refuse(self.order.next())?;
        seed.deserialize(Field { at, ..self.field }).map(Some)
    }
}

struct Field<'a, R> {
    row: &'a R,
    at: usize,
    is_refused: &'a Cell<bool>,
}

impl<R> Field<'_, R> {
    #[inline]
    fn or_refuse<T>(&self, value: Option<T>) -> Result<T, Refused> {
        value.ok_or_else(|| {
            self.is_refused.set(true);
            Refused
        })
    }
}

macro_rules! values {
    ($($($method:ident $visit:ident),* = |$row:ident, $at:ident| $value:expr;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
            let ($row, $at) = (self.row, self.at);
            visitor.$visit(self.or_refuse($value)?)
        }
    )*)*};
}

impl<'de, R: PlainRow> de::Deserializer<'de> for Field<'de, R> {
    type Error = Refused;

    values! {
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32,
        deserialize_u64 visit_u64 = |row, at| row.integer(at).and_then(|it| it.try_into().ok());
        deserialize_i64 visit_i64 = |row, at| row.integer(at);
        deserialize_f64 visit_f64 = |row, at| row.float(at);
        deserialize_char visit_borrowed_str, deserialize_str visit_borrowed_str,
        deserialize_string visit_borrowed_str = |row, at| row.text(at);
        deserialize_f32 visit_f32 = |row, at| match row.other(at, &DataType::F32) {
            Some(Token::F32(value)) => Some(value),
            _ => None,
        };
        deserialize_bool visit_bool = |row, at| match row.other(at, &DataType::Bool) {
            Some(token @ (Token::False | Token::True)) => Some(token == Token::True),
            _ => None,
        };
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Refused> {
        self.or_refuse(None)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        match self.row.is_null(self.at) {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V>(self, name: &str, visitor: V) -> Result<V::Value, Refused>
    where
        V: Visitor<'de>,
    {
        if name != crate::timestamp::SERDE_NAME {
            return visitor.visit_newtype_struct(self);
        }
        match self.row.other(self.at, &DataType::Timestamp) {
            Some(Token::Timestamp(micros)) => visitor.visit_i64(micros),
            _ => self.or_refuse(None),
        }
    }

    fn deserialize_enum<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Refused>
    where
        V: Visitor<'de>,
    {
        self.or_refuse(match self.row.other(self.at, &DataType::Enum) {
            Some(Token::UnitVariant(name)) => visitor
                .visit_enum(StrDeserializer::<Refused>::new(name))
                .ok(),
            _ => None,
        })
    }

    serde::forward_to_deserialize_any! {
        i128 u128 bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
