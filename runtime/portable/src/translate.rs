//! A program as Beam's portable pipeline. A transform's payload is only the number of its step.

use crate::values::{self, MAX_MILLIS, millis};
use crate::windows;
use beam_model_rs::v1::test_stream_payload::{Event, TimestampedElement, event};
use beam_model_rs::v1::{self as beam, is_bounded, time_domain};
use beamcell::Result;
use beamcell::extension::portable::{
    Alarm, Form, Kind, Program, Scripted, Step, Submission, Workers,
};
use prost::Message;
use std::collections::{BTreeSet, HashMap};

pub(crate) const ENVIRONMENT: &str = "beamcell";
pub(crate) const PAR_DO: &str = "beam:transform:pardo:v1";
pub(crate) const WINDOW_INTO: &str = "beam:transform:window_into:v1";
pub(crate) const FLATTEN: &str = "beam:transform:flatten:v1";
/// The names of a transform's main input, its output, and its state.
pub(crate) const MAIN: &str = "main";
pub(crate) const OUTPUT: &str = "out";
pub(crate) const STATE: &str = "state";

pub(crate) fn side_id(side: usize) -> String {
    format!("side{side}")
}

pub(crate) fn family(alarm: Alarm) -> String {
    format!("{alarm:?}").to_lowercase()
}

pub(crate) fn spec(urn: &str, payload: impl Message) -> beam::FunctionSpec {
    beam::FunctionSpec {
        urn: urn.into(),
        payload: payload.encode_to_vec(),
    }
}

fn coders() -> HashMap<String, beam::Coder> {
    let coder = |(id, kind, parts): (&str, &str, &[&str])| {
        let coder = beam::Coder {
            spec: Some(spec(&format!("beam:coder:{kind}:v1"), ())),
            component_coder_ids: parts.iter().map(|&it| it.into()).collect(),
        };
        (id.to_owned(), coder)
    };
    let all: [(_, _, &[_]); 8] = [
        ("bytes", "bytes", &[]),
        ("pair", "kv", &["bytes", "bytes"]),
        ("values", "iterable", &["bytes"]),
        ("group", "kv", &["bytes", "values"]),
        ("global_window", "global_window", &[]),
        ("interval_window", "interval_window", &[]),
        ("global_window_timer", "timer", &["bytes", "global_window"]),
        (
            "interval_window_timer",
            "timer",
            &["bytes", "interval_window"],
        ),
    ];
    all.map(coder).into()
}

fn par_do(
    do_fn: beam::FunctionSpec,
    step: &Step,
    needs: &mut BTreeSet<&str>,
) -> beam::ParDoPayload {
    let side_input = beam::SideInput {
        access_pattern: Some(spec("beam:side_input:iterable:v1", ())),
        view_fn: Some(do_fn.clone()),
        window_mapping_fn: Some(do_fn.clone()),
    };
    let mut payload = beam::ParDoPayload {
        do_fn: Some(do_fn),
        side_inputs: (0..step.sides.len())
            .map(|it| (side_id(it), side_input.clone()))
            .collect(),
        ..Default::default()
    };
    if let Kind::Read { acknowledges } = step.kind {
        // The restriction, and a watermark estimator's state, which stays empty.
        payload.restriction_coder_id = "pair".into();
        payload.requests_finalization = acknowledges;
        needs.insert("splittable_dofn");
        needs.extend(acknowledges.then_some("finalization"));
    } else if let Kind::Stateful = step.kind {
        let element_coder_id = "bytes".into();
        let state = beam::StateSpec {
            protocol: Some(spec("beam:user_state:bag:v1", ())),
            spec: Some(beam::state_spec::Spec::BagSpec(beam::BagStateSpec {
                element_coder_id,
            })),
        };
        let timer = |alarm| beam::TimerFamilySpec {
            time_domain: match alarm {
                Alarm::Processing => time_domain::Enum::ProcessingTime.into(),
                _ => time_domain::Enum::EventTime.into(),
            },
            timer_family_coder_id: format!("{}_timer", windows::coder_id(&step.strategy())),
        };
        payload.state_specs.insert(STATE.into(), state);
        payload.timer_family_specs = Alarm::ALL.map(|it| (family(it), timer(it))).into();
        needs.insert("stateful");
    }
    payload
}

fn test_stream(script: &[Scripted]) -> Result<beam::TestStreamPayload> {
    let watermark = |new_watermark| {
        event::Event::WatermarkEvent(event::AdvanceWatermark {
            new_watermark,
            tag: String::new(),
        })
    };
    let mut events = Vec::new();
    for scripted in script {
        events.push(match scripted {
            Scripted::Watermark(time) => watermark(millis(*time)),
            Scripted::Elements(all) => {
                let mut elements = Vec::new();
                for (time, datum) in all {
                    elements.push(TimestampedElement {
                        encoded_element: values::bytes(values::value(datum.clone()))?,
                        timestamp: millis(*time),
                    });
                }
                event::Event::ElementEvent(event::AddElements {
                    elements,
                    tag: String::new(),
                })
            }
        });
    }
    events.push(watermark(MAX_MILLIS));
    Ok(beam::TestStreamPayload {
        coder_id: "bytes".into(),
        events: events
            .into_iter()
            .map(|it| Event { event: Some(it) })
            .collect(),
        endpoint: None,
    })
}

pub(crate) fn pipeline(
    program: &Program,
    environment: beam::Environment,
) -> Result<beam::Pipeline> {
    let mut all = beam::Components {
        coders: coders(),
        environments: [(ENVIRONMENT.into(), environment)].into(),
        ..Default::default()
    };
    let (mut roots, mut needs) = (Vec::new(), BTreeSet::new());
    let collection = |step: &usize| format!("collection{step}");
    for (number, step) in program.steps.iter().enumerate() {
        let own = spec("beamcell:step:v1", number as u64);
        let (its_spec, environment) = match &step.kind {
            Kind::Impulse => (spec("beam:transform:impulse:v1", ()), ""),
            Kind::TestStream(script) => (
                spec("beam:transform:teststream:v1", test_stream(script)?),
                "",
            ),
            Kind::Flatten => (spec(FLATTEN, ()), ""),
            Kind::GroupByKey => (spec("beam:transform:group_by_key:v1", ()), ""),
            Kind::WindowInto => (
                spec(
                    WINDOW_INTO,
                    beam::WindowIntoPayload {
                        window_fn: Some(own),
                    },
                ),
                ENVIRONMENT,
            ),
            _ => (spec(PAR_DO, par_do(own, step, &mut needs)), ENVIRONMENT),
        };
        let name = |place| {
            if place == 0 {
                MAIN.into()
            } else {
                format!("{MAIN}{place}")
            }
        };
        let inputs = step
            .inputs
            .iter()
            .enumerate()
            .map(|(place, it)| (name(place), collection(it)));
        let sides = step
            .sides
            .iter()
            .enumerate()
            .map(|(place, it)| (side_id(place), collection(it)));
        let transform = beam::PTransform {
            unique_name: step.name.clone(),
            spec: Some(its_spec),
            inputs: inputs.chain(sides).collect(),
            outputs: [(OUTPUT.into(), collection(&number))].into(),
            environment_id: environment.into(),
            ..Default::default()
        };
        let output = beam::PCollection {
            unique_name: collection(&number),
            coder_id: match step.form {
                Form::Bytes => "bytes".into(),
                Form::Pair => "pair".into(),
                Form::Group => "group".into(),
            },
            is_bounded: match step.is_stream {
                true => is_bounded::Enum::Unbounded.into(),
                false => is_bounded::Enum::Bounded.into(),
            },
            windowing_strategy_id: format!("windows{number}"),
            display_data: Vec::new(),
        };
        let strategy = windows::strategy(&step.strategy());
        all.windowing_strategies
            .insert(output.windowing_strategy_id.clone(), strategy);
        all.pcollections.insert(collection(&number), output);
        all.transforms.insert(format!("step{number}"), transform);
        roots.push(format!("step{number}"));
    }
    Ok(beam::Pipeline {
        components: Some(all),
        root_transform_ids: roots,
        display_data: Vec::new(),
        requirements: needs
            .iter()
            .map(|it| format!("beam:requirement:pardo:{it}:v1"))
            .collect(),
    })
}

/// `pool` is for loopback workers.
pub(crate) fn environment(
    submission: &Submission<'_>,
    pool: Option<beam::ExternalPayload>,
) -> beam::Environment {
    let path = submission
        .binary
        .map(|it| it.display().to_string())
        .unwrap_or_default();
    let process = |command: &String| {
        let payload = beam::ProcessPayload {
            command: command.clone(),
            ..Default::default()
        };
        spec("beam:env:process:v1", payload)
    };
    let (kind, is_staged) = match &submission.workers {
        Workers::Loopback => (
            spec("beam:env:external:v1", pool.unwrap_or_default()),
            false,
        ),
        Workers::Process => (process(&path), false),
        Workers::Boot(command) => (process(command), true),
        Workers::Container(image) => (
            spec(
                "beam:env:docker:v1",
                beam::DockerPayload {
                    container_image: image.clone(),
                },
            ),
            true,
        ),
    };
    let binary = beam::ArtifactInformation {
        type_urn: "beam:artifact:type:file:v1".into(),
        type_payload: beam::ArtifactFilePayload {
            path,
            sha256: String::new(),
        }
        .encode_to_vec(),
        role_urn: "beam:artifact:role:go_worker_binary:v1".into(),
        role_payload: Vec::new(),
    };
    let protocols = [
        "beam:protocol:progress_reporting:v1",
        "beam:protocol:multi_core_bundle_processing:v1",
    ];
    beam::Environment {
        urn: kind.urn,
        payload: kind.payload,
        capabilities: beamcell_coders::URNS
            .iter()
            .chain(&protocols)
            .map(|&it| it.into())
            .collect(),
        dependencies: Vec::from_iter(is_staged.then_some(binary)),
        ..Default::default()
    }
}
