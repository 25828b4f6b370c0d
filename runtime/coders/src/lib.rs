//! Beam's standard coders. A runner may wrap those that it was given, so they are put together at run time.

mod decode;
mod encode;

use std::ops::Range;

/// The coders that [`Coder::new`] knows.
pub const URNS: [&str; 13] = [
    "beam:coder:bytes:v1",
    "beam:coder:string_utf8:v1",
    "beam:coder:bool:v1",
    "beam:coder:varint:v1",
    "beam:coder:double:v1",
    "beam:coder:global_window:v1",
    "beam:coder:interval_window:v1",
    "beam:coder:iterable:v1",
    "beam:coder:length_prefix:v1",
    "beam:coder:kv:v1",
    "beam:coder:timer:v1",
    "beam:coder:windowed_value:v1",
    "beam:coder:param_windowed_value:v1",
];

#[derive(Clone, Debug)]
pub enum Coder {
    /// Text too.
    Bytes,
    Bool,
    VarInt,
    Double,
    GlobalWindow,
    IntervalWindow,
    Iterable(Box<Coder>),
    LengthPrefix(Box<Coder>),
    Pair(Box<[Coder; 2]>),
    /// Of the key, and of windows.
    Timer(Box<[Coder; 2]>),
    /// Of the value, and of windows.
    Windowed(Box<[Coder; 2]>),
    /// For values that all have one stamp.
    ParamWindowed(Box<Coder>, Stamp),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bytes(Vec<u8>),
    Bool(bool),
    Int(i64),
    Double(f64),
    Window(Window),
    List(Vec<Value>),
    Pair(Box<[Value; 2]>),
    Timer(Box<Timer>),
    Windowed(Box<Value>, Stamp),
}

/// In milliseconds, as all times here are. `None` is the global window.
pub type Window = Option<Range<i64>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub timestamp: i64,
    pub windows: Vec<Window>,
    pub pane: Pane,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pane {
    pub is_first: bool,
    pub is_last: bool,
    /// Early, on time, late and unknown are 0 to 3.
    pub timing: u8,
    pub index: i64,
    /// -1 for an early pane.
    pub on_time_index: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timer {
    pub key: Value,
    pub tag: Vec<u8>,
    pub windows: Vec<Window>,
    /// When it fires, its hold, and its pane. `None` clears it.
    pub setting: Option<(i64, i64, Pane)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    /// More bytes may mend it.
    Incomplete,
    /// The bytes, or the value, are not of this coder.
    Mismatch,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Value {
    pub fn pair(key: Value, value: Value) -> Value {
        Value::Pair(Box::new([key, value]))
    }
}

impl Coder {
    /// `None` for a coder that is not among [`URNS`].
    pub fn new(urn: &str, payload: &[u8], parts: Vec<Coder>) -> Option<Coder> {
        let one = || parts.first().cloned().map(Box::new);
        let two = || parts.clone().try_into().ok().map(Box::new);
        Some(
            match urn.strip_prefix("beam:coder:")?.strip_suffix(":v1")? {
                "bytes" | "string_utf8" => Coder::Bytes,
                "bool" => Coder::Bool,
                "varint" => Coder::VarInt,
                "double" => Coder::Double,
                "global_window" => Coder::GlobalWindow,
                "interval_window" => Coder::IntervalWindow,
                "iterable" => Coder::Iterable(one()?),
                "length_prefix" => Coder::LengthPrefix(one()?),
                "kv" => Coder::Pair(two()?),
                "timer" => Coder::Timer(two()?),
                "windowed_value" => Coder::Windowed(two()?),
                "param_windowed_value" => {
                    let stamp = decode::stamp(parts.get(1)?, &mut &payload[..]).ok()?;
                    Coder::ParamWindowed(one()?, stamp)
                }
                _ => return None,
            },
        )
    }
}
