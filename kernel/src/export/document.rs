//! The cells of a notebook, or of the script that nbconvert made of one.

use super::script;
use crate::files::read_text;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::Path;

/// Jupyter's tools skip a cell with the first of these tags.
const SKIPPED: [&str; 2] = ["skip-execution", "skip-export"];

pub enum Cell {
    Markdown(String),
    Code(String),
}

#[derive(Deserialize)]
struct Stored {
    cells: Vec<StoredCell>,
    #[serde(default)]
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct StoredCell {
    cell_type: String,
    source: Lines,
    #[serde(default)]
    metadata: Tags,
}

#[derive(Default, Deserialize)]
struct Tags {
    #[serde(default)]
    tags: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Lines {
    Joined(String),
    Apart(Vec<String>),
}

impl StoredCell {
    fn text(&self) -> String {
        match &self.source {
            Lines::Joined(text) => text.replace("\r\n", "\n"),
            Lines::Apart(lines) => lines.concat().replace("\r\n", "\n"),
        }
    }

    /// A cell that is skipped keeps its place, so that the others keep their numbers.
    fn read(&self) -> Option<Cell> {
        let is_skipped = (self.metadata.tags.iter()).any(|tag| SKIPPED.contains(&&**tag));
        match &*self.cell_type {
            "code" if is_skipped => Some(Cell::Code(String::new())),
            "code" => Some(Cell::Code(self.text())),
            "markdown" if !is_skipped => Some(Cell::Markdown(self.text())),
            _ => None,
        }
    }
}

fn stored_cells(path: &Path) -> Result<Vec<StoredCell>> {
    let stored: Stored = serde_json::from_str(&read_text(path)?)
        .with_context(|| format!("{} is not a notebook of format 4", path.display()))?;
    let language = stored.metadata["kernelspec"]["language"].as_str();
    let language = language.unwrap_or("rust");
    ensure!(
        language.eq_ignore_ascii_case("rust"),
        "{} is a notebook in {language}",
        path.display()
    );
    Ok(stored.cells)
}

pub fn read(path: &Path) -> Result<Vec<Cell>> {
    if path.extension() != Some("rs".as_ref()) {
        return Ok(stored_cells(path)?
            .iter()
            .filter_map(StoredCell::read)
            .collect());
    }
    let text = read_text(path)?.replace("\r\n", "\n");
    // nbconvert marks no cell's end. The notebook has them, if it is at hand and has this very code.
    let mut code = stored_cells(&path.with_extension("ipynb")).unwrap_or_default();
    code.retain(|cell| cell.cell_type == "code");
    let joined: Vec<String> = code.iter().map(StoredCell::text).collect();
    let filled = |text: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        lines.map(String::from).collect()
    };
    Ok(match filled(&joined.join("\n")) == filled(&text) {
        true => code.iter().filter_map(StoredCell::read).collect(),
        false => script::split(&text).into_iter().map(Cell::Code).collect(),
    })
}
