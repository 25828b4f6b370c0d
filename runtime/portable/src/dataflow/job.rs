//! A job that Dataflow has taken.

use super::client::{Client, Failure};
use super::settings::Settings;
use beamcell::extension::portable::{JobState, Reported, Submitted};
use beamcell::{Error, Metrics, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

/// How long a state is given out again, since a project has a quota of requests.
const FRESH: Duration = Duration::from_secs(1);

pub struct Job {
    client: Client,
    id: String,
    console: String,
    state: Mutex<Option<(JobState, Instant)>>,
    messages: Mutex<Vec<Message>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    id: String,
    time: String,
    message_importance: String,
    message_text: String,
}

impl Job {
    pub fn create(client: Client, settings: &Settings, request: &Value) -> Result<Job> {
        let Settings {
            project,
            region,
            job_name,
            ..
        } = settings;
        let unsure = |why: &dyn std::fmt::Display| {
            Error::Io(format!(
                "Dataflow did not confirm the job: {why}. It may have started, so look for \
                 `{job_name}` in the console"
            ))
        };
        let job = client
            .create(request)
            .map_err(|why| match why.is_passing() {
                true => unsure(&why),
                false => Error::Invalid(format!("Dataflow refused the job: {why}")),
            })?;
        let id = job["id"]
            .as_str()
            .ok_or_else(|| unsure(&"the answer has no id"))?;
        let origin = &job["clientRequestId"];
        if origin.as_str().is_some_and(|it| !it.is_empty()) && *origin != request["clientRequestId"]
        {
            return Err(Error::Invalid(format!(
                "the job {id} is running under the name `{job_name}`; choose another `job_name`"
            )));
        }
        Ok(Job {
            client,
            id: id.to_owned(),
            console: format!(
                "https://console.cloud.google.com/dataflow/jobs/{region}/{id}?project={project}"
            ),
            state: Mutex::default(),
            messages: Mutex::default(),
        })
    }

    fn unasked(&self, why: Failure) -> Error {
        Error::Io(format!(
            "cannot ask Dataflow about the job {}: {why}",
            self.id
        ))
    }

    fn ask_state(&self) -> Result<JobState> {
        let job = self
            .client
            .get(&[&self.id], &[])
            .map_err(|why| self.unasked(why))?;
        let state = job["currentState"].as_str().unwrap_or_default();
        Ok(match state.trim_start_matches("JOB_STATE_") {
            "" | "UNKNOWN" | "STOPPED" | "PENDING" | "QUEUED" => JobState::Starting,
            "DONE" => JobState::Done,
            // Someone stopped it before its input ended.
            "CANCELLED" | "DRAINED" | "UPDATED" => JobState::Cancelled,
            "FAILED" => JobState::Failed(self.cause()),
            _ => JobState::Running,
        })
    }

    /// The first error is the cause, and the last is Dataflow's summary.
    fn cause(&self) -> String {
        let messages = self.messages().unwrap_or_default().into_iter();
        let errors = messages.filter(|it| it.message_importance == "JOB_MESSAGE_ERROR");
        let mut texts: Vec<String> = errors.map(|it| it.message_text).collect();
        if texts.len() > 2 {
            texts.drain(1..texts.len() - 1);
        }
        texts.dedup();
        texts.push(format!("See {}", self.console));
        texts.join("\n")
    }

    /// Fetches only those from the time of the last on.
    fn messages(&self) -> Result<Vec<Message>> {
        let mut messages = self.messages.lock();
        let since = messages
            .last()
            .map(|it| it.time.clone())
            .unwrap_or_default();
        let mut seen: HashSet<Message> = messages.iter().cloned().collect();
        let mut token = String::new();
        loop {
            let mut query = vec![
                ("minimumImportance", "JOB_MESSAGE_BASIC"),
                ("startTime", &since),
                ("pageToken", &token),
            ];
            query.retain(|(_, value)| !value.is_empty());
            let page = self.client.get(&[&self.id, "messages"], &query);
            let mut page = page.map_err(|why| self.unasked(why))?;
            let listed = page
                .get_mut("jobMessages")
                .map(Value::take)
                .unwrap_or_default();
            let listed: Vec<Message> = serde_json::from_value(listed).unwrap_or_default();
            messages.extend(listed.into_iter().filter(|it| seen.insert(it.clone())));
            match page["nextPageToken"].as_str() {
                Some(next) if !next.is_empty() && next != token => token = next.to_owned(),
                _ => return Ok(messages.clone()),
            }
        }
    }
}

impl Submitted for Job {
    fn state(&self) -> Result<JobState> {
        let known = self.state.lock().clone();
        if let Some((state, _)) = known.filter(|(it, at)| it.has_ended() || at.elapsed() < FRESH) {
            return Ok(state);
        }
        let state = self.ask_state()?;
        *self.state.lock() = Some((state.clone(), Instant::now()));
        Ok(state)
    }

    fn cancel(&self) -> Result<()> {
        let change = json!({ "requestedState": "JOB_STATE_CANCELLED" });
        let outcome = self.client.update(&self.id, &change);
        self.state.lock().take_if(|it| !it.0.has_ended());
        match outcome {
            Err(why) if !self.state().is_ok_and(|it| it.has_ended()) => Err(Error::Io(format!(
                "Dataflow did not cancel the job: {why}. Try again, or cancel it at {}",
                self.console
            ))),
            _ => Ok(()),
        }
    }

    fn metrics(&self) -> Result<Metrics> {
        let answer = self.client.get(&[&self.id, "metrics"], &[]);
        Ok(Metrics::reported(users_metrics(
            &answer.map_err(|why| self.unasked(why))?,
        )))
    }

    fn logs(&self) -> Result<Vec<String>> {
        let line = |it: Message| {
            let importance = it.message_importance.trim_start_matches("JOB_MESSAGE_");
            format!("{} {importance}: {}", it.time, it.message_text)
        };
        Ok(self.messages()?.into_iter().map(line).collect())
    }

    fn dashboard(&self) -> Option<String> {
        Some(self.console.clone())
    }
}

/// One for each step and name. A tentative value counts only until there is a committed one.
fn users_metrics(answer: &Value) -> Vec<Reported> {
    let mut chosen = BTreeMap::new();
    for metric in answer["metrics"].as_array().into_iter().flatten() {
        let (name, context) = (&metric["name"], &metric["name"]["context"]);
        if name["origin"] == "user" && context["namespace"] == "beamcell" {
            let name = name["name"].as_str().unwrap_or_default();
            let place = chosen
                .entry((context["step"].as_str(), name))
                .or_insert(metric);
            if context["tentative"] != "true" {
                *place = metric;
            }
        }
    }
    let number = |it: &Value| {
        let written = || it.as_str()?.parse().ok();
        it.as_i64()
            .or(it.as_f64().map(|it| it as i64))
            .or_else(written)
    };
    let reported = |(&(step, name), metric): (&(Option<&str>, &str), &&Value)| {
        if let Some(parts) = metric.get("distribution") {
            let parts = ["count", "sum", "min", "max"].map(|it| number(&parts[it]).unwrap_or(0));
            return Some(Reported::Distribution(name.into(), parts));
        }
        // Dataflow also lists each distribution's parts as counters.
        let is_part = name.rsplit_once('_').is_some_and(|(whole, part)| {
            let whole = chosen.get(&(step, whole));
            matches!(part, "COUNT" | "MAX" | "MEAN" | "MIN")
                && whole.is_some_and(|it| it.get("distribution").is_some())
        });
        let count = number(&metric["scalar"]).filter(|_| !is_part)?;
        Some(Reported::Counter(name.into(), count))
    };
    chosen.iter().filter_map(reported).collect()
}
