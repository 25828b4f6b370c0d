//! The pipelines with their steps, and the controls of their recordings.

use super::{PROCESS, hex};
use crate::engine::figures;
use crate::graph::GRAPH;
use crate::graph::lineage::Ancestor;
use crate::ib::recordings;
use crate::interactive::outline::{State, StepInfo, Unfolded};
use crate::{Error, Pipeline, Result};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Action {
    Start,
    Stop,
    Clear,
}

pub(super) fn list() -> Value {
    let pipelines = GRAPH.lock().statements.live_pipelines();
    let pipelines: Value = pipelines.into_iter().map(describe).collect();
    json!({ "process": *PROCESS, "pipelines": pipelines })
}

fn describe(pipeline: Pipeline) -> Value {
    // To open a source may take the network, and nothing is known of one that has never run.
    let outline = Unfolded::of(pipeline, &|source| figures::has_run(source.lineage));
    let steps = outline.steps.iter().zip(&outline.ancestry.steps);
    json!({
        "id": hex(pipeline.id().into()),
        "name": outline.name,
        "steps": steps.map(step).collect::<Value>(),
        "recording": recording(pipeline),
    })
}

fn step((info, step): (&StepInfo, &Ancestor)) -> Value {
    let (figures, shape) = (figures::of(step.lineage), step.shape.as_ref().ok());
    let rows = info.rows.or(figures.map(|it| it.rows));
    let composite = step.node.composite.as_ref();
    json!({
        "id": hex(step.lineage.steps),
        "input": hex(step.lineage.files),
        "names": info.names,
        "label": step.node.label,
        "composite": composite.map(|(id, name)| json!({ "id": id, "name": name })),
        "type": info.element_type,
        "inputs": info.inputs,
        "state": match info.state {
            State::NotCached => "not cached",
            State::Running => "running",
            State::Cached => "cached",
            State::Spilled => "cached on disk",
            State::Stale => "stale",
        },
        "rows": rows.filter(|_| info.element_type.is_some()),
        "isPartial": info.rows.is_none() && figures.is_some_and(|it| it.is_partial),
        "seconds": figures.map(|it| it.nanos as f64 / 1e9),
        "isStream": shape.is_some_and(|it| it.is_stream),
        "isWindowed": shape.is_some_and(|it| it.is_stream || !it.window.is_global()),
        "notes": info.notes,
    })
}

/// Null for a pipeline with nothing to record.
fn recording(pipeline: Pipeline) -> Value {
    if GRAPH.lock().live_sources(pipeline).is_empty() {
        return Value::Null;
    }
    let description = recordings::describe(pipeline);
    json!({
        "state": match description.state {
            recordings::State::NotStarted => "not started",
            recordings::State::Recording => "recording",
            recordings::State::Stopped => "stopped",
            recordings::State::Unreadable => "unreadable",
        },
        "end": description.end.map(|end| end.to_string()),
        "sources": description.sources,
        "elements": description.elements,
        "bytes": description.size,
        "seconds": description.duration.as_secs_f64(),
        "hasOnlyCopy": description.has_only_copy,
    })
}

pub(super) fn control(id: &str, action: Action) -> Result<()> {
    let pipelines = GRAPH.lock().statements.live_pipelines();
    let pipeline = pipelines.into_iter().find(|it| hex(it.id().into()) == id);
    let pipeline = pipeline.ok_or(Error::Invalid("no cell has this pipeline any more".into()))?;
    match action {
        Action::Start => recordings::record(pipeline),
        Action::Stop => recordings::stop(pipeline),
        Action::Clear => recordings::clear(pipeline),
    }
}
