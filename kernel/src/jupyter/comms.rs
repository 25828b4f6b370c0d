//! Comms, which are answered even while a cell runs.
//!
//! The one target is `beamcell.variables`. It answers every message with the notebook's variables.

use super::message::{Outbox, Request};
use crate::session::Shared;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const TARGET: &str = "beamcell.variables";

#[derive(Default)]
pub(super) struct Comms {
    open: BTreeSet<String>,
}

impl Comms {
    pub fn handle(&mut self, request: &Request, outbox: &Outbox, shared: &Shared) -> Option<Value> {
        let (id, target) = (request.text("comm_id"), request.text("target_name"));
        match request.kind() {
            "comm_open" if target == TARGET => drop(self.open.insert(id.to_owned())),
            "comm_open" => {
                outbox.publish(request, "comm_close", json!({ "comm_id": id, "data": {} }))
            }
            "comm_close" => drop(self.open.remove(id)),
            "comm_msg" if self.open.contains(id) => {
                let data = json!({ "variables": *shared.variables.lock() });
                outbox.publish(request, "comm_msg", json!({ "comm_id": id, "data": data }));
            }
            "comm_info_request" => {
                let open = self
                    .open
                    .iter()
                    .filter(|_| target.is_empty() || target == TARGET);
                let comms: Value = open
                    .map(|id| (id, json!({ "target_name": TARGET })))
                    .collect();
                return Some(json!({ "status": "ok", "comms": comms }));
            }
            _ => {}
        }
        None
    }
}
