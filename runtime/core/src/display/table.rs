//! Tables as HTML and as text. The HTML has no script or style sheet, so it survives in an untrusted
//! notebook, and takes its colours from the theme.

use super::{Output, counted, shorten, thousands};
use html_escape::encode_text;
use std::fmt::Write;
use unicode_width::UnicodeWidthStr;

#[derive(Default)]
#[doc(hidden)]
pub struct Table {
    pub title: String,
    /// Each with the same number of cells.
    pub columns: Vec<TableColumn>,
    pub rows: u64,
    /// Whether `rows` is only a lower bound.
    pub cut_short: bool,
    /// Whether the cells are of the last rows rather than the first.
    pub is_latest: bool,
    pub cached: bool,
    pub stale: Option<String>,
    /// Such as how many elements were dropped as late.
    pub warning: Option<String>,
}

#[doc(hidden)]
pub struct TableColumn {
    pub name: String,
    pub type_name: String,
    pub is_number: bool,
    /// `None` is a null.
    pub cells: Vec<Option<String>>,
}

#[doc(hidden)]
impl Table {
    pub const MAX_ROWS: usize = 1000;
    pub(crate) const MAX_COLUMNS: usize = 100;
    pub(crate) const MAX_CELL_CHARS: usize = 200;
    /// Rows are left out once the cells shown hold about this much.
    const MAX_BYTES: usize = 400_000;

    /// How many rows to show when the user named no number.
    pub fn default_rows() -> usize {
        crate::options::settings().display_rows.min(Self::MAX_ROWS)
    }

    fn caption(&self, shown: usize) -> String {
        let at_least = if self.cut_short { "at least " } else { "" };
        let mut caption = format!("{at_least}{}", counted(self.rows, "row"));
        if self.cut_short || (shown as u64) < self.rows {
            let which = if self.is_latest { "latest" } else { "first" };
            caption = format!("{which} {} of {caption}", thousands(shown as u64));
        }
        if self.columns.len() > Self::MAX_COLUMNS {
            let all = counted(self.columns.len() as u64, "column");
            caption += &format!(", first {} of {all}", Self::MAX_COLUMNS);
        }
        caption += if self.cached { " (cached)" } else { "" };
        caption
            + &self
                .warning
                .as_ref()
                .map_or(String::new(), |warning| format!("; {warning}"))
    }

    pub fn render(&self) -> Output {
        let columns = &self.columns[..self.columns.len().min(Self::MAX_COLUMNS)];
        let mut room = Self::MAX_BYTES;
        let len = columns.first().map_or(0, |column| column.cells.len());
        let rows = (0..len).map(|row| {
            let row = if self.is_latest { len - 1 - row } else { row };
            let cells = columns
                .iter()
                .map(|column| column.cells[row].as_deref().map(tidy));
            cells.collect::<Vec<_>>()
        });
        let fits = |row: &Vec<Option<String>>| {
            let had_room = room > 0;
            let bytes = row
                .iter()
                .map(|cell| 40 + cell.as_ref().map_or(0, String::len));
            room = room.saturating_sub(bytes.sum());
            had_room
        };
        let mut rows: Vec<_> = rows.take_while(fits).collect();
        if self.is_latest {
            rows.reverse();
        }
        let caption = self.caption(rows.len());
        Output {
            text: self.text(&caption, columns, &rows),
            html: Some(self.html(&caption, columns, &rows)),
            ..Output::default()
        }
    }

    fn text(&self, caption: &str, columns: &[TableColumn], rows: &[Vec<Option<String>>]) -> String {
        let names: Vec<String> = columns.iter().map(|column| tidy(&column.name)).collect();
        let mut lines: Vec<Vec<&str>> = vec![
            names.iter().map(String::as_str).collect(),
            columns.iter().map(|column| &*column.type_name).collect(),
        ];
        for row in rows {
            lines.push(row.iter().map(|c| c.as_deref().unwrap_or("null")).collect());
        }
        let width = |column: usize| {
            lines
                .iter()
                .map(|line: &Vec<&str>| line[column].width())
                .max()
        };
        let widths: Vec<usize> = (0..columns.len()).filter_map(width).collect();
        let rules: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        lines.insert(2, rules.iter().map(String::as_str).collect());

        let mut text = (self.stale.as_ref()).map_or(String::new(), |why| format!("STALE: {why}\n"));
        text += &format!("{}: {caption}", self.title);
        for line in lines {
            text.push('\n');
            for ((cell, column), width) in line.iter().zip(columns).zip(&widths) {
                let padding = " ".repeat(width - cell.width());
                match column.is_number {
                    true => text.extend([&*padding, cell, "  "]),
                    false => text.extend([cell, &*padding, "  "]),
                }
            }
            text.truncate(text.trim_end_matches(' ').len());
        }
        text
    }

    fn html(&self, caption: &str, columns: &[TableColumn], rows: &[Vec<Option<String>>]) -> String {
        let mut html = String::from("<div>");
        if let Some(why) = &self.stale {
            let why = encode_text(why);
            let _ = write!(
                html,
                "<div class=\"alert alert-warning\"><b>STALE:</b> {why}</div>"
            );
        }
        let (title, caption) = (encode_text(&self.title), literal(caption));
        let _ = write!(
            html,
            "<p style=\"margin-bottom:4px\"><b>{title}</b>: {caption}</p>"
        );
        html += "<table style=\"margin-left:0\"><thead><tr>";
        let style = |column: &TableColumn| match column.is_number {
            true => "text-align:right",
            false => "text-align:left",
        };
        for column in columns {
            let _ = write!(
                html,
                "<th style=\"{}\">{}<br><small style=\"font-weight:normal\">{}</small></th>",
                style(column),
                literal(&tidy(&column.name)),
                encode_text(&column.type_name)
            );
        }
        html += "</tr></thead><tbody>";
        for row in rows {
            html += "<tr>";
            for (cell, column) in row.iter().zip(columns) {
                let cell = cell.as_deref().map_or("<i>null</i>".into(), literal);
                let _ = write!(html, "<td style=\"{}\">{cell}</td>", style(column));
            }
            html += "</tr>";
        }
        html + "</tbody></table></div>"
    }
}

/// Bounded, on one line, and with nothing that a terminal would act on.
fn tidy(text: &str) -> String {
    let mut tidy = String::new();
    for c in shorten(text, Table::MAX_CELL_CHARS).chars() {
        match c.is_control() {
            true => tidy.extend(c.escape_debug()),
            false => tidy.push(c),
        }
    }
    tidy
}

/// HTML that shows the text as it is. Notebooks typeset what lies between dollar signs or `\(`, and
/// browsers fold spaces, except within `code`.
fn literal(text: &str) -> String {
    let html = encode_text(text);
    match text.contains(['$', '\\']) || text.contains("  ") || text.trim() != text {
        true => format!("<code style=\"white-space:pre-wrap\">{html}</code>"),
        false => html.into_owned(),
    }
}
