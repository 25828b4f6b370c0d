//! Users' text in generated Rust, and the layout of that.

use super::note;
use crate::setup::toolchain::tool;
use anyhow::{Context, Result, ensure};
use std::io::{Seek, Write};
use std::process::Command;

const COMMENT_WIDTH: usize = 93;

/// rustc refuses these in source: a lone carriage return, and what turns the text's direction.
fn is_hidden(c: char) -> bool {
    c.is_control() && !"\n\t".contains(c)
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A string literal whose value is `text`, and which looks like it where it can.
pub fn literal(text: &str) -> String {
    if text.contains(is_hidden) || !text.contains(['\n', '"', '\\']) {
        return format!("{text:?}");
    }
    // A literal has up to 255 hashes.
    let mut hashes = (0..=255).map(|count| "#".repeat(count));
    match hashes.find(|it| !text.contains(&format!("\"{it}"))) {
        Some(hashes) => format!("r{hashes}\"{text}\"{hashes}"),
        None => format!("{text:?}"),
    }
}

/// Markdown has a paragraph on one line, so long ones are wrapped, other than in tables and code.
pub fn comment(text: &str) -> String {
    let (mut comment, mut is_code) = (String::new(), false);
    for line in text.trim_matches('\n').lines() {
        let line = line.trim_end().replace(is_hidden, "\u{fffd}");
        is_code ^= line.starts_with("```");
        let wraps = !is_code && !line.starts_with(['|', ' ']);
        let mut width = 0;
        comment += "//";
        for word in line.split(' ').filter(|_| !line.is_empty()) {
            if wraps && width > 0 && width + word.chars().count() > COMMENT_WIDTH {
                comment += "\n//";
                width = 0;
            }
            comment.extend([" ", word]);
            width += 1 + word.chars().count();
        }
        comment += "\n";
    }
    comment
}

pub fn format(source: String) -> String {
    rustfmt(&source).unwrap_or_else(|error| {
        note(format_args!("src/main.rs is not formatted: {error:#}"));
        source
    })
}

fn rustfmt(source: &str) -> Result<String> {
    let mut input = tempfile::tempfile()?;
    input.write_all(source.as_bytes())?;
    input.rewind()?;
    let mut rustfmt = Command::new(tool("rustfmt")?);
    // From the root, so that a project's settings do not count.
    rustfmt.args(["--edition", "2024"]).current_dir("/");
    let output = rustfmt
        .stdin(input)
        .output()
        .context("cannot run rustfmt")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
