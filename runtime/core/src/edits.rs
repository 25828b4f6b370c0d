//! What a notebook tells the graph about the statements that build it.
//!
//! A plain program calls none of this: to the graph it is one statement that never goes stale.

use crate::graph::lineage::{Ancestry, Lineage, combine};
use crate::graph::{GRAPH, Graph, Node, NodeId, Transform};
use crate::{AnyCollection, Pipeline, cache, engine};
use std::collections::{HashMap, HashSet};
use std::panic::Location;

pub use crate::cache::refuse_spill;
pub use crate::engine::failure::describe_panic;
pub use crate::engine::interrupt::{check_interrupt, set_interrupted};
pub use crate::engine::job::settle;
pub use crate::streams::recording::shut_down;

/// A top-level statement in one run of a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub run: u64,
    pub statement: usize,
}

#[derive(Default)]
pub(crate) struct Statements {
    pub current: Origin,
    step_seed: u128,
    pipeline_seed: u128,
    pub steps_made: u128,
    pipelines_made: u128,
    /// The run that the running cell will replace.
    replacing: Option<u64>,
    /// The runs of later cells whose sinks the running one leaves to those.
    later: Vec<u64>,
    /// `None` in a plain program.
    live: Option<HashSet<u64>>,
    /// Whether statements are being run only to build the graph again.
    pub rebuilding: bool,
    stale: HashMap<Origin, String>,
    pub pipelines: Vec<(Origin, Pipeline)>,
    pub collection_names: Vec<(String, NodeId)>,
    pub pipeline_names: Vec<(String, Pipeline)>,
    pub watched: Vec<(Origin, String, NodeId)>,
    /// The collections whose data left the graph for a value, as they then were.
    pub results: HashSet<(Origin, NodeId, Lineage)>,
    /// Parts of type names, each with a hash of the code of the types that have it.
    pub source_code: Vec<(String, u128)>,
}

impl Statements {
    pub fn next_step(&mut self) -> u128 {
        self.steps_made += 1;
        combine([self.step_seed, self.steps_made])
    }

    pub fn next_pipeline(&mut self) -> u64 {
        self.pipelines_made += 1;
        combine([self.pipeline_seed, self.pipelines_made]) as u64
    }

    pub fn is_watched(&self, id: NodeId) -> bool {
        self.watched.iter().any(|watched| watched.2 == id)
    }

    /// Whether what `origin` made is part of the notebook as the running cell sees it.
    pub fn is_live(&self, origin: Origin) -> bool {
        let committed = |live: &HashSet<u64>| live.contains(&origin.run);
        origin.run == self.current.run
            || Some(origin.run) != self.replacing && self.live.as_ref().is_none_or(committed)
    }

    /// Whether a sink from `origin` is left to a later cell.
    pub fn is_later(&self, origin: Origin) -> bool {
        self.later.contains(&origin.run)
    }

    /// Every pipeline that a cell has made, once.
    pub fn live_pipelines(&self) -> Vec<Pipeline> {
        let mut pipelines: Vec<Pipeline> = Vec::new();
        for &(origin, pipeline) in &self.pipelines {
            if self.is_live(origin) && !pipelines.contains(&pipeline) {
                pipelines.push(pipeline);
            }
        }
        pipelines
    }

    pub fn is_notebook(&self) -> bool {
        self.live.is_some()
    }
}

impl Graph {
    /// Why a result from these nodes might differ from a fresh kernel's.
    pub fn staleness(&self, nodes: &[NodeId]) -> Option<String> {
        let stale = |origin| self.statements.stale.get(&origin);
        let ancestors = self.ancestors(nodes.iter().copied()).into_iter();
        // The statement that made a link may be stale for a reason that is not in its lineage.
        let mut steps = ancestors.filter(|node| !matches!(node.transform, Transform::Link));
        steps.find_map(|node| stale(node.origin)).cloned()
    }

    /// The same, for a result that the running statement asks for.
    pub fn staleness_here(&self, nodes: &[NodeId]) -> Option<String> {
        let own = self.statements.stale.get(&self.statements.current);
        own.cloned().or_else(|| self.staleness(nodes))
    }

    /// The variables and watched values that hold the step.
    pub fn names(&self, id: NodeId) -> Vec<&str> {
        let variables = self.statements.collection_names.iter();
        let watched = self.statements.watched.iter();
        let watched = watched.filter(|watched| self.statements.is_live(watched.0));
        let all = variables
            .map(|(name, held)| (name, held))
            .chain(watched.map(|(_, name, held)| (name, held)));
        all.filter(|(_, held)| self.resolve(**held) == id)
            .map(|(name, _)| name.as_str())
            .collect()
    }

    pub fn live_nodes(&self, pipeline: Pipeline) -> impl Iterator<Item = &Node> {
        self.nodes().filter(move |node| {
            self.statements.is_live(node.origin) && self.pipeline(node.id) == Ok(pipeline)
        })
    }
}

/// Starts a run of a cell. Until it is committed, the sinks of the run that it replaces are hidden,
/// and those of the `later` runs are not run.
pub fn begin(run: u64, replacing: Option<u64>, later: Vec<u64>, rebuilding: bool) {
    let statements = &mut GRAPH.lock().statements;
    statements.current = Origin {
        run,
        statement: usize::MAX,
    };
    statements.live.get_or_insert_default();
    statements.replacing = replacing;
    statements.later = later;
    statements.rebuilding = rebuilding;
}

/// Starts a statement of the run. Steps made under the same `step_seed` share cached results, and
/// pipelines made under the same `pipeline_seed` are the same pipeline.
pub fn enter(statement: usize, step_seed: u128, pipeline_seed: u128) {
    let statements = &mut GRAPH.lock().statements;
    statements.current.statement = statement;
    (statements.step_seed, statements.steps_made) = (step_seed, 0);
    (statements.pipeline_seed, statements.pipelines_made) = (pipeline_seed, 0);
}

/// A new handle to the collection, which [`relink`] can later point at another.
pub fn link(collection: AnyCollection) -> AnyCollection {
    let mut graph = GRAPH.lock();
    let Ok(element) = graph.node(collection.0).map(|node| node.element.clone()) else {
        return collection;
    };
    let inputs = [collection.0];
    let link = graph.add("", Location::caller(), &inputs, element, Transform::Link);
    link.map_or(collection, AnyCollection)
}

/// Makes all that was built on `link` follow `target`. Returns whether it could.
pub fn relink(link: AnyCollection, target: AnyCollection) -> bool {
    GRAPH.lock().relink(link.0, target.0)
}

/// Says which statements are stale, each with the message for its results.
pub fn set_stale(stale: HashMap<Origin, String>) {
    GRAPH.lock().statements.stale = stale;
}

/// The same, once a cell has ended, for whoever looks before the next one starts.
pub fn end_cell(stale: HashMap<Origin, String>) {
    let statements = &mut GRAPH.lock().statements;
    (statements.stale, statements.rebuilding) = (stale, false);
}

/// Says what code the types of unbounded sources have, so that a recording is of that code.
pub fn set_source_code(code: Vec<(String, u128)>) {
    GRAPH.lock().statements.source_code = code;
}

pub fn set_names(collections: Vec<(String, AnyCollection)>, pipelines: Vec<(String, Pipeline)>) {
    let statements = &mut GRAPH.lock().statements;
    statements.collection_names = collections.into_iter().map(|(n, c)| (n, c.0)).collect();
    statements.pipeline_names = pipelines;
}

/// Retires what all other runs made: nodes, sinks, cached data and background work.
pub fn retain_runs(live: HashSet<u64>) {
    let mut graph = GRAPH.lock();
    let retired = graph.retain(|node| live.contains(&node.origin.run));
    let statements = &mut graph.statements;
    statements.pipelines.retain(|it| live.contains(&it.0.run));
    statements.watched.retain(|it| live.contains(&it.0.run));
    statements.results.retain(|it| live.contains(&it.0.run));
    statements.live = Some(live);
    statements.replacing = None;
    statements.later.clear();
    let all: Vec<NodeId> = graph.nodes().map(|node| node.id).collect();
    let ancestry = Ancestry::of(&graph, &all).expect("the graph holds its own nodes");
    let pipelines = graph.statements.live_pipelines().into_iter();
    let sources = pipelines.flat_map(|pipeline| graph.live_sources(pipeline));
    let sources = sources.map(|source| source.identity).collect();
    drop(graph);
    drop(retired);
    crate::streams::recording::stop_unless(&sources);
    let lineages = ancestry.steps.iter().map(|step| step.lineage.steps);
    let lineages: HashSet<u128> = lineages.collect();
    engine::job::cancel_unless(&lineages);
    engine::figures::retain(&lineages);
    cache::retain(&lineages);
}

/// The statements that built steps at one place in their code several times.
pub fn looping() -> Vec<Origin> {
    let (graph, mut first) = (GRAPH.lock(), HashMap::new());
    let repeats = |node: &&Node| {
        let whole = node.composite.as_ref().map(|it| it.0).ok_or(node.id);
        *first.entry((node.origin, node.location)).or_insert(whole) != whole
    };
    let steps = graph.nodes().filter(|node| {
        matches!(
            node.transform,
            Transform::ParDo(_)
                | Transform::Combine(_)
                | Transform::Stateful(_)
                | Transform::Write(_)
        )
    });
    steps.filter(repeats).map(|node| node.origin).collect()
}

/// What the statements of one run did, by their positions.
pub struct Made {
    /// Those that took data out of a collection.
    pub collectors: Vec<usize>,
    /// Those that made what counts without a variable: a pipeline, a sink or a watch.
    pub lasting: Vec<usize>,
}

pub fn made_by(run: u64) -> Made {
    let graph = GRAPH.lock();
    let own = |origins: &mut dyn Iterator<Item = Origin>| -> Vec<usize> {
        let own = origins.filter(|origin| origin.run == run && origin.statement != usize::MAX);
        own.map(|origin| origin.statement).collect()
    };
    let Statements {
        pipelines,
        watched,
        results,
        ..
    } = &graph.statements;
    let sinks = graph
        .nodes()
        .filter(|node| matches!(node.transform, Transform::Write(_)));
    let lasting = (pipelines.iter().map(|it| it.0)).chain(watched.iter().map(|it| it.0));
    Made {
        collectors: own(&mut results.iter().map(|it| it.0)),
        lasting: own(&mut lasting.chain(sinks.map(|node| node.origin))),
    }
}

/// Each statement that took data out of a collection, and whether it would now get other data.
pub fn results() -> Vec<(Origin, bool)> {
    let graph = GRAPH.lock();
    let results = graph.statements.results.iter().copied();
    let results: Vec<_> = results.filter(|it| graph.node(it.1).is_ok()).collect();
    let nodes: Vec<NodeId> = results.iter().map(|result| result.1).collect();
    let mut ancestry = Ancestry::of(&graph, &nodes).expect("retired nodes were left out");
    drop(graph);
    // A file that has gone changes the lineage, like one that was written to.
    let _ = ancestry.open(1);
    let now = ancestry.targets.iter().map(|&i| ancestry.steps[i].lineage);
    let pairs = results.iter().zip(now);
    pairs.map(|(then, now)| (then.0, then.2 != now)).collect()
}
