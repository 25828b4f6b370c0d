//! How a worker comes by the driver's graph without doing all that the driver did.
//!
//! The `main` macro writes the function twice, and says here what each statement is for. The driver
//! carries the values that graph is built from. At a launch it works out which statements a worker has to
//! run, given the types of those values, and carries that plan too. Only generated code calls this.

mod driver;
mod travel;
mod worker;

pub use driver::Driver;
pub use travel::{IsClone, IsPlain, NotClone, NotPlain, Travel};
pub use worker::Replay;

use crate::flags::Given;
use serde::{Deserialize, Serialize};

/// One of `main`'s own.
pub struct Statement {
    pub description: &'static str,
    pub role: Role,
    /// The variables that it reads, other than those that hold graph.
    pub reads: &'static [Read],
}

/// When a worker runs a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Always: it may build graph that lasts.
    Graph,
    /// Only for the job that it launches: it runs a pipeline, or takes data out of one.
    Launch,
    /// Only if a value that it binds is needed, and its type has no encoding.
    Value,
    Never,
}

pub struct Read {
    pub name: &'static str,
    /// Where the value is carried.
    pub slot: usize,
    /// The statement that would give the same value if it ran again.
    pub source: Option<usize>,
}

/// The slot of the [`Plan`]. Those of values follow it.
const PLAN: usize = 0;

#[derive(Serialize, Deserialize)]
struct Plan {
    /// For each statement up to the one that launches, whether to run it.
    runs: Vec<bool>,
    given: Given,
}
