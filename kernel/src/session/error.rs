//! Why a cell failed.

use crate::compile::CompileError;

pub struct CellError {
    pub name: String,
    pub message: String,
    /// All that the user sees, with terminal colours.
    pub report: String,
}

impl CellError {
    pub fn new(name: &str, message: impl Into<String>) -> CellError {
        let message = message.into();
        CellError {
            name: name.to_owned(),
            report: format!("\x1b[1;31m{name}\x1b[0m: {message}"),
            message,
        }
    }

    pub fn compile(message: String, report: String) -> CellError {
        let name = "CompileError".into();
        CellError {
            name,
            message,
            report,
        }
    }

    pub fn usage(message: String) -> CellError {
        CellError::new("UsageError", message)
    }

    pub fn interrupted() -> CellError {
        CellError::new(
            "Interrupted",
            "the cell was interrupted; variables and caches are as they were",
        )
    }
}

impl From<anyhow::Error> for CellError {
    fn from(error: anyhow::Error) -> CellError {
        CellError::new("Error", format!("{error:#}"))
    }
}

impl From<CompileError> for CellError {
    fn from(error: CompileError) -> CellError {
        match error {
            CompileError::Rejected {
                summary, report, ..
            } => CellError::compile(summary, report),
            CompileError::HostDied => {
                CellError::new("Crash", "the process that runs cells has ended")
            }
            CompileError::Other(error) => error.into(),
        }
    }
}
