//! Finds a type's shape without data, so that an empty collection has columns.
//!
//! The type is deserialized from made-up values, and what it asks for is noted. A field that refuses
//! its made-up value, as a date does, is left out of the next attempt, so later fields are reached.

use super::decode::{Decoder, Next, Tokens, Want};
use super::token::Token;
use crate::schema::DataType;
use crate::{Error, Result};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

/// Positions in nested containers, from the outside in.
type Path = Vec<usize>;

#[derive(Default)]
struct Tracer {
    seen: BTreeMap<Path, Want>,
    refusing: BTreeSet<Path>,
    /// The struct fields that are only other names for one.
    aliases: BTreeSet<Path>,
    open: Vec<Container>,
    /// The struct fields around the value that was last made up, innermost last.
    last_fields: Vec<Path>,
    tokens: usize,
}

struct Container {
    want: Want,
    /// How many values of it have been started.
    started: usize,
}

/// Bounds on the made-up value, which a recursive type would otherwise never end.
const MAX_DEPTH: usize = 8;
const MAX_TOKENS: usize = 10_000;
const MAX_ATTEMPTS: usize = 200;

/// `with_aliases` makes a field of each name under which one can be read.
pub(crate) fn trace(
    decode: &mut dyn FnMut(&mut Decoder<'_>) -> Result<()>,
    with_aliases: bool,
) -> DataType {
    let mut shared = RefCell::<Tracer>::default();
    for _ in 0..MAX_ATTEMPTS {
        let outcome = decode(&mut Decoder::of_tokens(&shared));
        let tracer = shared.get_mut();
        match (outcome, tracer.last_fields.pop()) {
            (Err(error), Some(field)) if tracer.refusing.insert(field.clone()) => {
                if !with_aliases {
                    tracer.note_aliases(&error, &field);
                }
            }
            _ => break,
        }
        (tracer.open, tracer.last_fields, tracer.tokens) = Default::default();
    }
    shared.get_mut().data_type(&mut Vec::new())
}

impl Tokens for RefCell<Tracer> {
    fn token(&self, want: Want) -> Result<Token<'_>> {
        self.borrow_mut().token(want)
    }

    fn next(&self) -> Next<'_> {
        let mut name = None;
        match self.borrow_mut().more(&mut name) {
            true => name.map_or(Next::Item, Next::Field),
            false => Next::End,
        }
    }
}

impl Tracer {
    fn path(&self) -> Path {
        self.open.iter().map(|open| open.started - 1).collect()
    }

    fn note_fields(&mut self) {
        let path = self.path();
        let fields = self.open.iter().enumerate();
        self.last_fields = fields
            .filter(|(_, open)| matches!(open.want, Want::Struct(_)))
            .map(|(depth, _)| path[..=depth].to_vec())
            .collect();
    }

    /// serde lists a field's names together, and on meeting a second, gives its own name in the error.
    fn note_aliases(&mut self, error: &Error, last: &Path) {
        let Some(Container {
            want: Want::Struct(names),
            started,
        }) = self.open.last()
        else {
            return;
        };
        let is_own = |name: &&'static str| *error == serde::de::Error::duplicate_field(name);
        if let (true, Some((&first, outer))) = (names.iter().any(is_own), last.split_last()) {
            let others = [first, *started].into_iter();
            let others = others.filter(|&it| !names.get(it).is_some_and(is_own));
            self.aliases
                .extend(others.map(|it| [outer, &[it]].concat()));
        }
    }

    fn token(&mut self, want: Want) -> Result<Token<'static>> {
        if let Some(open) = self.open.last_mut() {
            open.started += 1;
        }
        self.seen.entry(self.path()).or_insert(want);
        self.note_fields();
        self.tokens += 1;
        let deep = self.open.len() >= MAX_DEPTH;
        let token = match want {
            _ if self.tokens > MAX_TOKENS || self.open.len() > 4 * MAX_DEPTH => None,
            Want::Name | Want::Enum([]) => None,
            Want::Any => Some(Token::Unit),
            Want::Scalar(_, token) => Some(*token),
            Want::Option if deep => Some(Token::None),
            Want::Option => Some(Token::Some),
            Want::Enum([first, ..]) => Some(Token::Variant(first)),
            Want::List | Want::Tuple(_) | Want::Map | Want::Struct(_) => Some(Token::List),
        };
        let token = token.ok_or_else(|| Error::Invalid("no value can be made up".into()))?;
        match token {
            Token::Some | Token::Variant(_) | Token::List => {
                self.open.push(Container { want, started: 0 });
            }
            _ => self.finish_value(),
        }
        Ok(token)
    }

    /// An option or a variant ends with its one value.
    fn finish_value(&mut self) {
        let ends = |open: &mut Container| matches!(open.want, Want::Option | Want::Enum(_));
        while self.open.pop_if(ends).is_some() {}
    }

    /// Whether the open container has another item, and for a struct the name of that field.
    fn more(&mut self, name: &mut Option<&'static str>) -> bool {
        let Some(mut open) = self.open.pop() else {
            return false;
        };
        let deep = self.open.len() >= MAX_DEPTH;
        let more = match open.want {
            Want::Struct(fields) => {
                let path = self.path();
                while self
                    .refusing
                    .contains(&[&path[..], &[open.started]].concat())
                {
                    open.started += 1;
                }
                *name = fields.get(open.started).copied();
                name.is_some()
            }
            Want::Tuple(len) => open.started < len,
            _ => open.started == 0 && !deep,
        };
        if more {
            self.open.push(open);
        } else {
            self.note_fields();
            self.finish_value();
        }
        more
    }

    fn data_type(&self, path: &mut Path) -> DataType {
        let Some(&want) = self.seen.get(path) else {
            return DataType::Unknown;
        };
        let flattened = matches!(self.seen.get(&[&path[..], &[0]].concat()), Some(Want::Name));
        let outer = path.clone();
        let is_alias = |index| self.aliases.contains(&[&outer[..], &[index]].concat());
        let mut child = |index| {
            path.push(index);
            let data_type = self.data_type(path);
            path.pop();
            data_type
        };
        match want {
            Want::Scalar(data_type, _) => data_type.clone(),
            Want::Any | Want::Name => DataType::Unknown,
            Want::Enum(_) => DataType::Enum,
            Want::Option => child(0),
            Want::List => DataType::List(Box::new(child(0))),
            Want::Tuple(len) => DataType::Tuple((0..len).map(child).collect()),
            // A struct with `#[serde(flatten)]` reads a map of names. Its fields show in the data.
            Want::Map if flattened => DataType::Struct(Vec::new()),
            Want::Map => DataType::Map(Box::new([child(0), child(1)])),
            Want::Struct(fields) => {
                let fields = fields.iter().enumerate().filter(|it| !is_alias(it.0));
                DataType::Struct(
                    fields
                        .map(|(i, name)| (name.to_string(), child(i)))
                        .collect(),
                )
            }
        }
    }
}
