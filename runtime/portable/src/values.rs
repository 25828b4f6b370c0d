//! The engine's data and times as Beam's, and back. Beam counts in milliseconds.

use crate::grpc::unexpected;
use beamcell::extension::portable::Datum;
use beamcell::{Context, Error, Interval, Pane, Result, Timestamp, Timing};
use beamcell_coders::{self as coders, Coder, Stamp, Value, Window};

pub(crate) const MAX_MILLIS: i64 = i64::MAX / 1000;
/// The global window's last instant, which is a day before the end of time.
const LAST_MILLIS: i64 = MAX_MILLIS - 86_400_000;
const TIMINGS: [Timing; 4] = [Timing::Early, Timing::OnTime, Timing::Late, Timing::Unknown];

pub(crate) fn millis(time: Timestamp) -> i64 {
    time.as_micros()
        .div_euclid(1000)
        .clamp(-MAX_MILLIS, LAST_MILLIS)
}

pub(crate) fn time(millis: i64) -> Timestamp {
    match millis {
        _ if millis <= -MAX_MILLIS => Timestamp::MIN,
        LAST_MILLIS.. => Timestamp::MAX,
        _ => Timestamp::from_millis(millis),
    }
}

/// Our timers fire once the watermark reaches their time, and Beam's once it has passed theirs.
pub(crate) fn timer_millis(due: Timestamp) -> i64 {
    millis(Timestamp::from_micros(due.as_micros().saturating_sub(1)))
}

pub(crate) fn timer_due(millis: i64) -> Timestamp {
    time(millis.saturating_add(1))
}

pub(crate) fn window(window: Interval) -> Window {
    (window != Interval::GLOBAL).then(|| millis(window.start)..millis(window.end))
}

pub(crate) fn pane(pane: Pane) -> coders::Pane {
    coders::Pane {
        is_first: pane.index == 0,
        is_last: pane.is_last || pane.timing == Timing::Unknown,
        timing: TIMINGS
            .iter()
            .position(|&it| it == pane.timing)
            .unwrap_or(3) as u8,
        index: pane.index.into(),
        on_time_index: match pane.timing {
            Timing::Early => -1,
            _ => pane.non_speculative_index.into(),
        },
    }
}

pub(crate) fn stamp(context: Context) -> Stamp {
    Stamp {
        timestamp: millis(context.timestamp),
        windows: vec![window(context.window)],
        pane: pane(context.pane),
    }
}

pub(crate) fn context(timestamp: i64, window: &Window, pane: coders::Pane) -> Context {
    Context {
        timestamp: time(timestamp),
        window: window.as_ref().map_or(Interval::GLOBAL, |it| Interval {
            start: time(it.start),
            end: time(it.end),
        }),
        pane: match TIMINGS[usize::from(pane.timing)] {
            Timing::Unknown => Pane::default(),
            timing => Pane {
                timing,
                index: pane.index as u32,
                non_speculative_index: pane.on_time_index.max(0) as u32,
                is_last: pane.is_last,
            },
        },
    }
}

pub(crate) fn value(datum: Datum) -> Value {
    match datum {
        Datum::Bytes(bytes) => Value::Bytes(bytes),
        Datum::Pair(key, value) => Value::pair(Value::Bytes(key), Value::Bytes(value)),
        Datum::Group(key, values) => Value::pair(
            Value::Bytes(key),
            Value::List(values.into_iter().map(Value::Bytes).collect()),
        ),
    }
}

pub(crate) fn bytes(value: Value) -> Result<Vec<u8>> {
    match value {
        Value::Bytes(bytes) => Ok(bytes),
        _ => Err(unexpected("a value that is not bytes")),
    }
}

pub(crate) fn parts(value: Value) -> Result<[Value; 2]> {
    match value {
        Value::Pair(parts) => Ok(*parts),
        _ => Err(unexpected("a value that is not a pair")),
    }
}

pub(crate) fn datum(value: Value) -> Result<Datum> {
    if let Value::Bytes(bytes) = value {
        return Ok(Datum::Bytes(bytes));
    }
    Ok(match parts(value)? {
        [key, Value::List(values)] => Datum::Group(
            bytes(key)?,
            values.into_iter().map(bytes).collect::<Result<_>>()?,
        ),
        [key, value] => Datum::Pair(bytes(key)?, bytes(value)?),
    })
}

pub(crate) fn mismatch(_: coders::Error) -> Error {
    unexpected("data that does not fit its coder")
}

pub(crate) fn encoded(coder: &Coder, value: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    coder
        .encode(value, &mut bytes)
        .map_err(mismatch)
        .map(|()| bytes)
}

pub(crate) fn decode_all(coder: &Coder, mut bytes: &[u8]) -> Result<Vec<Value>> {
    let next = || (!bytes.is_empty()).then(|| coder.decode(&mut bytes).map_err(mismatch));
    std::iter::from_fn(next).collect()
}

pub(crate) fn proto_time(millis: i64) -> prost_types::Timestamp {
    prost_types::Timestamp {
        seconds: millis.div_euclid(1000),
        nanos: millis.rem_euclid(1000) as i32 * 1_000_000,
    }
}
