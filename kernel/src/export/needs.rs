//! What a program has to link and to declare, as far as the notebook's text tells.

use super::cells::Notebook;
use crate::syntax::{ItemKind, Names};
use proc_macro2::{TokenStream, TokenTree};
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Library {
    /// Kafka and Pub/Sub
    Connectors,
    /// Parquet and object stores
    Files,
    /// polars
    Frames,
    /// DataFusion
    Sql,
}

impl Library {
    pub fn name(self) -> &'static str {
        match self {
            Library::Connectors => "connectors",
            Library::Files => "files",
            Library::Frames => "frames",
            Library::Sql => "sql",
        }
    }
}

pub struct Needs {
    pub libraries: BTreeSet<Library>,
    /// The names that `ib::option` is given.
    pub options: BTreeSet<String>,
    /// The items through which a statement may come by graph.
    pub builders: Vec<String>,
    pub lossy_types: Vec<String>,
    /// Whether an item chooses a runner. The `main` macro sees for itself whether a statement does.
    pub chooses_runner: bool,
}

/// The notebook's string literals.
#[derive(Default)]
pub struct Texts {
    pub all: BTreeSet<String>,
    /// Those that sinks are given.
    pub outputs: BTreeSet<String>,
    options: BTreeSet<String>,
    has_text_option: bool,
}

impl Texts {
    pub fn of(notebook: &Notebook) -> Texts {
        let mut texts = Texts::default();
        for cell in &notebook.cells {
            texts.scan(cell.source.text.parse().unwrap_or_default(), "");
        }
        texts
    }

    /// `callee` is the function whose arguments these are, with a dot if it is a method.
    fn scan(&mut self, tokens: TokenStream, callee: &str) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        for (index, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => {
                    let callee = match &tokens[..index] {
                        [.., TokenTree::Punct(dot), name] if dot.as_char() == '.' => {
                            format!(".{name}")
                        }
                        [.., TokenTree::Ident(name)] => name.to_string(),
                        _ => String::new(),
                    };
                    self.scan(group.stream(), &callee);
                }
                TokenTree::Literal(literal) => {
                    if let syn::Lit::Str(text) = syn::Lit::new(literal.clone()) {
                        let first = || (index == 0).then(|| text.value());
                        self.options.extend(first().filter(|_| callee == "option"));
                        self.outputs
                            .extend(first().filter(|_| callee.starts_with(".write_")));
                        self.has_text_option |= callee == "option" && index == 2;
                        self.all.insert(text.value());
                    }
                }
                _ => {}
            }
        }
    }
}

impl Needs {
    pub fn of(notebook: &Notebook, asked: &[Library]) -> Needs {
        let (names, mut texts) = (notebook.names(), Texts::of(notebook));
        // No flag can have another name.
        texts
            .options
            .retain(|name| name.starts_with(char::is_alphanumeric) && !name.contains(['=', ' ']));
        let calls = |part: &str| names.members.iter().any(|it| it.contains(part));
        let has_files = ["_text", "_csv", "_json_lines"].into_iter().any(calls);
        let is_bucket = |text: &String| text.starts_with("s3://") || text.starts_with("gs://");
        let evident = [
            (Library::Connectors, names.has_any(&["Kafka", "PubSub"])),
            (
                Library::Files,
                calls("_parquet")
                    || calls("read_table")
                    || texts.all.iter().any(is_bucket)
                    // An option may be given a bucket's URL.
                    || has_files && texts.has_text_option,
            ),
            (
                Library::Frames,
                names.has_any(&["polars", "read_frame"])
                    || names.collects() && !notebook.defines("collect!"),
            ),
            (Library::Sql, names.has_member("sql")),
        ];
        let evident = evident.into_iter().filter(|it| it.1).map(|it| it.0);

        let named = notebook.items().filter(|item| {
            matches!(
                item.kind,
                ItemKind::Value | ItemKind::Type { .. } | ItemKind::Macro
            )
        });
        let builders = named.filter(|item| {
            let mut own = Names::default();
            // So that its methods count.
            own.members.clone_from(&names.members);
            own.items.insert(item.key.clone());
            let items = notebook.scope.dependencies(&own).0;
            let mut code = items.values().filter(|it| it.kind != ItemKind::Use);
            code.any(|it| it.names.is_about_graph())
        });
        Needs {
            libraries: evident.chain(asked.iter().copied()).collect(),
            options: texts.options,
            builders: builders.map(|it| it.key.replace('!', "")).collect(),
            lossy_types: notebook
                .scope
                .lossy_items()
                .map(|it| it.key.clone())
                .collect(),
            chooses_runner: notebook.items().any(|it| it.names.chooses_runner()),
        }
    }
}
