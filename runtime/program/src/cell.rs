//! What a notebook's magics and last expressions become.

use crate::Result;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// Shows a value as a notebook shows a cell's last expression.
#[macro_export]
macro_rules! show_last {
    ($variable:ident $(,)?) => {
        $crate::show_last!(@ stringify!($variable), $variable)
    };
    (@ $name:expr, $value:expr) => {
        match &$value {
            last => {
                use ::beamcell::display::last_value::*;
                (&&&&&&&Last(last, $name)).show_last()
            }
        }
    };
    ($value:expr $(,)?) => {
        $crate::show_last!(@ "", $value)
    };
}

/// `!COMMAND`: runs it with `sh`, and fails if it fails.
pub fn shell(command: &str) -> Result {
    io::stdout().flush()?;
    let mut shell = Command::new("sh");
    let status = shell.args(["-c", command]).stdin(Stdio::null()).status();
    match status.map_err(|error| format!("cannot start `sh`: {error}"))? {
        status if status.success() => Ok(()),
        status => Err(format!("`{command}` failed with {status}").into()),
    }
}

/// `%%writefile PATH`: makes the file's folder too.
pub fn write_file(path: impl AsRef<Path>, text: &str) -> Result {
    write(path.as_ref(), text, false)
}

/// `%%writefile -a PATH`
pub fn append_file(path: impl AsRef<Path>, text: &str) -> Result {
    write(path.as_ref(), text, true)
}

fn write(path: &Path, text: &str, append: bool) -> Result {
    let mut options = File::options();
    (options.create(true).write(true).append(append)).truncate(!append);
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| options.open(path)?.write_all(text.as_bytes()))
        .map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// `%%time`
pub struct Timer(Instant);

impl Timer {
    pub fn start() -> Timer {
        Timer(Instant::now())
    }

    pub fn report(self) {
        println!("Wall time: {:.3} s", self.0.elapsed().as_secs_f64());
    }
}
