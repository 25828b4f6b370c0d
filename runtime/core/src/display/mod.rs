//! How results reach the user: as rich outputs in a notebook, and as text in a plain program.
//!
//! Implement [`Render`] to choose how a value of your own is shown when it ends a cell.

mod drawing;
#[doc(hidden)]
pub mod last_value;
mod progress;
mod table;

pub use crate::portable::launch::WorkerParts;
pub use progress::Progress;
pub(crate) use progress::ProgressLine;
pub use table::{Table, TableColumn};

use crate::edits::Origin;
use crate::{Error, Result};
use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One thing to show, as text and perhaps in a richer form too.
#[derive(Default)]
pub struct Output {
    /// What a terminal shows, or a front end that knows no other form.
    pub text: String,
    /// The same as HTML.
    pub html: Option<String>,
    /// The same as an SVG image.
    pub svg: Option<String>,
    /// JSON from which the JupyterLab extension can make it interactive.
    pub view: Option<String>,
}

/// A value that has more to show than its `Debug` text, when it ends a cell.
pub trait Render {
    /// `name` is the variable that holds it, or empty.
    fn render(&self, name: &str) -> Result<Output>;
}

/// Where outputs go: a notebook, or a terminal.
#[doc(hidden)]
pub trait Frontend: Sync {
    fn display(&self, output: Output);
    /// Shows the value that ends a cell.
    fn display_result(&self, output: Output) {
        self.display(output);
    }
    /// If not, `show!` computes nothing, and nor does a collection that ends a cell.
    fn shows_data(&self) -> bool {
        true
    }
    /// Whether a stream is shown even if that consumes its messages.
    fn shows_consumed(&self) -> bool {
        true
    }
    /// Shows an output that a later call with the same `id` replaces.
    fn display_live(&self, id: u64, output: Output);
    /// Ends the cell or program with the error.
    fn fail(&self, error: Error) -> !;
    /// Asks the user for a line.
    fn input(&self, prompt: &str, password: bool) -> Result<String>;
    /// Tells the user what they did not ask for.
    fn warn(&self, text: &str) {
        eprintln!("{text}");
    }
    /// Has a [library](crate::extension) register itself, if it can be had. The error says why not.
    fn load_library(&self, _name: &str) -> Result<(), String> {
        Ok(())
    }
    /// What a job's binary needs to run these statements again, with these libraries. `None` in a
    /// program, which is its own worker.
    fn worker_parts(
        &self,
        _statements: &[Origin],
        _libraries: &[&str],
    ) -> Result<Option<WorkerParts>> {
        Ok(None)
    }
    /// Whether [`display_live`](Self::display_live) shows anything.
    fn can_update(&self) -> bool {
        false
    }
}

struct Terminal;

impl Frontend for Terminal {
    fn display(&self, output: Output) {
        println!("{}", output.text);
    }

    fn display_live(&self, _: u64, _: Output) {}

    fn fail(&self, error: Error) -> ! {
        panic!("{error}")
    }

    fn input(&self, prompt: &str, _: bool) -> Result<String> {
        read_line(prompt)
    }
}

/// Prompts on standard error, and reads standard input.
#[doc(hidden)]
pub fn read_line(prompt: &str) -> Result<String> {
    eprint!("{prompt}");
    match std::io::stdin().lines().next() {
        Some(line) => line.map_err(|error| Error::Io(error.to_string())),
        None => Err(Error::Io("the input has ended".into())),
    }
}

static FRONTEND: OnceLock<&dyn Frontend> = OnceLock::new();

/// Sends all output to `frontend` rather than the terminal. Only the first call counts.
#[doc(hidden)]
pub fn set_frontend(frontend: &'static dyn Frontend) {
    let _ = FRONTEND.set(frontend);
}

pub(crate) fn frontend() -> &'static dyn Frontend {
    FRONTEND.get().copied().unwrap_or(&Terminal)
}

/// For [`Frontend::display_live`].
pub(crate) fn new_live_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// For statements that have no way to return an error.
#[doc(hidden)]
pub fn or_fail<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| frontend().fail(error))
}

pub(crate) fn show(output: Result<Output>) {
    frontend().display(or_fail(output));
}

/// At most `limit` characters, the last of them `…` if some were left out.
#[doc(hidden)]
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().skip(limit.saturating_sub(1));
    match (starts.next(), starts.next()) {
        (Some((end, _)), Some(_)) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
}

/// `Vec<String>` for `alloc::vec::Vec<alloc::string::String>`.
#[doc(hidden)]
pub fn short_type_name(name: &str) -> String {
    let paths = name.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}

/// `1,234 rows` for 1234 and `row`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", thousands(count))
}

pub(crate) fn thousands(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1000), count % 1000),
    }
}
