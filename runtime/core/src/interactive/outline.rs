//! What is known of a pipeline and its steps, without running anything.

use crate::display::{counted, short_type_name};
use crate::graph::lineage::{Ancestor, Ancestry};
use crate::graph::{GRAPH, NodeId, Transform};
use crate::metrics::Tallies;
use crate::{Pipeline, cache, engine};
use std::collections::BTreeSet;
use std::fmt;

/// A pipeline and its steps, from [`ib::pipelines`](crate::ib::pipelines).
pub struct PipelineInfo {
    /// The pipeline that is described.
    pub pipeline: Pipeline,
    /// The variable that holds it. An anonymous pipeline has none.
    pub name: Option<String>,
    /// In topological order.
    pub steps: Vec<StepInfo>,
}

/// One step of a pipeline. A composite counts as one.
#[derive(Clone, Debug)]
pub struct StepInfo {
    /// The variables and watched values that hold its output.
    pub names: Vec<String>,
    /// Its transform, or the name that it was [given](crate::PCollection::named).
    pub label: String,
    /// `None` for a sink.
    pub element_type: Option<String>,
    /// Positions among the pipeline's steps.
    pub inputs: Vec<usize>,
    /// Known once the step has run on the present input.
    pub rows: Option<u64>,
    /// Where its output is.
    pub state: State,
    /// What it said of its last run, such as which device that was on.
    pub notes: Vec<String>,
}

/// Where a step's output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nowhere: it is computed when it is needed.
    NotCached,
    /// A run is computing it.
    Running,
    /// Cached in memory.
    Cached,
    /// Cached, at least partly on disk.
    Spilled,
    /// It rests on a cell that has to run again.
    Stale,
}

/// A pipeline with every part of its composites.
pub(crate) struct Unfolded {
    pub name: Option<String>,
    pub ancestry: Ancestry,
    /// One for each of the ancestry's.
    pub steps: Vec<StepInfo>,
}

impl Unfolded {
    /// `looks_at` says of each source whether to find the state of its files.
    pub fn of(pipeline: Pipeline, looks_at: &dyn Fn(&Ancestor) -> bool) -> Unfolded {
        let graph = GRAPH.lock();
        let nodes: Vec<NodeId> = graph.live_nodes(pipeline).map(|node| node.id).collect();
        let mut ancestry = Ancestry::of(&graph, &nodes).expect("the graph holds its own nodes");
        let mut names = graph.statements.pipeline_names.iter();
        let name = names
            .find(|named| named.1 == pipeline)
            .map(|named| named.0.clone());
        let describe = |step: &Ancestor| StepInfo {
            names: graph
                .names(step.node.id)
                .into_iter()
                .map(String::from)
                .collect(),
            label: step.node.folded_label().into(),
            element_type: (!matches!(step.node.transform, Transform::Write(_)))
                .then(|| short_type_name(step.node.element.layout().type_name)),
            inputs: step.inputs.clone(),
            rows: None,
            notes: Vec::new(),
            state: match graph.staleness(&[step.node.id]) {
                Some(_) => State::Stale,
                None => State::NotCached,
            },
        };
        let mut steps: Vec<StepInfo> = ancestry.steps.iter().map(describe).collect();
        drop(graph);

        // A missing file leaves the steps after it not cached.
        let _ = ancestry.open_only(1, looks_at);
        // A step that is not cached has its notes in the results that came of it.
        let mut tallies = Tallies::new();
        for (info, step) in steps.iter_mut().zip(&ancestry.steps).rev() {
            let frames = cache::peek(crate::sql::frames_of(step.lineage));
            let cached = frames.or_else(|| cache::peek(step.lineage));
            info.rows = cached.as_ref().map(|cached| cached.rows);
            tallies.extend(cached.iter().flat_map(|cached| cached.tallies.clone()));
            info.notes = notes(step, &ancestry, &tallies);
            info.state = match cached.filter(|cached| cached.is_whole()) {
                _ if info.state == State::Stale => State::Stale,
                Some(cached) if cached.data.is_on_disk() => State::Spilled,
                Some(_) => State::Cached,
                None if engine::job::is_running(step.lineage) => State::Running,
                None => State::NotCached,
            };
        }
        Unfolded {
            name,
            ancestry,
            steps,
        }
    }
}

impl PipelineInfo {
    pub(crate) fn of(pipeline: Pipeline) -> PipelineInfo {
        let Unfolded {
            name,
            ancestry,
            steps,
        } = Unfolded::of(pipeline, &|_| true);
        let composite = |step: &Ancestor| step.node.composite.as_ref().map(|it| it.0);
        let steps = fold(
            steps,
            &ancestry.steps.iter().map(composite).collect::<Vec<_>>(),
        );
        PipelineInfo {
            pipeline,
            name,
            steps,
        }
    }
}

/// The step's own notes, and those of the other parts of its composite.
fn notes(step: &Ancestor, ancestry: &Ancestry, tallies: &Tallies) -> Vec<String> {
    let is_part = |other: &&Ancestor| match step.node.composite {
        Some(_) => other.node.composite == step.node.composite,
        None => other.node.id == step.node.id,
    };
    let parts = ancestry.steps.iter().filter(is_part);
    let tallies = parts.filter_map(|part| tallies.get(&part.lineage.steps));
    let notes: BTreeSet<&String> = tallies.flat_map(|tally| &tally.notes).collect();
    notes.into_iter().cloned().collect()
}

/// Leaves out the parts of each composite that feed only its other parts.
fn fold(mut steps: Vec<StepInfo>, composites: &[Option<u64>]) -> Vec<StepInfo> {
    let mut is_inner = vec![None; steps.len()];
    for (index, step) in steps.iter().enumerate() {
        for &input in &step.inputs {
            let is_within = composites[input].is_some() && composites[input] == composites[index];
            *is_inner[input].get_or_insert(steps[input].names.is_empty()) &= is_within;
        }
    }
    // For each step, the positions that stand for it among those that are left.
    let (mut stand_ins, mut folded): (Vec<Vec<usize>>, _) = (Vec::new(), Vec::new());
    for (mut step, is_inner) in steps.drain(..).zip(is_inner) {
        step.inputs = step
            .inputs
            .iter()
            .flat_map(|&input| stand_ins[input].clone())
            .collect();
        step.inputs.sort_unstable();
        step.inputs.dedup();
        if is_inner == Some(true) {
            stand_ins.push(step.inputs);
        } else {
            stand_ins.push(vec![folded.len()]);
            folded.push(step);
        }
    }
    folded
}

impl StepInfo {
    /// The row count and the state, such as `12 rows, cached`. Empty if there is nothing to say.
    pub(crate) fn status(&self) -> String {
        let state = match self.state {
            State::NotCached => None,
            State::Running => Some("running"),
            State::Cached => Some("cached"),
            State::Spilled => Some("cached on disk"),
            State::Stale => Some("stale"),
        };
        let rows = self.rows.map(|rows| counted(rows, "row"));
        let parts: Vec<&str> = rows.as_deref().into_iter().chain(state).collect();
        parts.join(", ")
    }
}

impl fmt::Display for PipelineInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or("anonymous pipeline");
        write!(f, "{name}: {}", counted(self.steps.len() as u64, "step"))?;
        for (index, step) in self.steps.iter().enumerate() {
            write!(f, "\n#{} ", index + 1)?;
            for name in &step.names {
                write!(f, "{name} = ")?;
            }
            f.write_str(&step.label)?;
            for (place, input) in step.inputs.iter().enumerate() {
                write!(f, "{} #{}", if place == 0 { " of" } else { "," }, input + 1)?;
            }
            if let Some(element_type) = &step.element_type {
                write!(f, ": {element_type}")?;
            }
            let status = step.status();
            if !status.is_empty() {
                write!(f, " [{status}]")?;
            }
            for note in &step.notes {
                write!(f, " [{note}]")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for PipelineInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
