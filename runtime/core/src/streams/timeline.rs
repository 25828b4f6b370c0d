//! The ticks that one run reads: from a recording, from a saved one, or straight from the sources.

use super::intake::{Acknowledge, Acknowledgements, Intake, Limits, Outlet};
use super::recording::log::{End, Header, Next, Reader, SourceInfo};
use super::recording::{self, Recording};
use super::source::{Live, Stream};
use super::tick::Tick;
use crate::graph::lineage::Ancestry;
use crate::graph::{Graph, Transform};
use crate::{Error, Pipeline, Result, Timestamp};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

/// How often a run that has caught up looks for more.
const POLL: Duration = Duration::from_millis(2);

/// What a run wants of its streams.
#[derive(Clone, Default)]
pub(crate) struct Wish {
    /// The pipeline whose live sources it reads, with all of those, even the ones that it does not.
    sources: Option<(Pipeline, Vec<Arc<Live>>)>,
    /// Whether to read the sources themselves rather than a recording.
    pub is_live: bool,
    /// How much recorded time to read.
    pub duration: Option<Duration>,
    /// Whether it is an inspector's, which reads the recording that is there, and never starts one.
    pub is_onlooker: bool,
}

impl Wish {
    pub fn new(
        graph: &Graph,
        ancestry: &Ancestry,
        is_live: bool,
        duration: Option<Duration>,
    ) -> Result<Wish> {
        let mut sources: Option<(Pipeline, Vec<Arc<Live>>)> = None;
        for step in &ancestry.steps {
            if let Transform::Stream(pipeline, Stream::Live(live)) = &step.node.transform {
                let (own, all) = sources.get_or_insert_with(|| match is_live {
                    true => (*pipeline, Vec::new()),
                    false => (*pipeline, graph.live_sources(*pipeline)),
                });
                if own != pipeline {
                    return Err(Error::Invalid(
                        "one run cannot read the streams of two pipelines, which are recorded \
                         apart; read both sources from one pipeline"
                            .into(),
                    ));
                }
                all.push(live.clone());
                recording::put_in_order(all);
            }
        }
        Ok(Wish {
            is_live: is_live && sources.is_some(),
            sources,
            duration,
            is_onlooker: false,
        })
    }

    /// Where the recording of its sources is, or would be.
    pub fn recording_path(&self) -> Option<PathBuf> {
        Some(recording::path_of(&self.sources.as_ref()?.1))
    }

    /// Whether its live sources, if it has any, have been recorded.
    pub fn has_recording(&self) -> bool {
        let mut sources = self.sources.iter();
        sources.all(|(pipeline, sources)| recording::find(*pipeline, sources).is_some())
    }

    /// Whether the run reads a recording to its end.
    pub fn wants_all(&self) -> bool {
        !self.is_live && self.duration.is_none()
    }

    /// Starts or finds the recording, or starts the sources.
    pub fn open(&self) -> Result<Option<Timeline>> {
        let Some((pipeline, sources)) = &self.sources else {
            return Ok(None);
        };
        let identities = sources.iter().map(|it| it.identity).collect();
        let timeline = match self.is_live {
            false if self.is_onlooker => {
                let recording = recording::find(*pipeline, sources);
                Timeline::of_recording(recording.ok_or(Error::Interrupted)?)?
            }
            false => Timeline::of_recording(recording::open(*pipeline, sources)?)?,
            true => {
                if sources.iter().any(|it| it.info.consumes) {
                    recording::make_way_for_run(*pipeline);
                }
                Timeline::of_sources(sources)?
            }
        };
        Ok(Some(timeline.with_sources(identities)))
    }
}

/// A tick, with the acknowledgements that wait for it and for those before.
type Parcel = (Vec<u8>, Acknowledgements);

/// Ticks on their way to a live run. The sources wait while it is behind.
impl Outlet for SyncSender<Parcel> {
    const IS_DURABLE: bool = false;

    fn append(&mut self, tick: Vec<u8>) -> Result<()> {
        self.send((tick, Vec::new()))
            .map_err(|_| Error::Interrupted)
    }

    fn deliver(&mut self, mut ticks: VecDeque<Vec<u8>>, waiting: Acknowledgements) -> Result<()> {
        let last = ticks.pop_back();
        ticks.into_iter().try_for_each(|tick| self.append(tick))?;
        let sent = last.map_or(Ok(()), |tick| self.send((tick, waiting)));
        sent.map_err(|_| Error::Interrupted)
    }

    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(self, _: &End) -> Result<()> {
        Ok(())
    }
}

enum Ticks {
    Log(Reader),
    Channel(Receiver<Parcel>),
    Closed,
}

pub(crate) struct Timeline {
    ticks: Ticks,
    pub header: Header,
    /// The file, if the user named it.
    pub saved: Option<PathBuf>,
    identities: Vec<u128>,
    /// What this process writes the ticks with.
    intake: Option<Arc<Intake>>,
    /// The same, if it stops with the run.
    own: Option<Arc<Intake>>,
    /// Whether the run has seen the recording being made.
    has_followed: bool,
    has_elements: bool,
    /// Those that came with the ticks so far.
    acknowledgements: Acknowledgements,
    /// How many ticks it has given.
    count: u64,
    /// What the user has to be told, besides why it ended.
    pub notes: Vec<String>,
}

pub(crate) enum Step {
    Tick(Tick),
    End(End),
}

impl Timeline {
    fn new(ticks: Ticks, header: Header) -> Timeline {
        let notes = header.sources.iter().filter_map(|it| it.note.clone());
        Timeline {
            notes: notes.collect(),
            ticks,
            header,
            saved: None,
            identities: Vec::new(),
            intake: None,
            own: None,
            has_followed: false,
            has_elements: false,
            acknowledgements: Vec::new(),
            count: 0,
        }
    }

    fn with_sources(mut self, identities: Vec<u128>) -> Timeline {
        self.identities = identities;
        self
    }

    fn of_log(path: &Path) -> Result<Timeline> {
        let reader = Reader::open(path)?;
        let header = reader.header.clone();
        let mut timeline = Timeline::new(Ticks::Log(reader), header);
        let started = Timestamp::from_secs(timeline.header.started.as_secs());
        if !timeline.header.sources.is_empty() {
            timeline.notes.insert(0, format!("recorded from {started}"));
        }
        Ok(timeline)
    }

    fn of_recording(recording: Recording) -> Result<Timeline> {
        let mut timeline = Timeline::of_log(&recording.path)?;
        timeline.has_followed = recording.is_new;
        timeline.intake = recording.intake;
        Ok(timeline)
    }

    pub fn of_saved(path: &Path) -> Result<Timeline> {
        let mut timeline = Timeline::of_log(path)?;
        timeline.saved = Some(path.to_owned());
        Ok(timeline)
    }

    /// Starts the sources, which stop when this is dropped. Nothing is recorded, and nothing is
    /// acknowledged but through [`take_acknowledgements`](Self::take_acknowledgements).
    pub(crate) fn of_sources(sources: &[Arc<Live>]) -> Result<Timeline> {
        recording::load_libraries(sources)?;
        let (sender, ticks) = mpsc::sync_channel(2);
        let limits = Limits {
            duration: Duration::MAX,
            bytes: u64::MAX,
        };
        let mut timeline = Timeline::new(Ticks::Channel(ticks), Header::of(sources));
        timeline.own = Some(Intake::start(sources, limits, sender)).inspect(recording::watch);
        (timeline.intake, timeline.has_followed) = (timeline.own.clone(), true);
        Ok(timeline.with_sources(sources.iter().map(|it| it.identity).collect()))
    }

    /// The acknowledgements that cover only ticks that [`next`](Self::next) has returned, in order.
    /// The caller calls them once those are safe, or drops them. Nothing waits for either.
    pub fn take_acknowledgements(&mut self) -> Vec<Acknowledge> {
        self.acknowledgements.drain(..).map(|it| it.1).collect()
    }

    /// The same, each with its source's identity.
    pub fn take_acknowledgements_by_source(&mut self) -> Vec<(u128, Acknowledge)> {
        let taken = self.acknowledgements.drain(..);
        taken.map(|it| (self.identities[it.0], it.1)).collect()
    }

    /// The position of the stream's source in this timeline, if it has it.
    pub fn find(&self, stream: &Stream) -> Result<Option<usize>> {
        let (path, index) = match stream {
            Stream::Live(live) => {
                return Ok(self.identities.iter().position(|&it| it == live.identity));
            }
            Stream::Saved(path, index) if self.saved.as_ref() == Some(path) => (path, *index),
            _ => return Ok(None),
        };
        let sources = &self.header.sources;
        match index {
            None if sources.len() <= 1 => Ok(Some(0)),
            Some(index) if index < sources.len() || sources.is_empty() => Ok(Some(index)),
            _ => {
                let line = |(index, it): (usize, &SourceInfo)| {
                    format!("\n  {index}: {} ({})", it.name, it.element)
                };
                Err(Error::Invalid(format!(
                    "choose one of the sources of {} with `read_recorded_source(path, number)`:{}",
                    path.display(),
                    sources.iter().enumerate().map(line).collect::<String>()
                )))
            }
        }
    }

    /// Waits for the next tick, until `check` fails.
    pub fn next(&mut self, check: &dyn Fn() -> Result<()>) -> Result<Step> {
        self.own.iter().for_each(|it| it.has_read(self.count));
        let end = loop {
            let bytes = match &mut self.ticks {
                Ticks::Log(reader) => match reader.next()? {
                    Next::Tick(bytes) => Some(bytes),
                    Next::End(end) => break end,
                    Next::Pending => {
                        std::thread::sleep(POLL);
                        None
                    }
                },
                Ticks::Channel(ticks) => match ticks.recv_timeout(10 * POLL) {
                    Err(RecvTimeoutError::Disconnected) => break End::Cut,
                    Err(RecvTimeoutError::Timeout) => None,
                    Ok((tick, waiting)) => {
                        self.acknowledgements.extend(waiting);
                        Some(tick)
                    }
                },
                Ticks::Closed => break End::Cut,
            };
            let Some(bytes) = bytes else {
                self.has_followed = true;
                check()?;
                continue;
            };
            let damaged = || Error::Io("the recording has a tick that is damaged".into());
            let tick = Tick::read(bytes).ok_or_else(damaged)?;
            self.count += 1;
            self.has_elements |= !tick.blocks.is_empty();
            return Ok(Step::Tick(tick));
        };
        // A log cannot say that it could not be written.
        let known = self.intake.as_ref().filter(|_| end == End::Cut);
        let known = known.and_then(|it| (it.wait_until_closed(Duration::from_secs(1)), it.end()).1);
        match known.unwrap_or(end) {
            End::Failed(why) if self.has_followed || !self.has_elements => Err(Error::Io(why)),
            end => Ok(Step::End(end)),
        }
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if let Some(intake) = &self.own {
            intake.stop(End::Stopped);
            self.ticks = Ticks::Closed;
            intake.has_read(u64::MAX);
        }
    }
}
