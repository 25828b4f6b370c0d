//! Reads a cell's Rust: its items, and what each top-level statement defines and reads.

mod items;
mod lossy;
mod scan;
pub mod sql;
mod statements;

pub use beamcell_names::Names;
pub use items::{Item, ItemKind, Part};
pub use statements::{Form, Statement};

use proc_macro2::{TokenStream, TokenTree};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use syn::parse::Parser;
use xxhash_rust::xxh3::xxh3_128;

/// Limits far above what people write, past which parsing could overflow the stack.
const MAX_BYTES: usize = 2 << 20;
const MAX_NESTING: usize = 256;

/// A cell as the user knows it: by the number that it showed when it last ran.
#[derive(Debug, Default)]
pub struct Label(pub AtomicU64);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cell [{}]", self.0.load(Relaxed))
    }
}

pub struct Source {
    pub text: String,
    pub cell: Arc<Label>,
}

impl Source {
    /// The line, counted from one, that has this offset.
    pub fn line_at(&self, offset: usize) -> usize {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        before.matches('\n').count() + 1
    }
}

pub struct Parsed {
    pub source: Arc<Source>,
    pub items: Vec<Arc<Item>>,
    pub statements: Vec<Statement>,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub message: String,
    pub range: Range<usize>,
    /// Whether more text could mend it.
    pub incomplete: bool,
}

pub fn hash(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}

pub fn parse(source: &Arc<Source>) -> Result<Parsed, SyntaxError> {
    // Otherwise the text of every cell ever parsed is kept, for its spans.
    proc_macro2::extra::invalidate_current_thread_spans();
    let tokens = lex(&source.text)?;
    let nodes = nodes.parse2(tokens).map_err(|error| {
        let (message, range) = (error.to_string(), error.span().byte_range());
        let end = source.text.trim_end().len();
        SyntaxError {
            incomplete: range.is_empty(),
            range: if range.is_empty() { end..end } else { range },
            message,
        }
    })?;
    let mut parsed = Parsed {
        source: source.clone(),
        items: Vec::new(),
        statements: Vec::new(),
    };
    let count = nodes.len();
    for (index, node) in nodes.iter().enumerate() {
        match node {
            syn::Stmt::Item(item) => parsed.items.extend(items::read(item, source)?),
            _ => parsed
                .statements
                .push(statements::read(node, index + 1 == count)),
        }
    }
    Ok(parsed)
}

/// Parses Rust that is of no cell.
pub fn parse_text(text: impl Into<String>) -> Result<Parsed, SyntaxError> {
    let (text, cell) = (text.into(), Arc::default());
    parse(&Arc::new(Source { text, cell }))
}

/// `//!` and `#![allow(..)]` are of no use in a cell, and do no harm.
pub fn nodes(input: syn::parse::ParseStream<'_>) -> syn::Result<Vec<syn::Stmt>> {
    syn::Attribute::parse_inner(input).and_then(|_| syn::Block::parse_within(input))
}

fn lex(text: &str) -> Result<TokenStream, SyntaxError> {
    let error = |message: String, at: usize, incomplete| SyntaxError {
        message,
        range: at..text.ceil_char_boundary(at + 1),
        incomplete,
    };
    if text.len() > MAX_BYTES {
        let message = "a cell holds up to 2 MiB of Rust; read data from a file";
        return Err(error(message.into(), 0, false));
    }
    let tokens: TokenStream = text.parse().map_err(|cause: proc_macro2::LexError| {
        let at = cause.span().byte_range().start;
        let rest = text[at..].trim_start_matches(['b', 'c', 'r', '#']);
        let (message, incomplete) = match rest.chars().next() {
            Some(c @ ('(' | '[' | '{')) => (format!("this `{c}` is not closed"), true),
            Some(c @ (')' | ']' | '}')) => (format!("this `{c}` closes nothing"), false),
            Some('"') => (
                "this string is not closed, or has a bad escape".into(),
                true,
            ),
            Some('/') => ("this comment is not closed".into(), true),
            Some('\'') => ("a `char` is one character; text goes in `\"`".into(), false),
            _ => ("this is not Rust".into(), false),
        };
        error(message, at, incomplete)
    })?;
    let mut open = vec![tokens.clone().into_iter()];
    while let Some(tokens) = open.last_mut() {
        match tokens.next() {
            Some(TokenTree::Group(group)) if open.len() > MAX_NESTING => {
                let message = format!("brackets nest up to {MAX_NESTING} deep");
                return Err(error(message, group.span().byte_range().start, false));
            }
            Some(TokenTree::Group(group)) => open.push(group.stream().into_iter()),
            Some(_) => {}
            None => drop(open.pop()),
        }
    }
    Ok(tokens)
}

pub fn range_of(node: &impl syn::spanned::Spanned) -> Range<usize> {
    node.span().byte_range()
}

/// The node's tokens, so that spacing and comments make no difference.
fn tokens_of(node: &impl quote::ToTokens) -> String {
    node.to_token_stream().to_string()
}
