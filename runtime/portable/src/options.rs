//! A job's pipeline options: ours, and then the user's.

use beamcell::extension::portable::{Engine, Kind, Step, Submission};
use prost_types::value::Kind as Field;
use serde_json::{Map, Value, json};

pub(crate) fn of(submission: &Submission<'_>) -> Map<String, Value> {
    let Submission {
        program,
        settings,
        service,
        ..
    } = submission;
    let mut options = Map::new();
    let mut set = |name: &str, value: Value| options.insert(name.into(), value);
    set("job_name", json!(settings.job_name));
    set(
        "streaming",
        json!(settings.streaming || program.is_streaming),
    );
    let slots = service
        .as_ref()
        .and_then(|it| it.slots)
        .filter(|&it| it > 0);
    if let Some(copies) = settings.parallelism.or(slots) {
        set("parallelism", json!(copies.to_string()));
    }
    if let Engine::Flink(_) | Engine::Portable(_) = settings.engine {
        set("environment_cache_millis", json!("2000"));
        // A stream's read goes on only once its bundle has ended.
        set("max_bundle_time_millis", json!("100"));
        set("max_bundle_size", json!("100000"));
        // Otherwise a bundle that a checkpoint ends keeps its output until the next, which may never come,
        // while the watermark moves on.
        set("finish_bundle_before_checkpointing", json!(true));
        if program.can_resume {
            set("checkpointing_interval", json!("5000"));
            // It has the open windows of messages that have been acknowledged.
            set("externalized_checkpoints_enabled", json!(true));
            set(
                "retain_externalized_checkpoints_on_cancellation",
                json!(true),
            );
        }
        // In batch mode, Flink can leave windows apart that should merge.
        let merges = |step: &Step| program.steps[step.inputs[0]].strategy().needs_merge;
        if program
            .steps
            .iter()
            .any(|it| matches!(it.kind, Kind::GroupByKey) && merges(it))
        {
            set("streaming", json!(true));
        }
        // Otherwise a script's elements overtake its watermarks, and each other.
        if program
            .steps
            .iter()
            .any(|it| matches!(it.kind, Kind::TestStream(_)))
        {
            set("max_bundle_size", json!("1"));
            set("parallelism", json!("1"));
        }
    }
    for (name, text) in &settings.options {
        // Numbers stay text, as Python sends them, since a `Struct` has only floats.
        let value = serde_json::from_str(text).ok();
        let value = value.filter(|it: &Value| it.is_boolean() || it.is_array() || it.is_object());
        set(name, value.unwrap_or(json!(text)));
    }
    options
}

fn field(value: &Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Field::NullValue(0),
        Value::Bool(value) => Field::BoolValue(*value),
        Value::Number(number) => Field::StringValue(number.to_string()),
        Value::String(text) => Field::StringValue(text.clone()),
        Value::Array(all) => return all.iter().map(field).collect::<Vec<_>>().into(),
        Value::Object(all) => Field::StructValue(prost_types::Struct {
            fields: all
                .iter()
                .map(|(name, value)| (name.clone(), field(value)))
                .collect(),
        }),
    };
    kind.into()
}

pub(crate) fn as_struct(options: &Map<String, Value>) -> prost_types::Struct {
    let named = |(name, value)| (format!("beam:option:{name}:v1"), field(value));
    prost_types::Struct {
        fields: options.iter().map(named).collect(),
    }
}
