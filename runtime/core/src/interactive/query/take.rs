//! Results that leave the graph: elements, columns, figures, and what sinks write.

use super::Query;
use crate::batch::Elements;
use crate::cache::Cached;
use crate::columns::Columns;
use crate::display;
use crate::engine::interrupt::check_interrupt;
use crate::engine::job::Answer;
use crate::engine::plan::Need;
use crate::graph::GRAPH;
use crate::interactive::tabulate::{describe, to_parts};
use crate::{Error, Metrics, Result};
use std::ops::Range;

impl Query {
    pub(crate) fn run_sinks(mut self, is_live: bool) -> Result<Metrics> {
        self.is_live = is_live;
        let answers = self.run(Need::Preview(0));
        // A program may end next. A notebook's sources finish in the background.
        if is_live && !GRAPH.lock().statements.is_notebook() {
            crate::streams::recording::wait_for_live_runs();
        }
        let answers = answers?;
        let cut = answers.iter().filter(|answer| answer.result.cut_short);
        if let Some(stream) = cut.filter_map(|it| it.result.stream.as_ref()).next() {
            let status = describe(stream);
            let text = format!("{status}; windows that were still open are not written");
            // A live run is meant to go on for as long as its streams do.
            if is_live {
                return Err(Error::Io(text));
            }
            display::frontend().warn(&text);
        }
        Ok(warn(&answers))
    }

    pub(crate) fn metrics(self) -> Result<Metrics> {
        Ok(Metrics::of([&self.take(Need::Preview(0))?.result.tallies]))
    }

    /// Gives the result, and the positions of the rows to take.
    fn take_data(&self) -> Result<(Cached, Range<usize>)> {
        let answer = self.take(self.n.map_or(Need::All, Need::First))?;
        warn(std::slice::from_ref(&answer));
        if self.visualize_data && !GRAPH.lock().statements.rebuilding {
            display::frontend().display(self.overview(&self.targets[0], &answer)?);
        }
        let result = answer.result;
        let mut len = result.data.len().min(self.n.unwrap_or(usize::MAX));
        if let Some(stream) = &result.stream {
            let mut text = format!("{}: {}", self.title(), describe(stream));
            let complete = len.min(stream.complete_rows.try_into().unwrap_or(usize::MAX));
            let incomplete = display::counted((len - complete) as u64, "row");
            if complete < len && self.include_incomplete {
                text += &format!("; included at the end: {incomplete} of windows cut short");
            } else if complete < len {
                text += &format!(
                    "; left out: {incomplete} of windows cut short, which `include_incomplete` keeps"
                );
                len = complete;
            }
            display::frontend().warn(&text);
        }
        Ok((result, 0..len))
    }

    /// Runs for a result that leaves the graph, and notes what that result rests on.
    fn take(&self, need: Need) -> Result<Answer> {
        let [(_, collection)] = self.targets[..] else {
            return Err(Error::Invalid("collect one collection at a time".into()));
        };
        self.refuse_stale()?;
        let answer = self.run(need)?.remove(0);
        let statements = &mut GRAPH.lock().statements;
        if statements.is_notebook() {
            let result = (statements.current, collection.0, answer.lineage);
            statements.results.insert(result);
        }
        Ok(answer)
    }

    pub(crate) fn elements(self) -> Result<Box<dyn Elements>> {
        let (Cached { data, .. }, wanted) = self.take_data()?;
        let mut elements = data.element().new_empty();
        data.for_each(wanted, |batch, rows| {
            elements.extend_cloned(&*batch.elements, rows);
            check_interrupt()
        })?;
        Ok(elements)
    }

    /// The one collection's named columns, in one or more parts, from which `collect!` makes a data frame.
    #[doc(hidden)]
    pub fn columns(self) -> Result<Vec<Columns>> {
        let (result, wanted) = self.take_data()?;
        to_parts(&result, wanted.end, self.include_window_info, |_, it| {
            Ok(it)
        })
    }
}

/// A result must not leave the graph without a word of what was dropped.
fn warn(answers: &[Answer]) -> Metrics {
    let metrics = Metrics::of(answers.iter().map(|answer| &answer.result.tallies));
    metrics
        .warning()
        .inspect(|warning| display::frontend().warn(warning));
    metrics
}
