//! Answers the inspector's questions, each on a thread of its own, whatever the cells are doing.

use beamcell_wire::{self as wire, Answer, Question};
use parking_lot::Mutex;
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

pub(crate) fn serve(stream: UnixStream) -> io::Result<()> {
    let answers = Arc::new(Mutex::new(stream.try_clone()?));
    let mut questions = BufReader::new(stream);
    loop {
        let Question { id, json } = wire::receive(&mut questions)?;
        let reply = {
            let answers = answers.clone();
            move |json| wire::send(&mut *answers.lock(), &Answer { id, json })
        };
        let answer = {
            let reply = reply.clone();
            move || reply(beamcell::inspect::answer(&json).map_err(|error| error.to_string()))
        };
        let thread = std::thread::Builder::new().name("inspector".into());
        if let Err(error) = thread.stack_size(crate::host::STACK_BYTES).spawn(answer) {
            reply(Err(format!("cannot start a thread: {error}")))?;
        }
    }
}
