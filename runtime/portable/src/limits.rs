//! What one runner cannot do, though Beam's model allows it.

use beamcell::extension::portable::{Engine, Kind, Program};
use beamcell::{Error, Result};

pub(crate) fn check(program: &Program, engine: &Engine) -> Result<()> {
    for step in &program.steps {
        let why = match (engine, &step.kind) {
            (Engine::Dataflow, Kind::TestStream(_)) => "Dataflow has no test streams",
            _ => continue,
        };
        return Err(Error::Invalid(format!(
            "`{}` cannot run there: {why}",
            step.name
        )));
    }
    Ok(())
}
