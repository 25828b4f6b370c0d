//! A column's values as sorts, searches and summaries need them: in order, as numbers and as hashes.

use crate::columns::{Column, Values};
use crate::schema::DataType;
use serde::Serialize;
use std::cmp::Ordering;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Integer,
    Float,
    Time,
    Bool,
    Text,
    /// Lists, structs and the like.
    Other,
}

impl Kind {
    pub fn of(column: &Column) -> Kind {
        match (&column.data_type, &column.values) {
            (DataType::F32 | DataType::F64, _) => Kind::Float,
            (DataType::Timestamp, _) => Kind::Time,
            (DataType::Bool, _) => Kind::Bool,
            (number, _) if number.is_number() => Kind::Integer,
            (_, Values::Bytes { .. }) => Kind::Text,
            _ => Kind::Other,
        }
    }

    /// Whether its values lie on an axis.
    pub fn is_measured(self) -> bool {
        matches!(self, Kind::Integer | Kind::Float | Kind::Time)
    }
}

/// Matches on the layouts, with one arm for each of three kinds of number.
macro_rules! by_layout {
    ($values:expr, $it:ident, signed => $signed:expr, unsigned => $unsigned:expr,
     others => $others:expr, $($rest:tt)*) => {
        match $values {
            Values::I8($it) => $signed,
            Values::I16($it) => $signed,
            Values::I32($it) => $signed,
            Values::I64($it) | Values::Timestamp($it) => $signed,
            Values::U8($it) => $unsigned,
            Values::U16($it) => $unsigned,
            Values::U32($it) => $unsigned,
            Values::U64($it) => $unsigned,
            Values::I128($it) => $others,
            Values::U128($it) => $others,
            Values::F32($it) => $others,
            Values::F64($it) => $others,
            $($rest)*
        }
    };
}

#[inline]
pub(super) fn span(offsets: &[i64], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Empty unless the column is of text or bytes.
#[inline]
pub(super) fn text(column: &Column, row: usize) -> &[u8] {
    match &column.values {
        Values::Bytes { offsets, data } => &data[span(offsets, row)],
        _ => &[],
    }
}

/// Orders the values of a column, and NaN after all others. Values with equal heads are equal where
/// [`is_whole`] says so. The first `skip` bytes of text, which all rows share, are left out.
#[inline(always)]
#[allow(clippy::unnecessary_cast, reason = "each arm serves several types")]
pub(super) fn head(column: &Column, row: usize, skip: usize) -> u64 {
    const SIGN: u64 = 1 << 63;
    let of_float = |x: f64| match (x + 0.0).to_bits() {
        _ if x.is_nan() => u64::MAX,
        bits if bits & SIGN == 0 => bits | SIGN,
        bits => !bits,
    };
    by_layout!(&column.values, it,
        signed => it[row] as i64 as u64 ^ SIGN,
        unsigned => it[row] as u64,
        others => of_float(it[row] as f64),
        Values::Bool(it) => it[row].into(),
        Values::Bytes { offsets, data } => {
            // Seven bytes, and then how many there are, up to eight.
            let span = span(offsets, row);
            let (start, len) = (span.start + skip, (span.len() - skip).min(8));
            let bytes = data[start..].first_chunk().copied().unwrap_or_else(|| {
                std::array::from_fn(|at| data.get(start + at).copied().unwrap_or(0))
            });
            u64::from_be_bytes(bytes) & !(u64::MAX >> (8 * len.min(7))) | len as u64
        },
        Values::Null | Values::List { .. } | Values::Struct(_) => 0,
    )
}

/// Whether a head says all there is to say of its value.
#[inline(always)]
pub(super) fn is_whole(column: &Column, head: u64) -> bool {
    match column.values {
        Values::Bytes { .. } => head & 0xff < 8,
        Values::I128(_) | Values::U128(_) | Values::List { .. } | Values::Struct(_) => false,
        _ => true,
    }
}

/// Compares rows of two columns of one type. A null comes last.
pub(super) fn compare((a, i): (&Column, usize), (b, j): (&Column, usize)) -> Ordering {
    let first_unequal = |orders: &mut dyn Iterator<Item = Ordering>| {
        let mut unequal = orders.filter(|order| order.is_ne());
        unequal.next().unwrap_or(Ordering::Equal)
    };
    match (&a.values, &b.values) {
        _ if !a.valid[i] || !b.valid[j] => b.valid[j].cmp(&a.valid[i]),
        (Values::Bytes { .. }, _) => text(a, i).cmp(text(b, j)),
        (Values::I128(x), Values::I128(y)) => x[i].cmp(&y[j]),
        (Values::U128(x), Values::U128(y)) => x[i].cmp(&y[j]),
        (Values::Struct(x), Values::Struct(y)) => {
            first_unequal(&mut x.iter().zip(y).map(|(x, y)| compare((&x.1, i), (&y.1, j))))
        }
        (
            Values::List { offsets, items },
            Values::List {
                offsets: theirs,
                items: their_items,
            },
        ) => {
            let (x, y) = (span(offsets, i), span(theirs, j));
            let pairs = x.clone().zip(y.clone());
            first_unequal(&mut pairs.map(|(i, j)| compare((items, i), (their_items, j))))
                .then(x.len().cmp(&y.len()))
        }
        _ => head(a, i, 0).cmp(&head(b, j, 0)),
    }
}

/// Where the value lies on an axis, with times in milliseconds. NaN if it has no place on one.
#[inline(always)]
#[allow(clippy::unnecessary_cast, reason = "each arm serves several types")]
pub(super) fn number(column: &Column, row: usize) -> f64 {
    /// The year 10000, in microseconds. Past it lie the start and the end of time.
    const FAR: u64 = 253_402_300_800_000_000;
    match &column.values {
        _ if !column.valid[row] => f64::NAN,
        Values::Timestamp(it) if it[row].unsigned_abs() < FAR => it[row] as f64 / 1000.0,
        Values::Timestamp(_) => f64::NAN,
        values => by_layout!(values, it,
            signed => it[row] as f64,
            unsigned => it[row] as f64,
            others => it[row] as f64,
            _ => f64::NAN,
        ),
    }
}

/// SplitMix64's mixing, under which no two numbers meet.
#[inline(always)]
pub(super) fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// Of a row that has a value.
#[inline(always)]
pub(super) fn hash(column: &Column, row: usize) -> u64 {
    match &column.values {
        Values::Bytes { .. } => xxh3_64(text(column, row)),
        Values::I128(it) => xxh3_64(&it[row].to_le_bytes()),
        Values::U128(it) => xxh3_64(&it[row].to_le_bytes()),
        Values::List { offsets, items } => {
            hash_all(&mut span(offsets, row).map(|row| (&**items, row)))
        }
        Values::Struct(fields) => hash_all(&mut fields.iter().map(|field| (&field.1, row))),
        _ => mix(head(column, row, 0)),
    }
}

#[inline(never)]
fn hash_all(cells: &mut dyn Iterator<Item = (&Column, usize)>) -> u64 {
    cells.fold(0, |all, (column, row)| match column.valid[row] {
        true => mix(mix(all) ^ hash(column, row)),
        false => mix(!all),
    })
}

/// The memory that the column takes.
pub(super) fn bytes(column: &Column) -> usize {
    column.valid.len()
        + by_layout!(&column.values, it,
            signed => size_of_val(&it[..]),
            unsigned => size_of_val(&it[..]),
            others => size_of_val(&it[..]),
            Values::Null => 0,
            Values::Bool(it) => it.len(),
            Values::Bytes { offsets, data } => 8 * offsets.len() + data.capacity(),
            Values::List { offsets, items } => 8 * offsets.len() + bytes(items),
            Values::Struct(fields) => fields.iter().map(|field| bytes(&field.1)).sum(),
        )
}
