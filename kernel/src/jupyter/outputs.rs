//! What appears under a cell. Any thread may add to it.

use super::message::{Channel, Outbox, Request};
use beamcell_wire::{Output, Placement};
use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Duration;

/// Printed text past this is dropped, since a browser cannot show it.
const MAX_STREAM_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub struct Outputs {
    outbox: Outbox,
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Default)]
struct State {
    /// The running cell, or else the last one, whose threads may still print.
    request: Option<Request>,
    count: u64,
    silent: bool,
    muted: bool,
    streamed: usize,
    /// The outputs that may be updated, each with the request that it belongs to.
    live: HashMap<String, Request>,
    answer: Option<String>,
    result: Option<String>,
}

fn bundle(output: Output) -> Value {
    let mut data = json!({ "text/plain": output.text });
    for (mime, content) in [("text/html", output.html), ("image/svg+xml", output.svg)] {
        if let Some(content) = content {
            data[mime] = content.into();
        }
    }
    if let Some(Ok(view)) = output.view.as_deref().map(serde_json::from_str) {
        data["application/vnd.beamcell.view+json"] = view;
    }
    data
}

impl Outputs {
    pub(super) fn new(outbox: Outbox) -> Outputs {
        Outputs {
            outbox,
            state: Mutex::default(),
            answered: Condvar::new(),
        }
    }

    pub(super) fn begin(&self, request: &Request, count: u64) {
        let mut state = self.state.lock();
        (state.request, state.count) = (Some(request.clone()), count);
        (state.silent, state.muted) = (request.flag("silent", false), false);
        (state.streamed, state.result) = (0, None);
    }

    /// The text of the cell's last expression.
    pub(super) fn take_result(&self) -> Option<String> {
        self.state.lock().result.take()
    }

    /// While muted, printed text is dropped.
    pub fn mute(&self, muted: bool) {
        self.state.lock().muted = muted;
    }

    fn publish(&self, state: &State, kind: &str, content: Value) {
        if let Some(request) = state.request.as_ref().filter(|_| !state.silent) {
            self.outbox.publish(request, kind, content);
        }
    }

    pub fn print(&self, stream: Stream, text: &str) {
        let mut state = self.state.lock();
        if text.is_empty() || state.muted || state.streamed > MAX_STREAM_BYTES {
            return;
        }
        state.streamed += text.len();
        let name = if stream == Stream::Stdout {
            "stdout"
        } else {
            "stderr"
        };
        self.publish(&state, "stream", json!({ "name": name, "text": text }));
        if state.streamed > MAX_STREAM_BYTES {
            let text = "\nThe cell has printed 8 MiB; the rest is not shown.\n";
            self.publish(&state, "stream", json!({ "name": "stderr", "text": text }));
        }
    }

    pub fn display(&self, output: Output, placement: Placement) {
        let mut state = self.state.lock();
        if placement == Placement::Result {
            state.result = Some(output.text.clone());
        }
        let mut content = json!({ "data": bundle(output), "metadata": {} });
        let kind = match placement {
            Placement::Display => "display_data",
            Placement::Result => {
                content["execution_count"] = state.count.into();
                "execute_result"
            }
        };
        self.publish(&state, kind, content);
    }

    /// Shows an output, or replaces the one with the same id. One without text is the last.
    pub fn display_live(&self, id: &str, output: Output) {
        let mut state = self.state.lock();
        let is_last = output.text.is_empty();
        let data = if is_last { json!({}) } else { bundle(output) };
        let content = json!({ "data": data, "metadata": {}, "transient": { "display_id": id } });
        if let Some(request) = state.live.get(id) {
            self.outbox.publish(request, "update_display_data", content);
        } else if let Some(request) = state.request.clone().filter(|_| !is_last && !state.silent) {
            self.outbox.publish(&request, "display_data", content);
            state.live.insert(id.to_owned(), request);
        }
        if is_last {
            state.live.remove(id);
        }
    }

    /// Asks the user for a line. `None` if the front end cannot ask, or once `gives_up`.
    pub fn input(
        &self,
        prompt: &str,
        password: bool,
        gives_up: impl Fn() -> bool,
    ) -> Option<String> {
        let mut state = self.state.lock();
        state.answer = None;
        let request = state
            .request
            .as_ref()
            .filter(|request| request.flag("allow_stdin", true))?;
        let content = json!({ "prompt": prompt, "password": password });
        self.outbox
            .send(Channel::Stdin, request, "input_request", content);
        while state.answer.is_none() && !gives_up() {
            self.answered
                .wait_for(&mut state, Duration::from_millis(25));
        }
        // A console sends this for Ctrl-D.
        state.answer.take().filter(|line| line != "\x04")
    }

    pub(super) fn answer(&self, line: &str) {
        self.state.lock().answer = Some(line.to_owned());
        self.answered.notify_all();
    }
}
