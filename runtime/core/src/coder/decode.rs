//! Bytes to elements.
//!
//! The same deserializer reads CSV records and columns, and discovers a type's shape, with other
//! [`Tokens`] in place of the bytes. Each further one would add as much again to the time that a cell
//! spends compiling `Deserialize`.

use super::token::{Reader, Token};
use crate::schema::DataType;
use crate::{Error, Result};
use serde::de::{self, DeserializeSeed, Visitor};

/// What a type asks the deserializer for.
#[derive(Clone, Copy)]
pub(crate) enum Want {
    /// With a value of the type.
    Scalar(&'static DataType, &'static Token<'static>),
    Any,
    Name,
    Option,
    List,
    Tuple(usize),
    Map,
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
}

/// What comes next in the open container.
pub(crate) enum Next<'a> {
    Item,
    Field(&'a str),
    End,
}

/// A source of one value, which gives what is asked of it where it can.
pub(crate) trait Tokens {
    fn token(&self, want: Want) -> Result<Token<'_>>;
    fn next(&self) -> Next<'_>;

    // Short cuts for a plain field of a row. Each gives what `token` would, in registers, and changes
    // nothing. With `None`, `token` is asked.
    fn integer(&self) -> Option<i64> {
        None
    }

    fn float(&self) -> Option<f64> {
        None
    }

    fn text(&self) -> Option<&str> {
        None
    }
}

pub struct Decoder<'de> {
    reader: Reader<'de>,
    tokens: Option<&'de dyn Tokens>,
    /// Whether the innermost open container has been read to its end.
    ended: bool,
    /// The name of the variant or field that comes next, when it is not in the bytes.
    name: Option<&'de str>,
    /// Whether a `Value` is about to read whatever comes next.
    in_value: bool,
}

#[cold]
fn unexpected(token: Token<'_>) -> Error {
    Error::Invalid(format!("the type cannot read {token:?} here"))
}

impl<'de> Decoder<'de> {
    pub fn new(bytes: &'de [u8]) -> Self {
        Decoder {
            reader: Reader(bytes),
            tokens: None,
            in_value: false,
            ended: false,
            name: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.reader.is_empty()
    }

    /// The bytes that are not yet read.
    pub(crate) fn rest(&self) -> &'de [u8] {
        self.reader.0
    }

    pub(crate) fn of_tokens(tokens: &'de dyn Tokens) -> Self {
        Decoder {
            tokens: Some(tokens),
            ..Decoder::new(&[])
        }
    }

    #[inline(never)]
    fn token(&mut self, want: Want) -> Result<Token<'de>> {
        match self.tokens {
            Some(tokens) => tokens.token(want),
            None => self.reader.next(),
        }
    }

    #[inline(never)]
    fn any(&mut self) -> Result<Token<'de>> {
        let token = self
            .name
            .take()
            .map_or_else(|| self.token(Want::Any), |name| Ok(Token::Text(name)))?;
        Ok(match (token, std::mem::take(&mut self.in_value)) {
            (Token::Timestamp(micros), true) => Token::I128(micros.into()),
            (Token::I128(_) | Token::U128(_), true) => return Err(unexpected(token)),
            _ => token,
        })
    }

    #[inline]
    fn text(&mut self, want: Want) -> Result<&'de str> {
        match self.name.take() {
            Some(name) => Ok(name),
            None => self.next_text(want),
        }
    }

    #[inline(never)]
    fn next_text(&mut self, want: Want) -> Result<&'de str> {
        if let Some(text) = self.tokens.and_then(Tokens::text) {
            return Ok(text);
        }
        match self.token(want)? {
            Token::Text(text) => Ok(text),
            other => Err(unexpected(other)),
        }
    }

    #[inline(never)]
    fn open(&mut self, want: Want) -> Result<()> {
        match self.token(want)? {
            Token::List | Token::Tuple | Token::Map | Token::Struct => Ok(()),
            other => Err(unexpected(other)),
        }
    }

    #[inline(never)]
    fn more(&mut self) -> bool {
        self.ended = self.ended
            || match self.tokens.map(Tokens::next) {
                Some(Next::Field(name)) => self.name.replace(name).is_some(),
                Some(next) => matches!(next, Next::End),
                None => !self.reader.more(),
            };
        !self.ended
    }

    /// Leaves a container. A visitor that knows its length does not ask past the last item.
    #[inline(never)]
    fn close(&mut self) -> Result<()> {
        let unread = self.more();
        self.ended = false;
        match unread {
            true => Err(Error::Invalid("the type reads less than it wrote".into())),
            false => Ok(()),
        }
    }

    fn seq<V: Visitor<'de>>(&mut self, want: Want, visitor: V) -> Result<V::Value> {
        self.open(want)?;
        let value = visitor.visit_seq(&mut *self)?;
        self.close().map(|()| value)
    }

    fn map<V: Visitor<'de>>(&mut self, want: Want, visitor: V) -> Result<V::Value> {
        self.open(want)?;
        let value = visitor.visit_map(&mut *self)?;
        self.close().map(|()| value)
    }

    /// Reads a variant's name, and says whether a value follows.
    #[inline(never)]
    fn variant(&mut self, names: &'static [&'static str]) -> Result<bool> {
        let token = self.token(Want::Enum(names))?;
        match token {
            Token::Variant(name) | Token::UnitVariant(name) => self.name = Some(name),
            other => return Err(unexpected(other)),
        }
        Ok(matches!(token, Token::Variant(_)))
    }

    #[inline(never)]
    pub(crate) fn skip(&mut self) -> Result<()> {
        let token = self.any()?;
        if self.tokens.is_none() {
            return self.reader.skip(token);
        }
        if let Token::List | Token::Tuple | Token::Map | Token::Struct = token {
            while self.more() {
                self.name = None;
                self.skip()?;
            }
            self.close()?;
        }
        Ok(())
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $kind:ident $type:ty = $short_cut:expr),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            #[inline(never)]
            fn read(decoder: &mut Decoder<'_>) -> Result<$type> {
                if let Some(value) = decoder.tokens.and_then($short_cut) {
                    return Ok(value);
                }
                match decoder.token(Want::Scalar(&DataType::$kind, &Token::$kind(1 as _)))? {
                    Token::$kind(value) => Ok(value),
                    other => Err(unexpected(other)),
                }
            }
            visitor.$visit(read(self)?)
        }
    )*};
}

fn integer<N: TryFrom<i64>>(tokens: &dyn Tokens) -> Option<N> {
    tokens.integer()?.try_into().ok()
}

const TEXT: Want = Want::Scalar(&DataType::Text, &Token::Text("0"));

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    numbers!(
        deserialize_i8 visit_i8 I8 i8 = integer,
        deserialize_i16 visit_i16 I16 i16 = integer,
        deserialize_i32 visit_i32 I32 i32 = integer,
        deserialize_i64 visit_i64 I64 i64 = integer,
        deserialize_i128 visit_i128 I128 i128 = integer,
        deserialize_u8 visit_u8 U8 u8 = integer,
        deserialize_u16 visit_u16 U16 u16 = integer,
        deserialize_u32 visit_u32 U32 u32 = integer,
        deserialize_u64 visit_u64 U64 u64 = integer,
        deserialize_u128 visit_u128 U128 u128 = integer,
        deserialize_f32 visit_f32 F32 f32 = |_| None,
        deserialize_f64 visit_f64 F64 f64 = Tokens::float
    );

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let token = self.any()?;
        let container = match token {
            Token::I8(x) => return visitor.visit_i8(x),
            Token::I16(x) => return visitor.visit_i16(x),
            Token::I32(x) => return visitor.visit_i32(x),
            Token::I64(x) | Token::Timestamp(x) => return visitor.visit_i64(x),
            Token::I128(x) => return visitor.visit_i128(x),
            Token::U8(x) => return visitor.visit_u8(x),
            Token::U16(x) => return visitor.visit_u16(x),
            Token::U32(x) => return visitor.visit_u32(x),
            Token::U64(x) => return visitor.visit_u64(x),
            Token::U128(x) => return visitor.visit_u128(x),
            Token::F32(x) => return visitor.visit_f32(x),
            Token::F64(x) => return visitor.visit_f64(x),
            Token::Text(x) | Token::UnitVariant(x) => return visitor.visit_borrowed_str(x),
            Token::Bytes(x) => return visitor.visit_borrowed_bytes(x),
            Token::False | Token::True => return visitor.visit_bool(token == Token::True),
            Token::Unit => return visitor.visit_unit(),
            Token::None => return visitor.visit_none(),
            Token::Some => return visitor.visit_some(self),
            Token::End => return Err(unexpected(token)),
            Token::Variant(name) => {
                self.name = Some(name);
                return visitor.visit_map(Variant(self, true));
            }
            Token::List | Token::Tuple => visitor.visit_seq(&mut *self)?,
            Token::Map | Token::Struct => visitor.visit_map(&mut *self)?,
        };
        self.close().map(|()| container)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token(Want::Scalar(&DataType::Bool, &Token::False))? {
            token @ (Token::False | Token::True) => visitor.visit_bool(token == Token::True),
            other => Err(unexpected(other)),
        }
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.text(TEXT)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.text(Want::Name)?)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token(Want::Scalar(&DataType::Bytes, &Token::Bytes(&[])))? {
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            other => Err(unexpected(other)),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token(Want::Option)? {
            Token::None => visitor.visit_none(),
            Token::Some => visitor.visit_some(self),
            other => Err(unexpected(other)),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token(Want::Scalar(&DataType::Unknown, &Token::Unit))? {
            Token::Unit => visitor.visit_unit(),
            other => Err(unexpected(other)),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V>(self, name: &'static str, visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        if name != crate::timestamp::SERDE_NAME {
            self.in_value = name == crate::row::SERDE_NAME;
            return visitor.visit_newtype_struct(self);
        }
        match self.token(Want::Scalar(&DataType::Timestamp, &Token::Timestamp(0)))? {
            Token::Timestamp(micros) => visitor.visit_i64(micros),
            other => Err(unexpected(other)),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.seq(Want::List, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.seq(Want::Tuple(len), visitor)
    }

    fn deserialize_tuple_struct<V>(self, _: &str, len: usize, visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.seq(Want::Tuple(len), visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.map(Want::Map, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.map(Want::Struct(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let has_value = self.variant(variants)?;
        visitor.visit_enum(Variant(self, has_value))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }
}

impl<'de> de::SeqAccess<'de> for Decoder<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.more() {
            true => seed.deserialize(self).map(Some),
            false => Ok(None),
        }
    }
}

impl<'de> de::MapAccess<'de> for Decoder<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

/// A variant whose name is pending in the decoder, and whether its value is still to be read.
/// To a visitor that takes anything, it is a map of one entry.
struct Variant<'a, 'de>(&'a mut Decoder<'de>, bool);

impl<'de> de::MapAccess<'de> for Variant<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match std::mem::take(&mut self.1) {
            true => seed.deserialize(&mut *self.0).map(Some),
            false => Ok(None),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.0)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(&mut *self.0)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        match self
            .1
            .then(|| self.0.token(Want::Scalar(&DataType::Unknown, &Token::Unit)))
            .transpose()?
        {
            None | Some(Token::Unit) => Ok(()),
            Some(other) => Err(unexpected(other)),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.0)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.0.seq(Want::Tuple(len), visitor)
    }

    fn struct_variant<V>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.0.map(Want::Struct(fields), visitor)
    }
}
