//! Jupyter's sockets. What can be answered at once is answered here, and the rest goes in order to
//! the session's thread, which may still be warming up.

mod comms;
mod history;
mod message;
mod outputs;
mod shell;
pub mod terminal;

pub use outputs::{Outputs, Stream};

use crate::console::warn;
use crate::session::{Interrupt, Shared};
use crate::setup::Home;
use anyhow::{Context, Result};
use jupyter_protocol::ConnectionInfo;
use jupyter_zmq_client as client;
use message::{Channel, Outbox, Request};
use serde_json::json;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use zeromq::{SocketRecv, SocketSend};

/// Parsing a long chain of operators recurses. Only the part of a stack that is used takes memory.
pub const SESSION_STACK_BYTES: usize = 1 << 30;

pub fn serve(home: Home, connection_file: &Path) -> Result<()> {
    let json = std::fs::read(connection_file);
    let json = json.with_context(|| format!("cannot read {}", connection_file.display()))?;
    let mut info: ConnectionInfo = serde_json::from_slice(&json).context("bad connection file")?;
    if info.transport == jupyter_protocol::Transport::IPC {
        info.ip = std::path::absolute(&info.ip)?.display().to_string();
    }
    let (outbox, outgoing) = Outbox::new();
    let shared = Shared::new(home, Outputs::new(outbox.clone()), Interrupt::install()?)?;
    let (queue, requests) = mpsc::channel();
    let session = std::thread::Builder::new()
        .name("session".into())
        .stack_size(SESSION_STACK_BYTES);
    session.spawn({
        let (shared, outbox) = (shared.clone(), outbox.clone());
        move || shell::serve(shared, &outbox, requests)
    })?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let served = runtime.block_on(run_sockets(&info, &shared, &outbox, outgoing, &queue));
    // Stops a compile or a shell command. The host and the analyzer end when their channels close.
    shared.interrupt.raise();
    served
}

async fn run_sockets(
    info: &ConnectionInfo,
    shared: &Shared,
    outbox: &Outbox,
    mut outgoing: message::Outgoing,
    queue: &mpsc::Sender<Request>,
) -> Result<()> {
    let id = uuid::Uuid::new_v4().to_string();
    let mut iopub = client::create_kernel_iopub_connection(info, &id).await?;
    let mut stdin = client::create_kernel_stdin_connection(info, &id).await?;
    let mut control = client::create_kernel_control_connection(info, &id).await?;
    let mut shell = client::create_kernel_shell_connection(info, &id).await?;
    let mut heartbeat = client::create_kernel_heartbeat_connection(info)
        .await?
        .socket;
    tokio::spawn(async move {
        loop {
            if let Ok(ping) = heartbeat.recv().await {
                let _ = heartbeat.send(ping).await;
            }
        }
    });

    let (mut comms, mut ending) = (comms::Comms::default(), false);
    let mut parent_check = tokio::time::interval(Duration::from_secs(1));
    let parent = std::env::var_os("JPY_PARENT_PID").map(|_| nix::unistd::getppid());
    loop {
        let (channel, frames) = tokio::select! {
            biased;
            frames = control.socket.recv() => (Channel::Control, frames),
            Some((channel, message)) = outgoing.recv() => {
                // A client that has gone is no reason to stop serving the others.
                let _ = match channel {
                    Channel::Shell => shell.send(message).await,
                    Channel::Control => control.send(message).await,
                    Channel::Stdin => stdin.send(message).await,
                    _ => iopub.send(message).await,
                };
                if ending && outgoing.is_empty() {
                    // Lets the sockets' own tasks write what they hold.
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    return Ok(());
                }
                continue;
            }
            frames = stdin.socket.recv() => (Channel::Stdin, frames),
            frames = shell.socket.recv() => (Channel::Shell, frames),
            _ = parent_check.tick() => match parent {
                Some(parent) if parent != nix::unistd::getppid() => return Ok(()),
                _ => continue,
            },
        };
        let read = frames
            .map_err(Into::into)
            .and_then(|it| Request::read(it, &shell, channel));
        let request = match read {
            Ok(request) => request,
            Err(error) => {
                warn(format_args!("beamcell: ignored a message: {error}"));
                continue;
            }
        };
        match request.kind() {
            "kernel_info_request" => outbox.handle(&request, || Some(kernel_info())),
            "interrupt_request" => outbox.handle(&request, || {
                shared.interrupt.raise();
                Some(json!({ "status": "ok" }))
            }),
            "shutdown_request" => outbox.handle(&request, || {
                ending = true;
                Some(json!({ "status": "ok", "restart": request.content["restart"] == true }))
            }),
            "input_reply" => shared.outputs.answer(request.text("value")),
            kind if kind.starts_with("comm_") => comms.handle(&request, outbox, shared),
            _ => queue.send(request).context("the session has ended")?,
        }
    }
}

fn kernel_info() -> serde_json::Value {
    let version = env!("CARGO_PKG_VERSION");
    json!({
        "status": "ok",
        "protocol_version": "5.3",
        "implementation": "beamcell",
        "implementation_version": version,
        "language_info": {
            "name": "rust",
            "version": "2024",
            "mimetype": "text/rust",
            "file_extension": ".rs",
            "pygments_lexer": "rust",
            "codemirror_mode": "rust",
        },
        "banner": format!("Beamcell {version}: Beam-style pipelines in Rust. %help lists the magics."),
        "help_links": [],
        "debugger": false,
    })
}
