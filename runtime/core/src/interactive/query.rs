//! Asks for collections' data: the builder behind `show!`, `collect!`, `to_vec` and `run`.

use super::live::LiveTables;
use super::tabulate::{describe, to_columns, to_table};
use crate::Runner;
use crate::batch::Elements;
use crate::cache::Cached;
use crate::columns::Columns;
use crate::display::{self, Output, ProgressLine, Render, Table};
use crate::engine::job::{Answer, Job, Request, check_interrupt};
use crate::engine::plan::Need;
use crate::graph::lineage::Ancestry;
use crate::graph::{GRAPH, Node, NodeId, Transform};
use crate::inspect::saved::Shown;
use crate::portable::launch::launch;
use crate::streams::timeline::Wish;
use crate::windows::shape::Shape;
use crate::{AnyCollection, Collections, Error, IntoDuration, Metrics, PCollection, Result};
use std::borrow::Borrow;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// Shows collections as tables, running only the steps that are not cached. A failure fails the
/// cell. After the collections come options, each a method of [`Query`].
///
/// ```
/// # use beamcell::prelude::*;
/// let squares = Pipeline::new().create(1..100).map(|x| x * x);
/// show!(squares, n = 3);
/// ```
#[macro_export]
macro_rules! show {
    ($($arguments:tt)+) => {
        $crate::query!($crate::Query::default(); $($arguments)+).show_or_fail()
    };
}

/// Turns the arguments of `show!` and `collect!` into calls on a [`Query`].
#[doc(hidden)]
#[macro_export]
macro_rules! query {
    ($query:expr;) => { $query };
    ($query:expr; $option:ident = $value:expr $(, $($rest:tt)*)?) => {
        $crate::query!($query.$option($value); $($($rest)*)?)
    };
    ($query:expr; $collection:expr $(, $($rest:tt)*)?) => {
        $crate::query!($query.and(stringify!($collection), &$collection); $($($rest)*)?)
    };
}

/// Collections to look at, and how. [`PCollection::query`] starts one.
#[derive(Default)]
#[must_use]
pub struct Query {
    targets: Vec<(String, AnyCollection)>,
    n: Option<usize>,
    force_compute: bool,
    include_window_info: bool,
    include_incomplete: bool,
    visualize_data: bool,
    duration: Option<Duration>,
    /// Whether to read streams from their sources, as sinks do.
    is_live: bool,
    runner: Runner,
}

impl Query {
    pub(crate) fn of_nodes(nodes: &[NodeId]) -> Query {
        let add = |query: Query, &node| query.and("", &AnyCollection(node));
        nodes.iter().fold(Query::default(), add)
    }

    /// Adds collections to compute in the same run. `name` is their title if it is a variable.
    pub fn and(mut self, name: &str, collections: &dyn Collections) -> Query {
        let is_variable = !name.is_empty() && !name.contains(['(', '{', '|']);
        let first = self.targets.len();
        collections.list(name, &mut self.targets);
        let graph = GRAPH.lock();
        for (title, collection) in self.targets.iter_mut().skip(first).filter(|_| !is_variable) {
            let id = graph.resolve(collection.0);
            let label = graph.node(id).map_or("", Node::folded_label);
            *title = graph.names(id).first().map_or(label, |name| name).into();
        }
        drop(graph);
        self
    }

    /// Takes only the first `rows`, and stops the run as soon as it has them where that is safe:
    /// that is, after the last grouping, or on a stream.
    pub fn n(mut self, rows: usize) -> Query {
        self.n = Some(rows);
        self
    }

    /// Reads only the first so much of a recording, in the time in which it was recorded.
    pub fn duration(mut self, duration: impl IntoDuration) -> Query {
        self.duration = Some(display::or_fail(duration.into_duration()));
        self
    }

    /// Has `collect!` keep the rows of windows that were still open when the stream was cut.
    pub fn include_incomplete(mut self, include: bool) -> Query {
        self.include_incomplete = include;
        self
    }

    /// Adds the columns `event_time`, `window_start`, `window_end`, `pane_timing` and `pane_index`.
    /// Where the element has a field of one of those names, the added column gets a `_` after it.
    pub fn include_window_info(mut self, include: bool) -> Query {
        self.include_window_info = include;
        self
    }

    /// Shows an overview of each column too, and in JupyterLab an explorer. It is of the whole
    /// collection, except that `n` still ends a recorded stream, and limits `collect!`.
    pub fn visualize_data(mut self, visualize: bool) -> Query {
        self.visualize_data = visualize;
        self
    }

    /// Runs every step after the sources again, whatever is cached. What was computed from the old
    /// results goes too.
    pub fn force_compute(mut self, force: bool) -> Query {
        self.force_compute = force;
        self
    }

    /// Computes on a runner, from the sources on. Nothing comes from the cache or goes there, and rows
    /// come in no order.
    pub fn runner(mut self, runner: impl Borrow<Runner>) -> Query {
        self.runner = runner.borrow().clone();
        self
    }

    fn run_on_runner(&self, need: Need) -> Result<Vec<Answer>> {
        self.refuse_stale()?;
        let rows = match need {
            Need::Preview(rows) | Need::First(rows) => rows,
            _ => usize::MAX,
        };
        let mut ancestry = Ancestry::of(&GRAPH.lock(), &self.nodes())?;
        ancestry.open(1)?;
        let results = launch(&self.nodes(), &self.runner, Some(rows))?.results()?;
        let answer = |(result, &target): (Cached, &usize)| Answer {
            result: Cached {
                columns: crate::sql::columns_of_rows(&ancestry.steps, target),
                ..result
            },
            lineage: ancestry.steps[target].lineage,
            from_cache: false,
        };
        Ok(results
            .into_iter()
            .zip(&ancestry.targets)
            .map(answer)
            .collect())
    }

    fn nodes(&self) -> Vec<NodeId> {
        self.targets.iter().map(|target| target.1.0).collect()
    }

    pub(crate) fn title(&self) -> String {
        let titles: Vec<&str> = self.targets.iter().map(|target| &*target.0).collect();
        display::shorten(&titles.join(", "), 100).into()
    }

    pub(crate) fn refuse_stale(&self) -> Result<()> {
        let stale = GRAPH.lock().staleness_here(&self.nodes());
        stale.map_or(Ok(()), |why| Err(Error::Stale(why)))
    }

    pub(crate) fn start(&self, need: Need) -> Result<Arc<Job>> {
        if crate::worker::is_replaying() {
            let why = "a statement that builds steps also takes data out of a collection, and each \
                       worker would do that again; do it in a `let` of its own";
            display::frontend().fail(Error::Invalid(why.into()));
        }
        let mut graph = GRAPH.lock();
        if self.force_compute {
            graph.renew(&self.nodes());
        }
        let ancestry = Ancestry::of(&graph, &self.nodes())?;
        let request = Request {
            streams: Wish::new(&graph, &ancestry, self.is_live, self.duration)?,
            ancestry,
            need,
            // A program retires nothing, so it caches only what it asks to.
            keep: graph.statements.is_notebook() || need == Need::Cache,
        };
        drop(graph);
        Ok(Job::start(request))
    }

    pub(crate) fn run(&self, need: Need) -> Result<Vec<Answer>> {
        self.watch(need, |_| false)
    }

    /// `show` is called now and then, and before an interrupt ends the run. It says whether it shows
    /// how far the run has come.
    fn watch(&self, need: Need, mut show: impl FnMut(&Job) -> bool) -> Result<Vec<Answer>> {
        if !self.runner.is_embedded() && !GRAPH.lock().statements.rebuilding {
            return self.run_on_runner(need);
        }
        let job = self.start(need)?;
        let mut line = Some(ProgressLine::new(&self.title(), Duration::from_millis(600)));
        let outcome = job.wait(|| match show(&job) {
            true => line = None,
            false => line.iter_mut().for_each(|it| it.update(|| job.progress())),
        });
        if outcome.is_err() {
            show(&job);
        }
        job.cancel();
        outcome.map(|()| job.take_answers())
    }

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

    /// The one collection's named columns, from which `collect!` makes a data frame.
    #[doc(hidden)]
    pub fn columns(self) -> Result<Columns> {
        let (result, wanted) = self.take_data()?;
        to_columns(&result, wanted, self.include_window_info)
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
    fn overview(&self, target: &(String, AnyCollection), answer: &Answer) -> Result<Output> {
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
}

/// A result must not leave the graph without a word of what was dropped.
fn warn(answers: &[Answer]) -> Metrics {
    let metrics = Metrics::of(answers.iter().map(|answer| &answer.result.tallies));
    metrics
        .warning()
        .inspect(|warning| display::frontend().warn(warning));
    metrics
}

impl<T> Render for PCollection<T> {
    fn render(&self, name: &str) -> Result<Output> {
        render(self.erased(), name)
    }
}

fn render(collection: AnyCollection, name: &str) -> Result<Output> {
    Ok(Query::default().and(name, &collection).tables()?.remove(0))
}
