//! Durations as users write them.

use crate::display::or_fail;
use crate::{Error, Result};
use std::time::Duration;

/// A [`Duration`], or text such as `"10s"`, `"500ms"`, `"1h 30m"` or `"2d"`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a duration",
    note = "write text with a unit, such as `\"60s\"` or `\"5m\"`, or `Duration::from_secs(60)`"
)]
pub trait IntoDuration {
    /// Fails on text that is no duration, or a negative one.
    fn into_duration(self) -> Result<Duration>;
}

impl IntoDuration for Duration {
    fn into_duration(self) -> Result<Duration> {
        Ok(self)
    }
}

impl IntoDuration for &str {
    fn into_duration(self) -> Result<Duration> {
        let parse = || {
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            Duration::try_from(self.parse::<jiff::Span>()?.to_duration(days)?)
        };
        parse().map_err(|_| {
            Error::Invalid(format!(
                "{self:?} is not a duration such as \"10s\", \"5m\", \"1h\" or \"2d\""
            ))
        })
    }
}

impl IntoDuration for String {
    fn into_duration(self) -> Result<Duration> {
        self.as_str().into_duration()
    }
}

/// Fails the cell on text that is no duration. Anything over 100,000 years is that long.
pub(crate) fn micros(duration: impl IntoDuration) -> i64 {
    or_fail(duration.into_duration())
        .as_micros()
        .min(i64::MAX as u128 / 3) as i64
}
