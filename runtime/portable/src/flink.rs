//! What Beam's job server for Flink leaves undone.

use crate::rest::cause;
use beamcell::{Error, Result};
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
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

async fn get<T: DeserializeOwned>(client: &Client, url: String) -> reqwest::Result<T> {
    client
        .get(url)
        .send()
        .await?
        .error_for_status()?
        .json()
        .await
}

/// Asked to cancel, the job server only stops waiting. Says whether Flink has the job yet.
pub(crate) async fn cancel(url: &str, name: &str) -> Result<bool> {
    let url = url.trim_end_matches('/');
    let cancel = async {
        let client = Client::builder().no_proxy().tls_certs_only([]);
        let client = client.timeout(Duration::from_secs(10)).build()?;
        let overview: Overview = get(&client, format!("{url}/jobs/overview")).await?;
        let Some(job) = overview.jobs.iter().find(|job| job.name == name) else {
            return Ok(false);
        };
        let job = format!("{url}/jobs/{}", job.jid);
        let answer = client.patch(format!("{job}?mode=cancel")).send().await?;
        // A job that has just ended gives a conflict.
        if answer.status() != StatusCode::CONFLICT {
            answer.error_for_status()?;
        }
        // Flink's answers are a moment old, so the newest checkpoint is sure only in one that says the
        // job has ended.
        while get::<Value>(&client, job.clone()).await?["end-time"].as_i64() == Some(-1) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let checkpoints: Value = get(&client, format!("{job}/checkpoints"))
            .await
            .unwrap_or_default();
        let path = checkpoints["latest"]["completed"]["external_path"].as_str();
        if let Some(path) = path.filter(|it| it.contains(':')) {
            eprintln!(
                "To go on with the job's open windows, launch it with .option(\"savepoint_path\", {path:?})"
            );
        }
        Ok(true)
    };
    cancel.await.map_err(|it: reqwest::Error| {
        Error::Io(format!("cannot reach Flink at {url}: {}", cause(&it)))
    })
}
