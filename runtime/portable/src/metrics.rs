//! Users' metrics as Beam's monitoring infos, and back.

use crate::values::decode_all;
use beam_model_rs::v1::MonitoringInfo;
use beamcell::Timestamp;
use beamcell::extension::portable::Reported;
use beamcell_coders::{Coder, Value};

const NAMESPACE: &str = "beamcell";

/// `kind` is as in `beam:metrics:KIND_int64:v1`.
pub(crate) fn info(
    urn: &str,
    kind: &str,
    numbers: &[i64],
    labels: &[(&str, &str)],
) -> MonitoringInfo {
    let mut payload = Vec::new();
    for &number in numbers {
        let encoded = Coder::VarInt.encode(&Value::Int(number), &mut payload);
        encoded.expect("it is an integer");
    }
    MonitoringInfo {
        urn: urn.into(),
        r#type: format!("beam:metrics:{kind}_int64:v1"),
        labels: labels
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect(),
        start_time: None,
        payload,
    }
}

pub(crate) fn to_beam(figure: &Reported, transform: &str) -> MonitoringInfo {
    let (name, kind, numbers) = match figure {
        Reported::Counter(name, sum) => (name, "sum", vec![*sum]),
        Reported::Distribution(name, parts) => (name, "distribution", parts.to_vec()),
        Reported::Gauge(name, last) => (name, "latest", vec![Timestamp::now().as_millis(), *last]),
    };
    let labels = [
        ("PTRANSFORM", transform),
        ("NAMESPACE", NAMESPACE),
        ("NAME", name),
    ];
    info(
        &format!("beam:metric:user:{kind}_int64:v1"),
        kind,
        &numbers,
        &labels,
    )
}

/// Ours, and the runner's counts of the elements that it dropped.
pub(crate) fn from_beam(info: &MonitoringInfo) -> Option<Reported> {
    let name = info.labels.get("NAME")?.clone();
    (info.labels.get("NAMESPACE")? == NAMESPACE || name.starts_with("droppedDueTo"))
        .then_some(())?;
    let number = |value| match value {
        Value::Int(number) => number,
        _ => 0,
    };
    let numbers = decode_all(&Coder::VarInt, &info.payload).ok()?;
    match numbers.into_iter().map(number).collect::<Vec<_>>()[..] {
        [sum] => Some(Reported::Counter(name, sum)),
        [_, last] => Some(Reported::Gauge(name, last)),
        [count, sum, min, max] if count > 0 => {
            Some(Reported::Distribution(name, [count, sum, min, max]))
        }
        _ => None,
    }
}
