//! The encoding itself: a tag byte, then the tag's payload. Containers run until `End`.

use crate::schema::DataType;
use crate::{Error, Result, Timestamp};
use std::fmt::Write;

/// Declares the tags, the tokens and their reader together, for the types of fixed width.
macro_rules! tokens {
    (numbers: $($number:ident $type:ty),*; texts: $($text:ident),*; marks: $($mark:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Token<'a> {
            $($number($type),)*
            $($text(&'a str),)*
            $($mark,)*
            Bytes(&'a [u8]),
        }

        #[derive(Clone, Copy)]
        #[repr(u8)]
        pub(super) enum Tag { $($number,)* $($text,)* $($mark,)* Bytes }

        impl Token<'_> {
            pub fn write(self, out: &mut super::Encoder) -> Result<()> {
                match self {
                    $(Token::$number(x) => out.put(Tag::$number, &x.to_le_bytes()),)*
                    $(Token::$text(text) => out.put(Tag::$text, text.as_bytes()),)*
                    $(Token::$mark => out.put(Tag::$mark, &[]),)*
                    Token::Bytes(bytes) => out.put(Tag::Bytes, bytes),
                }
            }
        }

        impl<'a> Reader<'a> {
            #[inline]
            pub fn next(&mut self) -> Result<Token<'a>> {
                const TAGS: &[Tag] = &[$(Tag::$number,)* $(Tag::$text,)* $(Tag::$mark,)* Tag::Bytes];
                let [tag] = self.array()?;
                Ok(match TAGS.get(usize::from(tag)).ok_or_else(damaged)? {
                    $(Tag::$number => Token::$number(<$type>::from_le_bytes(self.array()?)),)*
                    $(Tag::$text => Token::$text(self.text()?),)*
                    $(Tag::$mark => Token::$mark,)*
                    Tag::Bytes => Token::Bytes(self.sized()?),
                })
            }
        }
    };
}

// The order gives the tags their numbers, which `docs/recording-format.md` fixes.
// `Variant` is followed by one value, and a `Struct` holds a `Text` name before each of its values.
tokens! {
    numbers: I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16, U32 u32, U64 u64,
        U128 u128, F32 f32, F64 f64, Timestamp i64;
    texts: Text, Variant, UnitVariant;
    marks: False, True, Unit, None, Some, List, Tuple, Map, Struct, End
}

/// A length below this takes one byte. This byte announces eight more.
pub(super) const LONG: u8 = u8::MAX;

#[derive(Clone)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

#[cold]
fn damaged() -> Error {
    Error::Invalid("encoded data is damaged".into())
}

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or_else(damaged)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    fn sized(&mut self) -> Result<&'a [u8]> {
        let len = match self.array()? {
            [LONG] => u64::from_le_bytes(self.array()?) as usize,
            [len] => usize::from(len),
        };
        self.0.split_off(..len).ok_or_else(damaged)
    }

    #[inline]
    fn text(&mut self) -> Result<&'a str> {
        simdutf8::basic::from_utf8(self.sized()?).map_err(|_| damaged())
    }

    /// Whether the open container has another item. If not, steps past its end.
    #[inline]
    pub fn more(&mut self) -> bool {
        match self.0 {
            [tag, rest @ ..] if *tag == Tag::End as u8 => {
                self.0 = rest;
                false
            }
            _ => true,
        }
    }

    /// The next token that is not `Some`.
    #[inline]
    pub fn value(&mut self) -> Result<Token<'a>> {
        loop {
            match self.next()? {
                Token::Some => {}
                token => return Ok(token),
            }
        }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        match self.next()? {
            Token::Text(name) => Ok(name),
            _ => Err(damaged()),
        }
    }

    /// Steps past the value that starts with `token`.
    pub fn skip(&mut self, mut token: Token<'a>) -> Result<()> {
        let mut depth = 0_usize;
        loop {
            match token {
                Token::List | Token::Tuple | Token::Map | Token::Struct => depth += 1,
                Token::End => depth = depth.checked_sub(1).ok_or_else(damaged)?,
                _ => {}
            }
            if depth == 0 && !matches!(token, Token::Some | Token::Variant(_)) {
                return Ok(());
            }
            token = self.next()?;
        }
    }

    /// Writes the value that starts with `token` much as `Debug` would.
    pub fn print(&mut self, token: Token<'a>, out: &mut String) -> Result<()> {
        let (open, close) = match token {
            Token::List => ('[', ']'),
            Token::Tuple => ('(', ')'),
            Token::Map | Token::Struct => ('{', '}'),
            Token::Some => return self.print_next(out),
            Token::Variant(name) => {
                out.push_str(name);
                let (before, after) = match self.clone().next()? {
                    Token::Struct => (" ", ""),
                    Token::Tuple => ("", ""),
                    _ => ("(", ")"),
                };
                out.push_str(before);
                self.print_next(out)?;
                out.push_str(after);
                return Ok(());
            }
            scalar => return print_scalar(scalar, out).map_err(|_| damaged()),
        };
        out.push(open);
        let mut separator = "";
        while self.more() {
            out.push_str(std::mem::replace(&mut separator, ", "));
            match token {
                Token::Struct => out.push_str(self.name()?),
                Token::Map => self.print_next(out)?,
                _ => {}
            }
            if open == '{' {
                out.push_str(": ");
            }
            self.print_next(out)?;
        }
        out.push(close);
        Ok(())
    }

    pub fn print_next(&mut self, out: &mut String) -> Result<()> {
        let token = self.next()?;
        self.print(token, out)
    }
}

fn print_scalar(token: Token<'_>, out: &mut String) -> std::fmt::Result {
    match token {
        Token::F32(x) => write!(out, "{x:?}"),
        // Here the quicker library uses the notation that `Debug` does.
        Token::F64(x) if (1e-4..1e15).contains(&x.abs()) => {
            out.write_str(zmij::Buffer::new().format_finite(x))
        }
        Token::F64(x) => write!(out, "{x:?}"),
        Token::U128(x) => write!(out, "{x}"),
        Token::Timestamp(x) => write!(out, "{}", Timestamp::from_micros(x)),
        Token::Text(text) => write!(out, "{text:?}"),
        Token::Bytes(bytes) => write!(out, "b\"{}\"", bytes.escape_ascii()),
        Token::UnitVariant(name) => out.write_str(name),
        Token::False => out.write_str("false"),
        Token::True => out.write_str("true"),
        Token::Unit | Token::None => out.write_str("null"),
        Token::I64(x) => out.write_str(itoa::Buffer::new().format(x)),
        other => out.write_str(itoa::Buffer::new().format(other.integer().ok_or(std::fmt::Error)?)),
    }
}

impl Token<'_> {
    #[inline]
    pub fn is_a(self, data_type: &DataType) -> bool {
        macro_rules! same {
            ($($kind:ident),*) => {
                matches!((self, data_type), $((Token::$kind(_), DataType::$kind))|* | (Token::False | Token::True, DataType::Bool))
            };
        }
        same!(
            I8, I16, I32, I64, I128, U8, U16, U32, U64, U128, F32, F64, Text, Bytes, Timestamp
        )
    }

    /// The number as that type, if it fits.
    pub fn of_integer(x: i128, data_type: &DataType) -> Option<Token<'static>> {
        macro_rules! fitting {
            ($($kind:ident),*) => {
                match data_type {
                    $(DataType::$kind => x.try_into().ok().map(Token::$kind),)*
                    DataType::I128 => Some(Token::I128(x)),
                    DataType::F32 => Some(Token::F32(x as f32)),
                    DataType::F64 => Some(Token::F64(x as f64)),
                    _ => None,
                }
            };
        }
        fitting!(I8, I16, I32, I64, U8, U16, U32, U64, U128)
    }

    pub fn integer(self) -> Option<i128> {
        Some(match self {
            Token::I8(x) => x.into(),
            Token::I16(x) => x.into(),
            Token::I32(x) => x.into(),
            Token::I64(x) => x.into(),
            Token::I128(x) => x,
            Token::U8(x) => x.into(),
            Token::U16(x) => x.into(),
            Token::U32(x) => x.into(),
            Token::U64(x) => x.into(),
            _ => return None,
        })
    }
}
