//! Builds CUDA kernels from functions marked `#[gpu]`, and runs batches of bytes through them.
//!
//! It knows nothing of pipelines: the transforms are in `beamcell::gpu`. The driver and NVRTC are
//! loaded on first use, so it builds and starts without either.

mod batch;
mod device;
mod driver;
mod error;
mod lanes;
mod nvrtc;
mod pass;
mod rng;
mod source;
pub mod support;
mod value;

pub use batch::{Batch, Chain, Fault, FaultKind, Outcome};
pub use device::{Gpu, describe_driver};
pub use error::{Error, Result};
pub use nvrtc::{Nvrtc, Target};
pub use pass::{Launch, Pass, Table};
pub use rng::Rng;
pub use value::{Bytes, Value, as_bytes};
