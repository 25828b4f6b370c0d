//! All that a worker has to be told to make the driver's program of its own graph.

use crate::coder::{Decoder, Encoder};
use crate::gpu::Device;
use crate::graph::Place;
use crate::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Its name among the files of a job's binary.
pub(super) const NAME: &str = "job";

#[derive(Serialize, Deserialize)]
pub(super) struct Spec {
    pub id: String,
    pub targets: Vec<Place>,
    /// For collections that the driver reads: their folder, and how many rows of each it wants.
    pub results: Option<(PathBuf, usize)>,
    pub parallelism: usize,
    /// The driver's current folder.
    pub folder: PathBuf,
    pub device: Device,
    pub facts: Vec<ByteBuf>,
    pub outline: Vec<String>,
    /// The values of a program's variables.
    pub carried: BTreeMap<usize, ByteBuf>,
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut encoder = Encoder::default();
    value.serialize(&mut encoder)?;
    Ok(encoder.into_bytes())
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    T::deserialize(&mut Decoder::new(bytes))
}

/// What lowering learns from the world. The driver finds each out, and a worker is told them in order.
pub(super) enum Facts<'a> {
    Found(Vec<ByteBuf>),
    Told(std::slice::Iter<'a, ByteBuf>),
}

impl Facts<'_> {
    pub fn next<T: Serialize + DeserializeOwned>(
        &mut self,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match self {
            Facts::Found(all) => {
                let fact = find()?;
                all.push(encode(&fact)?.into());
                Ok(fact)
            }
            Facts::Told(rest) => {
                let missing =
                    || Error::Invalid("a worker built more sources than the driver".into());
                decode(rest.next().ok_or_else(missing)?)
            }
        }
    }
}
