//! Answers a front end's questions about pipelines and their data, on any thread and at any time.
//!
//! Questions and answers are JSON, which `inspector/src/protocol.ts` describes. Values travel as text,
//! so that no digit of a 64-bit integer is lost.

mod cells;
mod chart;
mod clusters;
mod filter;
mod overview;
mod page;
mod picture;
mod pipelines;
pub(crate) mod saved;
mod selection;
mod sheet;
mod viewer;

use crate::cache::{self, Cached};
use crate::engine::failure::{self, Stop};
use crate::{Error, Result};
use selection::Narrowing;
use serde::Deserialize;
use serde_json::{Value, json};
use sheet::Sheet;
use std::sync::LazyLock;
use viewer::Subject;

/// Tells this process from the one before a restart, whose steps had the same ids.
static PROCESS: LazyLock<String> = LazyLock::new(|| format!("{:016x}", fastrand::u64(..)));

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
enum Question {
    Process,
    Pipelines,
    Clusters,
    Recording {
        pipeline: String,
        action: pipelines::Action,
    },
    Data {
        subject: Subject,
        #[serde(default)]
        narrowing: Narrowing,
        #[serde(rename = "as")]
        form: Form,
    },
    /// Makes the columns that a sort or a search is about to need, if the data is there.
    Prepare {
        subject: Subject,
    },
    Close {
        viewer: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "form", rename_all = "camelCase")]
enum Form {
    Page(page::Wanted),
    Overview,
    Chart(chart::Wanted),
}

/// May take as long as a pass over a collection, but never waits for a pipeline to run.
pub fn answer(question: &str) -> Result<String> {
    let question = serde_json::from_str(question)
        .map_err(|why| Error::Invalid(format!("the question is not understood: {why}")))?;
    match failure::catch(|| answer_parsed(question)) {
        Ok(answer) => answer.map(|answer| answer.to_string()),
        Err(Stop::Failed(error)) => Err(error),
        Err(_) => Err(Error::Interrupted),
    }
}

fn answer_parsed(question: Question) -> Result<Value> {
    Ok(match question {
        Question::Process => json!(*PROCESS),
        Question::Pipelines => pipelines::list(),
        Question::Clusters => clusters::list(),
        Question::Recording { pipeline, action } => {
            pipelines::control(&pipeline, action)?;
            Value::Null
        }
        Question::Data {
            subject,
            narrowing,
            form,
        } => data(&subject, &narrowing, &form)?,
        Question::Prepare { subject } => {
            // A mere guess pushes nothing out of the cache.
            let is_cheap = |it: &Cached| !it.data.is_on_disk() && cache::has_room(it.data.memory());
            if let Some(result) = viewer::cached(&subject)?.filter(is_cheap) {
                Sheet::of(&result, subject.window_info)?;
            }
            Value::Null
        }
        Question::Close { viewer } => {
            viewer::close(&viewer);
            Value::Null
        }
    })
}

fn data(subject: &Subject, narrowing: &Narrowing, form: &Form) -> Result<Value> {
    let first_rows = match form {
        Form::Page(wanted) if narrowing.is_empty() => wanted.end(),
        _ => None,
    };
    let (mut status, result) = viewer::look(subject, first_rows)?;
    let window_info = subject.window_info;
    let content = result.map(|result| match form {
        Form::Page(wanted) => page::of(&result, window_info, narrowing, wanted),
        Form::Overview => overview::of(&result, window_info, narrowing).map(|it| json!(it)),
        Form::Chart(wanted) => chart::of(&result, window_info, narrowing, wanted),
    });
    let content = match content.transpose() {
        // The interrupt was meant for a cell. The front end asks again.
        Err(Error::Interrupted) => {
            status.state = viewer::State::Running;
            None
        }
        content => content?,
    };
    Ok(json!({ "status": status, "content": content }))
}

/// JSON has no room for the digits of a hash.
fn hex(id: u128) -> String {
    format!("{id:x}")
}
