//! What a cell's output carries for a front end that can make it interactive: what it shows, and how to
//! ask for more.

use super::page::{self, Wanted};
use super::selection::Narrowing;
use super::{PROCESS, hex, overview, picture};
use crate::display::{Output, Table};
use crate::engine::job::Answer;
use crate::interactive::tabulate::remarks;
use crate::{Error, Result};
use serde_json::{Value, json};
use std::time::Duration;

/// Rows are left out once the cells hold about this much.
const MAX_BYTES: usize = 200_000;

pub(crate) struct Shown<'a> {
    pub title: &'a str,
    pub answer: &'a Answer,
    pub stale: Option<String>,
    pub window_info: bool,
    pub duration: Option<Duration>,
}

impl Shown<'_> {
    fn view(&self, form: &str, content: Value) -> String {
        let view = json!({
            "form": form,
            "title": self.title,
            "subject": {
                "process": *PROCESS,
                "step": hex(self.answer.lineage.steps),
                "input": hex(self.answer.lineage.files),
                "windowInfo": self.window_info,
                "duration": self.duration,
            },
            "stale": self.stale,
            "remarks": remarks(&self.answer.result),
            "content": content,
        });
        view.to_string()
    }

    /// Of the first or the last rows.
    pub fn table(&self, rows: usize, is_latest: bool) -> Result<String> {
        let mut wanted = Wanted {
            offset: (!is_latest).then_some(0),
            limit: rows,
        };
        loop {
            let chars = |_| Table::MAX_CELL_CHARS;
            let page = page::plain(&self.answer.result, self.window_info, &wanted, &chars)?;
            let view = self.view("page", page);
            if view.len() <= MAX_BYTES || wanted.limit <= 1 {
                return Ok(view);
            }
            wanted.limit /= 2;
        }
    }

    /// If there can be none, as for want of memory, the output says why, and the table still stands.
    pub fn overview(&self) -> Result<Output> {
        let result = &self.answer.result;
        let overview = match overview::of(result, self.window_info, &Narrowing::default()) {
            Err(Error::Invalid(why)) => {
                return Ok(Output {
                    text: format!("{}: no overview, since {why}", self.title),
                    ..Output::default()
                });
            }
            overview => overview?,
        };
        let notes = (self.stale.iter().map(|why| format!("STALE: {why}"))).chain(remarks(result));
        Ok(Output {
            view: Some(self.view("overview", json!(overview))),
            ..picture::draw(self.title, &notes.collect::<Vec<_>>(), &overview)
        })
    }
}
