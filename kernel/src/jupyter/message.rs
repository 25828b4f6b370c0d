//! Requests as they arrive, and messages on their way out.

use anyhow::Result;
pub use jupyter_protocol::Channel;
use jupyter_protocol::{JupyterMessage, UnknownMessage};
use jupyter_zmq_client::{Connection, RawMessage};
use serde_json::{Value, json};
use std::time::Instant;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Its content stays JSON, since clients leave out fields that the typed messages require.
#[derive(Clone)]
pub struct Request {
    /// Has the header, the metadata and the return address.
    pub envelope: JupyterMessage,
    pub content: Value,
    pub channel: Channel,
    pub received: Instant,
}

fn untyped(msg_type: &str, content: Value) -> UnknownMessage {
    let msg_type = msg_type.to_owned();
    UnknownMessage { msg_type, content }
}

impl Request {
    /// Fails unless the message is signed with the connection's key.
    pub fn read<S>(
        frames: zeromq::ZmqMessage,
        keyed: &Connection<S>,
        channel: Channel,
    ) -> Result<Request> {
        let raw = RawMessage::from_multipart(frames, &keyed.mac)?;
        let mut envelope = JupyterMessage::new(untyped("", json!({})), None);
        envelope.header = serde_json::from_slice(&raw.jparts[0])?;
        envelope.metadata = serde_json::from_slice(&raw.jparts[2])?;
        envelope.zmq_identities = raw.zmq_identities;
        Ok(Request {
            envelope,
            content: serde_json::from_slice(&raw.jparts[3])?,
            channel,
            received: Instant::now(),
        })
    }

    /// For cells that no client has sent.
    pub fn own() -> Request {
        Request {
            envelope: JupyterMessage::new(untyped("execute_request", json!({})), None),
            content: json!({}),
            channel: Channel::Shell,
            received: Instant::now(),
        }
    }

    pub fn kind(&self) -> &str {
        &self.envelope.header.msg_type
    }

    /// Empty if the field is missing.
    pub fn text(&self, field: &str) -> &str {
        self.content[field].as_str().unwrap_or_default()
    }

    pub fn flag(&self, field: &str, default: bool) -> bool {
        self.content[field].as_bool().unwrap_or(default)
    }
}

pub type Outgoing = UnboundedReceiver<(Channel, JupyterMessage)>;

#[derive(Clone)]
pub struct Outbox(UnboundedSender<(Channel, JupyterMessage)>);

impl Outbox {
    pub fn new() -> (Outbox, Outgoing) {
        let (sender, receiver) = unbounded_channel();
        (Outbox(sender), receiver)
    }

    pub fn send(&self, channel: Channel, parent: &Request, kind: &str, content: Value) {
        let mut message = JupyterMessage::new(untyped(kind, content), Some(&parent.envelope));
        message.header.username = "beamcell".into();
        if let Channel::IOPub = channel {
            message.zmq_identities = vec![kind.to_owned().into()];
        }
        // Fails only while the kernel is shutting down.
        let _ = self.0.send((channel, message));
    }

    pub fn publish(&self, parent: &Request, kind: &str, content: Value) {
        self.send(Channel::IOPub, parent, kind, content);
    }

    /// Sends busy, then the handler's reply if it has one, then idle.
    pub fn handle(&self, request: &Request, handler: impl FnOnce() -> Option<Value>) {
        self.publish(request, "status", json!({ "execution_state": "busy" }));
        if let Some(reply) = handler() {
            let kind = request.kind().replace("_request", "_reply");
            self.send(request.channel.clone(), request, &kind, reply);
        }
        self.publish(request, "status", json!({ "execution_state": "idle" }));
    }
}
