//! A job on a runner, as its user sees it.

use super::extension::Submitted;
use crate::display::{self, Output, Render};
use crate::engine::interrupt::{TICK, check_interrupt};
use crate::{Error, Metrics, Result};
use parking_lot::Mutex;
use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(100);
/// A runner that has not answered for this long is given up.
const PATIENCE: Duration = Duration::from_secs(120);

/// A job that a runner has taken, from [`submit`](crate::Pipeline::submit). It goes on if this is dropped.
#[derive(Clone)]
pub struct Job(Arc<Shared>);

struct Shared {
    name: String,
    submitted: Box<dyn Submitted>,
    state: Mutex<JobState>,
}

/// How a job stands on its runner.
#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    /// The runner has taken it, and is not running it yet.
    Starting,
    /// It is under way.
    Running,
    /// It succeeded.
    Done,
    /// It was stopped before its end.
    Cancelled,
    /// With the cause.
    Failed(String),
}

impl JobState {
    /// Whether it is done, was cancelled or has failed.
    pub fn has_ended(&self) -> bool {
        !matches!(self, JobState::Starting | JobState::Running)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            JobState::Starting => "starting",
            JobState::Running => "running",
            JobState::Done => "done",
            JobState::Cancelled => "cancelled",
            JobState::Failed(_) => "failed",
        })
    }
}

impl Job {
    /// Follows the job, and shows its state. `needs` is what it needs until it has ended.
    pub(super) fn watch(
        name: String,
        submitted: Box<dyn Submitted>,
        needs: Box<dyn Any + Send>,
    ) -> Job {
        let state = Mutex::new(JobState::Starting);
        let job = Job(Arc::new(Shared {
            name,
            submitted,
            state,
        }));
        let (watched, id) = (job.clone(), display::new_live_id());
        let show = move |job: &Job, state: &JobState| match display::frontend().can_update() {
            true => display::frontend().display_live(id, job.output(state)),
            false => display::frontend().warn(&job.output(state).text),
        };
        show(&job, &JobState::Starting);
        std::thread::spawn(move || {
            let (mut heard, mut needs) = (Instant::now(), Some(needs));
            while needs.is_some() {
                let state = match watched.0.submitted.state() {
                    Ok(state) => (heard = Instant::now(), state).1,
                    Err(_) if heard.elapsed() < PATIENCE => watched.state(),
                    Err(error) => JobState::Failed(format!("it may still be running, but {error}")),
                };
                needs.take_if(|_| state.has_ended());
                if state != watched.state() {
                    show(&watched, &state);
                    *watched.0.state.lock() = state;
                }
                std::thread::sleep(POLL);
            }
        });
        job
    }

    fn output(&self, state: &JobState) -> Output {
        let mut text = format!("Job {}: {state}", self.0.name);
        let mut html = html_escape::encode_text(&text).into_owned();
        if let Some(url) = self.dashboard() {
            text += &format!(" ({url})");
            let url = html_escape::encode_double_quoted_attribute(&url);
            html +=
                &format!(" (<a href=\"{url}\" target=\"_blank\" rel=\"noopener\">dashboard</a>)");
        }
        if let JobState::Failed(why) = state {
            html += &format!(
                "<pre>{}</pre>",
                html_escape::encode_text(&display::shorten(why, 2000))
            );
        }
        Output {
            text,
            html: Some(html),
            ..Output::default()
        }
    }

    /// How it stood when the runner was last asked. This does not wait.
    pub fn state(&self) -> JobState {
        self.0.state.lock().clone()
    }

    /// Waits for the end. An interrupt ends the wait, and not the job.
    pub fn wait(&self) -> Result<Metrics> {
        loop {
            match self.state() {
                JobState::Done => break,
                JobState::Cancelled => {
                    return Err(Error::Io(format!("the job {} was cancelled", self.0.name)));
                }
                JobState::Failed(why) => return Err(Error::Step(why)),
                _ => check_interrupt().map(|()| std::thread::sleep(TICK))?,
            }
        }
        let metrics = self.metrics()?;
        metrics.warning().inspect(|it| display::frontend().warn(it));
        Ok(metrics)
    }

    /// Asks the runner to stop the job. What its sinks have not committed is dropped.
    pub fn cancel(&self) -> Result<()> {
        match self.state().has_ended() {
            true => Ok(()),
            false => self.0.submitted.cancel(),
        }
    }

    /// Cancels it, but waits only as long as an interrupted cell may.
    pub(super) fn cancel_soon(&self) {
        let (job, (done, cancelled)) = (self.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let warn =
                |error| display::frontend().warn(&format!("the job was not cancelled: {error}"));
            done.send(job.cancel().map_err(warn))
        });
        let is_notebook = display::frontend().can_update();
        let _ = cancelled.recv_timeout(if is_notebook { 2 * POLL } else { PATIENCE });
    }

    /// As the runner has them, which for some is only once the job has ended.
    pub fn metrics(&self) -> Result<Metrics> {
        self.0.submitted.metrics()
    }

    /// The runner's messages so far.
    pub fn logs(&self) -> Result<Vec<String>> {
        self.0.submitted.logs()
    }

    /// The URL of the runner's page.
    pub fn dashboard(&self) -> Option<String> {
        self.0.submitted.dashboard()
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.output(&self.state()).text)
    }
}

impl Render for Job {
    fn render(&self, _: &str) -> Result<Output> {
        Ok(self.output(&self.state()))
    }
}
