//! Finds the rows that a search or a filter on one column keeps.

use super::cells::{self, Kind, span};
use super::sheet::{Part, Sheet};
use crate::coder::Token;
use crate::columns::{Column, Values};
use crate::{Error, Result, Timestamp};
use memchr::memmem::Finder;
use serde::Deserialize;
use std::cmp::Ordering;

#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Filter {
    column: String,
    test: Test,
    #[serde(default)]
    value: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Test {
    #[serde(rename = "=")]
    Equal,
    #[serde(rename = "≠")]
    Unequal,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "≤")]
    AtMost,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = "≥")]
    AtLeast,
    #[serde(rename = "contains")]
    Contains,
    #[serde(rename = "is missing")]
    Missing,
    #[serde(rename = "is present")]
    Present,
}

impl Test {
    #[inline]
    fn accepts(self, order: Option<Ordering>) -> bool {
        match self {
            Test::Equal => order == Some(Ordering::Equal),
            Test::Less => order == Some(Ordering::Less),
            Test::Greater => order == Some(Ordering::Greater),
            Test::AtMost => order.is_some_and(Ordering::is_le),
            Test::AtLeast => order.is_some_and(Ordering::is_ge),
            _ => order != Some(Ordering::Equal),
        }
    }
}

/// What the user typed, in each way that it can be read.
struct Typed {
    text: String,
    lower: String,
    /// The sign and the magnitude, which hold any integer.
    integer: Option<(bool, u128)>,
    float: Option<(f32, f64)>,
    time: Option<i64>,
    truth: Option<bool>,
}

impl Typed {
    fn new(text: &str) -> Typed {
        let bare = text.trim();
        let magnitude = bare.strip_prefix('-').unwrap_or(bare).parse::<u128>().ok();
        Typed {
            text: text.into(),
            lower: text.to_lowercase(),
            integer: magnitude.map(|it| (it > 0 && bare.starts_with('-'), it)),
            float: bare.parse().ok().zip(bare.parse().ok()),
            time: Timestamp::parse(bare).map(Timestamp::as_micros),
            truth: bare.to_lowercase().parse().ok(),
        }
    }

    /// Whether values of this kind can be compared with it.
    fn fits(&self, kind: Kind) -> bool {
        match kind {
            Kind::Integer | Kind::Float => self.float.is_some(),
            Kind::Time => self.time.is_some(),
            Kind::Bool => self.truth.is_some(),
            Kind::Text => true,
            Kind::Other => false,
        }
    }

    /// How a row's value stands to it.
    #[inline]
    fn order(&self, column: &Column, row: usize) -> Option<Ordering> {
        if let Values::Bytes { .. } = column.values {
            return Some(cells::text(column, row).cmp(self.text.as_bytes()));
        }
        let of_float = |x: f64, y: f64| match x.is_nan() && y.is_nan() {
            true => Some(Ordering::Equal),
            false => x.partial_cmp(&y),
        };
        let (is_negative, magnitude) = match column.token(row) {
            Token::F32(x) => return of_float(x.into(), self.float?.0.into()),
            Token::F64(x) => return of_float(x, self.float?.1),
            Token::Timestamp(x) => return Some(x.cmp(&self.time?)),
            Token::True => return Some(true.cmp(&self.truth?)),
            Token::False => return Some(false.cmp(&self.truth?)),
            Token::U128(x) => (false, x),
            other => other.integer().map(|x| (x < 0, x.unsigned_abs()))?,
        };
        match self.integer {
            Some((true, theirs)) if is_negative => Some(theirs.cmp(&magnitude)),
            Some((false, theirs)) if !is_negative => Some(magnitude.cmp(&theirs)),
            Some((theirs, _)) => Some(theirs.cmp(&is_negative)),
            None => cells::number(column, row).partial_cmp(&self.float?.1),
        }
    }

    /// Marks the rows that have it: within text in any case, or as a whole number, time or truth.
    fn find(&self, column: &Column, found: &mut [bool]) {
        match &column.values {
            Values::Bytes { offsets, data } => self.find_in_text(offsets, data, found),
            Values::Struct(fields) => fields.iter().for_each(|field| self.find(&field.1, found)),
            Values::List { offsets, items } => {
                let mut inner = vec![false; items.valid.len()];
                self.find(items, &mut inner);
                for (row, found) in found.iter_mut().enumerate() {
                    *found |= inner[span(offsets, row)].contains(&true);
                }
            }
            _ if self.fits(Kind::of(column)) => {
                for (row, found) in found.iter_mut().enumerate() {
                    *found |= self.order(column, row) == Some(Ordering::Equal);
                }
            }
            _ => {}
        }
    }

    fn find_in_text(&self, offsets: &[i64], data: &[u8], found: &mut [bool]) {
        let finder = Finder::new(&self.lower);
        if self.lower.is_empty() {
            return found.fill(true);
        }
        if !self.lower.is_ascii() {
            for (row, found) in found.iter_mut().enumerate() {
                let bytes = &data[span(offsets, row)];
                let lower = || String::from_utf8_lossy(bytes).to_lowercase();
                *found |= !bytes.is_ascii() && finder.find(lower().as_bytes()).is_some();
            }
            return;
        }
        // One search runs through all the rows, and is told where each ends only when it finds.
        let (lower, mut from, mut row) = (data.to_ascii_lowercase(), 0, 0);
        while let Some(at) = finder.find(&lower[from..]).map(|at| from + at) {
            while offsets[row + 1] as usize <= at {
                row += 1;
            }
            from = offsets[row + 1] as usize;
            found[row] |= at + self.lower.len() <= from;
        }
    }
}

/// A search and filters, checked against a sheet's columns.
pub(super) struct Sieve {
    search: Option<Typed>,
    filters: Vec<(usize, Test, Typed)>,
}

impl Sieve {
    pub fn new(sheet: &Sheet, search: &str, filters: &[Filter]) -> Result<Sieve> {
        let check = |filter: &Filter| {
            let (position, typed) = (sheet.position(&filter.column)?, Typed::new(&filter.value));
            let kind = Kind::of(&sheet.header()[position].1);
            let compares = !matches!(filter.test, Test::Contains | Test::Missing | Test::Present);
            if !compares || typed.fits(kind) {
                return Ok((position, filter.test, typed));
            }
            let (name, value) = (&filter.column, &filter.value);
            Err(Error::Invalid(match kind {
                Kind::Time => format!("{value:?} is not a time such as 2024-03-09T17:30:00Z"),
                Kind::Bool => format!("{value:?} is neither true nor false"),
                Kind::Other => format!("`{name}` cannot be compared with a value; try `contains`"),
                _ => format!("{value:?} is not a number"),
            }))
        };
        Ok(Sieve {
            search: (!search.is_empty()).then(|| Typed::new(search)),
            filters: filters.iter().map(check).collect::<Result<_>>()?,
        })
    }

    /// For each row, whether it is kept. A null passes no test but `is missing`.
    pub fn keeps(&self, part: &Part) -> Vec<bool> {
        let mut kept = vec![self.search.is_none(); part.len];
        if let Some(search) = &self.search {
            (part.columns.iter()).for_each(|column| search.find(&column.1, &mut kept));
        }
        for (position, test, typed) in &self.filters {
            let (column, mut found) = (&part.columns[*position].1, Vec::new());
            if *test == Test::Contains {
                found.resize(part.len, false);
                typed.find(column, &mut found);
            }
            for (row, kept) in kept.iter_mut().enumerate().filter(|it| *it.1) {
                *kept = match test {
                    Test::Missing => !column.valid[row],
                    _ if !column.valid[row] => false,
                    Test::Present => true,
                    Test::Contains => found[row],
                    _ => test.accepts(typed.order(column, row)),
                };
            }
        }
        kept
    }
}
