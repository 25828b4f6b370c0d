//! What a runner sees of the data: bytes, with or without a key.
//!
//! A runner pays for each of its elements, so ours travel packed, as many to one as share a window.

use crate::batch::{Batch, Elements};
use crate::coder::{Decoder, Encoder};
use crate::windows::{Place, Stamps};
use crate::{Context, Error, Interval, Pane, Result, Timestamp};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// One of a runner's elements.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Datum {
    Bytes(Vec<u8>),
    Pair(Vec<u8>, Vec<u8>),
    Group(Vec<u8>, Vec<Vec<u8>>),
}

impl Datum {
    pub(crate) fn into_parts(self) -> (Vec<u8>, Vec<Vec<u8>>) {
        match self {
            Datum::Bytes(bytes) => (Vec::new(), vec![bytes]),
            Datum::Pair(key, value) => (key, vec![value]),
            Datum::Group(key, values) => (key, values),
        }
    }
}

/// Rows with their timestamps, which a runner would round to milliseconds.
pub(crate) fn pack(batch: &Batch, rows: Range<usize>) -> Result<Vec<u8>> {
    let times = batch.stamps.times.get(rows.clone()).unwrap_or_default();
    let mut bytes = (times.len() as u64).to_le_bytes().to_vec();
    bytes.extend(times.iter().flat_map(|time| time.as_micros().to_le_bytes()));
    let mut encoder = Encoder::default();
    batch.elements.encode(rows, &mut encoder)?;
    bytes.extend_from_slice(encoder.bytes());
    Ok(bytes)
}

/// Appends what [`pack`] made, in the window and pane of `context`.
pub(crate) fn unpack(bytes: &[u8], context: Context, into: &mut Batch) -> Result<()> {
    let parts = bytes.split_first_chunk().and_then(|(count, rest)| {
        rest.split_at_checked((u64::from_le_bytes(*count) as usize).checked_mul(8)?)
    });
    let (times, elements) =
        parts.ok_or_else(|| Error::Io("the runner's data is damaged".into()))?;
    let before = into.len();
    decode_all(elements, &mut *into.elements)?;
    let (Context { window, pane, .. }, len) = (context, into.len() - before);
    let time = |bytes: &[u8; 8]| Timestamp::from_micros(i64::from_le_bytes(*bytes));
    let stamps = Stamps {
        times: times.as_chunks().0.iter().map(time).collect(),
        places: match window == Interval::GLOBAL && pane == Pane::default() {
            true => Vec::new(),
            false => vec![Place { window, pane }; len],
        },
    };
    into.stamps.extend(before, &stamps, 0..len);
    Ok(())
}

pub(super) fn decode_all(bytes: &[u8], into: &mut dyn Elements) -> Result<()> {
    let mut decoder = Decoder::new(bytes);
    while !decoder.is_empty() {
        into.decode(&mut decoder)?;
    }
    Ok(())
}

/// The stretches of rows that can be packed together. Each has the context of its earliest row.
pub(super) fn runs(batch: &Batch) -> impl Iterator<Item = (Context, Range<usize>)> {
    let (stamps, len, mut start) = (&batch.stamps, batch.len(), 0);
    std::iter::from_fn(move || {
        let mut context = (start < len).then(|| stamps.context(start))?;
        let differs = |it: &Place| (it.window, it.pane) != (context.window, context.pane);
        let rest = stamps.places.get(start..).unwrap_or_default();
        let rows = start..rest.iter().position(differs).map_or(len, |it| start + it);
        let times = stamps.times.get(rows.clone()).unwrap_or_default();
        context.timestamp = times.iter().copied().min().unwrap_or(Timestamp::MIN);
        start = rows.end;
        Some((context, rows))
    })
}
