//! Comms, which are answered even while a cell runs.
//!
//! `beamcell.variables` answers every message with the notebook's variables. `beamcell.inspect` takes an
//! `id` and a `question` for the host, and gives the `id` back with an `answer` or an `error`.

use super::message::{Outbox, Request};
use crate::session::Shared;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const VARIABLES: &str = "beamcell.variables";
const INSPECT: &str = "beamcell.inspect";

/// The target of each that is open.
#[derive(Default)]
pub(super) struct Comms(BTreeMap<String, String>);

impl Comms {
    pub fn handle(&mut self, request: &Request, outbox: &Outbox, shared: &Shared) {
        let known = self.0.get(request.text("comm_id"));
        let target = known.map_or(request.text("target_name"), String::as_str);
        // These send no status, since a front end would take their `idle` for the running cell's.
        match target == INSPECT && request.kind() != "comm_info_request" {
            true => drop(self.reply(request, outbox, shared)),
            false => outbox.handle(request, || self.reply(request, outbox, shared)),
        }
    }

    fn reply(&mut self, request: &Request, outbox: &Outbox, shared: &Shared) -> Option<Value> {
        let (id, target) = (request.text("comm_id"), request.text("target_name"));
        let close = || outbox.publish(request, "comm_close", json!({ "comm_id": id, "data": {} }));
        match (request.kind(), self.0.get(id).map(String::as_str)) {
            ("comm_open", _) if [VARIABLES, INSPECT].contains(&target) => {
                self.0.insert(id.to_owned(), target.to_owned());
            }
            ("comm_open", _) => close(),
            // An inspector may still have its comm from before a restart, and would wait for ever.
            ("comm_msg", None) if request.content["data"]["question"].is_object() => close(),
            ("comm_close", _) => drop(self.0.remove(id)),
            ("comm_msg", Some(VARIABLES)) => {
                let data = json!({ "variables": *shared.variables.lock() });
                outbox.publish(request, "comm_msg", json!({ "comm_id": id, "data": data }));
            }
            ("comm_msg", Some(INSPECT)) => inspect(request.clone(), outbox.clone(), shared),
            ("comm_info_request", _) => {
                let open = self.0.iter();
                let comms: Value = open
                    .filter(|(_, own)| target.is_empty() || target == *own)
                    .map(|(id, target)| (id, json!({ "target_name": target })))
                    .collect();
                return Some(json!({ "status": "ok", "comms": comms }));
            }
            _ => {}
        }
        None
    }
}

fn inspect(request: Request, outbox: Outbox, shared: &Shared) {
    let question = request.content["data"]["question"].to_string();
    let reply = move |answer: Result<Value, String>| {
        let id = &request.content["data"]["id"];
        let data = match answer {
            Ok(answer) => json!({ "id": id, "answer": answer }),
            Err(error) => json!({ "id": id, "error": error }),
        };
        let content = json!({ "comm_id": request.text("comm_id"), "data": data });
        outbox.publish(&request, "comm_msg", content);
    };
    shared.inspection.ask(question, Box::new(reply));
}
