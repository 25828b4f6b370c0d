//! Asks for collections' data: the builder behind `show!`, `collect!`, `to_vec` and `run`.

mod show;
mod take;

use crate::cache::Cached;
use crate::display::{self, ProgressLine};
use crate::engine::job::{Answer, Job, Request};
use crate::engine::plan::Need;
use crate::graph::lineage::Ancestry;
use crate::graph::{GRAPH, Node, NodeId};
use crate::portable::launch::launch;
use crate::streams::timeline::Wish;
use crate::{AnyCollection, Collections, Error, IntoDuration, Result, Runner};
use std::borrow::Borrow;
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

/// Collections to look at, and how. [`PCollection::query`](crate::PCollection::query) starts one.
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
}
