//! What a variable's type allows.
//!
//! Each question is a pair of traits with one method: on `Travel<T>` where `T` qualifies, and on
//! `&Travel<T>` for every `T`. Called on a `&Travel<T>`, the method resolves to the first if it can.

use beamcell::Result;
use beamcell::coder::{Decoder, Encoder};
use serde::{Deserialize, Serialize};

type Encode<T> = fn(&T) -> Result<Vec<u8>>;
type Decode<T> = fn(&'static [u8]) -> Result<T>;

/// The means by which a `T` gets to a worker's statement.
pub struct Travel<T> {
    pub(super) encode: Option<Encode<T>>,
    pub(super) decode: Option<Decode<T>>,
    pub(super) clone: Option<fn(&T) -> T>,
}

impl<T> Travel<T> {
    pub const NONE: Travel<T> = Travel {
        encode: None,
        decode: None,
        clone: None,
    };

    pub fn is_plain(&self) -> bool {
        self.encode.is_some()
    }
}

pub(super) fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>> {
    let mut encoder = Encoder::default();
    value.serialize(&mut encoder)?;
    Ok(encoder.into_bytes())
}

pub(super) fn decode<T: Deserialize<'static>>(bytes: &'static [u8]) -> Result<T> {
    T::deserialize(&mut Decoder::new(bytes))
}

pub trait IsPlain {
    fn with_coder(&self) -> Self;
}

impl<T: Serialize + Deserialize<'static>> IsPlain for Travel<T> {
    fn with_coder(&self) -> Self {
        Travel {
            encode: Some(encode),
            decode: Some(decode),
            ..*self
        }
    }
}

pub trait NotPlain<T> {
    fn with_coder(&self) -> Travel<T>;
}

impl<T> NotPlain<T> for &Travel<T> {
    fn with_coder(&self) -> Travel<T> {
        Travel { ..**self }
    }
}

pub trait IsClone {
    fn with_clone(&self) -> Self;
}

impl<T: Clone> IsClone for Travel<T> {
    fn with_clone(&self) -> Self {
        Travel {
            clone: Some(T::clone),
            ..*self
        }
    }
}

pub trait NotClone<T> {
    fn with_clone(&self) -> Travel<T>;
}

impl<T> NotClone<T> for &Travel<T> {
    fn with_clone(&self) -> Travel<T> {
        Travel { ..**self }
    }
}
