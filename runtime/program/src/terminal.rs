//! Where a program's outputs go.

use beamcell::display::{Frontend, Output};
use beamcell::{Error, Result};
use std::io::Write;

/// The thread that runs the body of `main`.
pub(crate) const THREAD: &str = "program";

pub(crate) struct Terminal {
    pub shows_data: bool,
}

impl Frontend for Terminal {
    fn display(&self, output: Output) {
        if self.shows_data && !output.text.is_empty() {
            // A reader that has gone, as `head` does, is no reason to leave the sinks unwritten.
            let _ = writeln!(std::io::stdout(), "{}", output.text);
        }
    }

    fn shows_data(&self) -> bool {
        self.shows_data
    }

    fn shows_consumed(&self) -> bool {
        false
    }

    fn display_live(&self, _: u64, _: Output) {}

    fn fail(&self, error: Error) -> ! {
        if std::thread::current().name() == Some(THREAD) {
            std::panic::resume_unwind(Box::new(error))
        }
        panic!("{error}")
    }

    fn input(&self, prompt: &str, _: bool) -> Result<String> {
        beamcell::display::read_line(prompt)
    }

    fn load_library(&self, name: &str) -> Result<(), String> {
        Err(match name {
            "portable" => "is not in this program; build it with its default features".into(),
            _ => format!("is not in this program; export it again with `--with {name}`"),
        })
    }
}
