//! Elements to bytes. What is generic here is kept to a call or two, since every cell compiles it.

use super::Flat;
use super::token::{LONG, Tag, Token};
use crate::batch::Elements;
use crate::{Error, Result};
use serde::ser::{self, Serialize};
use std::ops::Range;

pub struct Encoder {
    bytes: Vec<u8>,
    limit: usize,
    in_timestamp: bool,
    in_row: bool,
    /// If set, nothing is written, and this adds up about how much memory the values take.
    measured: Option<usize>,
    /// How many of the measured values could have had another size.
    irregular: usize,
    /// If set, values go to its columns.
    flat: Option<Flat>,
    /// Whether the names of fields are written or checked.
    takes_names: bool,
}

impl Default for Encoder {
    fn default() -> Self {
        Encoder::with_limit(usize::MAX)
    }
}

impl Encoder {
    /// An encoder that fails soon after it has written `limit` bytes.
    pub fn with_limit(limit: usize) -> Encoder {
        Encoder {
            bytes: Vec::new(),
            limit,
            in_timestamp: false,
            in_row: false,
            measured: None,
            irregular: 0,
            flat: None,
            takes_names: true,
        }
    }

    pub(crate) fn measuring() -> Encoder {
        Encoder {
            measured: Some(0),
            takes_names: false,
            ..Encoder::default()
        }
    }

    pub(crate) fn measured(&self) -> usize {
        self.measured.unwrap_or(0)
    }

    pub(crate) fn flat(flat: Flat) -> Encoder {
        Encoder {
            flat: Some(flat),
            ..Encoder::default()
        }
    }

    /// For flat elements of a struct whose names have been checked once. They cannot differ later, since
    /// a field that is skipped is an error.
    pub(crate) fn trust_names(&mut self) {
        self.takes_names = self.flat.is_none();
    }

    #[inline(never)]
    fn skip(&mut self) -> Result<()> {
        self.flat
            .as_ref()
            .map_or(Ok(()), |_| super::flat::unexpected())
    }

    pub(crate) fn as_flat(&mut self) -> Option<&mut Flat> {
        self.flat.as_mut()
    }

    /// Encodes these rows. `Row`s have a short way to columns.
    pub(crate) fn put_all(&mut self, elements: &dyn Elements, rows: Range<usize>) -> Result<()> {
        match self.flat.as_mut().zip(elements.as_rows()) {
            Some((flat, all)) => flat.push_rows(&all[rows]),
            None => elements.encode(rows, self),
        }
    }

    /// About how many bytes it holds.
    pub(crate) fn written(&self) -> usize {
        self.flat.as_ref().map_or(self.bytes.len(), Flat::bytes)
    }

    #[inline(never)]
    fn put_name(&mut self, name: &'static str) -> Result<()> {
        match &mut self.flat {
            Some(flat) => flat.check_name(name),
            None => self.put(Tag::Text, name.as_bytes()),
        }
    }

    #[inline(never)]
    fn open_fields(&mut self, tag: Tag) -> Result<&mut Self> {
        match &mut self.flat {
            Some(flat) => flat.open()?,
            None => self.put(tag, &[])?,
        }
        Ok(self)
    }

    #[inline(never)]
    fn close(&mut self) -> Result<()> {
        match &mut self.flat {
            Some(flat) => flat.close(),
            None => self.put(Tag::End, &[]),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    #[inline(never)]
    pub(super) fn put(&mut self, tag: Tag, payload: &[u8]) -> Result<()> {
        if let Some(flat) = &mut self.flat {
            return flat.push(tag, payload);
        }
        if let Some(measured) = &mut self.measured {
            let (bytes, is_irregular) = match tag {
                // A pointer, a length and a capacity, and what the allocator rounds up to.
                Tag::Text | Tag::Bytes => (24 + payload.len().next_multiple_of(16), true),
                Tag::List | Tag::Map => (40, true),
                Tag::Variant | Tag::UnitVariant | Tag::None => (8, true),
                Tag::False | Tag::True => (1, false),
                _ => (payload.len(), false),
            };
            *measured += bytes;
            self.irregular += usize::from(is_irregular);
            return Ok(());
        }
        if self.bytes.len().saturating_add(payload.len()) > self.limit {
            let limit = self.limit;
            return Err(Error::Invalid(format!("it is over {limit} bytes")));
        }
        self.bytes.push(tag as u8);
        if let Tag::Text | Tag::Variant | Tag::UnitVariant | Tag::Bytes = tag {
            match u8::try_from(payload.len()) {
                Ok(len) if len < LONG => self.bytes.push(len),
                _ => {
                    self.bytes.push(LONG);
                    self.bytes.extend((payload.len() as u64).to_le_bytes());
                }
            }
        }
        self.bytes.extend_from_slice(payload);
        Ok(())
    }

    #[inline(never)]
    fn open(&mut self, variant: Option<&str>, tag: Tag) -> Result<&mut Self> {
        if let Some(name) = variant {
            self.put(Tag::Variant, name.as_bytes())?;
        }
        self.put(tag, &[])?;
        Ok(self)
    }
}

macro_rules! numbers {
    ($($method:ident $type:ty => $tag:ident),*) => {$(
        #[inline(never)]
        fn $method(self, value: $type) -> Result<()> {
            match &mut self.flat {
                Some(flat) => flat.push_number(Token::$tag(value)),
                None => self.put(Tag::$tag, &value.to_le_bytes()),
            }
        }
    )*};
}

impl ser::Serializer for &mut Encoder {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers!(serialize_i8 i8 => I8, serialize_i16 i16 => I16, serialize_i32 i32 => I32,
        serialize_i128 i128 => I128, serialize_u8 u8 => U8, serialize_u16 u16 => U16,
        serialize_u32 u32 => U32, serialize_u64 u64 => U64, serialize_u128 u128 => U128,
        serialize_f32 f32 => F32, serialize_f64 f64 => F64);

    /// Dates and the like then become text, which tables can show. Serde also assumes it inside
    /// `flatten` and `untagged`.
    fn is_human_readable(&self) -> bool {
        !self.in_timestamp
    }

    #[inline(never)]
    fn serialize_i64(self, value: i64) -> Result<()> {
        match (&mut self.flat, std::mem::take(&mut self.in_timestamp)) {
            (Some(flat), true) => flat.push_number(Token::Timestamp(value)),
            (Some(flat), false) => flat.push_number(Token::I64(value)),
            (None, true) => self.put(Tag::Timestamp, &value.to_le_bytes()),
            (None, false) => self.put(Tag::I64, &value.to_le_bytes()),
        }
    }

    fn serialize_bool(self, value: bool) -> Result<()> {
        self.put(if value { Tag::True } else { Tag::False }, &[])
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Result<()> {
        self.put(Tag::Text, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<()> {
        self.put(Tag::Bytes, value)
    }

    fn serialize_none(self) -> Result<()> {
        self.put(Tag::None, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self.open(None, Tag::Some)?)
    }

    fn serialize_unit(self) -> Result<()> {
        self.put(Tag::Unit, &[])
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, name: &'static str) -> Result<()> {
        self.put(Tag::UnitVariant, name.as_bytes())
    }

    fn serialize_newtype_struct<T>(self, name: &'static str, value: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        self.in_timestamp = name == crate::timestamp::SERDE_NAME;
        self.in_row = name == crate::row::SERDE_NAME;
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, name: &str, value: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        self.put(Tag::Variant, name.as_bytes())?;
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.open(None, Tag::List)
    }

    /// One item tells the size of a list of numbers, or of structs of them.
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<()> {
        self.open(None, Tag::List)?;
        let (start, irregular) = (self.measured, self.irregular);
        let mut items = items.into_iter();
        while let Some(item) = items.next() {
            item.serialize(&mut *self)?;
            if let (Some(start), Some(measured)) = (start, &mut self.measured)
                && self.irregular == irregular
            {
                *measured += (*measured - start) * items.count();
                break;
            }
        }
        ser::SerializeSeq::end(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.open_fields(Tag::Tuple)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.open_fields(Tag::Tuple)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<Self> {
        self.open(Some(name), Tag::Tuple)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        let tag = if std::mem::take(&mut self.in_row) {
            Tag::Struct
        } else {
            Tag::Map
        };
        self.open(None, tag)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self> {
        self.open_fields(Tag::Struct)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &str, _: usize) -> Result<Self> {
        self.open(Some(name), Tag::Struct)
    }
}

macro_rules! containers {
    ($($trait:ident { $($method:ident($($name:ident)?)),* }),*) => {$(
        impl ser::$trait for &mut Encoder {
            type Ok = ();
            type Error = Error;

            $(fn $method<T>(&mut self, $($name: &'static str,)? value: &T) -> Result<()>
            where
                T: Serialize + ?Sized,
            {
                $(if self.takes_names {
                    self.put_name($name)?;
                })?
                value.serialize(&mut **self)
            })*

            $($(fn skip_field(&mut self, $name: &'static str) -> Result<()> {
                let _ = $name;
                self.skip()
            })?)*

            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )*};
}

containers! {
    SerializeSeq { serialize_element() },
    SerializeTuple { serialize_element() },
    SerializeTupleStruct { serialize_field() },
    SerializeTupleVariant { serialize_field() },
    SerializeMap { serialize_key(), serialize_value() },
    SerializeStruct { serialize_field(name) },
    SerializeStructVariant { serialize_field(name) }
}
