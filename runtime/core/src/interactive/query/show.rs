//! Results that are only looked at: tables and overviews.

use super::Query;
use crate::display::{self, Output, Render, Table};
use crate::engine::interrupt::check_interrupt;
use crate::engine::job::Answer;
use crate::engine::plan::Need;
use crate::graph::lineage::Ancestry;
use crate::graph::{GRAPH, Transform};
use crate::inspect::saved::Shown;
use crate::interactive::live::LiveTables;
use crate::interactive::tabulate::to_table;
use crate::windows::shape::Shape;
use crate::{AnyCollection, Error, PCollection, Result};

impl Query {
    /// Shows a table for each collection. A stale one is shown, and marked.
    pub fn show(self) -> Result<()> {
        if !GRAPH.lock().statements.rebuilding && display::frontend().shows_data() {
            for table in self.tables()? {
                display::frontend().display(table);
            }
        }
        Ok(())
    }

    #[doc(hidden)]
    pub fn show_or_fail(self) {
        display::or_fail(self.show());
    }

    /// The table of each collection, and then any overviews. A stream's table may have been shown
    /// already, as it grew, and is then empty.
    #[doc(hidden)]
    pub fn tables(&self) -> Result<Vec<Output>> {
        if !display::frontend().shows_consumed() && self.consumes()? {
            let why = "it would consume messages, which no sink would then get";
            display::frontend().warn(&format!("{} is not shown: {why}", self.title()));
            return Ok(self.targets.iter().map(|_| Output::default()).collect());
        }
        let rows = self
            .n
            .map_or(Table::default_rows(), |n| n.min(Table::MAX_ROWS));
        let mut shapes = self.targets.iter().filter_map(|it| self.shape(it.1));
        let need = match self.n {
            None if self.visualize_data => Need::Follow(rows),
            Some(_) if self.visualize_data && !shapes.any(|it| it.is_recorded) => Need::All,
            None => Need::Preview(rows),
            Some(_) => Need::First(rows),
        };
        let stale = |target: &(String, AnyCollection)| GRAPH.lock().staleness_here(&[target.1.0]);
        let render = |answers: &[Answer], is_interactive: bool| -> Result<Vec<Output>> {
            let table = |(target, answer): (&(String, AnyCollection), &Answer)| {
                let table = Table {
                    title: target.0.clone(),
                    cached: answer.from_cache,
                    stale: stale(target),
                    ..to_table(
                        &answer.result,
                        rows,
                        self.n.is_none(),
                        self.include_window_info,
                    )?
                };
                let view =
                    is_interactive.then(|| self.shown(target, answer).table(rows, table.is_latest));
                Ok(Output {
                    view: view.transpose()?,
                    ..table.render()
                })
            };
            self.targets.iter().zip(answers).map(table).collect()
        };
        let mut live = LiveTables::new();
        let answers = self.watch(need, |job| {
            let is_over = check_interrupt().is_err();
            let status = if is_over { "interrupted" } else { "running" };
            if display::frontend().can_update()
                && (live.is_due() || is_over)
                && let Some(answers) = job.answers_so_far(status)
                && let Ok(tables) = render(&answers, false)
            {
                live.update(tables);
            }
            live.is_visible()
        });
        if answers
            .as_ref()
            .is_err_and(|error| *error != Error::Interrupted)
        {
            live.fail();
        }
        let answers = answers.map_err(|error| {
            // Old steps may fail on new input, and then the failure is not the thing to mend.
            match (self.targets.iter().find_map(stale), &error) {
                (Some(why), Error::Step(_) | Error::Io(_)) => {
                    Error::Stale(format!("{why}\nAs it stands, it fails: {error}"))
                }
                _ => error,
            }
        })?;
        let is_notebook = GRAPH.lock().statements.is_notebook();
        let mut outputs = render(&answers, is_notebook && self.runner.is_embedded())?;
        if live.is_visible() {
            live.update(outputs.iter_mut().map(std::mem::take).collect());
        }
        for (target, answer) in self.targets.iter().zip(&answers) {
            if self.visualize_data {
                outputs.push(self.overview(target, answer)?);
            }
        }
        Ok(outputs)
    }

    fn shape(&self, collection: AnyCollection) -> Option<Shape> {
        let mut ancestry = Ancestry::of(&GRAPH.lock(), &[collection.0]).ok()?;
        ancestry.steps.pop()?.shape.ok()
    }

    fn shown<'a>(&self, target: &'a (String, AnyCollection), answer: &'a Answer) -> Shown<'a> {
        Shown {
            title: &target.0,
            answer,
            stale: GRAPH.lock().staleness_here(&[target.1.0]),
            window_info: self.include_window_info,
            duration: self.duration,
        }
    }

    /// That of windowed data has the windows, for a time line.
    pub(super) fn overview(
        &self,
        target: &(String, AnyCollection),
        answer: &Answer,
    ) -> Result<Output> {
        let mut shown = self.shown(target, answer);
        let shape = self.shape(target.1);
        shown.window_info |= shape.is_some_and(|it| it.is_stream || !it.window.is_global());
        shown.overview()
    }

    /// Whether recording its streams would take messages from their source.
    fn consumes(&self) -> Result<bool> {
        let graph = GRAPH.lock();
        let ancestry = Ancestry::of(&graph, &self.nodes())?;
        let mut steps = ancestry.steps.iter();
        Ok(steps.any(|step| match &step.node.transform {
            Transform::Stream(pipeline, _) => {
                (graph.live_sources(*pipeline).iter()).any(|source| source.info.consumes)
            }
            _ => false,
        }))
    }
}

impl<T> Render for PCollection<T> {
    fn render(&self, name: &str) -> Result<Output> {
        render(self.erased(), name)
    }
}

fn render(collection: AnyCollection, name: &str) -> Result<Output> {
    Ok(Query::default().and(name, &collection).tables()?.remove(0))
}
