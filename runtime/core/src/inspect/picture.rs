//! An overview as SVG and as text, for front ends that run no extension.

use super::overview::{Overview, Summary};
use crate::display::{Output, counted, thousands};
use html_escape::encode_text;
use std::fmt::Write;
use unicode_width::UnicodeWidthChar;

const MAX_CARDS: usize = 24;
const ACROSS: usize = 3;
/// A card's size, and the room around and within it.
const WIDTH: usize = 256;
const HEIGHT: usize = 150;
const GAP: usize = 10;
const INNER: usize = WIDTH - 2 * GAP;
const LINE: usize = 16;
const CHAR_WIDTH: f64 = 6.7;

pub(super) fn draw(title: &str, notes: &[String], overview: &Overview) -> Output {
    let at_least = ["", "at least "][usize::from(overview.is_lower_bound)];
    let mut rows = format!("{at_least}{}", counted(overview.total, "row"));
    if overview.is_lower_bound || (overview.rows as u64) < overview.total {
        rows = format!("{} of {rows}", thousands(overview.rows as u64));
    }
    let heading = |shown: usize| {
        let all = counted(overview.width as u64, "column");
        let first = (shown < overview.width).then(|| format!("first {shown} of "));
        let first = first.unwrap_or_default();
        let heading = format!("{title}: overview of {rows}, {first}{all}");
        [&[heading], notes].concat()
    };
    let lines = overview.columns.iter().map(|column| {
        let spread = match (&column.range, column.top.first()) {
            (Some([low, high]), _) => format!(", from {low} to {high}"),
            (_, Some((value, count))) => format!(", {value:?} in {}", counted(*count, "row")),
            _ => String::new(),
        };
        let (name, type_name) = (column.name.escape_debug(), &column.type_name);
        format!("{name}: {type_name}, {}{spread}", counts(column))
    });
    let text: Vec<String> = (heading(overview.columns.len()).into_iter().chain(lines)).collect();
    let cards = &overview.columns[..overview.columns.len().min(MAX_CARDS)];
    Output {
        text: text.join("\n"),
        svg: Some(svg(&heading(cards.len()), cards)),
        ..Output::default()
    }
}

fn counts(column: &Summary) -> String {
    let about = if column.is_estimate { "about " } else { "" };
    let (missing, distinct) = (thousands(column.missing), thousands(column.distinct));
    format!("{missing} missing, {about}{distinct} distinct")
}

/// Writes as much of the text as fits in `room`.
fn label(svg: &mut String, (x, y): (usize, usize), style: &str, text: &str, room: usize) {
    let (mut left, mut fitted) = ((room as f64 / CHAR_WIDTH) as usize, String::new());
    for c in text.chars() {
        let c = match c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            true => ' ',
            false => c,
        };
        let Some(rest) = left.checked_sub(c.width().unwrap_or(1)) else {
            fitted.pop();
            fitted.push('…');
            break;
        };
        left = rest;
        fitted.push(c);
    }
    let fitted = encode_text(&fitted);
    let _ = write!(svg, r#"<text x="{x}" y="{y}"{style}>{fitted}</text>"#);
}

const BOLD: &str = r#" font-weight="bold""#;
const FAINT: &str = r##" fill="#5a6673""##;
const FAINT_AT_END: &str = r##" fill="#5a6673" text-anchor="end""##;

/// It has a background of its own, so that it reads on a light page and on a dark one.
fn svg(heading: &[String], cards: &[Summary]) -> String {
    let (width, top) = (ACROSS * (WIDTH + GAP) + GAP, heading.len() * LINE + 2 * GAP);
    let height = top + cards.len().div_ceil(ACROSS) * (HEIGHT + GAP);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="monospace" font-size="11" fill="#1c2733"><rect width="{width}" height="{height}" rx="6" fill="#f4f6f8"/>"##
    );
    for (index, line) in heading.iter().enumerate() {
        let style = match index {
            0 => BOLD,
            _ if line.starts_with("STALE") => r##" font-weight="bold" fill="#a35200""##,
            _ => FAINT,
        };
        let place = (GAP, GAP + 12 + index * LINE);
        label(&mut svg, place, style, line, width - 2 * GAP);
    }
    for (index, column) in cards.iter().enumerate() {
        let x = GAP + index % ACROSS * (WIDTH + GAP);
        let y = top + index / ACROSS * (HEIGHT + GAP);
        let _ = write!(
            svg,
            r##"<g transform="translate({x} {y})"><rect width="{WIDTH}" height="{HEIGHT}" rx="4" fill="#fff" stroke="#d5dae0"/>"##
        );
        card(&mut svg, column);
        svg += "</g>";
    }
    svg + "</svg>"
}

fn card(svg: &mut String, column: &Summary) {
    let (end, floor) = (WIDTH - GAP, HEIGHT - 24);
    label(svg, (GAP, 20), BOLD, &column.name, INNER - 76);
    label(svg, (end, 20), FAINT_AT_END, &column.type_name, 72);
    label(svg, (GAP, 36), FAINT, &counts(column), INNER + GAP);
    if let (Some((_, counts)), Some([low, high])) = (&column.histogram, &column.range) {
        let most = counts.iter().max().map_or(1.0, |&most| most as f64);
        let step = INNER as f64 / counts.len() as f64;
        *svg += r##"<path fill="#4269d0" d=""##;
        for (bin, &count) in counts.iter().enumerate().filter(|it| *it.1 > 0) {
            let (x, width) = (GAP as f64 + bin as f64 * step, step - 1.0);
            let height = (count as f64 / most * 78.0).max(1.0);
            let _ = write!(svg, "M{x:.1} {floor}v-{height:.0}h{width:.1}V{floor}z");
        }
        *svg += r#""/>"#;
        label(svg, (GAP, floor + 15), FAINT, low, INNER / 2 - 4);
        label(svg, (end, floor + 15), FAINT_AT_END, high, INNER / 2 - 4);
    }
    for (place, (value, count)) in column.top.iter().enumerate() {
        let width = (INNER as u64 * count / column.top[0].1).max(1);
        let y = 46 + place * 19;
        let _ = write!(
            svg,
            r##"<rect x="{GAP}" y="{y}" width="{width}" height="17" fill="#dbe4f8"/>"##
        );
        label(svg, (GAP + 4, y + 12), "", value, INNER - 84);
        label(svg, (end - 4, y + 12), FAINT_AT_END, &thousands(*count), 76);
    }
}
