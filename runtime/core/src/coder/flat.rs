//! Elements straight to columns, where each field is a number, a time or text.
//!
//! It is a mode of the one encoder, so cells compile nothing more for it. It skips the encoded form, and
//! is several times as fast. Whatever it did not expect is an error, and the caller then goes the long way.

use super::token::{Tag, Token};
use crate::columns::{Column, Columns, Values, columns_as};
use crate::schema::DataType;
use crate::{Error, Result, Row, Value};

pub(crate) struct Flat {
    lanes: Vec<Lane>,
    /// The lane of the next value, or `CLOSED` between two elements that have fields.
    at: usize,
    /// One, or zero if an element is a lone value.
    step: usize,
}

const CLOSED: usize = usize::MAX / 2;

struct Lane {
    name: String,
    /// The address and length of a static text that is known to be the name.
    known: (usize, usize),
    data_type: DataType,
    is_wanted: bool,
    values: Values,
    nulls: Vec<usize>,
}

#[cold]
#[inline(never)]
pub(super) fn unexpected() -> Result<()> {
    Err(Error::Invalid("the element is not flat".into()))
}

impl Flat {
    /// `None` unless the type is flat.
    pub fn new(data_type: &DataType, wanted: &[String]) -> Option<Flat> {
        let lane = |(name, column): (String, Column)| {
            let is_nested = matches!(column.values, Values::List { .. } | Values::Struct(_));
            (!is_nested && column.data_type != DataType::Mixed).then(|| Lane {
                is_wanted: wanted.contains(&name),
                name,
                known: (0, 0),
                data_type: column.data_type,
                values: column.values,
                nulls: Vec::new(),
            })
        };
        let columns = columns_as(&[], data_type.clone()).ok()?;
        let has_fields = matches!(data_type, DataType::Struct(_) | DataType::Tuple(_));
        Some(Flat {
            lanes: columns.into_iter().map(lane).collect::<Option<_>>()?,
            at: if has_fields { CLOSED } else { 0 },
            step: has_fields.into(),
        })
    }

    /// With every column wanted.
    pub fn of_all(data_type: &DataType) -> Option<Flat> {
        let mut flat = Flat::new(data_type, &[])?;
        flat.lanes.iter_mut().for_each(|lane| lane.is_wanted = true);
        Some(flat)
    }

    pub fn reserve(&mut self, rows: usize) {
        (self.lanes.iter_mut()).for_each(|lane| lane.values.reserve(rows));
    }

    /// About how many bytes it holds.
    pub(super) fn bytes(&self) -> usize {
        let bytes = |lane: &Lane| match &lane.values {
            Values::Bytes { offsets, data } => 9 * offsets.len() + data.len(),
            other => 9 * other.len(),
        };
        self.lanes.iter().map(bytes).sum()
    }

    #[inline(always)]
    fn next_lane(&mut self) -> Option<&mut Lane> {
        let at = self.at;
        self.at += self.step;
        self.lanes.get_mut(at)
    }

    #[inline(always)]
    pub(super) fn push_number(&mut self, token: Token<'_>) -> Result<()> {
        let Some(lane) = self.next_lane() else {
            return unexpected();
        };
        match !lane.is_wanted || lane.values.push_exactly(token) {
            true => Ok(()),
            false => unexpected(),
        }
    }

    #[inline(always)]
    pub(super) fn check_name(&mut self, name: &'static str) -> Result<()> {
        let place = (name.as_ptr().addr(), name.len());
        match self.lanes.get(self.at) {
            Some(lane) if lane.known == place => Ok(()),
            _ => self.learn_name(name, place),
        }
    }

    #[cold]
    #[inline(never)]
    fn learn_name(&mut self, name: &str, place: (usize, usize)) -> Result<()> {
        match self.lanes.get_mut(self.at).filter(|it| it.name == name) {
            Some(lane) => lane.known = place,
            None => return unexpected(),
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn open(&mut self) -> Result<()> {
        match std::mem::take(&mut self.at) {
            CLOSED => Ok(()),
            _ => unexpected(),
        }
    }

    #[inline(always)]
    pub(super) fn close(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.at, CLOSED) == self.lanes.len() {
            true => Ok(()),
            false => unexpected(),
        }
    }

    /// Anything but a number, a field's name and the two ends of an element.
    pub(super) fn push(&mut self, tag: Tag, payload: &[u8]) -> Result<()> {
        if let Tag::Some = tag {
            return Ok(());
        }
        let Some(lane) = self.next_lane() else {
            return unexpected();
        };
        match (tag, &mut lane.values, &lane.data_type) {
            (Tag::Variant | Tag::List | Tag::Map, ..) => return unexpected(),
            _ if !lane.is_wanted => {}
            (Tag::Text, Values::Bytes { offsets, data }, DataType::Text)
            | (Tag::UnitVariant, Values::Bytes { offsets, data }, DataType::Enum)
            | (Tag::Bytes, Values::Bytes { offsets, data }, DataType::Bytes) => {
                data.extend_from_slice(payload);
                offsets.push(data.len() as i64);
            }
            (Tag::False | Tag::True, Values::Bool(all), _) => all.push(matches!(tag, Tag::True)),
            (_, Values::Null, _) => return unexpected(),
            (Tag::None | Tag::Unit, values, _) => {
                lane.nulls.push(values.len());
                match values {
                    Values::Bytes { offsets, data } => offsets.push(data.len() as i64),
                    Values::Bool(all) => all.push(false),
                    numbers => numbers.push_number(Token::None),
                }
            }
            _ => return unexpected(),
        }
        Ok(())
    }

    pub(super) fn push_rows(&mut self, rows: &[Row]) -> Result<()> {
        for run in rows.chunk_by(Row::shares_names_with) {
            let names = self.lanes.iter().map(|lane| &*lane.name);
            if !names.eq(run[0].iter().map(|column| column.0)) {
                return unexpected();
            }
            run.iter().try_for_each(|row| self.push_row(row))?;
        }
        Ok(())
    }

    fn push_row(&mut self, row: &Row) -> Result<()> {
        self.open()?;
        for value in row.values() {
            match value {
                Value::Null => self.push(Tag::None, &[]),
                Value::Bool(x) => self.push(if *x { Tag::True } else { Tag::False }, &[]),
                Value::Int(x) => self.push_number(Token::I64(*x)),
                Value::Float(x) => self.push_number(Token::F64(*x)),
                Value::Timestamp(x) => self.push_number(Token::Timestamp(x.as_micros())),
                Value::Text(x) => self.push(Tag::Text, x.as_bytes()),
                Value::Bytes(x) => self.push(Tag::Bytes, x),
                Value::List(_) | Value::Row(_) => unexpected(),
            }?;
        }
        self.close()
    }

    /// The wanted columns so far. After an error, some have more rows than were whole.
    pub fn take(&mut self) -> Columns {
        let take = |lane: &mut Lane| {
            let empty = lane.values.empty_like();
            let values = std::mem::replace(&mut lane.values, empty);
            let mut valid = vec![true; values.len()];
            lane.nulls.drain(..).for_each(|row| valid[row] = false);
            let column = Column {
                data_type: lane.data_type.clone(),
                valid,
                values,
            };
            (lane.name.clone(), column)
        };
        let wanted = self.lanes.iter_mut().filter(|lane| lane.is_wanted);
        wanted.map(take).collect()
    }
}
