//! A pipeline: where sources start, and what runs the sinks.

use crate::batch::{Batch, Elements, elements_of};
use crate::cache::Stored;
use crate::graph::{self, GRAPH, NodeId, Transform};
use crate::portable::launch::launch;
use crate::{Element, Error, Job, Metrics, PCollection, Query, Result, Runner};
use std::borrow::Borrow;
use std::sync::Arc;

/// A handle to a graph of collections.
///
/// Its methods are the sources, which give [`PCollection`]s, and [`run`](Self::run), which runs the
/// sinks. The handle is `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Pipeline(u64);

impl Pipeline {
    /// An empty pipeline. When its cell runs again, it is the same pipeline.
    #[expect(clippy::new_without_default, reason = "each call makes another")]
    pub fn new() -> Pipeline {
        let statements = &mut GRAPH.lock().statements;
        let pipeline = Pipeline(statements.next_pipeline());
        statements.pipelines.push((statements.current, pipeline));
        pipeline
    }

    /// A number that no other pipeline in the process has.
    #[doc(hidden)]
    pub fn id(self) -> u64 {
        self.0
    }

    /// A collection of the given elements, in their order. They are held in memory.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// assert_eq!(Pipeline::new().create(1..=3).to_vec()?, [1, 2, 3]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn create<T>(self, elements: impl IntoIterator<Item = T>) -> PCollection<T>
    where
        T: Element,
    {
        let mut erased = elements_of::<T>();
        erased.swap(&mut Vec::from_iter(elements));
        PCollection::new(self.create_erased(erased))
    }

    #[track_caller]
    #[inline(never)]
    fn create_erased(self, elements: Box<dyn Elements>) -> NodeId {
        let element = elements.new_empty();
        let source = Arc::new(Stored::from_batch(Batch::new(elements)));
        graph::add("create", &[], element, Transform::Read(self, source))
    }

    /// Runs every sink of the pipeline, and waits. If a step fails, no sink writes anything.
    ///
    /// Streams are read from their sources, never from a recording, until they finish or the run is
    /// interrupted. Their sinks write each window as it closes, and a message is acknowledged once
    /// they have all that it fed.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let prefix = folder.path().join("numbers");
    /// let p = Pipeline::new();
    /// p.create(1..=3).map(|x| x.to_string()).write_text(&prefix);
    /// p.run()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(self) -> Result<Metrics> {
        self.run_on(crate::options::read(|it| it.runner.clone()))
    }

    /// Like [`run`](Self::run), on a runner. An interrupt cancels the job.
    pub fn run_on(self, runner: impl Borrow<Runner>) -> Result<Metrics> {
        self.run_sinks(true, runner.borrow())
    }

    /// Starts the pipeline's sinks as a job on a runner, and does not wait.
    pub fn submit(self, runner: impl Borrow<Runner>) -> Result<Job> {
        if runner.borrow().is_embedded() || GRAPH.lock().statements.rebuilding {
            let why = "only a runner has jobs, and only a cell that is run submits one; see `run`";
            return Err(Error::Invalid(why.into()));
        }
        Ok(launch(&self.sinks()?, runner.borrow(), None)?.job)
    }

    /// Like [`run`](Self::run), but sends the pipeline's recording to the sinks, all or nothing, on the
    /// embedded engine.
    pub fn run_recorded(self) -> Result<Metrics> {
        self.run_sinks(false, &Runner::embedded())
    }

    fn run_sinks(self, is_live: bool, runner: &Runner) -> Result<Metrics> {
        if GRAPH.lock().statements.rebuilding {
            return Ok(Metrics::default());
        }
        match runner.is_embedded() {
            true => Query::of_nodes(&self.sinks()?).run_sinks(is_live),
            false => launch(&self.sinks()?, runner, None)?.finish(),
        }
    }

    fn sinks(self) -> Result<Vec<NodeId>> {
        let graph = GRAPH.lock();
        let nodes = graph.live_nodes(self);
        let nodes = nodes.filter(|node| !graph.statements.is_later(node.origin));
        let sinks = nodes.filter(|node| matches!(node.transform, Transform::Write(_)));
        let sinks: Vec<NodeId> = sinks.map(|node| node.id).collect();
        let stale = graph.staleness_here(&sinks);
        drop(graph);
        if let Some(why) = stale {
            return Err(Error::Stale(why));
        }
        if sinks.is_empty() {
            return Err(Error::Invalid(
                "the pipeline has no sink to run: add one, such as `lines.write_text(\"out/name\")`, \
                 or look at a collection with `show!`"
                    .into(),
            ));
        }
        Ok(sinks)
    }

    /// Draws the pipeline: each step with its variable, element type, row count and state.
    pub fn show_graph(self) {
        crate::display::show(crate::display::Render::render(&self, ""));
    }
}
