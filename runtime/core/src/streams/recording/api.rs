//! The functions of `ib::recordings`.

use super::log::{self, Next, Reader, Writer};
use super::{Description, Descriptions, End, State, folder, intake_at, path_of, stop_at};
use crate::engine::interrupt::{TICK, check_interrupt};
use crate::graph::GRAPH;
use crate::streams::intake::Outlet;
use crate::streams::source::Live;
use crate::{Error, Pipeline, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long `record` waits for a source that has not yet used its feed.
const CONNECTING: Duration = Duration::from_secs(20);

fn sources(pipeline: Pipeline) -> Vec<Arc<Live>> {
    GRAPH.lock().live_sources(pipeline)
}

fn name(pipeline: Pipeline) -> Option<String> {
    let names = &GRAPH.lock().statements.pipeline_names;
    names
        .iter()
        .find(|it| it.1 == pipeline)
        .map(|it| it.0.clone())
}

/// The pipeline's recording: its size, start, state and element count, and why it stopped.
pub fn describe(pipeline: Pipeline) -> Description {
    let sources = sources(pipeline);
    let mut description = Description::of(&path_of(&sources), name(pipeline));
    if description.state == State::NotStarted {
        description.sources = sources.iter().map(|it| it.info.name.clone()).collect();
    }
    description
}

/// The logs in our folder. Files of other names or contents are not ours.
fn stored() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder()).into_iter().flatten().flatten();
    let is_ours = |path: &PathBuf| {
        let name = path
            .file_name()
            .and_then(|it| it.to_str()?.strip_suffix(".rec"));
        name.is_some_and(|it| it.len() == 32 && u128::from_str_radix(it, 16).is_ok())
            && log::is_log(path)
    };
    entries.map(|it| it.path()).filter(is_ours).collect()
}

fn pipelines() -> Vec<Pipeline> {
    GRAPH.lock().statements.live_pipelines()
}

/// Every recording under the cache root, this notebook's first, and then by age.
pub fn describe_all() -> Descriptions {
    let own = pipelines()
        .into_iter()
        .filter(|&it| !sources(it).is_empty());
    let mut all: Vec<Description> = own.map(describe).collect();
    let is_other = |path: &PathBuf| all.iter().all(|it| it.path != *path);
    let others = stored().into_iter().filter(is_other);
    let mut others: Vec<_> = others.map(|path| Description::of(&path, None)).collect();
    others.sort_by_key(|it| std::cmp::Reverse(it.started));
    all.append(&mut others);
    Descriptions(all)
}

/// Starts to record in the background, and returns once the sources are reading. `show!` and
/// `collect!` start a recording by themselves.
pub fn record(pipeline: Pipeline) -> Result<()> {
    let sources = sources(pipeline);
    if sources.is_empty() {
        return Err(Error::Invalid(
            "the pipeline has no unbounded source to record".into(),
        ));
    }
    if GRAPH.lock().statements.rebuilding {
        return Ok(());
    }
    let (recording, started) = (super::open(pipeline, &sources)?, Instant::now());
    if let Some(intake) = &recording.intake {
        while !intake.wait_until_connected(TICK) && started.elapsed() < CONNECTING {
            check_interrupt()?;
        }
    }
    match describe(pipeline).end {
        Some(End::Failed(why)) if recording.is_new => Err(Error::Io(why)),
        Some(end) if !recording.is_new => Err(Error::Invalid(format!(
            "the pipeline has a recording already, and {end}. \
             `ib::recordings::clear(..)` deletes it, to make way for a new one"
        ))),
        _ => Ok(()),
    }
}

/// Stops recording. What has been recorded stays.
pub fn stop(pipeline: Pipeline) -> Result<()> {
    let path = path_of(&sources(pipeline));
    if intake_at(&path).is_none() && describe(pipeline).state == State::Recording {
        let message = "another kernel is making this recording, and only that one can stop it";
        return Err(Error::Invalid(message.into()));
    }
    stop_at(&path, End::Stopped);
    Ok(())
}

/// Stops and deletes the pipeline's recording. Refuses while another kernel reads or writes it.
pub fn clear(pipeline: Pipeline) -> Result<()> {
    delete(&path_of(&sources(pipeline)))
}

pub(super) fn delete(path: &Path) -> Result<()> {
    stop_at(path, End::Stopped);
    crate::engine::job::cancel_onlookers(path);
    // An interrupted run takes a moment to let go.
    crate::engine::job::settle(Duration::from_secs(1));
    log::remove(path)
}

/// Stops and deletes the recordings of this notebook's pipelines, including those of sources that
/// they had earlier in this kernel.
pub fn evict_recorded_data() -> Result<()> {
    let mut paths = super::USED.lock().clone();
    paths.extend(pipelines().into_iter().map(|it| path_of(&sources(it))));
    let outcomes: Vec<Result<()>> = paths.iter().map(|path| delete(path)).collect();
    outcomes.into_iter().collect()
}

/// Copies the pipeline's recording, as far as it has come, to a file that
/// [`read_recording`](Pipeline::read_recording) opens. Replaces no file but a recording.
pub fn save(pipeline: Pipeline, path: impl AsRef<Path>) -> Result<()> {
    let (from, path) = (path_of(&sources(pipeline)), path.as_ref());
    if !from.exists() {
        return Err(Error::Invalid(
            "the pipeline has no recording to save".into(),
        ));
    }
    let path = &std::path::absolute(path).map_err(Error::io("write", path))?;
    let is_replaceable = |it: Reader| !it.header.has_only_copy();
    if path.exists() && !Reader::open(path).is_ok_and(is_replaceable) {
        return Err(Error::Io(format!(
            "{} exists, so it is left as it is; move it, or save to another path",
            path.display()
        )));
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    let mut reader = Reader::open(&from)?;
    let (mut writer, draft) = Writer::draft(path, &reader.header.copy())?;
    let end = loop {
        check_interrupt()?;
        match reader.next()? {
            Next::Tick(tick) => writer.append(tick)?,
            Next::End(end) => break end,
            Next::Pending => break End::Saved,
        }
    };
    writer.sync()?;
    writer.finish(&end)?;
    draft
        .persist(path)
        .map_err(|it| Error::io("write", path)(it.error))
}
