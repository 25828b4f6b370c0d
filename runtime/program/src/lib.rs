//! What an exported notebook runs in.
//!
//! [`main`] gives a function Beam's flags, clean errors and orderly signals, and makes the same binary the
//! worker that a runner starts.

mod cell;
mod flags;
#[doc(hidden)]
pub mod replay;
mod start;
mod terminal;

pub use beamcell_program_macros::main;
pub use cell::{Timer, append_file, shell, write_file};
#[doc(hidden)]
pub use start::Program;

/// What `main` returns.
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Whatever `?` met in `main`. As in a cell, that is anything that can be displayed.
pub struct Failure(String);

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure(format!("{error:#}"))
    }
}
