//! The shared library that every cell links.
//!
//! It holds the `beamcell` library, so that the graph and the cache exist once, and with it the
//! notebook's variables and the channel to the kernel. Only code that the kernel generates calls it.

mod cell;
mod channel;
mod failure;
mod host;
mod prebuilt;
pub mod probe;
mod questions;
mod variables;
mod worker;

pub use beamcell::display::last_value;
pub use cell::Cell;
pub use failure::Failure;
pub use host::serve;
