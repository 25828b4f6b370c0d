//! The one error type.

use std::fmt;
use std::path::Path;

/// A result whose error is an [`Error`], unless it says otherwise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pipeline gave no result. `Debug` prints the message too, so that `?` in `main` reads well.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A step panicked or returned an error.
    Step(String),
    /// The result rests on a cell that has to run again.
    Stale(String),
    /// A file could not be read or written.
    Io(String),
    /// The request itself is wrong.
    Invalid(String),
    /// The user interrupted or cancelled the run.
    Interrupted,
}

impl Error {
    /// A short name for the kind of error, as a notebook shows it.
    pub fn name(&self) -> &'static str {
        match self {
            Error::Step(_) => "StepFailed",
            Error::Stale(_) => "Stale",
            Error::Io(_) => "IoError",
            Error::Invalid(_) => "Error",
            Error::Interrupted => "Interrupted",
        }
    }

    /// For `map_err`: "cannot `action` `path`: cause".
    pub(crate) fn io<'a>(action: &'a str, path: &'a Path) -> impl Fn(std::io::Error) -> Error + 'a {
        move |cause| Error::Io(format!("cannot {action} {}: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Step(text) | Error::Io(text) | Error::Invalid(text) => f.write_str(text),
            Error::Stale(why) => write!(f, "the result would be stale: {why}"),
            Error::Interrupted => f.write_str("the run was interrupted"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Error::Invalid(message.to_string())
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Error::Invalid(message.to_string())
    }
}
