//! The command's own output. Where `println!` panics once a reader such as `head` has gone, these
//! let the command finish its work.

use std::fmt::Display;
use std::io::{self, Write};

/// A line on standard output.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// A line on standard error.
pub fn warn(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
