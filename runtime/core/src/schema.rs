//! The shape of elements, as columns see it.

use crate::Result;
use crate::coder::{Reader, Token};
use std::fmt;

/// Every type may hold nulls: `Option<T>` has the type of `T`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum DataType {
    /// Nothing but nulls has been seen.
    Unknown,
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    Text,
    Bytes,
    Timestamp,
    /// Held as text: the variant's name, then its fields if it has any.
    Enum,
    /// Values of several types, as in JSON or an untagged enum. Held as text.
    Mixed,
    List(Box<DataType>),
    Map(Box<[DataType; 2]>),
    Tuple(Vec<DataType>),
    Struct(Vec<(String, DataType)>),
}

/// Values nested deeper than this are held as text.
const MAX_DEPTH: usize = 32;

impl DataType {
    /// The type of the encoded values. Where they leave it open, it is what `declared` says.
    pub(crate) fn of(
        chunks: impl IntoIterator<Item = Result<impl AsRef<[u8]>>>,
        declared: &DataType,
    ) -> Result<DataType> {
        let mut data_type = declared.outline();
        for bytes in chunks {
            let bytes = bytes?;
            let mut reader = Reader(bytes.as_ref());
            while !reader.is_empty() {
                data_type.observe(&mut reader, 0)?;
            }
        }
        data_type.fill_in(declared);
        Ok(data_type)
    }

    /// Structs with their field names and no field types, since a type may write something other
    /// than it reads.
    fn outline(&self) -> DataType {
        match self {
            DataType::List(item) => DataType::List(Box::new(item.outline())),
            DataType::Tuple(items) => DataType::Tuple(items.iter().map(Self::outline).collect()),
            DataType::Struct(fields) => {
                let outline = |(name, field): &(String, Self)| (name.clone(), field.outline());
                DataType::Struct(fields.iter().map(outline).collect())
            }
            _ => DataType::Unknown,
        }
    }

    fn fill_in(&mut self, declared: &DataType) {
        let parts: Vec<(&mut DataType, &DataType)> = match (self, declared) {
            (this @ DataType::Unknown, _) => return *this = declared.clone(),
            (DataType::List(a), DataType::List(b)) => vec![(a, b)],
            (DataType::Map(a), DataType::Map(b)) => a.iter_mut().zip(&**b).collect(),
            (DataType::Tuple(a), DataType::Tuple(b)) => a.iter_mut().zip(b).collect(),
            (DataType::Struct(a), DataType::Struct(b)) => {
                let same_name = a.iter_mut().zip(b).filter(|(a, b)| a.0 == b.0);
                same_name.map(|(a, b)| (&mut a.1, &b.1)).collect()
            }
            _ => return,
        };
        parts.into_iter().for_each(|(a, b)| a.fill_in(b));
    }

    /// Widens the type so that it holds the next value too.
    fn observe(&mut self, reader: &mut Reader<'_>, depth: usize) -> Result<()> {
        let token = reader.value()?;
        if let Token::None | Token::Unit = token {
            return Ok(());
        }
        if matches!(self, DataType::Unknown) {
            *self = DataType::starting_with(token);
        }
        match (&mut *self, token) {
            _ if depth > MAX_DEPTH => *self = DataType::Mixed,
            (DataType::List(item), Token::List) => {
                while reader.more() {
                    item.observe(reader, depth + 1)?;
                }
                return Ok(());
            }
            (DataType::Map(entry), Token::Map) => {
                while reader.more() {
                    entry[0].observe(reader, depth + 1)?;
                    entry[1].observe(reader, depth + 1)?;
                }
                return Ok(());
            }
            (DataType::Tuple(items), Token::Tuple) => {
                let mut index = 0;
                while reader.more() {
                    items.resize(items.len().max(index + 1), DataType::Unknown);
                    items[index].observe(reader, depth + 1)?;
                    index += 1;
                }
                return Ok(());
            }
            (DataType::Struct(fields), Token::Struct | Token::Map) => {
                let mut next = 0;
                while reader.more() {
                    let name = reader.name()?;
                    let index = find_field(fields, next, name).unwrap_or_else(|| {
                        fields.push((name.to_owned(), DataType::Unknown));
                        fields.len() - 1
                    });
                    fields[index].1.observe(reader, depth + 1)?;
                    next = index + 1;
                }
                return Ok(());
            }
            (this, _) if *this != DataType::starting_with(token) => *this = DataType::Mixed,
            _ => {}
        }
        reader.skip(token)
    }

    fn starting_with(token: Token<'_>) -> DataType {
        match token {
            Token::False | Token::True => DataType::Bool,
            Token::I8(_) => DataType::I8,
            Token::I16(_) => DataType::I16,
            Token::I32(_) => DataType::I32,
            Token::I64(_) => DataType::I64,
            Token::I128(_) => DataType::I128,
            Token::U8(_) => DataType::U8,
            Token::U16(_) => DataType::U16,
            Token::U32(_) => DataType::U32,
            Token::U64(_) => DataType::U64,
            Token::U128(_) => DataType::U128,
            Token::F32(_) => DataType::F32,
            Token::F64(_) => DataType::F64,
            Token::Text(_) => DataType::Text,
            Token::Bytes(_) => DataType::Bytes,
            Token::Timestamp(_) => DataType::Timestamp,
            Token::Variant(_) | Token::UnitVariant(_) => DataType::Enum,
            Token::List => DataType::List(Box::new(DataType::Unknown)),
            Token::Map => DataType::Map(Box::new([DataType::Unknown, DataType::Unknown])),
            Token::Tuple => DataType::Tuple(Vec::new()),
            Token::Struct => DataType::Struct(Vec::new()),
            Token::Unit | Token::None | Token::Some | Token::End => DataType::Unknown,
        }
    }

    /// Those of a struct, and none for any other type.
    pub(crate) fn field_names(&self) -> Vec<&str> {
        match self {
            DataType::Struct(fields) => fields.iter().map(|field| &*field.0).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether no part of it is left open.
    pub fn is_complete(&self) -> bool {
        match self {
            DataType::Unknown => false,
            DataType::List(item) => item.is_complete(),
            DataType::Map(entry) => entry.iter().all(Self::is_complete),
            DataType::Tuple(items) => items.iter().all(Self::is_complete),
            DataType::Struct(all) => !all.is_empty() && all.iter().all(|it| it.1.is_complete()),
            _ => true,
        }
    }

    /// For a type found from all of the data, where a part that is still open has only nulls.
    pub(crate) fn with_nulls_as_text(self) -> DataType {
        let field = |(name, it): (String, Self)| (name, it.with_nulls_as_text());
        match self {
            DataType::Unknown => DataType::Text,
            DataType::List(item) => DataType::List(Box::new(item.with_nulls_as_text())),
            DataType::Map(entry) => DataType::Map(Box::new(entry.map(Self::with_nulls_as_text))),
            DataType::Tuple(items) => {
                DataType::Tuple(items.into_iter().map(Self::with_nulls_as_text).collect())
            }
            DataType::Struct(fields) => DataType::Struct(fields.into_iter().map(field).collect()),
            known => known,
        }
    }

    pub(crate) fn is_number(&self) -> bool {
        use DataType::*;
        matches!(
            self,
            I8 | I16 | I32 | I64 | I128 | U8 | U16 | U32 | U64 | U128 | F32 | F64
        )
    }
}

/// Fields nearly always come in order, so `likely` is tried first.
pub(crate) fn find_field<T>(fields: &[(String, T)], likely: usize, name: &str) -> Option<usize> {
    match fields.get(likely) {
        Some((field, _)) if field == name => Some(likely),
        _ => fields.iter().position(|(field, _)| field == name),
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DataType::Unknown => f.write_str("null"),
            DataType::Text => f.write_str("str"),
            DataType::List(item) => write!(f, "list[{item}]"),
            DataType::Map(entry) => write!(f, "map[{}, {}]", entry[0], entry[1]),
            DataType::Tuple(items) => write!(f, "tuple[{}]", items.len()),
            DataType::Struct(fields) => write!(f, "struct[{}]", fields.len()),
            scalar => f.write_str(&format!("{scalar:?}").to_lowercase()),
        }
    }
}
