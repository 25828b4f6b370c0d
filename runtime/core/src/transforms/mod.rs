//! The transforms, as methods of `PCollection`.
//!
//! Bounds go in each method's `where`, never on the `impl`: completion runs no derive macros, and
//! would otherwise offer nothing for a collection of a notebook's struct.

pub(crate) mod combine;
pub(crate) mod combiners;
pub(crate) mod element_wise;
mod flatten;
pub(crate) mod inference;
pub(crate) mod key_index;
mod key_table;
pub(crate) mod outputs;
mod pairs;
pub(crate) mod par_do;
pub(crate) mod side_inputs;
pub(crate) mod sketches;
pub(crate) mod state;
mod statistics;
mod tables;
mod timers;
mod windowing;

/// Fails the running step. Unlike a panic, it names no place in this library.
#[cold]
fn fail(message: String) -> ! {
    use crate::engine::failure::{Stop, stop};
    stop(Stop::Failed(crate::Error::Step(message)))
}
