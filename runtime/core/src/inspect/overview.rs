//! A summary of each column: what is missing, how many values there are, and how they are spread.

use super::cells::{self, Kind};
use super::page::first_row;
use super::selection::{Narrowing, Selection};
use super::sheet::Sheet;
use crate::Result;
use crate::cache::Cached;
use crate::display::{Table, shorten};
use crate::interactive::tabulate::cell_text;
use crate::transforms::sketches::{count_distinct, keep_least};
use foldhash::HashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// In a collection of up to this many rows, every value is counted.
const FEW_ROWS: usize = 200_000;
/// In a larger one, each worker counts up to this many values, which fit the processor's cache.
const MANY_VALUES: usize = 14_000;
/// The values that a sample has most often are counted however many others there are.
const CANDIDATES: usize = 64;
pub(super) const SAMPLE_ROWS: usize = 20_000;
/// How many of the most common values a chart can use, and how many the overview shows.
pub(super) const COMMON: usize = 400;
const TOP: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Overview {
    /// How many rows it is of.
    pub rows: usize,
    pub total: u64,
    pub is_lower_bound: bool,
    /// How many earlier rows of a running stream it leaves out.
    skipped: u64,
    /// Of the first columns, if there are very many.
    pub columns: Vec<Summary>,
    pub width: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub kind: Kind,
    pub missing: u64,
    pub distinct: u64,
    /// Whether `distinct` is an estimate, and `top` was picked from a sample. Its counts are exact.
    pub is_estimate: bool,
    pub range: Option<[String; 2]>,
    mean: Option<f64>,
    /// How many values have no place on an axis, such as NaN.
    odd: u64,
    pub histogram: Option<(Bins, Vec<u64>)>,
    pub top: Vec<(String, u64)>,
    #[serde(skip)]
    pub extent: Option<[f64; 2]>,
    /// Each with its hash, most common first.
    #[serde(skip)]
    pub common: Vec<(u64, Seen)>,
}

#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub count: u64,
    /// The first that has the value.
    pub row: usize,
}

/// Stretches of one width, which start at round numbers.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Bins {
    pub start: f64,
    pub width: f64,
    pub count: usize,
    /// A float that is on a bound but for rounding starts the next bin.
    #[serde(skip)]
    slack: f64,
}

impl Bins {
    /// Up to about `most` of them. `None` if floats cannot tell the values apart.
    pub fn covering([low, high]: [f64; 2], kind: Kind, most: usize) -> Option<Bins> {
        const SECONDS: [f64; 19] = [
            1., 2., 5., 10., 15., 30., 60., 120., 300., 600., 900., 1800., 3600., 7200., 10800.,
            21600., 43200., 86400., 172800.,
        ];
        let round = |least: f64| {
            let power = 10_f64.powf(least.log10().floor());
            let mut widths = [1.0, 2.0, 5.0].into_iter().map(|it| it * power);
            widths.find(|&it| it >= least).unwrap_or(10.0 * power)
        };
        let least = high / most as f64 - low / most as f64;
        let width = match kind {
            Kind::Float => round(least),
            Kind::Time if least > 500.0 => {
                let mut widths = SECONDS.into_iter().map(|it| it * 1000.0);
                let days = || round(least / 864e5) * 864e5;
                widths.find(|&it| it >= least).unwrap_or_else(days)
            }
            _ => round(least).max(1.0),
        };
        let slack = if kind == Kind::Float { 1e-9 } else { 0.0 };
        let start = (low / width + slack).floor() * width;
        let count = ((high - start) / width + slack).floor() + 1.0;
        let is_sound = least > 0.0 && width > low.abs().max(high.abs()) * 1e-14;
        (is_sound && (start + width * count).is_finite()).then_some(Bins {
            start,
            width,
            count: count as usize,
            slack,
        })
    }

    /// Of a finite number.
    #[inline]
    pub fn index(&self, x: f64) -> usize {
        let at = (x - self.start) / self.width + self.slack;
        (at as u32 as usize).min(self.count - 1)
    }
}

pub(super) fn of(result: &Cached, window_info: bool, narrowing: &Narrowing) -> Result<Overview> {
    let sheet = Sheet::of(result, window_info)?;
    let selection = sheet.select(&narrowing.unsorted())?;
    let (sample, width) = (selection.sample(&sheet, SAMPLE_ROWS), sheet.header().len());
    let summarize = |position| {
        let mut summary = Summary::new(&sheet, &selection, &sample, position);
        let bins = (summary.extent).and_then(|extent| Bins::covering(extent, summary.kind, 32));
        summary.histogram = bins.map(|it| (it, histogram(&sheet, &selection, position, it)));
        summary.top.retain(|_| bins.is_none());
        summary
    };
    Ok(Overview {
        rows: selection.len,
        total: result.rows,
        is_lower_bound: result.cut_short,
        skipped: first_row(result),
        columns: (0..width.min(Table::MAX_COLUMNS)).map(summarize).collect(),
        width,
    })
}

fn histogram(sheet: &Sheet, selection: &Selection, position: usize, bins: Bins) -> Vec<u64> {
    let counts = sheet.map(|index, part| {
        let (column, mut counts) = (&part.columns[position].1, vec![0; bins.count]);
        let numbers = selection
            .within(index)
            .map(|row| cells::number(column, row));
        (numbers.filter(|x| x.is_finite())).for_each(|x| counts[bins.index(x)] += 1);
        counts
    });
    let sum = |bin| counts.iter().map(|counts: &Vec<u64>| counts[bin]).sum();
    (0..bins.count).map(sum).collect()
}

/// What one worker has found of a column's values.
struct Values {
    present: u64,
    seen: HashMap<u64, Seen>,
    /// Whether there were more values than `seen` has room for.
    is_full: bool,
    least_hashes: BTreeSet<u64>,
}

/// What has been found of its finite numbers.
#[derive(Default)]
struct Numbers {
    count: u64,
    sum: f64,
    /// The rows of the least and of the greatest.
    ends: Option<[usize; 2]>,
}

impl Summary {
    /// All but the histogram.
    pub fn new(sheet: &Sheet, selection: &Selection, sample: &[usize], position: usize) -> Summary {
        let (name, column) = &sheet.header()[position];
        let (kind, settings) = (Kind::of(column), crate::options::settings());
        let text = |row| {
            let (column, row) = sheet.cell(position, row);
            let text = cell_text(column, row, 320, &settings).unwrap_or_default();
            shorten(&text, 80).into_owned()
        };
        let number = |row| {
            let (column, row) = sheet.cell(position, row);
            cells::number(column, row)
        };
        let candidates = match kind.is_measured() {
            true => Vec::new(),
            false => candidates(sheet, sample, position),
        };
        let values = count_values(sheet, selection, position, &candidates);
        let is_measured = kind.is_measured().then_some(());
        let numbers = is_measured.map(|()| measure(sheet, selection, position));
        let numbers = numbers.unwrap_or_default();
        let distinct = match values.is_full {
            true => count_distinct(&values.least_hashes).min(values.present),
            false => values.seen.len() as u64,
        };
        let common = most_common(values.seen, COMMON);
        let top = common.iter().take(TOP);
        Summary {
            name: name.clone(),
            type_name: column.data_type.to_string(),
            kind,
            missing: selection.len as u64 - values.present,
            distinct,
            is_estimate: values.is_full,
            range: numbers.ends.map(|rows| rows.map(text)),
            mean: (numbers.count > 0).then(|| numbers.sum / numbers.count as f64),
            odd: is_measured.map_or(0, |()| values.present - numbers.count),
            histogram: None,
            top: top.map(|it| (text(it.1.row), it.1.count)).collect(),
            extent: numbers.ends.map(|rows| rows.map(number)),
            common,
        }
    }
}

fn most_common(seen: HashMap<u64, Seen>, count: usize) -> Vec<(u64, Seen)> {
    let mut seen: Vec<_> = seen.into_iter().collect();
    seen.sort_unstable_by_key(|it| (Reverse(it.1.count), it.1.row));
    seen.truncate(count);
    seen
}

fn candidates(sheet: &Sheet, sample: &[usize], position: usize) -> Vec<u64> {
    let mut seen = HashMap::default();
    for &row in sample {
        let (column, place) = sheet.cell(position, row);
        if column.valid[place] {
            let entry = seen.entry(cells::hash(column, place));
            entry.or_insert(Seen { count: 0, row }).count += 1;
        }
    }
    let common = most_common(seen, CANDIDATES);
    common.into_iter().map(|it| it.0).collect()
}

/// Values are told apart by 64-bit hashes. Where there are too many, only `candidates` are counted.
fn count_values(
    sheet: &Sheet,
    selection: &Selection,
    position: usize,
    candidates: &[u64],
) -> Values {
    let room = match selection.len <= FEW_ROWS {
        true => usize::MAX,
        false => MANY_VALUES,
    };
    let unseen = Seen {
        count: 0,
        row: usize::MAX,
    };
    let start = || Values {
        present: 0,
        seen: candidates.iter().map(|&hash| (hash, unseen)).collect(),
        is_full: false,
        least_hashes: candidates.iter().copied().collect(),
    };
    let shares = sheet.fold(start, |values, index, part| {
        let (column, mut ceiling) = (&part.columns[position].1, u64::MAX);
        for place in selection.within(index).filter(|&row| column.valid[row]) {
            let (hash, row) = (cells::hash(column, place), part.start + place);
            values.present += 1;
            if let Some(seen) = values.seen.get_mut(&hash) {
                (seen.count, seen.row) = (seen.count + 1, seen.row.min(row));
                continue;
            }
            if hash <= ceiling {
                ceiling = keep_least(&mut values.least_hashes, hash);
            }
            if !values.is_full {
                values.seen.insert(hash, Seen { count: 1, row });
                if values.seen.len() > room {
                    values.give_up(candidates);
                }
            }
        }
    });
    let mut all = start();
    for share in shares {
        (all.present, all.is_full) = (all.present + share.present, all.is_full | share.is_full);
        for (hash, theirs) in share.seen {
            let seen = all.seen.entry(hash).or_insert(unseen);
            (seen.count, seen.row) = (seen.count + theirs.count, seen.row.min(theirs.row));
        }
        for hash in share.least_hashes {
            keep_least(&mut all.least_hashes, hash);
        }
    }
    if all.is_full {
        all.give_up(candidates);
    }
    all
}

impl Values {
    #[cold]
    fn give_up(&mut self, candidates: &[u64]) {
        self.is_full = true;
        self.seen = (candidates.iter().map(|hash| (*hash, self.seen[hash]))).collect();
    }
}

fn measure(sheet: &Sheet, selection: &Selection, position: usize) -> Numbers {
    let order =
        |&a: &usize, &b: &usize| cells::compare(sheet.cell(position, a), sheet.cell(position, b));
    let parts = sheet.map(|index, part| {
        let (column, mut numbers) = (&part.columns[position].1, Numbers::default());
        let (mut low, mut high, mut ends) = (f64::INFINITY, f64::NEG_INFINITY, [0; 2]);
        for place in selection.within(index) {
            let (x, row) = (cells::number(column, place), part.start + place);
            if !x.is_finite() {
                continue;
            }
            (numbers.count, numbers.sum) = (numbers.count + 1, numbers.sum + x);
            // Only large integers and times share a float with their neighbours.
            let is_rough = x.abs() > 1e12;
            if x < low || x == low && is_rough && order(&row, &ends[0]).is_lt() {
                (low, ends[0]) = (x, row);
            }
            if x > high || x == high && is_rough && order(&row, &ends[1]).is_gt() {
                (high, ends[1]) = (x, row);
            }
        }
        numbers.ends = (numbers.count > 0).then_some(ends);
        numbers
    });
    let ends = || parts.iter().filter_map(|part| part.ends).flatten();
    Numbers {
        count: parts.iter().map(|part| part.count).sum(),
        sum: parts.iter().map(|part| part.sum).sum(),
        ends: (ends().min_by(order).zip(ends().max_by(order))).map(Into::into),
    }
}
