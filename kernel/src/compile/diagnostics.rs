//! rustc's messages, and how they are shown against the cells that they are about.

use super::CompileError;
use super::source_map::{Role, SourceMap, tidy};
use crate::notebook::{Binding, Unit};
use crate::syntax::{Names, Source, SyntaxError};
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Deserialize;
use std::ops::Range;
use std::sync::Arc;

const MAX_ERRORS: usize = 10;

#[derive(Deserialize)]
pub struct Diagnostic {
    message: String,
    code: Option<Code>,
    level: String,
    spans: Vec<Span>,
    children: Vec<Diagnostic>,
}

#[derive(Deserialize)]
struct Code {
    code: String,
}

#[derive(Deserialize)]
struct Span {
    file_name: String,
    byte_start: usize,
    byte_end: usize,
    is_primary: bool,
    label: Option<String>,
    suggested_replacement: Option<String>,
    expansion: Option<Box<Expansion>>,
}

#[derive(Deserialize)]
struct Expansion {
    span: Span,
}

pub fn read(json_lines: &str) -> Vec<Diagnostic> {
    json_lines
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

impl Span {
    /// Its place in the generated file, or that of the macro call that it came from.
    fn within(&self, file: &str) -> Option<Range<usize>> {
        match &self.expansion {
            _ if self.file_name == file => Some(self.byte_start..self.byte_end),
            expansion => expansion.as_ref()?.span.within(file),
        }
    }
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.level.starts_with("error") && !self.message.starts_with("aborting due to")
    }

    pub fn code(&self) -> &str {
        self.code.as_ref().map_or("", |code| &code.code)
    }

    pub fn is_about_lifetimes(&self) -> bool {
        ["E0310", "E0373", "E0515", "E0521", "E0597", "E0716"].contains(&self.code())
            || self.message.starts_with("lifetime may not")
    }

    /// The generated code that it points at.
    pub fn roles(&self, map: &SourceMap, file: &str) -> impl Iterator<Item = Role> {
        let notes = self.children.iter().filter(|child| child.level == "note");
        let spans = self.spans.iter().chain(notes.flat_map(|note| &note.spans));
        spans.filter_map(move |span| map.role_at(span.within(file)?.start))
    }

    /// The `T` of the lint about dropping a `&Probe<T>`.
    pub fn probed_type(&self) -> Option<String> {
        let labels = self.spans.iter().filter_map(|span| span.label.as_deref());
        let mut types =
            labels.filter_map(|label| label.split_once("::Probe<")?.1.strip_suffix(">`"));
        types.next().map(String::from)
    }

    /// What to write instead, for the mistakes that notebooks invite. `marked` is the code at fault.
    fn hint(&self, roles: &[Role], marked: Option<&str>, unit: &Unit) -> Option<String> {
        let texts = || {
            std::iter::once(self)
                .chain(&self.children)
                .map(|it| &it.message)
        };
        let says = |words: &str| texts().any(|text| text.contains(words));
        let labels = || self.spans.iter().filter_map(|span| span.label.as_deref());
        let is_loaded = roles.iter().any(|role| matches!(role, Role::Load(_)));
        let is_capture = self.code() == "E0373"
            || labels().any(|label| label.contains("captured here"))
            || self.code() == "E0597" && is_loaded;
        let is_defaulted = |binding: &&Arc<Binding>| {
            let mut texts = labels().chain([&*self.message]);
            binding.type_name() == "i32"
                && self.code() != "E0599"
                && texts.any(|it| it.contains("`i32`"))
                && marked.is_some_and(|code| Names::in_text(code).has_path(&binding.name))
        };
        let hint = match roles.first() {
            Some(&Role::Load(load))
                if ["E0405", "E0412", "E0425", "E0433", "E0603"].contains(&self.code()) =>
            {
                let binding = &unit.loads[load].binding;
                return Some(format!(
                    "`{}` of {} has the type `{}`, which other cells cannot name; \
                     add its crate with `:dep`, or convert it there",
                    binding.name,
                    binding.cell,
                    binding.type_name()
                ));
            }
            _ if says("Deserialize` is not general enough") => {
                "an element owns its data, so it cannot hold a `&str`; make a `String`, as in \
                 `p.create([\"a\", \"b\"].map(String::from))` or `word.to_string()`"
            }
            _ if is_capture => {
                "a step's closure outlives the cell, so write `move` before it; \
                 it then gets a clone of each variable, which stays usable"
            }
            _ if self.code() == "E0515" && unit.names.has_member("flat_map") => {
                "a step's closure owns its element, so it cannot return what borrows from it; \
                 end with `.map(String::from).collect::<Vec<_>>()`, or use `flat_map_into`"
            }
            _ if self.code() == "E0277"
                && (says("`beamcell::Element`") || says("`beamcell::Key`")) =>
            {
                "an element type needs `#[derive(Clone, Serialize, Deserialize)]`, \
                 and a key also `PartialEq, Eq, Hash`"
            }
            _ if let Some(number) = unit
                .loads
                .iter()
                .map(|load| &load.binding)
                .find(is_defaulted) =>
            {
                let (name, cell) = (&number.name, &number.cell);
                return Some(format!(
                    "a variable's type is settled in its own cell; if `{name}` is to be another \
                     kind of number, say so in {cell}, as in `let {name}: usize = ..`"
                ));
            }
            // A marked function's translation names each function that it calls as a type.
            _ if says("expected type, found function") && unit.names.has_path("gpu") => {
                return Some(format!(
                    "`{}` is not marked `#[gpu]`, so a marked function cannot call it",
                    marked?
                ));
            }
            _ if self.code() == "E0391" && says("NOT_RECURSIVE") => {
                "`#[gpu]` functions cannot call one another in a cycle; write a loop"
            }
            _ if self.code() == "E0514" => "the compiler has changed; restart the kernel",
            _ => {
                return unit
                    .cycles
                    .iter()
                    .find(|cycle| self.names_subject_of(cycle))
                    .cloned();
            }
        };
        Some(hint.into())
    }

    fn names_subject_of(&self, sentence: &str) -> bool {
        let name = sentence
            .split('`')
            .nth(1)
            .and_then(|key| key.rsplit("::").next());
        name.is_some_and(|name| {
            self.message
                .contains(&format!("`{}`", name.trim_end_matches('!')))
        })
    }

    fn render(&self, map: &SourceMap, file: &str, unit: &Unit) -> String {
        let mut title = Level::ERROR.primary_title(tidy(&self.message));
        if self.code().starts_with('E') {
            title = title.id(self.code());
        }
        let mut group = Group::with_title(title);
        let mut places: Vec<(&Arc<Source>, Vec<_>)> = Vec::new();
        for span in &self.spans {
            let Some((source, range)) = span.within(file).and_then(|range| map.locate(range))
            else {
                continue;
            };
            let kind = if span.is_primary {
                AnnotationKind::Primary
            } else {
                AnnotationKind::Context
            };
            let annotation = kind.span(range).label(span.label.as_deref().map(tidy));
            match places.iter_mut().find(|place| Arc::ptr_eq(place.0, source)) {
                Some(place) => place.1.push(annotation),
                None => places.push((source, vec![annotation])),
            }
        }
        for (source, annotations) in places {
            let snippet = Snippet::source(&source.text).path(source.cell.to_string());
            group = group.element(snippet.annotations(annotations));
        }
        let roles: Vec<Role> = self.roles(map, file).collect();
        let primary = self
            .spans
            .iter()
            .find(|span| span.is_primary)
            .and_then(|it| it.within(file));
        let hint = self.hint(&roles, primary.and_then(|range| map.text.get(range)), unit);
        for child in self.children.iter().filter(|_| hint.is_none()) {
            // A note with a place makes no sense without it, and a change to our code is no help.
            let mut suggestions = child
                .spans
                .iter()
                .filter_map(|it| it.suggested_replacement.as_deref());
            let text = match (suggestions.next().map(str::trim), &child.spans[..]) {
                (_, []) => child.message.clone(),
                (Some(code), _) if code.starts_with("use ") => {
                    format!("{}: `{code}`", child.message)
                }
                (Some(code), [span, rest @ ..])
                    if span.within(file).and_then(|it| map.locate(it)).is_some() =>
                {
                    let shown = rest.is_empty() && !code.is_empty();
                    child.message.clone()
                        + &if shown {
                            format!(": `{code}`")
                        } else {
                            String::new()
                        }
                }
                _ => continue,
            };
            let level = if child.level == "help" {
                Level::HELP
            } else {
                Level::NOTE
            };
            group = group.element(level.message(tidy(&text)));
        }
        render(group.elements(hint.map(|hint| Level::HELP.message(tidy(&hint)))))
    }
}

fn render(group: Group<'_>) -> String {
    use annotate_snippets::renderer::{AnsiColor, Style};
    // The default bright colours are hard to read on a light page.
    let (blue, bold) = (AnsiColor::Blue.on_default(), Style::new().bold());
    let renderer = Renderer::styled()
        .error(AnsiColor::Red.on_default().bold())
        .line_num(blue);
    renderer
        .context(blue)
        .help(bold)
        .note(bold)
        .emphasis(bold)
        .render(&[group])
}

pub fn reject(errors: &[Diagnostic], map: &SourceMap, file: &str, unit: &Unit) -> CompileError {
    // That a variable cannot be kept is, beside other errors, only their echo.
    let is_keeping = |role| matches!(role, Role::PutBack(_) | Role::Keep(_));
    let (echoes, own): (Vec<_>, Vec<_>) = errors
        .iter()
        .partition(|it| it.roles(map, file).any(is_keeping));
    let errors = if own.is_empty() { echoes } else { own };
    let mut reports: Vec<String> = errors.iter().map(|it| it.render(map, file, unit)).collect();
    reports.dedup();
    if reports.len() > MAX_ERRORS {
        let more = format!("… and {} more errors", reports.len() - MAX_ERRORS);
        reports.splice(MAX_ERRORS.., [more]);
    }
    let lookups = ["E0277", "E0369", "E0425", "E0433", "E0599", "E0600"];
    CompileError::Rejected {
        summary: tidy(&errors[0].message),
        report: reports.join("\n\n"),
        may_lack_trait: errors.iter().any(|error| lookups.contains(&error.code())),
    }
}

pub fn render_syntax_error(error: &SyntaxError, source: &Source) -> String {
    let annotation = AnnotationKind::Primary.span(error.range.clone());
    let snippet = Snippet::source(&source.text).path(source.cell.to_string());
    let group = Level::ERROR
        .primary_title(&error.message)
        .element(snippet.annotation(annotation));
    let line = source.text[..error.range.start]
        .rsplit('\n')
        .next()
        .unwrap_or_default();
    let rest = format!("{line}{}", &source.text[error.range.start..]);
    let is_magic = beamcell_magics::MAGICS
        .iter()
        .any(|magic| rest.starts_with(magic.name));
    let hint = is_magic.then(|| Level::HELP.message("magics go on the first lines of a cell"));
    render(group.elements(hint))
}
