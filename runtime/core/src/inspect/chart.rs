//! The figures behind a chart. Bars and lines are of every row. Only points are a sample.

use super::cells::{self, Kind};
use super::overview::{Bins, COMMON, SAMPLE_ROWS, Seen, Summary};
use super::page::first_row;
use super::selection::{Narrowing, Selection};
use super::sheet::Sheet;
use crate::cache::Cached;
use crate::columns::Column;
use crate::display::shorten;
use crate::interactive::tabulate::cell_text;
use crate::{Error, Result, Timestamp};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const POINTS: usize = 3000;
/// The most bars, and the most colours or facets.
const BARS: usize = 24;
const SERIES: usize = 8;

#[derive(Deserialize)]
pub(super) struct Wanted {
    x: String,
    y: Option<String>,
    colour: Option<String>,
    facet: Option<String>,
    /// Whether to give rows themselves, rather than figures of groups of them.
    #[serde(default)]
    points: bool,
}

/// Divides a column's values into classes. After those with labels come two more: all other values, and
/// the missing.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Axis {
    name: String,
    kind: Kind,
    labels: Vec<String>,
    /// Where each class starts, if they lie along a line.
    at: Option<Vec<f64>>,
    /// `None` if each class is one value.
    bins: Option<Bins>,
    /// Whether its values are those with the greatest `y`, rather than the most common.
    is_by_y: bool,
    #[serde(skip)]
    position: usize,
    #[serde(skip)]
    by_hash: HashMap<u64, usize>,
}

impl Axis {
    fn new(sheet: &Sheet, summary: Summary, position: usize, is_x: bool) -> Axis {
        let (kind, settings) = (summary.kind, crate::options::settings());
        let most_values = match kind {
            // Bins of another width than the windows would hold some more than others.
            Kind::Time if is_x => COMMON,
            Kind::Integer | Kind::Float if is_x => 1,
            _ if is_x => BARS,
            _ => SERIES,
        };
        let most_bins = if is_x { 80 } else { SERIES - 1 };
        let bins = (summary.extent)
            .filter(|_| summary.is_estimate || summary.distinct > most_values as u64)
            .and_then(|extent| Bins::covering(extent, kind, most_bins));
        let mut axis = Axis {
            name: summary.name,
            kind,
            labels: Vec::new(),
            at: None,
            bins,
            is_by_y: false,
            position,
            by_hash: HashMap::default(),
        };
        if let Some(bins) = bins {
            let start = |bin: usize| bins.start + bin as f64 * bins.width;
            let decimals = (-bins.width.log10().floor()).max(0.0) as usize;
            let bound = |bin: usize| match kind {
                Kind::Time => Timestamp::from_micros((start(bin) * 1000.0) as i64).to_string(),
                _ if start(bin).abs() >= 1e15 || decimals > 8 => format!("{:.3e}", start(bin)),
                _ => format!("{:.decimals$}", start(bin)),
            };
            let label = |bin| match kind {
                Kind::Integer if bins.width == 1.0 => bound(bin),
                _ => format!("{} to under {}", bound(bin), bound(bin + 1)),
            };
            axis.labels = (0..bins.count).map(label).collect();
            axis.at = Some((0..bins.count).map(start).collect());
            return axis;
        }
        let (mut common, cell) = (summary.common, |row| sheet.cell(position, row));
        let is_on_line = kind == Kind::Time && is_x;
        common.retain(|it| !is_on_line || number(cell(it.1.row)).is_finite());
        common.truncate(if is_x { most_values.max(BARS) } else { SERIES });
        // Colours stay with their values while a stream changes which is the most common.
        if kind.is_measured() || !is_x {
            common.sort_by(|a, b| cells::compare(cell(a.1.row), cell(b.1.row)));
        }
        let label = |(column, row)| {
            let text = cell_text(column, row, 320, &settings).unwrap_or_default();
            shorten(&text, 80).into_owned()
        };
        let cells = || common.iter().map(|it| cell(it.1.row));
        axis.labels = cells().map(label).collect();
        axis.at = is_on_line.then(|| cells().map(number).collect());
        axis.by_hash = common.iter().map(|it| it.0).zip(0..).collect();
        axis
    }

    fn classes(&self) -> usize {
        self.labels.len() + 2
    }

    #[inline]
    fn class(&self, column: &Column, row: usize) -> usize {
        let other = self.labels.len();
        match &self.bins {
            _ if !column.valid[row] => other + 1,
            Some(bins) => match cells::number(column, row) {
                x if x.is_finite() => bins.index(x),
                _ => other,
            },
            None => *self
                .by_hash
                .get(&cells::hash(column, row))
                .unwrap_or(&other),
        }
    }
}

fn number((column, row): (&Column, usize)) -> f64 {
    cells::number(column, row)
}

/// The rows that share a class of each axis.
#[derive(Clone, Copy)]
struct Group {
    rows: u64,
    /// Of the finite values of `y`.
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
}

impl Group {
    const EMPTY: Group = Group {
        rows: 0,
        count: 0,
        sum: 0.0,
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
    };

    #[inline]
    fn add(&mut self, y: f64) {
        self.rows += 1;
        if y.is_finite() {
            (self.count, self.sum) = (self.count + 1, self.sum + y);
            (self.min, self.max) = (self.min.min(y), self.max.max(y));
        }
    }

    fn merge(self, other: Group) -> Group {
        Group {
            rows: self.rows + other.rows,
            count: self.count + other.count,
            sum: self.sum + other.sum,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }
}

/// Those of x, the colour and the facet.
type Axes = [Option<Axis>; 3];

pub(super) fn of(
    result: &Cached,
    window_info: bool,
    narrowing: &Narrowing,
    wanted: &Wanted,
) -> Result<Value> {
    let sheet = Sheet::of(result, window_info)?;
    let selection = sheet.select(&narrowing.unsorted())?;
    let sample = selection.sample(&sheet, SAMPLE_ROWS);
    let axis = |name: Option<&String>, is_x| {
        let Some(position) = name.map(|name| sheet.position(name)).transpose()? else {
            return Ok::<_, Error>(None);
        };
        let mut summary = Summary::new(&sheet, &selection, &sample, position);
        // Keys that are each in one row, as after a count, are told apart only by their `y`.
        let is_key = !summary.kind.is_measured() && summary.common.iter().all(|it| it.1.count == 1);
        let is_by_y = is_x && is_key && wanted.y.is_some();
        if is_by_y {
            let by_y = sheet.select(&narrowing.greatest_first(wanted.y.as_deref()))?;
            let seen = |row| {
                let (column, place) = sheet.cell(position, row);
                (column.valid[place]).then(|| (cells::hash(column, place), Seen { count: 1, row }))
            };
            summary.common = (by_y.rows(&sheet, 0..BARS).into_iter().filter_map(seen)).collect();
        }
        Ok(Some(Axis {
            is_by_y,
            ..Axis::new(&sheet, summary, position, is_x)
        }))
    };
    let axes = [
        axis(Some(&wanted.x), true)?,
        axis(wanted.colour.as_ref(), false)?,
        axis(wanted.facet.as_ref(), false)?,
    ];
    let y = wanted.y.as_ref().map(|y| sheet.position(y)).transpose()?;
    if let Some((name, column)) = y.map(|y| &sheet.header()[y])
        && !column.data_type.is_number()
    {
        let message = format!("`{name}` is not a number, so it cannot be y");
        return Err(Error::Invalid(message));
    }
    let (groups, points) = match y.filter(|_| wanted.points) {
        Some(y) => (Vec::new(), points(&sheet, &selection, &axes, y)),
        None => (groups(&sheet, &selection, &axes, y), Vec::new()),
    };
    Ok(json!({
        "x": axes[0],
        "y": wanted.y,
        "colour": axes[1],
        "facet": axes[2],
        "rows": selection.len,
        "total": result.rows,
        "isLowerBound": result.cut_short,
        "skipped": first_row(result),
        "isPoints": y.is_some() && wanted.points,
        "groups": groups,
        "points": points,
    }))
}

fn points(sheet: &Sheet, selection: &Selection, axes: &Axes, y: usize) -> Vec<Value> {
    let point = |row| {
        let class = |axis: &Axis| {
            let (column, row) = sheet.cell(axis.position, row);
            axis.class(column, row)
        };
        let [class, colour, facet] = axes.each_ref().map(|it| it.as_ref().map_or(0, class));
        let x = axes[0]
            .as_ref()
            .map(|x| number(sheet.cell(x.position, row)));
        let y = number(sheet.cell(y, row));
        json!({ "x": class, "colour": colour, "facet": facet, "at": x, "y": y })
    };
    let rows = selection.sample(sheet, POINTS);
    rows.into_iter().map(point).collect()
}

fn groups(sheet: &Sheet, selection: &Selection, axes: &Axes, y: Option<usize>) -> Vec<Value> {
    let [xs, colours, facets] = (axes.each_ref()).map(|it| it.as_ref().map_or(1, Axis::classes));
    let start = || vec![Group::EMPTY; xs * colours * facets];
    let shares = sheet.fold(start, |groups, index, part| {
        for row in selection.within(index) {
            let narrow = |group: usize, axis: &Axis| {
                group * axis.classes() + axis.class(&part.columns[axis.position].1, row)
            };
            let y = y.map_or(f64::NAN, |y| cells::number(&part.columns[y].1, row));
            groups[axes.iter().flatten().fold(0, narrow)].add(y);
        }
    });
    let group = |at: usize| {
        let group = shares.iter().map(|it| it[at]).reduce(Group::merge)?;
        (group.rows > 0).then(|| {
            json!({
                "x": at / facets / colours, "colour": at / facets % colours, "facet": at % facets,
                "rows": group.rows, "count": group.count,
                "sum": group.sum, "min": group.min, "max": group.max,
            })
        })
    };
    (0..xs * colours * facets).filter_map(group).collect()
}
