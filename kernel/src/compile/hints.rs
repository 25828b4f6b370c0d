//! What to write instead, for the mistakes that notebooks invite.

use super::source_map::Role;
use crate::notebook::Unit;
use crate::syntax::Names;
use regex::Regex;
use std::sync::LazyLock;

struct Hint {
    /// A regular expression, which is looked for in [`Mistake::text`]. Paths there are in full.
    pattern: &'static str,
    /// A name that the cell has to use too.
    beside: Option<&'static str>,
    /// `$1` stands for the pattern's first group.
    help: &'static str,
}

const WRITE_MOVE: &str = "a step's closure outlives the cell, so write `move` before it; \
                          it then gets a clone of each variable, which stays usable";

/// The first that fits is given.
const HINTS: &[Hint] = &[
    Hint {
        pattern: "Deserialize` is not general enough",
        beside: None,
        help: "an element owns its data, so it cannot hold a `&str`; make a `String`, as in \
               `p.create([\"a\", \"b\"].map(String::from))` or `word.to_string()`",
    },
    Hint {
        pattern: "^E0373|captured here",
        beside: None,
        help: WRITE_MOVE,
    },
    Hint {
        pattern: "^E0515",
        beside: Some("flat_map"),
        help: "a step's closure owns its element, so it cannot return what borrows from it; \
               end with `.map(String::from).collect::<Vec<_>>()`, or use `flat_map_into`",
    },
    Hint {
        pattern: "(?:function|method named) `(show|collect)` \
                  (?:in module `ib`|found for struct `beamcell::PCollection)",
        beside: None,
        help: "it is a macro: write `$1!(xs)`",
    },
    Hint {
        pattern: "`beamcell::PCollection<.*` is not an iterator",
        beside: None,
        help: "`xs.to_vec()?` gives a collection's elements, and `collect!(xs)?` a data frame",
    },
    Hint {
        pattern: "^E0277\n.*IntoDuration`",
        beside: None,
        help: "a duration is text with a unit, such as `\"60s\"`, or a `std::time::Duration`",
    },
    Hint {
        pattern: r"::(?:Eq|Hash)` is not implemented for `(?:f32|f64|\{float\})`",
        beside: None,
        help: "a float is not `Eq` or `Hash`, so it cannot be in a key; round it, as in \
               `(x * 100.0).round() as i64`, or take `x.to_bits()` to compare exactly",
    },
    Hint {
        pattern: r"^E0(?:277|599)\n(?s:.*)`\(beamcell::PCollection<.*DeadLetter<",
        beside: None,
        help: "this is two collections, the results and the failures; \
               take them apart with `let (good, failed) = ..;`",
    },
    Hint {
        pattern: "^E0283(?s:.*)Display`",
        beside: Some("try_map"),
        help: "name the type of the closure's errors, as in \
               `Ok::<_, Box<dyn std::error::Error>>(value)`",
    },
    Hint {
        pattern: "^E0308(?s:.*)expected `[a-z:]*Result<_, _>`",
        beside: Some("try_map"),
        help: "`try_map`'s closure returns a `Result`; leave off a last `?`, \
               put `Ok(..)` around a value, or give an `Option` `.ok_or(\"why\")`",
    },
    Hint {
        pattern: "can only be used in a closure|\
                  Error` *\n(?s:.*)Result<.*` to implement `beamcell::Element`",
        beside: Some("map"),
        help: "for a step that can fail, `try_map` sets the failures aside, \
               and `.unwrap()` fails the run",
    },
    Hint {
        pattern: "the trait bound `&.*: beamcell::Element`",
        beside: None,
        help: "an element owns its data, so it cannot be a reference; \
               write `*x`, `x.clone()` or `x.to_string()`",
    },
    Hint {
        pattern: "^E0277(?s:.*)`beamcell::(?:Element|Key)`",
        beside: None,
        help: "an element type needs `#[derive(Clone, Serialize, Deserialize)]`, \
               and a key also `PartialEq, Eq, Hash`",
    },
    // A marked function's translation names each function that it calls as a type.
    Hint {
        pattern: "expected type, found function `(.*?)`",
        beside: Some("gpu"),
        help: "`$1` is not marked `#[gpu]`, so a marked function cannot call it",
    },
    Hint {
        pattern: "^E0391(?s:.*)NOT_RECURSIVE",
        beside: None,
        help: "`#[gpu]` functions cannot call one another in a cycle; write a loop",
    },
    Hint {
        pattern: "^E0514",
        beside: None,
        help: "the compiler has changed; restart the kernel",
    },
];

/// One of rustc's errors.
pub(super) struct Mistake<'a> {
    pub code: &'a str,
    pub message: &'a str,
    /// The code, the message, the labels and the notes, a line each.
    pub text: String,
    /// The code at fault.
    pub marked: Option<&'a str>,
    pub roles: Vec<Role>,
}

impl Mistake<'_> {
    pub fn hint(&self, unit: &Unit) -> Option<String> {
        self.about_load(unit)
            .or_else(|| self.listed(unit))
            .or_else(|| self.about_number(unit))
            .or_else(|| self.about_cycle(unit))
    }

    fn listed(&self, unit: &Unit) -> Option<String> {
        static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let compile = |hint: &Hint| Regex::new(hint.pattern).expect("the pattern is valid");
            HINTS.iter().map(compile).collect()
        });
        let is_in_place = |hint: &Hint| hint.beside.is_none_or(|it| unit.names.has_any(&[it]));
        let mut hints = HINTS.iter().zip(&*PATTERNS).filter(|it| is_in_place(it.0));
        hints.find_map(|(hint, pattern)| {
            let mut help = String::new();
            pattern.captures(&self.text)?.expand(hint.help, &mut help);
            Some(help)
        })
    }

    /// For an error in the code that brings in an earlier cell's variable.
    fn about_load(&self, unit: &Unit) -> Option<String> {
        let is_load = |role: &Role| matches!(role, Role::Load(_));
        match (self.code, self.roles.first()) {
            ("E0405" | "E0412" | "E0425" | "E0433" | "E0603", Some(&Role::Load(load))) => {
                let binding = &unit.loads[load].binding;
                let (name, cell, type_name) = (&binding.name, &binding.cell, binding.type_name());
                Some(format!(
                    "`{name}` of {cell} has the type `{type_name}`, which other cells cannot name; \
                     add its crate with `:dep`, or convert it there"
                ))
            }
            ("E0597", _) if self.roles.iter().any(is_load) => Some(WRITE_MOVE.into()),
            _ => None,
        }
    }

    /// For an earlier cell's number that may be an `i32` only by default.
    fn about_number(&self, unit: &Unit) -> Option<String> {
        let is_about_it = self.code != "E0599" && self.text.contains("`i32`");
        let names = Names::in_text(self.marked.filter(|_| is_about_it)?);
        let mut bindings = unit.loads.iter().map(|load| &load.binding);
        let number = bindings.find(|it| it.type_name() == "i32" && names.has_path(&it.name))?;
        let (name, cell) = (&number.name, &number.cell);
        Some(format!(
            "a variable's type is settled in its own cell; if `{name}` is to be another \
             kind of number, say so in {cell}, as in `let {name}: usize = ..`"
        ))
    }

    /// For a name that only a cell downstream of this one defines.
    fn about_cycle(&self, unit: &Unit) -> Option<String> {
        unit.cycles.iter().find_map(|(key, cell)| {
            let name = key.rsplit("::").next()?.trim_end_matches('!');
            let is_meant = self.message.contains(&format!("`{name}`"));
            is_meant.then(|| format!("`{key}` is defined by {cell}, which depends on this cell"))
        })
    }
}

/// Puts rustc's advice for a Cargo project in a notebook's terms.
pub(super) fn reword(note: &str) -> String {
    note.replace("use `cargo add ", "write `:dep ")
        .replace("to add it to your `Cargo.toml`", "on a cell's first line")
}
