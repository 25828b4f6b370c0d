//! SQL over collections, on DataFusion. The host loads this library at the first query.
//!
//! DataFusion plans every query. One on plain tables, which are bounded and in the global window, it also
//! runs. Any other is split into steps of the engine, for which DataFusion evaluates the pieces.

mod arithmetic;
mod arrays;
mod dialect;
mod errors;
mod functions;
mod lateral;
mod memory;
mod parquet;
mod plan;
mod resolve;
mod session;
mod split;
mod syntax;
mod tables;
mod walk;
mod whole;
mod windows;

use beamcell::Result;
use beamcell::extension::sql::{Frame, Names, Planned, Request, SQL, Sql};

struct Library;

/// Lets pipelines use SQL. A notebook does this by itself.
pub fn register() {
    SQL.register(&Library);
}

impl Sql for Library {
    fn names(&self, query: &str) -> Result<Names> {
        let names = syntax::parse(query).and_then(|mut it| syntax::names(&mut it));
        names.map_err(|error| errors::explain(&error, query))
    }

    fn plan(&self, request: Request<'_>) -> Result<Planned> {
        plan::plan(&request).map_err(|error| errors::explain(&error, request.query))
    }

    fn decode(&self, bytes: &[u8]) -> Result<Frame> {
        arrays::decode(bytes).map_err(errors::failed)
    }
}
