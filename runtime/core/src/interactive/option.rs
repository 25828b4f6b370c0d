//! The user's own options: their defaults in a notebook, and flags in a program.

use crate::{Error, Result};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;

/// By name. A flag that stood alone has no value.
static GIVEN: OnceLock<BTreeMap<String, Option<String>>> = OnceLock::new();

/// Says which flags the program was given. Only the first call counts.
pub fn set_given_options(given: BTreeMap<String, Option<String>>) {
    let _ = GIVEN.set(given);
}

/// An option of your own: in an exported program the value of the flag `--name`, and otherwise `default`.
///
/// ```
/// # use beamcell::prelude::*;
/// let input = ib::option("input", "data/*.txt")?;
/// let least = ib::option("least", 2_u64)?;
/// assert_eq!((input, least), ("data/*.txt".to_string(), 2));
/// # Ok::<(), beamcell::Error>(())
/// ```
pub fn option<T: OptionValue>(name: &str, default: impl OptionDefault<T>) -> Result<T> {
    let text = match GIVEN.get().and_then(|given| given.get(name)) {
        None => return Ok(default.into()),
        Some(text) => text.as_deref().or(T::ALONE),
    };
    let text = text.ok_or_else(|| Error::Invalid(format!("--{name} needs a value")))?;
    let refuse = |why| Error::Invalid(format!("--{name} cannot be `{text}`: {why}"));
    text.parse().map_err(refuse)
}

/// What an [`option`] can be: text, a path, a number or a `bool`.
pub trait OptionValue: FromStr<Err: Display> {
    /// What a flag with no value means.
    const ALONE: Option<&str> = None;
}

impl OptionValue for bool {
    const ALONE: Option<&str> = Some("true");
}

macro_rules! values {
    ($($type:ty)*) => { $(impl OptionValue for $type {})* };
}

values!(String PathBuf i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

/// A value, or a `&str` for a `String`. Unlike `Into`, it settles the option's type.
pub trait OptionDefault<T>: Into<T> {}

impl<T: OptionValue> OptionDefault<T> for T {}

impl OptionDefault<String> for &str {}
