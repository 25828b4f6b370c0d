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

/// A job on the cluster, if it has one of that name yet.
pub(crate) struct Job(Client, String);

fn failed(error: reqwest::Error) -> Error {
    Error::Io(format!("cannot reach Flink: {}", cause(&error)))
}

impl Job {
    pub async fn find(url: &str, name: &str) -> Result<Option<Job>> {
        let (url, client) = (
            url.trim_end_matches('/'),
            Client::builder().no_proxy().tls_certs_only([]),
        );
        let client = client
            .timeout(Duration::from_secs(10))
            .build()
            .map_err(failed)?;
        let overview: Overview = get(&client, format!("{url}/jobs/overview"))
            .await
            .map_err(failed)?;
        let job = overview.jobs.iter().find(|job| job.name == name);
        Ok(job.map(|job| Job(client, format!("{url}/jobs/{}", job.jid))))
    }

    /// Asked to cancel, the job server only stops waiting.
    pub async fn cancel(&self) -> Result<()> {
        let answer = self
            .0
            .patch(format!("{}?mode=cancel", self.1))
            .send()
            .await
            .map_err(failed)?;
        // A job that has just ended gives a conflict.
        match answer.status() == StatusCode::CONFLICT {
            true => Ok(()),
            false => answer.error_for_status().map(drop).map_err(failed),
        }
    }

    /// Waits for the job's end, and says how to go on from its last checkpoint, if it has one.
    pub async fn way_on(&self) -> Option<String> {
        let ask = async |path: &str| {
            get::<Value>(&self.0, format!("{}{path}", self.1))
                .await
                .ok()
        };
        while ask("").await?["end-time"].as_i64() == Some(-1) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let checkpoints = ask("/checkpoints").await?;
        let path = checkpoints["latest"]["completed"]["external_path"]
            .as_str()
            .filter(|it| it.contains(':'))?;
        Some(format!(
            "To go on with the job's open windows, launch it with .option(\"savepoint_path\", {path:?})"
        ))
    }
}
