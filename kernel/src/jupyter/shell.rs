//! The requests that wait their turn: execution, completion, inspection and history.

use super::history;
use super::message::{Outbox, Request};
use crate::analyzer::Analyzer;
use crate::session::{CellError, Execution, Session, Shared};
use crate::syntax::parse_text;
use serde_json::{Value, json};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

struct Shell<'a> {
    shared: Arc<Shared>,
    outbox: &'a Outbox,
    session: Session,
    analyzer: Analyzer,
    count: u64,
    history: Vec<history::Entry>,
    /// Cells that were sent before one failed are not run.
    failed_at: Option<Instant>,
}

pub(super) fn serve(shared: Arc<Shared>, outbox: &Outbox, requests: Receiver<Request>) {
    let mut shell = Shell {
        session: Session::new(shared.clone()),
        analyzer: Analyzer::new(shared.clone()),
        shared,
        outbox,
        count: 0,
        history: Vec::new(),
        failed_at: None,
    };
    shell.session.warm_up();
    for request in requests {
        outbox.handle(&request, || {
            catch_unwind(AssertUnwindSafe(|| shell.reply(&request))).unwrap_or_else(|_| {
                let message = "the kernel has hit a bug, which its log describes";
                Some(shell.fail(&request, &CellError::new("KernelError", message)))
            })
        });
    }
}

/// Jupyter counts code points, where Rust counts bytes.
fn cursor(request: &Request) -> usize {
    let code = request.text("code");
    let points = request.content["cursor_pos"].as_u64().unwrap_or(u64::MAX);
    code.char_indices()
        .nth(points as usize)
        .map_or(code.len(), |(at, _)| at)
}

impl Shell<'_> {
    fn reply(&mut self, request: &Request) -> Option<Value> {
        let code = request.text("code");
        Some(match request.kind() {
            "execute_request" => self.execute(request),
            "complete_request" => {
                let found = self.analyzer.complete(&self.session, code, cursor(request));
                let points = |offset: usize| code[..offset].chars().count();
                let (start, end) = (points(found.range.start), points(found.range.end));
                let typed = |(text, kind): &(String, String)| json!({ "start": start, "end": end, "text": text, "type": kind });
                json!({
                    "status": "ok",
                    "matches": found.matches.iter().map(|it| &*it.0).collect::<Value>(),
                    "cursor_start": start,
                    "cursor_end": end,
                    "metadata": {
                        "_jupyter_types_experimental": found.matches.iter().map(typed).collect::<Value>(),
                    },
                })
            }
            "inspect_request" => {
                let text = self.analyzer.inspect(&self.session, code, cursor(request));
                let data = text
                    .as_ref()
                    .map_or(json!({}), |text| json!({ "text/plain": text }));
                json!({ "status": "ok", "found": text.is_some(), "data": data, "metadata": {} })
            }
            "is_complete_request" => is_complete(code),
            "history_request" => history::reply(&self.history, &request.content),
            kind if kind.ends_with("_request") => {
                json!({ "status": "error", "ename": "NotSupported", "evalue": kind, "traceback": [] })
            }
            _ => return None,
        })
    }

    fn execute(&mut self, request: &Request) -> Value {
        if self
            .failed_at
            .is_some_and(|failed_at| request.received < failed_at)
        {
            return json!({ "status": "aborted", "execution_count": self.count });
        }
        let (code, silent) = (request.text("code"), request.flag("silent", false));
        let is_stored = !silent && request.flag("store_history", true);
        self.count += u64::from(is_stored);
        if !silent {
            let input = json!({ "code": code, "execution_count": self.count });
            self.outbox.publish(request, "execute_input", input);
        }
        self.shared.outputs.begin(request, self.count);
        let metadata = &request.envelope.metadata;
        let outcome = self.session.execute(&Execution {
            code,
            count: self.count,
            cell_id: metadata["cellId"].as_str(),
            deleted: serde_json::from_value(metadata["deletedCells"].clone()).unwrap_or_default(),
            received: request.received,
        });
        if is_stored {
            self.history.push(history::Entry {
                count: self.count,
                code: code.to_owned(),
                result: self.shared.outputs.take_result(),
            });
        }
        match outcome {
            Ok(()) => {
                json!({ "status": "ok", "execution_count": self.count, "payload": [], "user_expressions": {} })
            }
            Err(error) => self.fail(request, &error),
        }
    }

    fn fail(&mut self, request: &Request, error: &CellError) -> Value {
        let traceback: Value = error.report.lines().collect();
        let mut content =
            json!({ "ename": error.name, "evalue": error.message, "traceback": traceback });
        if request.kind() == "execute_request" && !request.flag("silent", false) {
            self.outbox.publish(request, "error", content.clone());
            self.failed_at = request.flag("stop_on_error", true).then(Instant::now);
        }
        content["status"] = "error".into();
        content["execution_count"] = self.count.into();
        content
    }
}

fn is_complete(code: &str) -> Value {
    match beamcell_magics::parse(code).map(|cell| parse_text(cell.rust)) {
        Ok(Ok(_)) => json!({ "status": "complete" }),
        Ok(Err(error)) if error.incomplete => json!({ "status": "incomplete", "indent": "    " }),
        _ => json!({ "status": "invalid" }),
    }
}
