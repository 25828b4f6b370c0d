//! Finds out which traits a variable's type has.
//!
//! Each question is a pair of traits with one method: on `Probe<T>` where `T` qualifies, and on
//! `&Probe<T>` for every `T`. Called on a `&Probe<T>`, the method resolves to the first if it can.

use beamcell::coder::Encoder;
use beamcell::{AnyCollection, PCollection};
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::marker::PhantomData;

/// A value larger than this is not saved against a crash.
const SNAPSHOT_BYTES: usize = 16 << 20;

pub struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    #[inline(always)]
    pub fn of(_: &T) -> Probe<T> {
        Probe(PhantomData)
    }
}

type Encode = fn(&dyn Any) -> Option<Vec<u8>>;

pub struct Facts {
    pub clonable: bool,
    pub collection: Option<fn(&dyn Any) -> AnyCollection>,
    pub encode: Option<Encode>,
}

#[inline(never)]
pub(crate) fn encode<T: Serialize>(value: &T) -> Option<Vec<u8>> {
    let mut encoder = Encoder::with_limit(SNAPSHOT_BYTES);
    value.serialize(&mut encoder).ok()?;
    Some(encoder.into_bytes())
}

pub trait IsClone {
    #[inline(always)]
    fn is_clonable(&self) -> bool {
        true
    }
}

impl<T: Clone> IsClone for Probe<T> {}

pub trait NotClone {
    #[inline(always)]
    fn is_clonable(&self) -> bool {
        false
    }
}

impl<T> NotClone for &Probe<T> {}

pub trait IsCollection {
    fn collection_eraser(&self) -> Option<fn(&dyn Any) -> AnyCollection>;
}

impl<T: 'static> IsCollection for Probe<PCollection<T>> {
    #[inline(always)]
    fn collection_eraser(&self) -> Option<fn(&dyn Any) -> AnyCollection> {
        Some(|value| {
            let collection = value.downcast_ref::<PCollection<T>>();
            collection.expect("the probe is of this value").erased()
        })
    }
}

pub trait NotCollection {
    #[inline(always)]
    fn collection_eraser(&self) -> Option<fn(&dyn Any) -> AnyCollection> {
        None
    }
}

impl<T> NotCollection for &Probe<T> {}

pub trait IsPlain<T: Serialize> {
    #[inline(always)]
    fn encoded(&self, value: &T) -> Option<Vec<u8>> {
        encode(value)
    }

    #[inline(always)]
    fn encoder(&self) -> Option<Encode>
    where
        T: 'static,
    {
        Some(|value| encode::<T>(value.downcast_ref()?))
    }
}

impl<T: Serialize + Deserialize<'static>> IsPlain<T> for Probe<T> {}

pub trait NotPlain<T> {
    #[inline(always)]
    fn encoded(&self, _: &T) -> Option<Vec<u8>> {
        None
    }

    #[inline(always)]
    fn encoder(&self) -> Option<Encode> {
        None
    }
}

impl<T> NotPlain<T> for &Probe<T> {}

/// The [`Facts`] of a variable's type.
#[macro_export]
macro_rules! facts {
    ($probe:expr) => {{
        use $crate::probe::{IsClone as _, IsCollection as _, IsPlain as _};
        use $crate::probe::{NotClone as _, NotCollection as _, NotPlain as _};
        let probe = &$probe;
        $crate::probe::Facts {
            clonable: probe.is_clonable(),
            collection: probe.collection_eraser(),
            encode: probe.encoder(),
        }
    }};
}

/// A variable's encoded value, if its type has one.
#[macro_export]
macro_rules! encoded {
    ($variable:expr) => {{
        use $crate::probe::{IsPlain as _, NotPlain as _};
        (&$crate::probe::Probe::of(&$variable)).encoded(&$variable)
    }};
}
