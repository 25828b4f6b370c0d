//! Encoded elements as columns in Arrow's layout, for tables and data frames.
//!
//! A struct gives a column for each field, a pair gives `key` and `value`, a longer tuple gives
//! `field_0` and so on, and anything else gives the one column `value`.

use crate::coder::{Reader, Token};
use crate::schema::{DataType, find_field};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Column {
    pub data_type: DataType,
    /// For each row, whether it has a value.
    pub valid: Vec<bool>,
    pub values: Values,
}

/// Declares the layouts, with one for each type of number.
macro_rules! values {
    ($($number:ident $type:ty),*) => {
        #[derive(Clone)]
        pub enum Values {
            Null,
            Bool(Vec<bool>),
            $($number(Vec<$type>),)*
            /// Text or bytes. Row `i` is `data[offsets[i]..offsets[i + 1]]`.
            Bytes { offsets: Vec<i64>, data: Vec<u8> },
            /// A map is a list of structs with a `key` and a `value`.
            List { offsets: Vec<i64>, items: Box<Column> },
            Struct(Vec<(String, Column)>),
        }

        impl Values {
            fn numbers(data_type: &DataType) -> Values {
                match data_type {
                    $(DataType::$number => Values::$number(Vec::new()),)*
                    _ => Values::Null,
                }
            }

            fn number_type(&self) -> DataType {
                match self {
                    $(Values::$number(_) => DataType::$number,)*
                    _ => DataType::Unknown,
                }
            }

            /// Appends the token's number, or zero for a null.
            pub(crate) fn push_number(&mut self, token: Token<'_>) {
                match (self, token) {
                    $((Values::$number(values), Token::$number(x)) => values.push(x),
                    (Values::$number(values), _) => values.push(0 as _),)*
                    _ => {}
                }
            }

            /// Appends the token's number if it is of this type, and says whether it is.
            #[inline(always)]
            pub(crate) fn push_exactly(&mut self, token: Token<'_>) -> bool {
                match (self, token) {
                    $((Values::$number(values), Token::$number(x)) => values.push(x),)*
                    _ => return false,
                }
                true
            }

            /// For values that are not nested.
            pub(crate) fn len(&self) -> usize {
                match self {
                    $(Values::$number(values) => values.len(),)*
                    Values::Bool(values) => values.len(),
                    Values::Bytes { offsets, .. } => offsets.len() - 1,
                    _ => 0,
                }
            }

            pub(crate) fn reserve(&mut self, rows: usize) {
                match self {
                    $(Values::$number(all) => all.reserve_exact(rows),)*
                    Values::Bytes { offsets, .. } => offsets.reserve_exact(rows),
                    _ => {}
                }
            }

            /// For values that are not nested: none, with room for as many as these.
            pub(crate) fn empty_like(&self) -> Values {
                match self {
                    $(Values::$number(all) => Values::$number(Vec::with_capacity(all.len())),)*
                    Values::Bool(all) => Values::Bool(Vec::with_capacity(all.len())),
                    Values::Bytes { offsets: starts, data } => {
                        let mut offsets = Vec::with_capacity(starts.len());
                        offsets.push(0);
                        // One byte too few would double it.
                        Values::Bytes { offsets, data: Vec::with_capacity(data.len() / 8 * 9) }
                    }
                    _ => Values::Null,
                }
            }

            /// For values that are not nested: the first so many, in this machine's byte order.
            fn write_raw(&self, rows: usize, out: &mut Vec<u8>) {
                match self {
                    $(Values::$number(all) => write_numbers(&all[..rows], <$type>::to_ne_bytes, out),)*
                    Values::Bool(all) => write_bools(&all[..rows], out),
                    Values::Bytes { offsets, data } => {
                        write_numbers(&offsets[..=rows], i64::to_ne_bytes, out);
                        out.extend_from_slice(&data[..offsets[rows] as usize]);
                    }
                    _ => {}
                }
            }

            fn read_raw(&mut self, rows: usize, bytes: &mut &[u8]) {
                match self {
                    $(Values::$number(all) => *all = read_numbers(rows, <$type>::from_ne_bytes, bytes),)*
                    Values::Bool(all) => *all = read_bools(rows, bytes),
                    Values::Bytes { offsets, data } => {
                        *offsets = read_numbers(rows + 1, i64::from_ne_bytes, bytes);
                        *data = read_numbers(offsets[rows] as usize, u8::from_ne_bytes, bytes);
                    }
                    _ => {}
                }
            }

            #[inline]
            fn number(&self, row: usize) -> Token<'static> {
                match self {
                    $(Values::$number(values) => Token::$number(values[row]),)*
                    _ => Token::None,
                }
            }
        }
    };
}

values!(I8 i8, I16 i16, I32 i32, I64 i64, I128 i128, U8 u8, U16 u16, U32 u32, U64 u64, U128 u128,
    F32 f32, F64 f64, Timestamp i64);

fn write_numbers<T: Copy, const N: usize>(all: &[T], to: impl Fn(T) -> [u8; N], out: &mut Vec<u8>) {
    out.extend(all.iter().flat_map(|&it| to(it)));
}

fn write_bools(all: &[bool], out: &mut Vec<u8>) {
    write_numbers(all, |it| [it.into()], out);
}

fn read_numbers<T, const N: usize>(
    count: usize,
    from: impl Fn([u8; N]) -> T,
    bytes: &mut &[u8],
) -> Vec<T> {
    let own;
    (own, *bytes) = bytes.split_at(count * N);
    own.as_chunks().0.iter().map(|&it| from(it)).collect()
}

fn read_bools(count: usize, bytes: &mut &[u8]) -> Vec<bool> {
    read_numbers(count, |[byte]| byte != 0, bytes)
}

/// Named columns, all of one length.
pub type Columns = Vec<(String, Column)>;

/// The columns of the encoded values.
pub(crate) fn columns(values: &[Vec<u8>], declared: &DataType) -> Result<Columns> {
    columns_as(values, DataType::of(values.iter().map(Ok), declared)?)
}

/// The same, for values that are known to be of this type.
pub(crate) fn columns_as(values: &[Vec<u8>], data_type: DataType) -> Result<Columns> {
    let mut column = Column::new(data_type);
    for bytes in values {
        let mut reader = Reader(bytes);
        while !reader.is_empty() {
            column.read(&mut reader)?;
        }
    }
    Ok(match column.values {
        Values::Struct(fields) if !fields.is_empty() => fields,
        _ => vec![("value".into(), column)],
    })
}

impl Column {
    /// `is_text` says whether [`Values::Bytes`] are UTF-8.
    pub fn from_parts(values: Values, valid: Vec<bool>, is_text: bool) -> Column {
        let data_type = match &values {
            Values::Bool(_) => DataType::Bool,
            Values::Bytes { .. } if is_text => DataType::Text,
            Values::Bytes { .. } => DataType::Bytes,
            Values::List { items, .. } => DataType::List(Box::new(items.data_type.clone())),
            Values::Struct(fields) => DataType::Struct(
                fields
                    .iter()
                    .map(|it| (it.0.clone(), it.1.data_type.clone()))
                    .collect(),
            ),
            numbers => numbers.number_type(),
        };
        Column {
            data_type,
            valid,
            values,
        }
    }

    fn new(data_type: DataType) -> Column {
        let list = |item: DataType| Values::List {
            offsets: vec![0],
            items: Box::new(Column::new(item)),
        };
        let field = |name: String, data_type: &DataType| (name, Column::new(data_type.clone()));
        let values = match &data_type {
            DataType::Bool => Values::Bool(Vec::new()),
            DataType::Text | DataType::Bytes | DataType::Enum | DataType::Mixed => Values::Bytes {
                offsets: vec![0],
                data: Vec::new(),
            },
            DataType::List(item) => list((**item).clone()),
            DataType::Map(entry) => list(DataType::Tuple(entry.to_vec())),
            DataType::Tuple(items) => {
                let name = |index: usize| match items.len() {
                    2 => ["key", "value"][index].to_owned(),
                    _ => format!("field_{index}"),
                };
                let items = items.iter().enumerate();
                Values::Struct(items.map(|(i, item)| field(name(i), item)).collect())
            }
            DataType::Struct(fields) => {
                Values::Struct(fields.iter().map(|f| field(f.0.clone(), &f.1)).collect())
            }
            other => Values::numbers(other),
        };
        Column {
            data_type,
            valid: Vec::new(),
            values,
        }
    }

    fn read(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        let token = reader.value()?;
        self.push(token, reader)
    }

    fn push<'a>(&mut self, token: Token<'a>, reader: &mut Reader<'a>) -> Result<()> {
        let valid = !matches!(token, Token::None | Token::Unit);
        self.valid.push(valid);
        match &mut self.values {
            Values::Bool(values) => values.push(token == Token::True),
            Values::Bytes { offsets, data } => {
                match (token, &self.data_type) {
                    _ if !valid => {}
                    (Token::Text(text), DataType::Text) => data.extend(text.as_bytes()),
                    (Token::Bytes(bytes), DataType::Bytes) => data.extend(bytes),
                    _ => {
                        let mut text = String::new();
                        reader.print(token, &mut text)?;
                        data.extend(text.as_bytes());
                    }
                }
                offsets.push(data.len() as i64);
            }
            Values::List { offsets, items } => {
                while valid && reader.more() {
                    match (&mut items.values, token) {
                        (Values::Struct(entry), Token::Map) => {
                            items.valid.push(true);
                            entry.iter_mut().try_for_each(|part| part.1.read(reader))?;
                        }
                        _ => items.read(reader)?,
                    }
                }
                offsets.push(items.valid.len() as i64);
            }
            Values::Struct(fields) => {
                let rows = self.valid.len();
                let mut index = 0;
                while valid && reader.more() {
                    if token != Token::Tuple {
                        let name = reader.name()?;
                        index = find_field(fields, index, name)
                            .filter(|&index| fields[index].1.valid.len() < rows)
                            .ok_or_else(|| {
                                Error::Invalid(format!("an element has two fields named `{name}`"))
                            })?;
                    }
                    fields[index].1.read(reader)?;
                    index += 1;
                }
                for (_, field) in fields.iter_mut().filter(|f| f.1.valid.len() < rows) {
                    field.push(Token::None, reader)?;
                }
            }
            numbers => numbers.push_number(token),
        }
        Ok(())
    }

    /// The first so many rows of a flat column, for this process to read again.
    pub(crate) fn write_raw(&self, rows: usize, out: &mut Vec<u8>) {
        write_bools(&self.valid[..rows], out);
        self.values.write_raw(rows, out);
    }

    /// Replaces its rows with those that a column of its type wrote.
    pub(crate) fn read_raw(&mut self, rows: usize, bytes: &mut &[u8]) {
        self.valid = read_bools(rows, bytes);
        self.values.read_raw(rows, bytes);
    }

    /// A row's value, or for a list or a struct the token that opens it.
    #[inline]
    pub(crate) fn token(&self, row: usize) -> Token<'_> {
        match &self.values {
            _ if !self.valid[row] => Token::None,
            Values::Bool(values) => {
                if values[row] {
                    Token::True
                } else {
                    Token::False
                }
            }
            Values::Bytes { offsets, data } => {
                let bytes = &data[offsets[row] as usize..offsets[row + 1] as usize];
                let text = simdutf8::basic::from_utf8(bytes).ok();
                text.filter(|_| !matches!(self.data_type, DataType::Bytes))
                    .map_or(Token::Bytes(bytes), Token::Text)
            }
            Values::List { .. } => Token::List,
            Values::Struct(_) => Token::Struct,
            numbers => numbers.number(row),
        }
    }

    /// A row as text, or `None` for a null. Stops soon after `limit` bytes.
    pub(crate) fn text(&self, row: usize, limit: usize) -> Option<String> {
        let mut out = String::new();
        self.write_cell(row, limit, &mut out);
        self.valid[row].then_some(out)
    }

    /// Appends that text, if there is any.
    #[inline]
    pub(crate) fn write_cell(&self, row: usize, limit: usize, out: &mut String) {
        if self.valid[row] {
            self.write(row, false, limit, out);
        }
    }

    fn write(&self, row: usize, nested: bool, limit: usize, out: &mut String) {
        let range = |offsets: &[i64]| offsets[row] as usize..offsets[row + 1] as usize;
        let print = |token, out: &mut String| {
            let printed = Reader(&[]).print(token, out);
            printed.expect("a scalar has no more to read");
        };
        let (brackets, parts) = match (&self.values, &self.data_type) {
            _ if !self.valid[row] => return print(Token::None, out),
            (Values::Bool(values), _) => return out.push_str(&values[row].to_string()),
            (Values::Bytes { offsets, data }, data_type) => {
                let bytes = &data[range(offsets)];
                let bytes = &bytes[..bytes.len().min(limit + 4)];
                let whole = simdutf8::basic::from_utf8(bytes);
                let text = whole.map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
                return match data_type {
                    DataType::Bytes => print(Token::Bytes(bytes), out),
                    DataType::Text if nested => print(Token::Text(&text), out),
                    _ => out.push_str(&text),
                };
            }
            (Values::List { offsets, .. }, DataType::Map(_)) => (["{", "}"], range(offsets)),
            (Values::List { offsets, .. }, _) => (["[", "]"], range(offsets)),
            (Values::Struct(fields), DataType::Tuple(_)) => (["(", ")"], 0..fields.len()),
            (Values::Struct(fields), _) => (["{", "}"], 0..fields.len()),
            (numbers, _) => return print(numbers.number(row), out),
        };
        out.push_str(brackets[0]);
        for part in parts.clone() {
            if out.len() > limit {
                break;
            }
            if part > parts.start {
                out.push_str(", ");
            }
            match (&self.values, &self.data_type) {
                (Values::List { items, .. }, DataType::Map(_)) => {
                    if let Values::Struct(entry) = &items.values {
                        entry[0].1.write(part, true, limit, out);
                        out.push_str(": ");
                        entry[1].1.write(part, true, limit, out);
                    }
                }
                (Values::List { items, .. }, _) => items.write(part, true, limit, out),
                (Values::Struct(fields), data_type) => {
                    if let DataType::Struct(_) = data_type {
                        out.extend([&fields[part].0, ": "]);
                    }
                    fields[part].1.write(row, true, limit, out);
                }
                _ => unreachable!("only containers have parts"),
            }
        }
        out.push_str(brackets[1]);
    }
}
