//! What is known of a recording, as a value and as a table.

use super::log::{End, Reader};
use crate::display::{Output, Render, Table, TableColumn, thousands};
use crate::{Result, Timestamp};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How a recording stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// There is none yet.
    NotStarted,
    /// It is being written, by this kernel or another.
    Recording,
    /// It is over, and can be replayed.
    Stopped,
    /// The file is damaged, or in a newer format.
    Unreadable,
}

/// What is known of a recording, from [`describe`](crate::ib::recordings::describe).
#[derive(Clone)]
#[non_exhaustive]
pub struct Description {
    /// The variable that holds the pipeline.
    pub pipeline: Option<String>,
    /// How it stands.
    pub state: State,
    /// Why it stopped.
    pub end: Option<End>,
    /// In the order of their numbers.
    pub sources: Vec<String>,
    /// Of all its sources together.
    pub elements: u64,
    /// In bytes.
    pub size: u64,
    /// When it started.
    pub started: Option<Timestamp>,
    /// How much time it spans.
    pub duration: Duration,
    /// Whether it has the only copy of messages that were consumed.
    pub has_only_copy: bool,
    /// Its file.
    pub path: PathBuf,
}

/// Several recordings. It is a slice of [`Description`]s.
#[derive(Clone)]
pub struct Descriptions(pub(super) Vec<Description>);

impl std::ops::Deref for Descriptions {
    type Target = [Description];

    fn deref(&self) -> &[Description] {
        &self.0
    }
}

impl Description {
    pub(super) fn of(path: &Path, pipeline: Option<String>) -> Description {
        let mut description = Description {
            pipeline,
            state: State::NotStarted,
            end: None,
            sources: Vec::new(),
            elements: 0,
            size: 0,
            started: None,
            duration: Duration::ZERO,
            has_only_copy: false,
            path: path.to_owned(),
        };
        if let Ok(metadata) = path.metadata()
            && let Err(error) = description.read()
        {
            (description.state, description.size) = (State::Unreadable, metadata.len());
            description.end = Some(End::Failed(error.to_string()));
        }
        description
    }

    fn read(&mut self) -> Result<()> {
        let reader = Reader::open(&self.path)?;
        let header = reader.header.clone();
        self.sources = header.sources.iter().map(|it| it.name.clone()).collect();
        self.started = (!header.id.is_empty()).then_some(header.started);
        self.has_only_copy = header.has_only_copy();
        let summary = reader.summary()?;
        let span = |last: Timestamp| last.as_micros().saturating_sub(header.started.as_micros());
        self.duration = Duration::from_micros(summary.last_time.map_or(0, span).max(0) as u64);
        self.state = match summary.end {
            None => State::Recording,
            Some(_) => State::Stopped,
        };
        (self.elements, self.size, self.end) = (summary.elements, summary.bytes, summary.end);
        Ok(())
    }

    /// Stops and deletes it, whichever notebook made it. Refuses while another kernel uses it.
    pub fn delete(&self) -> Result<()> {
        super::api::delete(&self.path)
    }
}

fn table(all: &[Description]) -> Output {
    type Cell = fn(&Description) -> Option<String>;
    let columns: [(&str, bool, Cell); 9] = [
        ("pipeline", false, |it| it.pipeline.clone()),
        ("state", false, |it| {
            let state = match it.state {
                State::NotStarted => "not started",
                State::Recording => "recording",
                State::Stopped => "stopped",
                State::Unreadable => "unreadable",
            };
            Some(state.into())
        }),
        ("elements", true, |it| Some(thousands(it.elements))),
        ("bytes", true, |it| Some(thousands(it.size))),
        ("started", false, |it| {
            let started = Timestamp::from_secs(it.started?.as_secs());
            crate::options::settings().print_time(started).ok()
        }),
        ("seconds", true, |it| {
            Some(format!("{:.1}", it.duration.as_secs_f64()))
        }),
        ("why it stopped", false, |it| {
            it.end.as_ref().map(End::to_string)
        }),
        ("sources", false, |it| Some(it.sources.join(", "))),
        ("only copy", false, |it| Some(it.has_only_copy.to_string())),
    ];
    let column = |(name, is_number, cell): (&str, bool, Cell)| TableColumn {
        name: name.into(),
        type_name: String::new(),
        is_number,
        cells: all.iter().take(Table::MAX_ROWS).map(cell).collect(),
    };
    let table = Table {
        title: "recordings".into(),
        columns: columns.map(column).into(),
        rows: all.len() as u64,
        ..Table::default()
    };
    table.render()
}

macro_rules! shown_as_tables {
    ($($type:ty, $slice:expr;)*) => {$(
        impl Render for $type {
            fn render(&self, _: &str) -> Result<Output> {
                Ok(table($slice(self)))
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&table($slice(self)).text)
            }
        }
    )*};
}

shown_as_tables! {
    Description, std::slice::from_ref;
    Descriptions, std::ops::Deref::deref;
}
