//! Puts a result, and what is wrong with it, into words.

use crate::answers::{self, Exercise, Sign, View};
use std::fmt::Debug;
use std::ops::Range;

const MINUTE: i64 = 60_000_000;
const DAY: i64 = 24 * 60 * MINUTE;
const ROWS_LISTED: usize = 6;

/// An element as the exercise's answer spells it. The window is in microseconds.
pub fn describe(name: &str, window: Range<i64>, timing: &dyn Debug, element: &dyn Debug) -> String {
    match answers::find(name).map(|it| &it.view) {
        Some(View::Windows) => format!("{} {element:?}", span(window)),
        Some(View::Panes) => format!("{} {timing:?} {element:?}", span(window)),
        Some(View::Elements) | None => format!("{element:?}"),
    }
}

/// Each tutorial's data is of one day, so the time of day is enough.
fn span(window: Range<i64>) -> String {
    if window.end.saturating_sub(window.start) > 1000 * DAY {
        return "global".to_string();
    }
    let clock = |micros: i64| {
        let minutes = micros.rem_euclid(DAY) / MINUTE;
        format!("{:02}:{:02}", minutes / 60, minutes % 60)
    };
    format!("{}-{}", clock(window.start), clock(window.end))
}

/// Order does not matter, and repeats do.
pub fn verdict(exercise: &Exercise, rows: &[String]) -> String {
    let mut extra: Vec<&str> = rows.iter().map(String::as_str).collect();
    extra.sort_unstable();
    let mut missing = Vec::new();
    for &row in exercise.rows {
        match extra.iter().position(|it| *it == row) {
            Some(place) => _ = extra.remove(place),
            None => missing.push(row),
        }
    }
    if missing.is_empty() && extra.is_empty() {
        return "correct.".to_string();
    }
    let known = exercise.mistakes.iter().find(|(sign, _)| match sign {
        Sign::Extra(row) => extra.contains(row),
        Sign::OnlyExtra(row) => missing.is_empty() && extra == [*row],
        Sign::OnlyMissing(row) => extra.is_empty() && missing == [*row],
    });
    format!(
        "not right.{}{}\n  Hint: {}",
        list("Missing", &missing),
        list("Not expected", &extra),
        known.map_or(exercise.hint, |(_, advice)| advice)
    )
}

fn list(heading: &str, rows: &[&str]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let (listed, rest) = rows.split_at(rows.len().min(ROWS_LISTED));
    let mut text = format!("\n  {heading}:\n    {}", listed.join("\n    "));
    if !rest.is_empty() {
        text += &format!("\n    and {} more", rest.len());
    }
    text
}
