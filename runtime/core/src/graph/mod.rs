//! The graph of every pipeline in the process, in Beam's primitives.
//!
//! Handles are `Copy`, so nodes live here, and leave when the statement that made them is retired.

mod composite;
pub(crate) mod lineage;

pub(crate) use composite::Composite;

use crate::batch::Elements;
use crate::display::or_fail;
use crate::edits::{Origin, Statements};
use crate::engine::operator::{ParDo, Sink, Source};
use crate::engine::ordered::Stateful;
use crate::engine::shuffle::Grouping;
use crate::engine::side_input::ViewFn;
use crate::{Error, Result};
use parking_lot::Mutex;
use petgraph::Direction;
use petgraph::stable_graph::{NodeIndex, StableDiGraph};
use petgraph::visit::{Dfs, EdgeRef, Reversed};
use std::collections::{BTreeMap, HashSet};
use std::panic::Location;
use std::sync::{Arc, LazyLock};
use xxhash_rust::xxh3::xxh3_128;

/// Never used twice, unlike the graph's own indexes. Later nodes have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u64);

#[derive(Clone)]
pub(crate) enum Transform {
    Read(crate::Pipeline, Arc<dyn Source>),
    Stream(crate::Pipeline, crate::streams::source::Stream),
    EventTime(crate::streams::event_time::EventTime),
    ParDo(Arc<dyn ParDo>),
    Stateful(Arc<dyn Stateful>),
    WindowInto(crate::Window),
    Combine(Arc<dyn Grouping>),
    Flatten,
    /// Gathers a side input.
    View(ViewFn),
    /// Passes on its last input once the views before it are ready, or with none, once it is complete.
    Gate,
    Write(Arc<dyn Sink>),
    /// A query. For each run it is replaced by the steps of its plan.
    Sql(Arc<crate::sql::Step>),
    /// A part of a query's plan that takes its inputs whole.
    Whole(Arc<dyn crate::sql::extension::Whole>),
    /// A cell's view of another cell's collection. Pointing it at a new version is how the steps
    /// downstream follow an edit.
    Link,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub id: NodeId,
    /// Equal for two nodes only if they do the same to the same input.
    pub step: u128,
    pub label: String,
    /// The outermost composite that it is a part of: a number for that, and its name.
    pub composite: Option<(u64, String)>,
    /// The same for the outermost of our own composites, whose parts the user never called.
    pub call: Option<(u64, String)>,
    pub location: &'static Location<'static>,
    pub origin: Origin,
    /// Its number among the steps of its statement.
    pub ordinal: u64,
    /// Empty; stands for the type of the output.
    pub element: Arc<dyn Elements>,
    pub transform: Transform,
}

#[derive(Default)]
pub(crate) struct Graph {
    /// An edge's weight is its place among the inputs of its target.
    nodes: StableDiGraph<Node, usize>,
    index: BTreeMap<NodeId, NodeIndex>,
    next_id: u64,
    composite: Option<(u64, String)>,
    call: Option<(u64, String)>,
    pub statements: Statements,
}

pub(crate) static GRAPH: LazyLock<Mutex<Graph>> = LazyLock::new(Mutex::default);

/// Adds a step to the graph. Fails the cell if it cannot work on its inputs.
#[track_caller]
#[inline(never)]
pub(crate) fn add(
    label: &str,
    inputs: &[NodeId],
    element: Box<dyn Elements>,
    transform: Transform,
) -> NodeId {
    let (location, mut graph) = (Location::caller(), GRAPH.lock());
    // A worker has not planned its queries yet, so it does not know their windows.
    let may_refuse = !crate::worker::is_replaying()
        && matches!(
            transform,
            Transform::Combine(_)
                | Transform::Flatten
                | Transform::Stateful(_)
                | Transform::Gate
                | Transform::EventTime(_)
        );
    let added = graph
        .add(label, location, inputs, element.into(), transform)
        .and_then(|id| {
            let shape = may_refuse
                .then(|| lineage::Ancestry::of(&graph, &[id]))
                .transpose()?;
            let shape = shape
                .and_then(|mut ancestry| ancestry.steps.pop())
                .map(|step| step.shape);
            shape
                .transpose()
                .map(|_| id)
                .inspect_err(|_| graph.remove(id))
        });
    drop(graph);
    or_fail(added)
}

/// Adds a step whose output has the type of its last input.
#[track_caller]
#[inline(never)]
pub(crate) fn add_same(label: &str, inputs: &[NodeId], transform: Transform) -> NodeId {
    let element = GRAPH
        .lock()
        .node(inputs[inputs.len() - 1])
        .map(|it| it.element.new_empty());
    add(label, inputs, or_fail(element), transform)
}

/// Finds a step in any process that has run its statement: the run, the statement, and the ordinal.
pub(crate) type Place = (u64, usize, u64);

impl Node {
    pub fn place(&self) -> Place {
        (self.origin.run, self.origin.statement, self.ordinal)
    }
}

impl Graph {
    pub fn add(
        &mut self,
        label: &str,
        location: &'static Location<'static>,
        inputs: &[NodeId],
        element: Arc<dyn Elements>,
        transform: Transform,
    ) -> Result<NodeId> {
        let inputs = inputs.iter().map(|&input| self.index_of(input));
        let inputs: Vec<NodeIndex> = inputs.collect::<Result<_>>()?;
        self.next_id += 1;
        let id = NodeId(self.next_id);
        let index = self.nodes.add_node(Node {
            id,
            // The same text can give another type, where that is inferred from a later statement.
            step: lineage::combine([
                self.statements.next_step(),
                xxh3_128(element.layout().type_name.as_bytes()),
            ]),
            ordinal: self.statements.steps_made as u64,
            composite: self.composite.clone(),
            call: self.call.clone(),
            label: label.to_owned(),
            location,
            origin: self.statements.current,
            element,
            transform,
        });
        for (place, input) in inputs.into_iter().enumerate() {
            self.nodes.add_edge(input, index, place);
        }
        self.index.insert(id, index);
        Ok(id)
    }

    fn index_of(&self, id: NodeId) -> Result<NodeIndex> {
        self.index.get(&id).copied().ok_or_else(|| {
            Error::Stale(
                "this collection was made by a cell that failed or has since run again; \
                 run the cell that stored it"
                    .into(),
            )
        })
    }

    pub fn node(&self, id: NodeId) -> Result<&Node> {
        Ok(&self.nodes[self.index_of(id)?])
    }

    fn remove(&mut self, id: NodeId) {
        self.index
            .remove(&id)
            .map(|index| self.nodes.remove_node(index));
    }

    /// Makes the steps that lead to `targets` new ones, so that nothing is cached for them or for any
    /// step after them.
    pub fn renew(&mut self, targets: &[NodeId]) {
        let targets: Vec<NodeId> = targets.iter().map(|&id| self.resolve(id)).collect();
        let ancestors = self.ancestors(targets.iter().copied()).into_iter();
        // A source that feeds other steps too gives what it gave before.
        let renewed =
            ancestors.filter(|it| targets.contains(&it.id) || !self.inputs(it.id).is_empty());
        for index in renewed.map(|node| self.index[&node.id]).collect::<Vec<_>>() {
            self.nodes[index].step = fastrand::u128(..);
        }
    }

    /// In the order in which they were made.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.index.values().map(|&index| &self.nodes[index])
    }

    /// The node's inputs in order, links included.
    pub fn inputs(&self, id: NodeId) -> Vec<NodeId> {
        let Ok(index) = self.index_of(id) else {
            return Vec::new();
        };
        let edges = self.nodes.edges_directed(index, Direction::Incoming);
        let mut edges: Vec<_> = edges.collect();
        edges.sort_by_key(|edge| *edge.weight());
        let source = edges.iter().map(|edge| self.nodes[edge.source()].id);
        source.collect()
    }

    /// The step behind any links.
    pub fn resolve(&self, mut id: NodeId) -> NodeId {
        while let Ok(Transform::Link) = self.node(id).map(|node| &node.transform) {
            id = self.inputs(id)[0];
        }
        id
    }

    pub fn pipeline(&self, mut id: NodeId) -> Result<crate::Pipeline> {
        loop {
            match &self.node(id)?.transform {
                Transform::Read(pipeline, _) | Transform::Stream(pipeline, _) => {
                    return Ok(*pipeline);
                }
                Transform::Sql(query) if let Some(pipeline) = query.pipeline => {
                    return Ok(pipeline);
                }
                _ => id = self.inputs(id).pop().expect("only sources have no input"),
            }
        }
    }

    /// Whether only its own statement can have a handle to it, as in the middle of a method chain.
    pub fn is_temporary(&self, id: NodeId) -> bool {
        let index = self.index[&id];
        let mut consumers = self.nodes.neighbors(index);
        let origin = self.nodes[index].origin;
        !self.statements.is_watched(id) && consumers.any(|next| self.nodes[next].origin == origin)
    }

    /// The nodes themselves and all that feeds them, links included.
    pub fn ancestors(&self, ids: impl IntoIterator<Item = NodeId>) -> Vec<&Node> {
        let upstream = Reversed(&self.nodes);
        let mut walk = Dfs::empty(upstream);
        walk.stack = ids.into_iter().flat_map(|id| self.index_of(id)).collect();
        let indexes = std::iter::from_fn(|| walk.next(upstream));
        indexes.map(|index| &self.nodes[index]).collect()
    }

    /// Points a link at `target`, unless that has another element type or would make a cycle.
    pub fn relink(&mut self, link: NodeId, target: NodeId) -> bool {
        let (Ok(from), Ok(to)) = (self.index_of(target), self.index_of(link)) else {
            return false;
        };
        if self.inputs(link) == [target] {
            return true;
        }
        if !self.nodes[from].element.same_type(&*self.nodes[to].element)
            || petgraph::algo::has_path_connecting(&self.nodes, to, from, None)
        {
            return false;
        }
        let mut old = self.nodes.edges_directed(to, Direction::Incoming);
        let old = old.next().expect("a link has one input").id();
        self.nodes.remove_edge(old);
        self.nodes.add_edge(from, to, 0);
        true
    }

    /// Removes every node that is neither wanted nor upstream of one that is. The caller drops
    /// them, outside the lock, since that runs users' code.
    pub fn retain(&mut self, wanted: impl Fn(&Node) -> bool) -> Vec<Node> {
        let roots = self.nodes().filter(|node| wanted(node)).map(|node| node.id);
        let kept: HashSet<NodeId> = self.ancestors(roots).iter().map(|node| node.id).collect();
        let gone = self.index.extract_if(.., |id, _| !kept.contains(id));
        gone.filter_map(|(_, index)| self.nodes.remove_node(index))
            .collect()
    }
}
