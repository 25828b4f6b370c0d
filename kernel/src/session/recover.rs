//! Builds the graph again after the host died, from only the statements that built it.

use super::status::Status;
use super::{Outcome, Session};
use crate::compile::Program;
use crate::jupyter::Stream;

impl Session {
    /// Rebuilds what can be rebuilt, and says what came back and what did not.
    pub(super) fn rebuild(&mut self) -> Outcome {
        let pending = |session: &Session| {
            session
                .notebook
                .cells
                .iter()
                .position(|cell| cell.run.rebuild_is_due)
        };
        if pending(self).is_none() {
            return Ok(());
        }
        let shared = self.shared.clone();
        let mut status = Status::new(&shared);
        while let Some(index) = pending(self) {
            let cell = self.notebook.cells[index].label.clone();
            shared.outputs.mute(true);
            let outcome = self.rebuild_cell(index, || status.show(&format!("Rebuilding {cell}")));
            shared.outputs.mute(false);
            match outcome {
                Err(error) if error.name == "Interrupted" => return Err(error),
                Err(error) => {
                    self.notebook.cells[index].run.cannot_rebuild = true;
                    self.print(
                        Stream::Stderr,
                        &format!("{cell} was not rebuilt: {}", error.message),
                    );
                }
                Ok(()) => {}
            }
            // A crash in the midst of this makes the earlier cells due again, and this one no more.
            self.notebook.cells[index].run.rebuild_is_due = false;
        }
        self.sync()?;
        let variables = self.notebook.scope().variables.into_values();
        let lost = variables.filter(|it| it.type_name.is_ok() && it.snapshot.is_none());
        let lost = lost.filter(|binding| self.notebook.is_lost(binding));
        let lost: Vec<String> = lost
            .map(|it| format!("`{}` ({})", it.name, it.cell))
            .collect();
        let mut text = "The pipelines were built again after the crash.".to_owned();
        if !lost.is_empty() {
            text += &format!(" These need their cells to run again: {}.", lost.join(", "));
        }
        self.print(Stream::Stderr, &text);
        Ok(())
    }

    fn rebuild_cell(&mut self, index: usize, mut announce: impl FnMut()) -> Outcome {
        let run = &self.notebook.cells[index].run;
        let (rebuild, is_whole) = self.notebook.plan_rebuild(run);
        if !rebuild.statements.is_empty() {
            announce();
            let (id, unit) = (run.id, run.unit.clone());
            let (request, restore) = self.notebook.replay(run, &rebuild, false);
            let program = Program {
                run: id,
                unit: &unit,
                restore: &restore,
                rebuild: Some(&rebuild),
            };
            if request.shortcuts.is_none() {
                let mut built = self.compile(&program)??;
                self.backend()?.compiler.loading(&mut built);
            }
            let finished = self.run_on_host(request, &unit, None)?;
            if let Some(failure) = &finished.failure {
                return Err(self.describe(failure));
            }
            self.notebook.note_rebuilt(index, &finished);
        }
        self.notebook.cells[index].run.is_incomplete = !is_whole;
        Ok(())
    }
}
