//! rustc's messages, and how they are shown against the cells that they are about.

use super::CompileError;
use super::hints::{self, Mistake};
use super::source_map::{Role, SourceMap, tidy};
use crate::notebook::Unit;
use crate::syntax::{Source, SyntaxError};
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

    /// All that it says, a sentence a line, after its code.
    fn full_text(&self) -> String {
        let labels = self.spans.iter().filter_map(|span| span.label.as_deref());
        let notes = self.children.iter().map(|child| &*child.message);
        let all = [self.code(), &self.message]
            .into_iter()
            .chain(labels)
            .chain(notes);
        all.collect::<Vec<_>>().join("\n")
    }

    /// The generated code at fault.
    fn primary(&self, file: &str) -> Option<Range<usize>> {
        self.spans.iter().find(|span| span.is_primary)?.within(file)
    }

    fn hint(&self, map: &SourceMap, file: &str, unit: &Unit) -> Option<String> {
        let mistake = Mistake {
            code: self.code(),
            message: &self.message,
            text: self.full_text(),
            marked: self.primary(file).and_then(|range| map.text.get(range)),
            roles: self.roles(map, file).collect(),
        };
        mistake.hint(unit)
    }

    /// The note as it reads without its place, if it then makes sense and is about the user's code.
    fn as_note(&self, map: &SourceMap, file: &str) -> Option<String> {
        let message = hints::reword(&self.message);
        let mut spans = self.spans.iter();
        let code = spans.find_map(|it| it.suggested_replacement.as_deref());
        match (code.map(str::trim), &self.spans[..]) {
            (_, []) => Some(message),
            (Some(code), _) if code.starts_with("use ") => Some(format!("{message}: `{code}`")),
            (Some(code), [span, rest @ ..]) => {
                map.locate(span.within(file)?)?;
                Some(match rest.is_empty() && !code.is_empty() {
                    true => format!("{message}: `{code}`"),
                    false => message,
                })
            }
            (None, _) => None,
        }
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
        let hint = self.hint(map, file, unit);
        for child in self.children.iter().filter(|_| hint.is_none()) {
            let Some(text) = child.as_note(map, file) else {
                continue;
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
    let mut errors = if own.is_empty() { echoes } else { own };
    // One mistake, such as a float for a key, can be an error for each trait that is missing.
    errors.dedup_by(|next, first| {
        let hint = first.hint(map, file, unit);
        hint.is_some()
            && next.primary(file) == first.primary(file)
            && next.hint(map, file, unit) == hint
    });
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
