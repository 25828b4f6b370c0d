//! Elements whose columns are known only when they are read.

mod shape;

pub(crate) use shape::RowShape;

use crate::Timestamp;
use crate::coder::Token;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Named values. `row["fare"]` gives one, and panics if there is no such column.
///
/// ```
/// # use beamcell::prelude::*;
/// let row = Row::new().with("zone", "A").with("fare", 12.5);
/// assert_eq!((row["zone"].as_str(), row["fare"].as_f64()), (Some("A"), Some(12.5)));
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Row {
    /// Shared by the rows of one table.
    names: Arc<Vec<String>>,
    values: Vec<Value>,
}

/// One value of a [`Row`]. Floats are equal if their bits are, so that rows can be keys.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A float of either width.
    Float(f64),
    /// Text, or an integer that is too large for `Int`.
    Text(String),
    /// A date or a time.
    Timestamp(Timestamp),
    /// Binary data.
    Bytes(Vec<u8>),
    /// An array, or a map's entries.
    List(Vec<Value>),
    /// A struct.
    Row(Row),
}

impl Row {
    /// A row with no columns.
    pub fn new() -> Row {
        Row::default()
    }

    /// Adds a column, or replaces its value.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Row {
        match self.position(name) {
            Some(index) => self.values[index] = value.into(),
            None => {
                Arc::make_mut(&mut self.names).push(name.to_owned());
                self.values.push(value.into());
            }
        }
        self
    }

    /// There is a value for each name.
    pub(crate) fn of(names: Arc<Vec<String>>, values: Vec<Value>) -> Row {
        Row { names, values }
    }

    pub(crate) fn values(&self) -> &[Value] {
        &self.values
    }

    /// Quick, and so false for some rows whose names are equal.
    pub(crate) fn shares_names_with(&self, other: &Row) -> bool {
        Arc::ptr_eq(&self.names, &other.names)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|it| it == name)
    }

    /// The value of the column with exactly this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(name).map(|index| &self.values[index])
    }

    /// Each column's name and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }
}

impl std::ops::Index<&str> for Row {
    type Output = Value;

    #[track_caller]
    fn index(&self, name: &str) -> &Value {
        match self.get(name) {
            Some(value) => value,
            None => panic!(
                "there is no column `{name}`; the columns are {:?}",
                self.names
            ),
        }
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

macro_rules! accessors {
    ($($name:ident -> $type:ty { $($pattern:pat => $value:expr),* })*) => {
        impl Value {$(
            /// `None` for a null, and for a value of another type.
            pub fn $name(&self) -> Option<$type> {
                match self {
                    $($pattern => Some($value),)*
                    _ => None,
                }
            }
        )*}
    };
}

accessors! {
    as_bool -> bool { Value::Bool(x) => *x }
    as_i64 -> i64 { Value::Int(x) => *x }
    as_f64 -> f64 { Value::Float(x) => *x, Value::Int(x) => *x as f64 }
    as_str -> &str { Value::Text(x) => x }
    as_timestamp -> Timestamp { Value::Timestamp(x) => *x }
    as_list -> &[Value] { Value::List(x) => x }
    as_row -> &Row { Value::Row(x) => x }
}

macro_rules! conversions {
    ($($type:ty => $kind:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                Value::$kind(value.into())
            }
        }
    )*};
}

conversions!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text,
    Timestamp => Timestamp, Vec<Value> => List, Row => Row);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

/// What decides whether two values are equal.
#[derive(PartialEq, Hash)]
enum Identity<'a> {
    Number(u64),
    Bytes(&'a [u8]),
    List(&'a [Value]),
    Row(&'a Row),
}

impl Value {
    /// What deserializing the token gives, if that is plain.
    #[inline]
    pub(crate) fn of(token: Token<'_>) -> Option<Value> {
        Some(match token {
            Token::None => Value::Null,
            Token::False | Token::True => Value::Bool(token == Token::True),
            Token::I64(x) => Value::Int(x),
            Token::F64(x) => Value::Float(x),
            Token::F32(x) => Value::Float(x.into()),
            Token::Text(x) => Value::Text(x.into()),
            Token::Timestamp(x) => Value::Timestamp(Timestamp::from_micros(x)),
            Token::I128(_) => return None,
            _ => Value::Int(token.integer()?.try_into().ok()?),
        })
    }

    fn identity(&self) -> (std::mem::Discriminant<Value>, Identity<'_>) {
        let identity = match self {
            Value::Null => Identity::Number(0),
            Value::Bool(x) => Identity::Number(u64::from(*x)),
            Value::Int(x) => Identity::Number(*x as u64),
            Value::Float(x) => Identity::Number(x.to_bits()),
            Value::Timestamp(x) => Identity::Number(x.as_micros() as u64),
            Value::Text(x) => Identity::Bytes(x.as_bytes()),
            Value::Bytes(x) => Identity::Bytes(x),
            Value::List(x) => Identity::List(x),
            Value::Row(x) => Identity::Row(x),
        };
        (std::mem::discriminant(self), identity)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// The newtype name under which the coder keeps a timestamp apart from a number, and a row from a map.
pub(crate) const SERDE_NAME: &str = "$beamcell::Value";

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Fields<'a>(&'a Row);
        impl Serialize for Fields<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter())
            }
        }
        serializer.serialize_newtype_struct(SERDE_NAME, &Fields(self))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => serializer.serialize_none(),
            Value::Bool(x) => x.serialize(serializer),
            Value::Int(x) => x.serialize(serializer),
            Value::Float(x) => x.serialize(serializer),
            Value::Text(x) => x.serialize(serializer),
            Value::Timestamp(x) => x.serialize(serializer),
            Value::Bytes(x) => serializer.serialize_bytes(x),
            Value::List(x) => x.serialize(serializer),
            Value::Row(x) => x.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Row, D::Error> {
        match deserializer.deserialize_map(AnyValue)? {
            Value::Row(row) => Ok(row),
            _ => Err(de::Error::custom("a row has named values")),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_newtype_struct(SERDE_NAME, AnyValue)
    }
}

struct AnyValue;

macro_rules! visits {
    ($($method:ident($($arg:ident: $type:ty)?) => $value:expr;)*) => {$(
        fn $method<E: de::Error>(self $(, $arg: $type)?) -> Result<Value, E> {
            Ok($value)
        }
    )*};
}

thread_local! {
    /// The names of the last row that was read, which the next one nearly always has too.
    static LAST_NAMES: RefCell<Arc<Vec<String>>> = RefCell::default();
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("named values")
    }

    visits! {
        visit_unit() => Value::Null;
        visit_none() => Value::Null;
        visit_bool(x: bool) => Value::Bool(x);
        visit_i64(x: i64) => Value::Int(x);
        visit_u64(x: u64) => x.try_into().map_or_else(|_| Value::Text(x.to_string()), Value::Int);
        visit_f64(x: f64) => Value::Float(x);
        visit_str(x: &str) => Value::Text(x.to_owned());
        visit_bytes(x: &[u8]) => Value::Bytes(x.to_owned());
        // Under `SERDE_NAME`, the coder gives a timestamp as this.
        visit_i128(x: i128) => Value::Timestamp(Timestamp::from_micros(x as i64));
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        Value::deserialize(inner)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let names = LAST_NAMES.with_borrow(Arc::clone);
        let mut row = Row {
            values: Vec::with_capacity(names.len()),
            names,
        };
        while fields.next_key_seed(NextName(&mut row))?.is_some() {
            row.values.push(fields.next_value()?);
        }
        if row.names.len() > row.values.len() {
            Arc::make_mut(&mut row.names).truncate(row.values.len());
        }
        LAST_NAMES.set(row.names.clone());
        Ok(Value::Row(row))
    }
}

/// Reads the name of the row's next value.
struct NextName<'a>(&'a mut Row);

impl<'de> DeserializeSeed<'de> for NextName<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for NextName<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a column's name")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<(), E> {
        let Row { names, values } = self.0;
        if names
            .get(values.len())
            .is_none_or(|expected| expected != name)
        {
            Arc::make_mut(names).splice(values.len().., [name.to_owned()]);
        }
        Ok(())
    }
}
