//! Submits a job through Beam's job API, and follows it.

use crate::grpc::{Connection, client, connect, refused};
use crate::rest::block_on;
use crate::worker::{self, Pool};
use crate::{flink, metrics, options, staging, translate};
use beam_model_rs::v1::job_messages_response::Response;
use beam_model_rs::v1::job_service_client::JobServiceClient;
use beam_model_rs::v1::{self as beam, job_message::MessageImportance, job_state::Enum as State};
use beamcell::extension::portable::{Engine, JobService, JobState, Submission, Submitted, Workers};
use beamcell::{Error, Metrics, Result};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(30);
const KEPT_MESSAGES: usize = 1000;

type Service = JobServiceClient<Connection>;
/// The latest, each with whether it is an error.
type Messages = Arc<Mutex<VecDeque<(bool, String)>>>;

struct Job {
    service: Service,
    id: String,
    dashboard: Option<String>,
    /// On Flink, its name there.
    flink_name: Option<String>,
    messages: Messages,
    listener: JoinHandle<()>,
    is_cancelled: AtomicBool,
    pool: Mutex<Option<Pool>>,
}

async fn ask<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T> {
    let silent = |_| Error::Io("the runner does not answer".into());
    Ok(timeout(PATIENCE, call)
        .await
        .map_err(silent)?
        .map_err(refused)?
        .into_inner())
}

pub(crate) fn submit(submission: &Submission<'_>, to: &JobService) -> Result<Box<dyn Submitted>> {
    let (mut options, is_flink) = (
        options::of(submission),
        matches!(submission.settings.engine, Engine::Flink(_)),
    );
    let mut job_name = submission.settings.job_name.clone().unwrap_or_default();
    if is_flink && !job_name.starts_with("beamcell-") {
        // The job is found again by its name.
        job_name += &format!("-{:08x}", fastrand::u32(..));
        options.insert("job_name".into(), job_name.clone().into());
    }
    block_on(async {
        let pool = match submission.workers {
            Workers::Loopback => Some(Pool::start(submission.program.clone())?),
            _ => None,
        };
        let environment = translate::environment(submission, pool.as_ref().map(Pool::address));
        let mut service = client!(Service, connect(&to.endpoint, "").await?);
        let prepared = ask(service.prepare(beam::PrepareJobRequest {
            pipeline: Some(translate::pipeline(&submission.program, environment)?),
            pipeline_options: Some(options::as_struct(&options)),
            job_name: job_name.clone(),
        }));
        let prepared = prepared.await?;
        if let Some(endpoint) = prepared
            .artifact_staging_endpoint
            .filter(|it| !it.url.is_empty())
        {
            staging::stage(
                &endpoint.url,
                &prepared.staging_session_token,
                submission.binary,
            )
            .await?;
        }
        let request = beam::RunJobRequest {
            preparation_id: prepared.preparation_id,
            retrieval_token: String::new(),
        };
        let (id, messages) = (ask(service.run(request)).await?.job_id, Messages::default());
        Ok(Box::new(Job {
            listener: tokio::spawn(listen(service.clone(), id.clone(), messages.clone())),
            dashboard: to.dashboard.clone(),
            flink_name: is_flink.then_some(job_name),
            is_cancelled: AtomicBool::new(false),
            pool: Mutex::new(pool),
            messages,
            service,
            id,
        }) as Box<dyn Submitted>)
    })
}

async fn listen(mut service: Service, job_id: String, messages: Messages) {
    let Ok(stream) = service
        .get_message_stream(beam::JobMessagesRequest { job_id })
        .await
    else {
        return;
    };
    let mut stream = stream.into_inner();
    while let Ok(Some(next)) = stream.message().await {
        if let Some(Response::MessageResponse(message)) = next.response {
            let is_error = message.importance() == MessageImportance::JobMessageError;
            let mut messages = messages.lock();
            messages.push_back((is_error, message.message_text));
            if messages.len() > KEPT_MESSAGES {
                messages.pop_front();
            }
        }
    }
}

impl Job {
    async fn ask_state(&self) -> Result<State> {
        let request = beam::GetJobStateRequest {
            job_id: self.id.clone(),
        };
        Ok(ask(self.service.clone().get_state(request)).await?.state())
    }

    async fn on_flink(&self) -> Result<Option<flink::Job>> {
        match self.dashboard.as_ref().zip(self.flink_name.as_ref()) {
            Some((url, name)) => flink::Job::find(url, name).await,
            None => Ok(None),
        }
    }

    /// A worker's own words if the runner has passed them on, and else the runner's.
    async fn cause(&self) -> String {
        for _ in (0..40).take_while(|_| !self.listener.is_finished()) {
            sleep(Duration::from_millis(50)).await;
        }
        let way_on = match self.on_flink().await {
            Ok(Some(job)) => timeout(PATIENCE, job.way_on()).await.ok().flatten(),
            _ => None,
        };
        let messages = self.messages.lock();
        let own = messages
            .iter()
            .rev()
            .find_map(|it| worker::own_words(&it.1));
        let error = messages.iter().rfind(|it| it.0).or(messages.back());
        let theirs = error.map_or("it gave no reason", |it| &it.1);
        let cause = own.unwrap_or_else(|| format!("the runner failed the job: {theirs}"));
        way_on
            .into_iter()
            .fold(cause, |cause, way_on| format!("{cause}\n{way_on}"))
    }
}

impl Submitted for Job {
    fn state(&self) -> Result<JobState> {
        let state = block_on(async {
            Ok::<_, Error>(match self.ask_state().await? {
                State::Unspecified | State::Stopped | State::Starting => JobState::Starting,
                State::Done | State::Drained | State::Updated => JobState::Done,
                State::Cancelled => JobState::Cancelled,
                State::Failed if self.is_cancelled.load(Relaxed) => JobState::Cancelled,
                State::Failed => JobState::Failed(self.cause().await),
                _ => JobState::Running,
            })
        })?;
        self.pool.lock().take_if(|_| state.has_ended());
        Ok(state)
    }

    fn cancel(&self) -> Result<()> {
        self.is_cancelled.store(true, Relaxed);
        let cancelled = block_on(async {
            if self.flink_name.is_none() {
                let request = beam::CancelJobRequest {
                    job_id: self.id.clone(),
                };
                return ask(self.service.clone().cancel(request)).await.map(drop);
            };
            // The job may still be on its way there.
            while self.ask_state().await? != State::Failed {
                if let Some(job) = self.on_flink().await? {
                    job.cancel().await?;
                    job.way_on().await.inspect(|text| eprintln!("{text}"));
                    break;
                }
                sleep(Duration::from_millis(200)).await;
            }
            Ok(())
        });
        cancelled.inspect_err(|_| self.is_cancelled.store(false, Relaxed))
    }

    fn metrics(&self) -> Result<Metrics> {
        let request = beam::GetJobMetricsRequest {
            job_id: self.id.clone(),
        };
        let all = block_on(ask(self.service.clone().get_job_metrics(request)))?;
        let beam::MetricResults {
            attempted,
            committed,
        } = all.metrics.unwrap_or_default();
        let infos = if committed.is_empty() {
            attempted
        } else {
            committed
        };
        Ok(Metrics::reported(
            infos.iter().filter_map(metrics::from_beam),
        ))
    }

    fn logs(&self) -> Result<Vec<String>> {
        Ok(self.messages.lock().iter().map(|it| it.1.clone()).collect())
    }

    fn dashboard(&self) -> Option<String> {
        self.dashboard.clone()
    }
}
