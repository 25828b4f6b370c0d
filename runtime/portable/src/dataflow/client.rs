//! Requests to Dataflow and Cloud Storage, with the user's credentials.

use super::settings::{Location, Settings};
use crate::rest::{block_on, cause};
use beamcell::display::shorten;
use beamcell::edits::check_interrupt;
use beamcell::extension::portable::is_loopback;
use beamcell::{Error, Result};
use google_cloud_auth::credentials::{self, CacheableResource, Credentials};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use std::fmt;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// For a question about a job. Whoever asks will ask again.
const BRIEF: Duration = Duration::from_secs(10);
const TRIES: u32 = 4;

pub struct Client {
    http: reqwest::Client,
    credentials: Option<Credentials>,
    storage: Url,
    jobs: Url,
}

pub struct Failure {
    /// None if no answer came.
    pub status: Option<StatusCode>,
    message: String,
}

impl Failure {
    fn unanswered(message: String) -> Failure {
        let status = None;
        Failure { status, message }
    }

    /// Whether the request may work if it is sent again. It may then also have had its effect.
    pub fn is_passing(&self) -> bool {
        (self.status).is_none_or(|it| it.is_server_error() || matches!(it.as_u16(), 408 | 429))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.status
            .map_or(Ok(()), |status| write!(f, " ({status})"))
    }
}

impl Client {
    /// Fails if there are no credentials.
    pub fn new(settings: &Settings) -> Result<Client> {
        let mut http = reqwest::Client::builder().connect_timeout(BRIEF);
        if is_loopback(settings.dataflow.as_str()) {
            http = http.no_proxy();
        }
        let http = http.user_agent(concat!("beamcell/", env!("CARGO_PKG_VERSION")));
        let credentials = (!settings.is_anonymous).then(|| block_on(default_credentials()));
        let Settings {
            project, region, ..
        } = settings;
        let path = ["v1b3", "projects", project, "locations", region, "jobs"];
        Ok(Client {
            http: http.build().map_err(|why| Error::Io(cause(&why)))?,
            credentials: credentials.transpose()?,
            storage: settings.storage.clone(),
            jobs: below(&settings.dataflow, &path),
        })
    }

    /// An interrupt ends it.
    pub fn upload(&self, to: &Location, bytes: Vec<u8>) -> Result<()> {
        let mut url = below(
            &self.storage,
            &["upload", "storage", "v1", "b", &to.bucket, "o"],
        );
        url.query_pairs_mut()
            .extend_pairs([("uploadType", "media"), ("name", &to.name)]);
        // Enough for 50 kB a second.
        let limit = Duration::from_secs(60 + bytes.len() as u64 / 50_000);
        let request = self.http.post(url).body(bytes);
        let request = request.header("content-type", "application/octet-stream");
        let outcome = block_on(async {
            let mut upload = std::pin::pin!(self.persist(request, limit));
            loop {
                check_interrupt()?;
                if let Ok(outcome) = timeout(Duration::from_millis(50), &mut upload).await {
                    return Ok::<_, Error>(outcome);
                }
            }
        });
        outcome?
            .map(drop)
            .map_err(|why| Error::Io(format!("cannot upload {to}: {why}")))
    }

    /// No interrupt ends it, since that could leave a job running that nobody knows of.
    pub fn create(&self, job: &Value) -> Result<Value, Failure> {
        let request = self.http.post(self.jobs.clone()).json(job);
        block_on(self.persist(request, Duration::from_secs(60)))
    }

    /// `path` starts with a job's id.
    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Failure> {
        let mut url = below(&self.jobs, path);
        url.query_pairs_mut().extend_pairs(query);
        block_on(self.send(self.http.get(url), BRIEF))
    }

    pub fn update(&self, id: &str, change: &Value) -> Result<Value, Failure> {
        let request = self.http.request(Method::PUT, below(&self.jobs, &[id]));
        block_on(self.persist(request.json(change), BRIEF))
    }

    async fn persist(&self, request: RequestBuilder, limit: Duration) -> Result<Value, Failure> {
        for tried in 1..TRIES {
            let Some(copy) = request.try_clone() else {
                break;
            };
            match self.send(copy, limit).await {
                Err(failure) if failure.is_passing() => {
                    sleep(Duration::from_millis(250 << tried)).await
                }
                outcome => return outcome,
            }
        }
        self.send(request, limit).await
    }

    async fn send(&self, mut request: RequestBuilder, limit: Duration) -> Result<Value, Failure> {
        if let Some(credentials) = &self.credentials {
            request = request.headers(headers(credentials).await.map_err(Failure::unanswered)?);
        }
        let unanswered = |error: reqwest::Error| Failure::unanswered(cause(&error));
        let response = request.timeout(limit).send().await.map_err(unanswered)?;
        let status = response.status();
        let body = response.text().await.map_err(unanswered)?;
        match serde_json::from_str::<Value>(&body) {
            Ok(answer) if status.is_success() => Ok(answer),
            answer => {
                let answer = answer.unwrap_or_default();
                let message = answer["error"]["message"].as_str().unwrap_or(&body);
                Err(Failure {
                    status: Some(status),
                    message: shorten(message, 2000).into(),
                })
            }
        }
    }
}

async fn default_credentials() -> Result<Credentials> {
    let missing = |why: String| {
        Error::Io(format!(
            "Dataflow needs Google credentials: {why}. Run `gcloud auth application-default login`, \
             or set GOOGLE_APPLICATION_CREDENTIALS"
        ))
    };
    let credentials = credentials::Builder::default().build();
    let credentials = credentials.map_err(|why| missing(why.to_string()))?;
    headers(&credentials).await.map_err(missing)?;
    Ok(credentials)
}

async fn headers(credentials: &Credentials) -> Result<HeaderMap, String> {
    match timeout(BRIEF, credentials.headers(Default::default())).await {
        Ok(Ok(CacheableResource::New { data, .. })) => Ok(data),
        Ok(Err(error)) => Err(cause(&error)),
        _ => Err("no token came".into()),
    }
}

fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}
