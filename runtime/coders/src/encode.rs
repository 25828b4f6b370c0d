//! Values to bytes.

use crate::{Coder, Error, Pane, Result, Value, Window};

fn varint(value: i64, out: &mut Vec<u8>) {
    let mut rest = value as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

fn sized(bytes: &[u8], out: &mut Vec<u8>) {
    varint(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn instant(millis: i64, out: &mut Vec<u8>) {
    out.extend((millis ^ i64::MIN).to_be_bytes());
}

fn count(len: usize, out: &mut Vec<u8>) -> Result<()> {
    out.extend(
        i32::try_from(len)
            .map_err(|_| Error::Mismatch)?
            .to_be_bytes(),
    );
    Ok(())
}

fn windows(coder: &Coder, all: &[Window], out: &mut Vec<u8>) -> Result<()> {
    count(all.len(), out)?;
    all.iter()
        .try_for_each(|it| coder.encode(&Value::Window(it.clone()), out))
}

/// Leaves out the indexes that follow from the rest.
fn pane(pane: Pane, out: &mut Vec<u8>) {
    let follows = pane.on_time_index == if pane.timing == 0 { -1 } else { pane.index };
    let indexes = if !follows {
        2
    } else {
        u8::from(pane.index != 0)
    };
    out.push(
        indexes << 4 | pane.timing << 2 | u8::from(pane.is_last) << 1 | u8::from(pane.is_first),
    );
    for index in &[pane.index, pane.on_time_index][..indexes.into()] {
        varint(*index, out);
    }
}

impl Coder {
    /// Writes one of several values.
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        self.encode_as(value, true, out)
    }

    /// Unless `is_nested`, nothing will follow the value.
    pub fn encode_as(&self, value: &Value, is_nested: bool, out: &mut Vec<u8>) -> Result<()> {
        match (self, value) {
            (Coder::Bytes, Value::Bytes(bytes)) if is_nested => sized(bytes, out),
            (Coder::Bytes, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            (Coder::Bool, Value::Bool(value)) => out.push((*value).into()),
            (Coder::VarInt, Value::Int(value)) => varint(*value, out),
            (Coder::Double, Value::Double(value)) => out.extend(value.to_be_bytes()),
            (Coder::GlobalWindow, Value::Window(None)) => {}
            (Coder::IntervalWindow, Value::Window(Some(window))) => {
                instant(window.end, out);
                varint(window.end.wrapping_sub(window.start), out);
            }
            (Coder::Iterable(item), Value::List(items)) => {
                count(items.len(), out)?;
                items.iter().try_for_each(|it| item.encode(it, out))?;
            }
            (Coder::LengthPrefix(inner), value) => {
                let mut bytes = Vec::new();
                inner.encode_as(value, false, &mut bytes)?;
                sized(&bytes, out);
            }
            (Coder::Pair(parts), Value::Pair(values)) => {
                parts[0].encode(&values[0], out)?;
                parts[1].encode_as(&values[1], is_nested, out)?;
            }
            (Coder::Timer(parts), Value::Timer(timer)) => {
                parts[0].encode(&timer.key, out)?;
                sized(&timer.tag, out);
                windows(&parts[1], &timer.windows, out)?;
                out.push(timer.setting.is_none().into());
                if let Some((fires, hold, its_pane)) = timer.setting {
                    instant(fires, out);
                    instant(hold, out);
                    pane(its_pane, out);
                }
            }
            (Coder::Windowed(parts), Value::Windowed(value, stamp)) => {
                instant(stamp.timestamp, out);
                windows(&parts[1], &stamp.windows, out)?;
                pane(stamp.pane, out);
                parts[0].encode_as(value, is_nested, out)?;
            }
            (Coder::ParamWindowed(inner, _), Value::Windowed(value, _)) => {
                inner.encode_as(value, is_nested, out)?;
            }
            _ => return Err(Error::Mismatch),
        }
        Ok(())
    }
}
