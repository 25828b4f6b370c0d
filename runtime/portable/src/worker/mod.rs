//! Beam's Fn API, from the worker's side.

mod bundle;
mod control;
mod data;
mod logging;
mod pool;
mod split;
mod stage;
mod state;

pub(crate) use pool::Pool;

use crate::grpc::{client, connect, refused};
use crate::rest::block_on;
use beam_model_rs::v1::GetProvisionInfoRequest;
use beam_model_rs::v1::provision_service_client::ProvisionServiceClient;
use beamcell::extension::portable::Program;
use beamcell::{Error, Result};
use std::sync::Arc;

/// A failure stands between these, so that the driver can find it in a runner's stack trace.
const MARKS: [&str; 2] = ["<beamcell>", "</beamcell>"];

fn marked(error: &Error) -> String {
    format!("{}{error}{}", MARKS[0], MARKS[1])
}

pub(crate) fn own_words(message: &str) -> Option<String> {
    Some(
        message
            .split_once(MARKS[0])?
            .1
            .split_once(MARKS[1])?
            .0
            .into(),
    )
}

/// Serves as a runner's process environment asks, with an id and a provision endpoint, or as the boot
/// program of Go's container does, with the endpoints themselves.
pub(crate) fn boot(program: Result<Arc<Program>>) -> Result<()> {
    let flag = |name: &str| {
        let mut arguments = std::env::args();
        arguments.find_map(|it| {
            Some(
                it.strip_prefix("--")?
                    .strip_prefix(name)?
                    .strip_prefix('=')?
                    .to_owned(),
            )
        })
    };
    // Prism quotes it, as if for a shell.
    let id = flag("id").unwrap_or_default().replace('\'', "");
    block_on(async {
        let (mut control, mut logging) = (flag("control_endpoint"), flag("logging_endpoint"));
        if let Some(endpoint) = flag("provision_endpoint") {
            let mut service = client!(ProvisionServiceClient<_>, connect(&endpoint, &id).await?);
            let answer = service.get_provision_info(GetProvisionInfoRequest {}).await;
            let info = answer
                .map_err(refused)?
                .into_inner()
                .info
                .unwrap_or_default();
            control = info.control_endpoint.map(|it| it.url).or(control);
            logging = info.logging_endpoint.map(|it| it.url).or(logging);
        }
        let missing = || Error::Invalid("this is a job's worker, which a runner starts".into());
        let control = control.ok_or_else(missing)?;
        if let Some(endpoint) = logging {
            logging::forward_output(connect(&endpoint, &id).await?)?;
        }
        control::serve(program, id.clone(), &control).await
    })
}
