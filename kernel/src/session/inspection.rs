//! Passes the inspector's questions to the host, on a connection of their own, so that none waits for a
//! cell. Every question is answered, even if the host dies.

use crate::compile::SourceMaps;
use beamcell_wire::{self as wire, Answer, Question};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// The sockets' thread writes the questions, and must not hang on a host that has been stopped.
const PATIENCE: Duration = Duration::from_millis(500);
const NO_HOST: &str = "the process that runs cells is not running; run a cell to start it";

type Reply = Box<dyn FnOnce(Result<Value, String>) + Send>;

/// The line to the present host, if there is one.
#[derive(Default)]
pub struct Inspection(Mutex<Arc<Mutex<Line>>>);

#[derive(Default)]
struct Line {
    stream: Option<UnixStream>,
    asked: u64,
    waiting: HashMap<u64, Reply>,
}

impl Inspection {
    pub(super) fn connect(&self, stream: UnixStream, maps: Arc<SourceMaps>) -> io::Result<()> {
        stream.set_write_timeout(Some(PATIENCE))?;
        let mut answers = BufReader::new(stream.try_clone()?);
        let line = Arc::new(Mutex::new(Line {
            stream: Some(stream),
            ..Line::default()
        }));
        *self.0.lock() = line.clone();
        std::thread::spawn(move || {
            while let Ok(Answer { id, json }) = wire::receive(&mut answers) {
                if let Some(reply) = line.lock().waiting.remove(&id) {
                    reply(translate(json, &maps));
                }
            }
            let mut line = line.lock();
            line.stream = None;
            (line.waiting.drain()).for_each(|(_, reply)| reply(Err(NO_HOST.into())));
        });
        Ok(())
    }

    /// `reply` gets the answer, or what went wrong, perhaps on another thread.
    pub fn ask(&self, json: String, reply: Reply) {
        let line = self.0.lock().clone();
        let line = &mut *line.lock();
        let Some(stream) = &mut line.stream else {
            return reply(Err(NO_HOST.into()));
        };
        line.asked += 1;
        let id = line.asked;
        line.waiting.insert(id, reply);
        if wire::send(stream, &Question { id, json }).is_err() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

/// Turns the places in generated code that a failure names into places in cells.
fn translate(json: Result<String, String>, maps: &SourceMaps) -> Result<Value, String> {
    let json = json.map_err(|why| maps.translate(&why))?;
    let mut answer: Value = serde_json::from_str(&json).map_err(|why| why.to_string())?;
    if let Some(Value::String(detail)) = answer.pointer_mut("/status/detail") {
        *detail = maps.translate(detail);
    }
    Ok(answer)
}
