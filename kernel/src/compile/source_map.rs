//! Generated code, and where each part of it came from.

use crate::syntax::Source;
use parking_lot::Mutex;
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// What a piece of generated code is for. Positions are among the unit's loads or locals.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Role {
    Load(usize),
    PutBack(usize),
    Keep(usize),
    /// Drops a local that borrows, so that what it borrows can be kept.
    Release(usize),
    /// Wraps a closure so that later cells can name its type.
    BoxClosure(usize),
    /// Clones a variable for a `move` closure.
    Capture(crate::notebook::Read),
    Snapshot(usize),
}

enum Origin {
    /// A copy of the source from this offset on.
    Copy(Arc<Source>, usize),
    /// Text that stands for what is at this offset.
    StandIn(Arc<Source>, usize),
    Role(Role),
    Glue,
}

#[derive(Default)]
pub struct SourceMap {
    pub text: String,
    /// Each with its start in `text`.
    pieces: Vec<(usize, Origin)>,
}

impl SourceMap {
    fn push(&mut self, text: &str, origin: Origin) {
        if !text.is_empty() {
            self.pieces.push((self.text.len(), origin));
            self.text += text;
        }
    }

    pub fn glue(&mut self, text: &str) {
        self.push(text, Origin::Glue);
    }

    pub fn role(&mut self, role: Role, text: &str) {
        self.push(text, Origin::Role(role));
    }

    pub fn copy(&mut self, source: &Arc<Source>, range: Range<usize>) {
        self.push(
            &source.text[range.clone()],
            Origin::Copy(source.clone(), range.start),
        );
    }

    pub fn stand_in(&mut self, source: &Arc<Source>, at: usize, text: &str) {
        self.push(text, Origin::StandIn(source.clone(), at));
    }

    fn piece(&self, offset: usize) -> Option<&(usize, Origin)> {
        let after = self.pieces.partition_point(|piece| piece.0 <= offset);
        self.pieces.get(after.checked_sub(1)?)
    }

    pub fn role_at(&self, offset: usize) -> Option<Role> {
        match self.piece(offset)?.1 {
            Origin::Role(role) => Some(role),
            _ => None,
        }
    }

    fn place(&self, offset: usize) -> Option<(&Arc<Source>, usize)> {
        match self.piece(offset)? {
            (start, Origin::Copy(source, at)) => Some((source, at + offset - start)),
            (_, Origin::StandIn(source, at)) => Some((source, *at)),
            _ => None,
        }
    }

    /// The part of a cell that a range of the generated code starts in.
    pub fn locate(&self, range: Range<usize>) -> Option<(&Arc<Source>, Range<usize>)> {
        let (source, start) = self.place(range.start)?;
        let last = self.place(range.end.saturating_sub(1).max(range.start));
        let last = last.filter(|(other, last)| Arc::ptr_eq(source, other) && *last >= start);
        let end = last.map_or(start, |last| last.1) + 1;
        Some((source, start..source.text.ceil_char_boundary(end)))
    }

    /// Such as `cell [3], line 2`, for a line and a column that count from one.
    fn describe(&self, line: usize, column: usize) -> Option<String> {
        let start: usize = self
            .text
            .split_inclusive('\n')
            .take(line - 1)
            .map(str::len)
            .sum();
        let (within, _) = self.text[start..].char_indices().nth(column - 1)?;
        let (source, offset) = self.place(start + within)?;
        Some(format!("{}, line {}", source.cell, source.line_at(offset)))
    }
}

/// The map of every build that ran, since its closures may fail at any later time.
#[derive(Default)]
pub struct SourceMaps(Mutex<HashMap<u64, SourceMap>>);

impl SourceMaps {
    pub fn insert(&self, build: u64, map: SourceMap) {
        self.0.lock().insert(build, map);
    }

    /// Rewrites the places in generated code as places in cells, and takes the generated modules out
    /// of paths. All else stays as it is, since the text may be the user's own.
    pub fn translate_output(&self, text: &str) -> String {
        static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
            let place = r"cell-([0-9]+)\.rs:([1-9][0-9]*):([1-9][0-9]*)";
            Regex::new(&format!("{place}|{MODULE}")).expect("the pattern is valid")
        });
        let describe = |place: &Captures<'_>| {
            let maps = self.0.lock();
            let map = maps.get(&place[1].parse().ok()?)?;
            let found = map.describe(place[2].parse().ok()?, place[3].parse().ok()?);
            found.or(Some("a cell".into()))
        };
        let rewrite = |found: &Captures<'_>| match found.get(1) {
            Some(_) => describe(found).unwrap_or_else(|| found[0].to_owned()),
            None => String::new(),
        };
        GENERATED.replace_all(text, rewrite).into_owned()
    }

    /// The same for a message of ours, which is also tidied.
    pub fn translate(&self, message: &str) -> String {
        tidy(&self.translate_output(message))
    }
}

/// Matches the path of the module that holds a notebook's type.
const MODULE: &str = "(?:ctx::)?__t[0-9a-f]{16}::";

/// Takes the generated modules, and the best-known others, out of the paths in a message.
pub fn tidy(message: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let known = r"std::(string|vec|option|result|boxed|marker|clone|ops|cmp|iter)::|beamcell::|(beamcell_frames::)?polars::prelude::";
        Regex::new(&format!(r"(?-u:\b)({MODULE}|{known})(?<name>[A-Za-z_])"))
            .expect("the pattern is valid")
    });
    NOISE.replace_all(message, "$name").into_owned()
}
