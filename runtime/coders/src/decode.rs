//! Bytes to values.

use crate::{Coder, Error, Pane, Result, Stamp, Timer, Value, Window};

fn array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (head, rest) = input.split_first_chunk().ok_or(Error::Incomplete)?;
    *input = rest;
    Ok(*head)
}

fn varint(input: &mut &[u8]) -> Result<i64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = array(input)?;
        value |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::Mismatch)
}

fn sized<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = usize::try_from(varint(input)?).map_err(|_| Error::Mismatch)?;
    input.split_off(..len).ok_or(Error::Incomplete)
}

/// Shifted, so that the bytes sort as the times do.
fn instant(input: &mut &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(array(input)?) ^ i64::MIN)
}

/// A count and then the items, or with a count of -1, blocks of them up to an empty one.
fn list<T>(input: &mut &[u8], item: impl Fn(&mut &[u8]) -> Result<T>) -> Result<Vec<T>> {
    let (count, mut items) = (i32::from_be_bytes(array(input)?), Vec::new());
    loop {
        let block = if count < 0 {
            varint(input)?
        } else {
            count.into()
        };
        for _ in 0..u64::try_from(block).map_err(|_| Error::Mismatch)? {
            items.push(item(input)?);
        }
        if count >= 0 || block == 0 {
            return Ok(items);
        }
    }
}

fn windows(coder: &Coder, input: &mut &[u8]) -> Result<Vec<Window>> {
    list(input, |input| match coder.decode(input)? {
        Value::Window(window) => Ok(window),
        _ => Err(Error::Mismatch),
    })
}

fn pane(input: &mut &[u8]) -> Result<Pane> {
    let [byte] = array(input)?;
    let (timing, indexes) = (byte >> 2 & 3, byte >> 4);
    let index = if indexes == 0 { 0 } else { varint(input)? };
    Ok(Pane {
        is_first: byte & 1 != 0,
        is_last: byte & 2 != 0,
        on_time_index: match indexes {
            0 | 1 if timing == 0 => -1,
            0 | 1 => index,
            2 => varint(input)?,
            _ => return Err(Error::Mismatch),
        },
        timing,
        index,
    })
}

pub(crate) fn stamp(window_coder: &Coder, input: &mut &[u8]) -> Result<Stamp> {
    Ok(Stamp {
        timestamp: instant(input)?,
        windows: windows(window_coder, input)?,
        pane: pane(input)?,
    })
}

impl Coder {
    /// Reads one of several values.
    pub fn decode(&self, input: &mut &[u8]) -> Result<Value> {
        self.decode_as(input, true)
    }

    /// Unless `is_nested`, the value takes all of the input.
    pub fn decode_as(&self, input: &mut &[u8], is_nested: bool) -> Result<Value> {
        Ok(match self {
            Coder::Bytes if is_nested => Value::Bytes(sized(input)?.into()),
            Coder::Bytes => Value::Bytes(std::mem::take(input).into()),
            Coder::Bool => Value::Bool(array(input)? != [0]),
            Coder::VarInt => Value::Int(varint(input)?),
            Coder::Double => Value::Double(f64::from_be_bytes(array(input)?)),
            Coder::GlobalWindow => Value::Window(None),
            Coder::IntervalWindow => {
                let end = instant(input)?;
                Value::Window(Some(end.wrapping_sub(varint(input)?)..end))
            }
            Coder::Iterable(item) => Value::List(list(input, |input| item.decode(input))?),
            Coder::LengthPrefix(inner) => inner
                .decode_as(&mut sized(input)?, false)
                .map_err(|_| Error::Mismatch)?,
            Coder::Pair(parts) => Value::pair(
                parts[0].decode(input)?,
                parts[1].decode_as(input, is_nested)?,
            ),
            Coder::Timer(parts) => Value::Timer(Box::new(Timer {
                key: parts[0].decode(input)?,
                tag: sized(input)?.into(),
                windows: windows(&parts[1], input)?,
                setting: match array(input)? {
                    [0] => Some((instant(input)?, instant(input)?, pane(input)?)),
                    _ => None,
                },
            })),
            Coder::Windowed(parts) => {
                let stamp = stamp(&parts[1], input)?;
                Value::Windowed(parts[0].decode_as(input, is_nested)?.into(), stamp)
            }
            Coder::ParamWindowed(inner, stamp) => {
                Value::Windowed(inner.decode_as(input, is_nested)?.into(), stamp.clone())
            }
        })
    }
}
