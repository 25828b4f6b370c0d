//! Finds the names that a piece of Rust takes from outside itself.

mod finder;

pub use finder::{Finder, MoveClosure, lone_name, macro_arguments};

use std::collections::BTreeSet;

#[derive(Clone, Default, Debug)]
pub struct Names {
    /// Lone names in expressions: variables, functions, constants and unit structs.
    pub values: BTreeSet<String>,
    /// The first segments of other paths, and macros with their `!`.
    pub items: BTreeSet<String>,
    /// Methods, and the later segments of paths.
    pub members: BTreeSet<String>,
    /// Words in attributes and in macros of unknown syntax, which may be any of those or none.
    pub words: BTreeSet<String>,
}

impl Names {
    /// The words of a type's name, or of any other text.
    pub fn in_text(text: &str) -> Names {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        Names {
            words: words
                .filter(|word| !word.is_empty())
                .map(String::from)
                .collect(),
            ..Names::default()
        }
    }

    /// All that may name an item.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.values.iter().chain(&self.items).chain(&self.words)
    }

    pub fn has_path(&self, name: &str) -> bool {
        self.values.contains(name) || self.items.contains(name) || self.words.contains(name)
    }

    pub fn has_member(&self, name: &str) -> bool {
        self.members.contains(name) || self.words.contains(name)
    }

    pub fn is_about_graph(&self) -> bool {
        self.has_any(&["Pipeline", "PCollection"])
    }

    /// Whether it seems to make a data frame of a collection.
    pub fn collects(&self) -> bool {
        self.has_path("collect!") || self.has_member("query") && self.has_member("collect")
    }

    pub fn chooses_runner(&self) -> bool {
        self.has_any(&["Runner", "clusters", "run_on", "runner"])
    }

    /// Whether it has one of them, as any part of a path or as a method.
    pub fn has_any(&self, names: &[&str]) -> bool {
        (names.iter()).any(|name| self.has_path(name) || self.has_member(name))
    }

    pub fn add(&mut self, other: &Names) {
        self.values.extend(other.values.iter().cloned());
        self.items.extend(other.items.iter().cloned());
        self.members.extend(other.members.iter().cloned());
        self.words.extend(other.words.iter().cloned());
    }
}
