//! The transforms, as methods of `PCollection`.
//!
//! Bounds go in each method's `where`, never on the `impl`: completion runs no derive macros, and
//! would otherwise offer nothing for a collection of a notebook's struct.

pub(crate) mod combine;
pub(crate) mod combiners;
mod element_wise;
mod flatten;
mod key_table;
pub(crate) mod par_do;
mod tables;
