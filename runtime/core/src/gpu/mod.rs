//! Steps that run on an NVIDIA GPU where there is one, and else on all cores.
//!
//! Mark a function with [`#[gpu]`](macro@crate::gpu). Its Rust body is the CPU's version, and its
//! translation into CUDA C is the GPU's. Overflow, casts, division and indexing mean the same in both.
//!
//! ```
//! # use beamcell::prelude::*;
//! #[gpu]
//! fn hits(seed: u64) -> u64 {
//!     let mut rng = gpu::Rng::new(seed);
//!     let mut hits = 0;
//!     for _ in 0..1000 {
//!         let (x, y) = (rng.f32(), rng.f32());
//!         hits += u64::from(x * x + y * y <= 1.0);
//!     }
//!     hits
//! }
//!
//! let total = Pipeline::new().create(0..100).gpu_map(hits).sum_globally().to_vec()?[0];
//! assert!((4.0 * total as f64 / 1e5 - 3.14).abs() < 0.02);
//! # Ok::<(), beamcell::Error>(())
//! ```
//!
//! A marked function can have numbers, `bool`, arrays, tuples and marked structs; branches and
//! loops; the usual methods of numbers; [`Rng`]; assertions; and calls to other marked functions.
//! Anything else does not compile:
//!
//! ```compile_fail,E0573
//! # use beamcell::prelude::*;
//! fn not_marked(x: u32) -> u32 { x }
//!
//! #[gpu]
//! fn marked(x: u32) -> u32 { not_marked(x) }
//! ```

mod cuda;
mod on_device;
mod placement;
mod step;
mod transforms;

#[doc(hidden)]
pub use beamcell_gpu::support;
pub use beamcell_gpu::{Launch, Rng, Value};
pub use cuda::CudaFn;
pub use placement::Device;
pub(crate) use placement::{on_worker, place};
pub(crate) use step::Step;
