//! Points in event time.

use crate::Error;
use crate::windows::micros;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A point in time, as microseconds since 1970 in UTC. It prints and parses as RFC 3339.
///
/// ```
/// # use beamcell::Timestamp;
/// let t: Timestamp = "1970-01-01T00:01:00Z".parse()?;
/// assert_eq!(t, Timestamp::from_secs(60));
/// # Ok::<(), beamcell::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Timestamp(i64);

/// The newtype name by which the coder knows a timestamp from a number.
pub(crate) const SERDE_NAME: &str = "$beamcell::Timestamp";

impl Timestamp {
    /// The start of time, which is the timestamp of an element that was given none.
    pub const MIN: Timestamp = Timestamp(i64::MIN);
    /// The end of time.
    pub const MAX: Timestamp = Timestamp(i64::MAX);

    /// The time by the system's clock.
    pub fn now() -> Timestamp {
        Timestamp(jiff::Timestamp::now().as_microsecond())
    }

    /// From seconds since 1970. Panics on overflow.
    #[inline]
    pub const fn from_secs(seconds: i64) -> Self {
        Timestamp(seconds.strict_mul(1_000_000))
    }

    /// From milliseconds since 1970. Panics on overflow.
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Timestamp(millis.strict_mul(1_000))
    }

    /// From microseconds since 1970.
    #[inline]
    pub const fn from_micros(micros: i64) -> Self {
        Timestamp(micros)
    }

    /// Stops at the start or the end of time.
    #[inline]
    pub(crate) const fn plus_micros(self, micros: i64) -> Timestamp {
        Timestamp(self.0.saturating_add(micros))
    }

    /// RFC 3339. A date or time without an offset is in UTC.
    pub(crate) fn parse(text: &str) -> Option<Timestamp> {
        let mut clock = text.bytes().skip(11).rev();
        let has_offset = clock.any(|byte| matches!(byte, b'Z' | b'z' | b'+' | b'-'));
        let time = match has_offset {
            true => text.parse(),
            false => text
                .parse()
                .and_then(|civil| jiff::tz::Offset::UTC.to_timestamp(civil)),
        };
        time.ok().map(|time| Timestamp(time.as_microsecond()))
    }

    /// Seconds since 1970, rounded down.
    #[inline]
    pub const fn as_secs(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    /// Milliseconds since 1970, rounded down.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0.div_euclid(1_000)
    }

    /// Microseconds since 1970.
    #[inline]
    pub const fn as_micros(self) -> i64 {
        self.0
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, jiff::Timestamp::from_microsecond(self.0)) {
            (_, Ok(time)) => time.fmt(f),
            (Timestamp::MIN, _) => f.write_str("start of time"),
            (Timestamp::MAX, _) => f.write_str("end of time"),
            _ => write!(f, "{} µs from 1970", self.0),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Timestamp;

    fn add(self, duration: Duration) -> Timestamp {
        self.plus_micros(micros(duration))
    }
}

impl std::ops::Sub<Duration> for Timestamp {
    type Output = Timestamp;

    fn sub(self, duration: Duration) -> Timestamp {
        self.plus_micros(-micros(duration))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    /// Reads RFC 3339. A date or time without an offset is in UTC.
    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = || {
            Error::Invalid(format!(
                "{text:?} is not a time such as \"2024-03-09T17:30:00Z\""
            ))
        };
        Timestamp::parse(text).ok_or_else(wrong)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Inner(Timestamp);
        impl Serialize for Inner {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let printable = || jiff::Timestamp::from_microsecond(self.0.0).is_ok();
                if serializer.is_human_readable() && printable() {
                    serializer.collect_str(&self.0)
                } else {
                    serializer.serialize_i64(self.0.0)
                }
            }
        }
        serializer.serialize_newtype_struct(SERDE_NAME, &Inner(*self))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(SERDE_NAME, TimestampVisitor)
    }
}

struct TimestampVisitor;

impl<'de> de::Visitor<'de> for TimestampVisitor {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time in RFC 3339, or microseconds since 1970")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Timestamp, D::Error> {
        if inner.is_human_readable() {
            inner.deserialize_any(self)
        } else {
            inner.deserialize_i64(self)
        }
    }

    fn visit_i64<E: de::Error>(self, micros: i64) -> Result<Timestamp, E> {
        Ok(Timestamp(micros))
    }

    fn visit_u64<E: de::Error>(self, micros: u64) -> Result<Timestamp, E> {
        i64::try_from(micros).map(Timestamp).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}
