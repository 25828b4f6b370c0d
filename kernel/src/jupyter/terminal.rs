//! `beamcell run`: a session with no front end, whose outputs are printed as text.

use super::message::{Outbox, Outgoing, Request};
use super::{Outputs, SESSION_STACK_BYTES};
use crate::export::document::{self, Cell};
use crate::session::{Execution, Interrupt, Session, Shared};
use crate::setup::Home;
use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use tokio::signal::unix::{SignalKind, signal};

/// Runs the cells of a notebook or a script in order, until one fails.
pub fn run(home: Home, path: &Path) -> Result<()> {
    let (outbox, outgoing) = Outbox::new();
    let shared = Shared::new(home, Outputs::new(outbox.clone()), Interrupt::in_terminal())?;
    let session = std::thread::Builder::new().stack_size(SESSION_STACK_BYTES);
    let session = session.spawn({
        let (shared, path) = (shared.clone(), path.to_owned());
        move || {
            let request = Request::own();
            let ran = std::panic::AssertUnwindSafe(|| run_cells(&shared, &outbox, &request, &path));
            let outcome = std::panic::catch_unwind(ran);
            outbox.publish(&request, "shutdown_reply", json!({}));
            outcome.unwrap_or_else(|_| Err(anyhow!("the session failed")))
        }
    })?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(print(outgoing, &shared))?;
    session.join().map_err(|_| anyhow!("the session failed"))?
}

fn run_cells(shared: &Arc<Shared>, outbox: &Outbox, request: &Request, path: &Path) -> Result<()> {
    let cells = document::read(path)?
        .into_iter()
        .filter_map(|cell| match cell {
            Cell::Code(code) => Some(code),
            Cell::Markdown(_) => None,
        });
    // The host ends when this process does, and to drop the session would wait for that.
    let mut session = std::mem::ManuallyDrop::new(Session::new(shared.clone()));
    let received = Instant::now();
    for (count, code) in (1..).zip(cells) {
        shared.outputs.begin(request, count);
        let outcome = session.execute(&Execution {
            code: &code,
            count,
            cell_id: None,
            deleted: Vec::new(),
            received,
        });
        outbox.publish(request, "status", json!({}));
        outcome.map_err(|error| anyhow!("cell [{count}] failed\n{}", for_stderr(&error.report)))?;
    }
    Ok(())
}

fn for_stderr(report: &str) -> String {
    let colour = regex::Regex::new("\x1b\\[[0-9;]*m").expect("the pattern is valid");
    match std::io::stderr().is_terminal() {
        true => report.to_owned(),
        false => colour.replace_all(report, "").into_owned(),
    }
}

/// An output that is updated in place is printed as it stands before the next output.
async fn print(mut outgoing: Outgoing, shared: &Arc<Shared>) -> Result<()> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut terminations = signal(SignalKind::terminate())?;
    let mut live: Vec<(Value, String)> = Vec::new();
    loop {
        let message = tokio::select! {
            Some((_, message)) = outgoing.recv() => message,
            _ = async { tokio::select! { _ = interrupts.recv() => {}, _ = terminations.recv() => {} } } => {
                anyhow::ensure!(!shared.interrupt.is_raised(), "stopped by a second signal");
                shared.interrupt.raise();
                continue;
            }
        };
        let content = serde_json::to_value(&message.content)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (id, shown) = (
            &content["transient"]["display_id"],
            text(&content["data"]["text/plain"]),
        );
        // A reader that has gone, as `head` does, is no reason to leave the sinks unwritten.
        let _ = match &*message.header.msg_type {
            "shutdown_reply" => return Ok(()),
            "stream" if content["name"] == "stderr" => {
                write!(std::io::stderr(), "{}", text(&content["text"]))
            }
            "stream" => write!(std::io::stdout(), "{}", text(&content["text"])),
            "input_request" => {
                let shared = shared.clone();
                std::thread::spawn(move || {
                    let line = std::io::stdin().lines().next().and_then(Result::ok);
                    shared.outputs.answer(line.as_deref().unwrap_or("\x04"));
                });
                write!(std::io::stderr(), "{}", text(&content["prompt"]))
            }
            _ if !id.is_null() => {
                match live.iter_mut().find(|it| it.0 == *id) {
                    Some(known) => known.1 = shown,
                    None => live.push((id.clone(), shown)),
                }
                Ok(())
            }
            _ => {
                let texts = live.drain(..).map(|it| it.1).chain([shown]);
                (texts.filter(|it| !it.is_empty()))
                    .try_for_each(|it| writeln!(std::io::stdout(), "{it}"))
            }
        };
    }
}
