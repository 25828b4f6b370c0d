use super::{Decoder, Encoder};
use crate::batch::elements_of;
use crate::schema::DataType;
use crate::{Element, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::Ipv4Addr;

fn round_trip<T: Element + PartialEq + Debug>(value: T) {
    let mut encoder = Encoder::default();
    value.serialize(&mut encoder).unwrap();
    let mut decoder = Decoder::new(encoder.bytes());
    assert_eq!(T::deserialize(&mut decoder).unwrap(), value);
    assert!(decoder.is_empty());
    for cut in 0..encoder.bytes().len() {
        assert!(T::deserialize(&mut Decoder::new(&encoder.bytes()[..cut])).is_err());
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Dot,
    Line(f32),
    Box(u8, u8),
    Circle { r: f64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Loose {
    Number(i64),
    Timed { at: Timestamp, shape: Shape },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Empty,
    Host { address: Ipv4Addr },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(flatten)]
    rest: BTreeMap<String, Loose>,
}

#[test]
fn all_of_serde_round_trips() {
    round_trip((i128::MIN, u64::MAX, -0.5_f32, 'é', (), "x".repeat(300)));
    round_trip([None, Some(None), Some(Some(()))]);
    round_trip(BTreeMap::from([((1, true), vec![vec![Timestamp::MIN]])]));
    round_trip(serde_json::json!({ "a": [1, -2, 0.5, null, { "b": "c" }] }));
    round_trip(vec![
        Tagged::Empty,
        Tagged::Host {
            address: Ipv4Addr::LOCALHOST,
        },
    ]);
    for shape in [
        Shape::Dot,
        Shape::Line(1.0),
        Shape::Box(1, 2),
        Shape::Circle { r: 2.0 },
    ] {
        round_trip(shape.clone());
        let timed = Loose::Timed {
            at: Timestamp::from_secs(5),
            shape,
        };
        let rest = [("n".into(), Loose::Number(1)), ("t".into(), timed)].into();
        round_trip(Flat { note: None, rest });
    }
}

#[test]
fn a_timestamp_is_text_in_json() {
    let json = serde_json::to_string(&Timestamp::from_millis(1500)).unwrap();
    assert_eq!(json, "\"1970-01-01T00:00:01.5Z\"");
    assert_eq!(
        serde_json::from_str::<Timestamp>(&json)
            .unwrap()
            .as_millis(),
        1500
    );
}

fn field_types<T: Element>() -> Vec<String> {
    let DataType::Struct(fields) = elements_of::<T>().data_type() else {
        panic!("not a struct");
    };
    fields
        .iter()
        .map(|(name, it)| format!("{name}: {it}"))
        .collect()
}

#[test]
fn tracing_gets_past_fields_that_refuse_made_up_values() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Inner {
        address: Ipv4Addr,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Outer {
        inner: Inner,
        json: serde_json::Value,
        shapes: Vec<Option<Shape>>,
        last: std::num::NonZeroU8,
    }
    let expected = [
        "inner: struct[1]",
        "json: null",
        "shapes: list[enum]",
        "last: u8",
    ];
    assert_eq!(field_types::<Outer>(), expected);
}

#[test]
fn tracing_a_recursive_type_ends() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Expr {
        Add(Box<Expr>, Box<Expr>),
        One,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Tree {
        expr: Expr,
        left: Option<Box<Tree>>,
        more: Vec<Tree>,
        id: u32,
    }
    let types = field_types::<Tree>();
    assert_eq!((&*types[0], &*types[3]), ("expr: enum", "id: u32"));
}
