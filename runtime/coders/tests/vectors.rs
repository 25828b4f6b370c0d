//! Beam's own test vectors. `tests/test_coders.py` finds them in Beam's Python package, and runs this.

use beamcell_coders::{Coder, Error, Pane, Stamp, Timer, URNS, Value, Window};
use serde_json::Value as Json;
use std::collections::BTreeSet;

/// The vectors write each byte as the character of that number.
fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|it| u8::try_from(it).unwrap()).collect()
}

fn parts(spec: &Json) -> &[Json] {
    spec["components"].as_array().map_or(&[], Vec::as_slice)
}

fn coder(spec: &Json) -> Option<Coder> {
    let parts = parts(spec).iter().map(coder).collect::<Option<_>>()?;
    let payload = bytes(spec["payload"].as_str().unwrap_or_default());
    Coder::new(spec["urn"].as_str()?, &payload, parts)
}

fn window(json: &Json) -> Window {
    let end = json["end"].as_i64()?;
    Some(end - json["span"].as_i64()?..end)
}

fn pane(json: &Json) -> Pane {
    let timings = ["EARLY", "ON_TIME", "LATE", "UNKNOWN"];
    Pane {
        is_first: json["is_first"] == true,
        is_last: json["is_last"] == true,
        timing: timings.iter().position(|it| json["timing"] == *it).unwrap() as u8,
        index: json["index"].as_i64().unwrap(),
        on_time_index: json["on_time_index"].as_i64().unwrap(),
    }
}

fn value(spec: &Json, json: &Json) -> Value {
    let part = |place: usize, json: &Json| value(&parts(spec)[place], json);
    let number = |name: &str| json[name].as_i64().unwrap();
    let windows = || {
        json["windows"]
            .as_array()
            .unwrap()
            .iter()
            .map(window)
            .collect()
    };
    match spec["urn"].as_str().unwrap().split(':').nth(2).unwrap() {
        "bytes" => Value::Bytes(bytes(json.as_str().unwrap())),
        "string_utf8" => Value::Bytes(json.as_str().unwrap().into()),
        "bool" => Value::Bool(json.as_bool().unwrap()),
        "varint" => Value::Int(json.as_i64().unwrap()),
        "double" => Value::Double(json.as_str().unwrap().parse().unwrap()),
        "global_window" | "interval_window" => Value::Window(window(json)),
        "iterable" => Value::List(
            json.as_array()
                .unwrap()
                .iter()
                .map(|it| part(0, it))
                .collect(),
        ),
        "kv" => Value::pair(part(0, &json["key"]), part(1, &json["value"])),
        "timer" => Value::Timer(Box::new(Timer {
            key: part(0, &json["userKey"]),
            tag: json["dynamicTimerTag"].as_str().unwrap().into(),
            windows: windows(),
            setting: (json["clearBit"] == false).then(|| {
                (
                    number("fireTimestamp"),
                    number("holdTimestamp"),
                    pane(&json["pane"]),
                )
            }),
        })),
        _ => {
            let stamp = Stamp {
                timestamp: number("timestamp"),
                windows: windows(),
                pane: pane(&json["pane"]),
            };
            Value::Windowed(part(0, &json["value"]).into(), stamp)
        }
    }
}

#[test]
#[ignore = "needs Beam's vectors as JSON, in the file that BEAM_CODER_VECTORS names"]
fn each_declared_coder_passes_its_vectors() {
    let text = std::fs::read(std::env::var("BEAM_CODER_VECTORS").unwrap()).unwrap();
    let mut untested = BTreeSet::from(URNS);
    for case in serde_json::from_slice::<Vec<Json>>(&text).unwrap() {
        let spec = &case["coder"];
        let Some(coder) = coder(spec) else {
            assert!(!URNS.contains(&spec["urn"].as_str().unwrap()), "{spec}");
            continue;
        };
        untested.remove(spec["urn"].as_str().unwrap());
        let contexts = case["nested"]
            .as_bool()
            .map_or(vec![false, true], |it| vec![it]);
        for (encoded, json) in case["examples"].as_object().unwrap() {
            let (encoded, expected) = (bytes(encoded), value(spec, json));
            for &is_nested in &contexts {
                let (mut input, mut output) = (&encoded[..], Vec::new());
                let decoded = coder.decode_as(&mut input, is_nested).unwrap();
                // As text, since NaN is not equal to itself, and the two zeros are.
                assert_eq!(format!("{decoded:?}"), format!("{expected:?}"));
                assert!(input.is_empty());
                coder.encode_as(&expected, is_nested, &mut output).unwrap();
                assert!(
                    output == encoded || spec["non_deterministic"] == true,
                    "{spec} {json}"
                );
                for len in (0..encoded.len()).filter(|_| is_nested) {
                    assert_eq!(coder.decode(&mut &encoded[..len]), Err(Error::Incomplete));
                }
            }
        }
    }
    // Beam has no vectors for this one.
    assert_eq!(untested, BTreeSet::from(["beam:coder:length_prefix:v1"]));
}

#[test]
fn a_length_prefix_takes_the_place_of_the_last_length_within_it() {
    let pair = Coder::Pair(Box::new([Coder::Bytes, Coder::Bytes]));
    let (coder, mut encoded) = (Coder::LengthPrefix(pair.into()), Vec::new());
    let value = Value::pair(Value::Bytes(b"k".into()), Value::Bytes(b"vv".into()));
    coder.encode(&value, &mut encoded).unwrap();
    assert_eq!(encoded, b"\x04\x01kvv");
    assert_eq!(coder.decode(&mut &encoded[..]), Ok(value));
}
