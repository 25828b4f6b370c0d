//! The Prism that serves this process's jobs.

use super::processes::{Processes, START_TIME, take_turn};
use crate::Result;
use parking_lot::Mutex;
use std::process::Command;

const NAME: &str = "prism";
const NO_PRISM: &str = "install it with `go install \
                        github.com/apache/beam/sdks/v2/go/cmd/prism@v2.79.0`, and put it on the PATH";

static PRISM: Mutex<Option<(Processes, String)>> = Mutex::new(None);

/// Starts it if it is not running.
pub fn endpoint() -> Result<String> {
    let mut prism = take_turn(&PRISM)?;
    if let Some((processes, endpoint)) = &*prism
        && processes.pid(NAME).is_some()
    {
        return Ok(endpoint.clone());
    }
    let processes = Processes::new(NAME)?;
    let mut command = Command::new(NAME);
    // Its web page would listen on every interface.
    command.args(["-job_port=0", "-serve_http=false", "-log_kind=text"]);
    processes.start(NAME, command, NO_PRISM)?;
    let port = processes.wait("Starting Prism", &[NAME], START_TIME, || {
        let port = processes.announced_port(NAME, "Serving JobManagement");
        port.ok_or("waiting for its port".into())
    })?;
    let endpoint = format!("localhost:{port}");
    *prism = Some((processes, endpoint.clone()));
    Ok(endpoint)
}

pub fn stop() {
    *PRISM.lock() = None;
}
