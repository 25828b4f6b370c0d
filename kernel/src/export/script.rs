//! Finds the cells in a script. nbconvert puts only a blank line between two, as a cell may have within it.
//!
//! Most ends make no difference. Those that do are before a magic, before an item that is defined again,
//! after an expression that is shown, and after the text of a query or of a file.

use super::note;
use crate::syntax::{Parsed, parse_text};
use beamcell_magics::Magic;

/// A script that has this line is cut there, and nowhere else.
const MARKER: &str = "// %%";

pub fn split(script: &str) -> Vec<String> {
    let lines: Vec<&str> = script.split_inclusive('\n').collect();
    let is_marker = |line: &&str| line.trim_end() == MARKER;
    if lines.iter().any(is_marker) {
        return lines.split(is_marker).map(<[&str]>::concat).collect();
    }
    let paragraphs = lines.chunk_by(|a, b| !a.trim().is_empty() || b.trim().is_empty());
    let paragraphs: Vec<String> = paragraphs.map(<[&str]>::concat).collect();
    let mut cells: Vec<String> = Vec::new();
    for (index, paragraph) in paragraphs.iter().enumerate() {
        match cells.last_mut() {
            Some(cell) if !ends_before(cell, &paragraphs[index..]) => *cell += paragraph,
            _ => cells.push(paragraph.clone()),
        }
    }
    for cell in &mut cells {
        cell.truncate(cell.trim_end_matches('\n').len());
        let magics = beamcell_magics::parse(cell).map_or(Vec::new(), |it| it.magics);
        if let Some(Magic::WriteFile { path, text, .. }) = magics.last() {
            note(format_args!(
                "the script does not say where the text of {path} ends; it is taken to have {} lines. \
                 A line `{MARKER}` between each two cells settles that",
                text.lines().count()
            ));
        }
    }
    cells
}

fn has_magic(text: &str) -> bool {
    beamcell_magics::parse(text).is_ok_and(|cell| !cell.magics.is_empty())
}

/// The fewest paragraphs that are Rust, if they are.
fn leading_rust(paragraphs: &[String]) -> Option<Parsed> {
    let mut text = String::new();
    for paragraph in paragraphs {
        text += paragraph;
        match parse_text(&text) {
            Ok(parsed) if parsed.items.is_empty() && parsed.statements.is_empty() => {}
            Ok(parsed) => return Some(parsed),
            Err(error) if error.incomplete => {}
            Err(_) => break,
        }
    }
    None
}

fn ends_before(cell: &str, rest: &[String]) -> bool {
    let Ok(own) = beamcell_magics::parse(cell) else {
        return true;
    };
    if let Some(Magic::WriteFile { .. } | Magic::Sql(_) | Magic::SqlHelp) = own.magics.last() {
        return has_magic(&rest[0]) || leading_rust(rest).is_some();
    }
    let parsed = match parse_text(&own.rust) {
        Err(error) => return !error.incomplete,
        Ok(parsed) => parsed,
    };
    if has_magic(&rest[0]) {
        return true;
    }
    let is_shown = parsed.statements.last().is_some_and(|it| it.is_tail);
    leading_rust(rest).is_some_and(|next| {
        let is_known = |key: &String| parsed.items.iter().any(|it| it.key == *key);
        is_shown || next.items.iter().any(|it| is_known(&it.key))
    })
}
