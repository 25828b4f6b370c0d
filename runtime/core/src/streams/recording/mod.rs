//! Which recording each pipeline has, and when one starts, stops or makes way for another.

mod api;
mod describe;
pub(crate) mod log;

pub use api::{clear, describe, describe_all, evict_recorded_data, record, save, stop};
pub use describe::{Description, Descriptions, State};
pub use log::End;

use super::intake::{Intake, Limits};
use super::source::{Live, Stream};
use crate::display::{counted, frontend};
use crate::graph::lineage::combine;
use crate::graph::{Graph, Transform};
use crate::{Error, Pipeline, Result, options};
use log::{Header, Reader, Writer};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_128;

/// How long a stopped source has to clean up.
const PATIENCE: Duration = Duration::from_secs(5);

/// The recording that a pipeline last used.
#[derive(Clone)]
pub(crate) struct Recording {
    pub path: PathBuf,
    identities: Vec<u128>,
    /// If this process started it.
    pub intake: Option<Arc<Intake>>,
    /// Whether the call that gave this started it.
    pub is_new: bool,
}

static RECORDINGS: Mutex<BTreeMap<u64, Recording>> = Mutex::new(BTreeMap::new());
/// The logs that this process has found or made for a pipeline's sources.
static USED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
/// Every intake that may have something to clean up, with the log that it was started on.
static INTAKES: Mutex<Vec<(PathBuf, Arc<Intake>)>> = Mutex::new(Vec::new());

impl Graph {
    /// The sources that a pipeline's recording is of.
    pub fn live_sources(&self, pipeline: Pipeline) -> Vec<Arc<Live>> {
        let nodes = self
            .nodes()
            .filter(|node| self.statements.is_live(node.origin));
        let mut sources: Vec<_> = nodes
            .filter_map(|node| match &node.transform {
                Transform::Stream(own, Stream::Live(live)) if *own == pipeline => {
                    Some(live.clone())
                }
                _ => None,
            })
            .collect();
        put_in_order(&mut sources);
        sources
    }
}

/// The order does not depend on the notebook's, and equal sources are read once.
pub(super) fn put_in_order(sources: &mut Vec<Arc<Live>>) {
    sources.sort_by(|a, b| (&a.info.name, a.identity).cmp(&(&b.info.name, b.identity)));
    sources.dedup_by_key(|source| source.identity);
}

/// Ours alone, below a folder that may be the user's.
fn folder() -> PathBuf {
    options::settings().cache_root.join("beamcell-recordings")
}

pub(super) fn path_of(sources: &[Arc<Live>]) -> PathBuf {
    let identity = combine(sources.iter().map(|source| source.identity));
    folder().join(format!("{identity:032x}.rec"))
}

/// A name under which no pipeline finds it.
fn aside(path: &Path) -> PathBuf {
    let name = combine([
        fastrand::u128(..),
        crate::Timestamp::now().as_micros() as u128,
    ]);
    path.with_file_name(format!("{name:032x}.rec"))
}

pub(super) fn load_libraries(sources: &[Arc<Live>]) -> Result<()> {
    match sources.iter().any(|source| source.is_broker) {
        true => super::brokers::connectors().map(drop),
        false => Ok(()),
    }
}

/// Starts to record, unless the path has a recording.
fn start(path: &Path, sources: &[Arc<Live>]) -> Result<Option<Arc<Intake>>> {
    load_libraries(sources)?;
    let (settings, folder) = (options::settings(), folder());
    let made = fs::create_dir_all(&settings.cache_root).and_then(|()| {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
    });
    made.map_err(Error::io("create", &folder))?;
    let limits = Limits {
        duration: settings.recording_duration,
        bytes: settings.recording_size_limit,
    };
    let writer = Writer::create(path, &Header::of(sources))?;
    let intake = writer.map(|writer| Intake::start(sources, limits, writer));
    let mut intakes = INTAKES.lock();
    intakes.retain(|it| !it.1.wait_until_closed(Duration::ZERO));
    intakes.extend(intake.clone().map(|intake| (path.to_owned(), intake)));
    Ok(intake)
}

fn intake_at(path: &Path) -> Option<Arc<Intake>> {
    let intakes = INTAKES.lock();
    intakes
        .iter()
        .rfind(|it| it.0 == path)
        .map(|it| it.1.clone())
}

/// Stops this process's recording to the path, if there is one, and waits for its sources.
fn stop_at(path: &Path, end: End) {
    if let Some(intake) = intake_at(path) {
        intake.stop(end);
        intake.close(PATIENCE);
    }
}

/// Makes way for a new recording. The only copy of consumed messages is kept, under another name.
fn evict(path: &Path) -> Result<()> {
    stop_at(path, End::Stopped);
    crate::engine::job::cancel_onlookers(path);
    let has_only_copy = Reader::open(path)?.header.has_only_copy();
    if !has_only_copy || Reader::open(path)?.summary()?.elements == 0 {
        return log::remove(path);
    }
    let kept = aside(path);
    fs::rename(path, &kept).map_err(Error::io("move", path))?;
    frontend().warn(&format!(
        "The earlier recording has the only copy of messages that were consumed, so it is kept as {}.",
        kept.display()
    ));
    Ok(())
}

/// The recording of these sources, unless the pipeline is still making another. Starts and stops nothing.
pub(super) fn find(pipeline: Pipeline, sources: &[Arc<Live>]) -> Option<Recording> {
    let path = Some(path_of(sources)).filter(|path| path.exists())?;
    let recording = Recording {
        is_new: false,
        intake: intake_at(&path),
        identities: sources.iter().map(|source| source.identity).collect(),
        path,
    };
    let mut recordings = RECORDINGS.lock();
    let is_on_another = |own: &Recording| {
        own.path != recording.path && own.intake.as_ref().is_some_and(|it| it.end().is_none())
    };
    if recordings.get(&pipeline.id()).is_some_and(is_on_another) {
        return None;
    }
    recordings.insert(pipeline.id(), recording.clone());
    Some(recording)
}

/// Finds the recording of these sources, or starts it.
pub(super) fn open(pipeline: Pipeline, sources: &[Arc<Live>]) -> Result<Recording> {
    // One at a time, without keeping others from the list while a library is built.
    static OPENING: Mutex<()> = Mutex::new(());
    let _opening = OPENING.lock();
    let (path, settings) = (path_of(sources), options::settings());
    let earlier = RECORDINGS.lock().get(&pipeline.id()).cloned();
    match earlier.filter(|it| it.path != path) {
        // The cache root has moved. Two readers would share the messages.
        Some(it) if it.path.file_name() == path.file_name() => stop_at(&it.path, End::Stopped),
        Some(earlier) => leave(pipeline, &earlier, path.exists()),
        None => {}
    }
    if path.exists() {
        let summary = Reader::open(&path)?.summary()?;
        // One that ended by accident before its first element would only stand in the way.
        let is_void = summary.elements == 0
            && matches!(
                summary.end,
                Some(End::Failed(_) | End::Cut | End::Shutdown | End::SourcesChanged)
            );
        if is_void || !settings.enable_recording_replay {
            evict(&path)?;
        }
    }
    let started = match path.exists() {
        true => None,
        false => start(&path, sources)?,
    };
    let recording = Recording {
        is_new: started.is_some(),
        intake: started.or_else(|| intake_at(&path)),
        identities: sources.iter().map(|source| source.identity).collect(),
        path,
    };
    USED.lock().insert(recording.path.clone());
    RECORDINGS.lock().insert(pipeline.id(), recording.clone());
    Ok(recording)
}

/// Stops the recording of the sources that a pipeline had, and says what becomes of it.
fn leave(pipeline: Pipeline, earlier: &Recording, has_next: bool) {
    let mut recordings = RECORDINGS.lock();
    recordings.remove(&pipeline.id());
    let is_shared = recordings.values().any(|it| it.path == earlier.path);
    drop(recordings);
    if !is_shared {
        stop_at(&earlier.path, End::SourcesChanged);
    }
    let summary = Reader::open(&earlier.path).and_then(Reader::summary);
    if let Some(summary) = summary.ok().filter(|it| it.elements > 0) {
        let next = match has_next {
            true => "their own recording is used",
            false => "a new recording of all of them starts",
        };
        frontend().warn(&format!(
            "The pipeline's sources changed, so {next}. The one before, with {}, is not part of \
             it. That is kept, and is replayed if the sources are again as they were; \
             `ib::recordings::describe_all()` lists it.",
            counted(summary.elements, "element")
        ));
    }
}

/// Before a live run that consumes: stops the pipeline's recording, which would take a share of the
/// messages, and lets earlier runs hand theirs back.
pub(super) fn make_way_for_run(pipeline: Pipeline) {
    let own = RECORDINGS.lock().get(&pipeline.id()).cloned();
    own.inspect(|own| stop_at(&own.path, End::Stopped));
    close_live();
}

/// Waits for the live runs that are ending, and for their sources' last acknowledgements.
pub(crate) fn wait_for_live_runs() {
    crate::engine::job::settle(PATIENCE);
    close_live();
}

fn close_live() {
    let intakes = INTAKES.lock().clone();
    let stopped = intakes
        .iter()
        .filter(|it| it.1.is_live && it.1.is_stopped());
    stopped.for_each(|it| it.1.close(PATIENCE));
}

/// Changes when a stream's recording is cleared or replaced. Starts nothing.
pub(crate) fn stamp(pipeline: Pipeline, stream: &Stream) -> u128 {
    let id = |path: &Path| Reader::open(path).map(|reader| reader.header.id);
    let stamp = match stream {
        Stream::Script(_) => return 0,
        // It grows, but a result is cached only once it has ended.
        Stream::Live(_) => {
            let recording = RECORDINGS.lock().get(&pipeline.id()).cloned();
            format!("{:?}", recording.map(|it| id(&it.path)))
        }
        Stream::Saved(path, _) => {
            let state = path.metadata().map(|it| (it.len(), it.modified()));
            format!("{:?} {state:?}", id(path))
        }
    };
    xxh3_128(stamp.as_bytes())
}

/// Stops each recording of a source that is not among `identities`: one that no cell has any more.
pub(crate) fn stop_unless(identities: &HashSet<u128>) {
    for recording in RECORDINGS.lock().values() {
        if !recording
            .identities
            .iter()
            .all(|it| identities.contains(it))
        {
            (recording.intake.iter()).for_each(|intake| intake.stop(End::SourcesChanged));
        }
    }
}

/// Stops every source, and waits a little for them to clean up, as before the process ends.
pub fn shut_down() {
    let (intakes, deadline) = (INTAKES.lock().clone(), Instant::now() + PATIENCE);
    intakes.iter().for_each(|it| it.1.stop(End::Shutdown));
    for (_, intake) in intakes {
        intake.close(deadline.saturating_duration_since(Instant::now()));
    }
}

/// Notes an intake that writes no log, so that [`shut_down`] stops it too.
pub(super) fn watch(intake: &Arc<Intake>) {
    let mut intakes = INTAKES.lock();
    intakes.retain(|it| !it.1.wait_until_closed(Duration::ZERO));
    intakes.push((PathBuf::new(), intake.clone()));
}
