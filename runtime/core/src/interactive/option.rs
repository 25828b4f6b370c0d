//! The user's own options: their defaults in a notebook, and flags in a program.

use crate::{Error, Result};
use std::collections::BTreeMap;
use std::path::PathBuf;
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
pub fn option<T: OptionDefault>(name: &str, default: T) -> Result<T::Value> {
    let text = match GIVEN.get().and_then(|given| given.get(name)) {
        None => return Ok(default.into_value()),
        Some(text) => text.as_deref().or(T::ALONE),
    };
    let text = text.ok_or_else(|| Error::Invalid(format!("--{name} needs a value")))?;
    T::parse(text).map_err(|why| Error::Invalid(format!("--{name} cannot be `{text}`: {why}")))
}

/// What the default of an [`option`] can be: text, a path, a number or a `bool`.
pub trait OptionDefault {
    type Value;
    /// What a flag with no value means.
    const ALONE: Option<&str> = None;
    fn into_value(self) -> Self::Value;
    fn parse(text: &str) -> Result<Self::Value, String>;
}

macro_rules! defaults {
    ($($default:ty => $value:ty $(, alone $alone:literal)?;)*) => {$(
        impl OptionDefault for $default {
            type Value = $value;
            $(const ALONE: Option<&str> = Some($alone);)?

            fn into_value(self) -> $value {
                self.into()
            }

            fn parse(text: &str) -> Result<$value, String> {
                text.parse::<$value>().map_err(|error| error.to_string())
            }
        }
    )*};
}

defaults! {
    &str => String; String => String; PathBuf => PathBuf;
    bool => bool, alone "true";
    i8 => i8; i16 => i16; i32 => i32; i64 => i64; isize => isize;
    u8 => u8; u16 => u16; u32 => u32; u64 => u64; usize => usize;
    f32 => f32; f64 => f64;
}
