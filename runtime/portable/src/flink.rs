//! What Beam's job server for Flink leaves undone.

use crate::rest::cause;
use beamcell::{Error, Result};
use serde::Deserialize;
use std::time::Duration;

#[derive(Deserialize)]
struct Overview {
    jobs: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    jid: String,
    name: String,
}

/// Asked to cancel, the job server only stops waiting. Says whether Flink has the job yet.
pub(crate) async fn cancel(url: &str, name: &str) -> Result<bool> {
    let url = url.trim_end_matches('/');
    let cancel = async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = client.timeout(Duration::from_secs(10)).build()?;
        let overview: Overview = client
            .get(format!("{url}/jobs/overview"))
            .send()
            .await?
            .json()
            .await?;
        let Some(job) = overview.jobs.iter().find(|job| job.name == name) else {
            return Ok(false);
        };
        let answer = client
            .patch(format!("{url}/jobs/{}?mode=cancel", job.jid))
            .send()
            .await?;
        // It has just ended.
        match answer.status() == reqwest::StatusCode::CONFLICT {
            true => Ok(true),
            false => answer.error_for_status().map(|_| true),
        }
    };
    cancel.await.map_err(|it: reqwest::Error| {
        Error::Io(format!("cannot reach Flink at {url}: {}", cause(&it)))
    })
}
