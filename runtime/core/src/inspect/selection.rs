//! The rows that a search and filters keep, in the order of a sort.
//!
//! Nothing is ever sorted whole. One pass puts each row in one of 255 buckets, whose bounds come from a
//! sample, and a page sorts only the buckets that it lies in. That takes a byte for each row.

use super::cells::{self, mix};
use super::filter::{Filter, Sieve};
use super::sheet::{Part, Sheet};
use crate::Result;
use crate::columns::Column;
use serde::Deserialize;
use std::cmp::Ordering;
use std::ops::Range;

const BUCKETS: usize = 255;
const LEFT_OUT: u8 = u8::MAX;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Narrowing {
    search: String,
    filters: Vec<Filter>,
    sort: Option<Sort>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Sort {
    column: String,
    descending: bool,
}

impl Narrowing {
    pub fn is_empty(&self) -> bool {
        *self == Narrowing::default()
    }

    pub fn unsorted(&self) -> Narrowing {
        self.greatest_first(None)
    }

    pub fn greatest_first(&self, column: Option<&str>) -> Narrowing {
        Narrowing {
            sort: column.map(|column| Sort {
                column: column.into(),
                descending: true,
            }),
            ..self.clone()
        }
    }
}

pub(super) struct Selection {
    /// For each part, each row's bucket.
    marks: Vec<Vec<u8>>,
    /// For each part, how many rows each bucket has.
    counts: Vec<[u32; 256]>,
    pub len: usize,
    order: Option<Order>,
}

/// Nulls come last either way, and equal values keep the order of their rows.
struct Order {
    column: usize,
    descending: bool,
    /// How many bytes all the values start with, if they are text.
    skip: usize,
}

/// From the top: whether the value is null, its head, and its row.
type Key = u128;
const ROW_BITS: u32 = 48;

fn row_of(key: Key) -> usize {
    key as usize & ((1 << ROW_BITS) - 1)
}

impl Order {
    fn new(sheet: &Sheet, sort: &Sort) -> Result<Order> {
        let position = sheet.position(&sort.column)?;
        let mut shared: Option<&[u8]> = None;
        for part in &sheet.parts {
            let column = &part.columns[position].1;
            for row in (0..part.len).filter(|&row| column.valid[row]) {
                let text = cells::text(column, row);
                let shared = shared.get_or_insert(text);
                let same = shared.iter().zip(text).take_while(|(a, b)| a == b).count();
                *shared = &shared[..same];
                if same == 0 {
                    break;
                }
            }
        }
        Ok(Order {
            column: position,
            descending: sort.descending,
            skip: shared.map_or(0, <[u8]>::len),
        })
    }

    /// The key of a part's row, and whether it orders the row among those with the same head.
    #[inline(always)]
    fn key(&self, column: &Column, row: usize, start: usize) -> (Key, bool) {
        let position = (start + row) as Key;
        if !column.valid[row] {
            return (1 << (64 + ROW_BITS) | position, true);
        }
        let head = cells::head(column, row, self.skip);
        let directed = if self.descending { !head } else { head };
        let key = Key::from(directed) << ROW_BITS | position;
        (key, cells::is_whole(column, head))
    }

    /// Of two rows with the same head.
    fn break_tie(&self, sheet: &Sheet, a: Key, b: Key) -> Ordering {
        let cell = |key| sheet.cell(self.column, row_of(key));
        match self.descending {
            false => cells::compare(cell(a), cell(b)),
            true => cells::compare(cell(b), cell(a)),
        }
        .then(a.cmp(&b))
    }

    fn sorted(&self, sheet: &Sheet, rows: impl Iterator<Item = usize>) -> Vec<Key> {
        let key = |position: usize| {
            let (column, row) = sheet.cell(self.column, position);
            self.key(column, row, position - row)
        };
        let mut keys: Vec<Key> = rows.map(|row| key(row).0).collect();
        keys.sort_unstable();
        for tied in keys.chunk_by_mut(|a, b| a >> ROW_BITS == b >> ROW_BITS) {
            if tied.len() > 1 && !key(row_of(tied[0])).1 {
                tied.sort_by(|&a, &b| self.break_tie(sheet, a, b));
            }
        }
        keys
    }

    fn mark(&self, sheet: &Sheet, bounds: &[Key], part: &Part, marks: &[u8]) -> Vec<u8> {
        // Bounds with one head may be out of the order of their rows, but then no whole key has it.
        let mut padded = [Key::MAX; 256];
        padded[..bounds.len()].copy_from_slice(bounds);
        let below = |key: Key| {
            let step =
                |at: usize, by: usize| at + by * usize::from(padded[(at + by - 1) & 255] < key);
            [128, 64, 32, 16, 8, 4, 2, 1].into_iter().fold(0, step)
        };
        let column = &part.columns[self.column].1;
        let bucket = |(row, &mark): (usize, &u8)| {
            if mark == LEFT_OUT {
                return LEFT_OUT;
            }
            let (key, is_whole) = self.key(column, row, part.start);
            if is_whole {
                return below(key) as u8;
            }
            let head = key >> ROW_BITS;
            let first = below(head << ROW_BITS);
            if padded[first] >> ROW_BITS != head {
                return first as u8;
            }
            let tied = &padded[first..below((head + 1) << ROW_BITS)];
            (first + tied.partition_point(|&it| self.break_tie(sheet, it, key).is_lt())) as u8
        };
        marks.iter().enumerate().map(bucket).collect()
    }
}

impl Selection {
    pub fn new(sheet: &Sheet, narrowing: &Narrowing) -> Result<Selection> {
        let sieve = Sieve::new(sheet, &narrowing.search, &narrowing.filters)?;
        let mark = |is_kept| if is_kept { 0 } else { LEFT_OUT };
        let kept = sheet.map(|_, part| {
            let marks: Vec<u8> = sieve.keeps(part).into_iter().map(mark).collect();
            let mut counts = [0; 256];
            counts[0] = memchr::memchr_iter(0, &marks).count() as u32;
            (marks, counts)
        });
        let kept = Selection::of(kept, None);
        let Some(sort) = &narrowing.sort else {
            return Ok(kept);
        };
        let order = Order::new(sheet, sort)?;
        let sample = order.sorted(sheet, kept.sample(sheet, 16 * BUCKETS).into_iter());
        let bound = |bucket| sample.get(bucket * sample.len() / BUCKETS).copied();
        let bounds: Vec<Key> = (1..BUCKETS).filter_map(bound).collect();
        let sorted = sheet.map(|index, part| {
            let marks = order.mark(sheet, &bounds, part, &kept.marks[index]);
            let mut counts = [0; 256];
            (marks.iter()).for_each(|&mark| counts[usize::from(mark)] += 1);
            (marks, counts)
        });
        Ok(Selection::of(sorted, Some(order)))
    }

    fn of(parts: Vec<(Vec<u8>, [u32; 256])>, order: Option<Order>) -> Selection {
        let (marks, counts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let all = counts.iter().flat_map(|counts| &counts[..BUCKETS]);
        Selection {
            len: all.map(|&count| count as usize).sum(),
            marks,
            counts,
            order,
        }
    }

    /// The places in a part of its rows that are kept.
    #[inline]
    pub fn within(&self, part: usize) -> impl Iterator<Item = usize> {
        let marks = self.marks[part].iter().enumerate();
        marks.filter(|it| *it.1 != LEFT_OUT).map(|it| it.0)
    }

    /// About `size` of the rows, at random but always the same, or all if there are no more.
    pub fn sample(&self, sheet: &Sheet, size: usize) -> Vec<usize> {
        let highest = (size as f64 / self.len.max(1) as f64 * u64::MAX as f64) as u64;
        let rows = sheet.map(|index, part| {
            let rows = self.within(index).map(|row| part.start + row);
            Vec::from_iter(rows.filter(|&row| mix(row as u64) <= highest))
        });
        rows.concat()
    }

    /// The rows at these ranks.
    pub fn rows(&self, sheet: &Sheet, ranks: Range<usize>) -> Vec<usize> {
        let in_part = |bucket: usize, index: usize| {
            let start = sheet.parts[index].start;
            memchr::memchr_iter(bucket as u8, &self.marks[index]).map(move |row| start + row)
        };
        let (mut rows, mut first, parts) = (Vec::new(), 0, 0..self.marks.len());
        // Gives what is wanted of the next so many ranks.
        let mut next = |len: usize| {
            let within = |rank: usize| rank.saturating_sub(first).min(len);
            let wanted = within(ranks.start)..within(ranks.end);
            first += len;
            Some(wanted).filter(|wanted| !wanted.is_empty())
        };
        let Some(order) = &self.order else {
            for index in parts {
                if let Some(wanted) = next(self.counts[index][0] as usize) {
                    rows.extend(in_part(0, index).skip(wanted.start).take(wanted.len()));
                }
            }
            return rows;
        };
        for bucket in 0..BUCKETS {
            if let Some(wanted) = next(self.counts.iter().map(|it| it[bucket] as usize).sum()) {
                let all = parts.clone().flat_map(|index| in_part(bucket, index));
                rows.extend(order.sorted(sheet, all)[wanted].iter().copied().map(row_of));
            }
        }
        rows
    }
}
