//! Runs a pipeline's sources, and gathers what they feed into ticks.

use super::feed::{Port, Stopped};
use super::recording::log::End;
use super::source::Live;
use super::tick::{Draft, Mark};
use crate::coder::Encoder;
use crate::display::frontend;
use crate::engine::failure::{self, Stop};
use crate::{Result, Timestamp};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A tick ends after this long, or with this many bytes.
const TICK: Duration = Duration::from_millis(10);
const TICK_BYTES: usize = 1 << 20;
/// With nothing else to record, processing time still moves this often.
const HEARTBEAT: Duration = Duration::from_millis(50);
/// Sources wait while this many ticks do.
const QUEUE: usize = 4;
/// How long a stopped source waits for a live run's last acknowledgements.
const LAST_WORD: Duration = Duration::from_secs(2);

/// Tells a source that all that it had emitted is safe. To drop it tells nothing.
pub(crate) type Acknowledge = Box<dyn FnOnce() + Send>;
/// Each with the number of its source.
pub(super) type Acknowledgements = Vec<(usize, Acknowledge)>;

/// Where ticks go.
pub(crate) trait Outlet: Send + 'static {
    /// Whether a tick is safe once it is appended and synced. If not, only its reader can tell.
    const IS_DURABLE: bool = true;

    fn append(&mut self, tick: Vec<u8>) -> Result<()>;
    /// Makes all that was appended durable.
    fn sync(&mut self) -> Result<()>;
    fn finish(self, end: &End) -> Result<()>;

    /// Appends ticks, and sees to the acknowledgements that wait for them and for those before.
    fn deliver(&mut self, ticks: VecDeque<Vec<u8>>, waiting: Acknowledgements) -> Result<()> {
        ticks.into_iter().try_for_each(|tick| self.append(tick))?;
        if !waiting.is_empty() {
            self.sync()?;
            let _ = failure::catch(|| waiting.into_iter().for_each(|it| it.1()));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub duration: Duration,
    pub bytes: u64,
}

pub(crate) struct Intake {
    state: Mutex<State>,
    changed: Condvar,
    limits: Limits,
    started: Instant,
    /// Whether acknowledgements are left to the ticks' reader.
    pub(super) is_live: bool,
}

struct State {
    draft: Draft,
    queue: VecDeque<Vec<u8>>,
    /// Of the ticks so far.
    bytes: u64,
    /// They wait for the draft and the queue to be durable.
    acknowledgements: Acknowledgements,
    /// How many ticks there have been, and how many of them a live reader is done with.
    sealed: u64,
    read: u64,
    is_acknowledging: bool,
    /// Whether any source has asked to hear when its elements are durable.
    acknowledges: bool,
    end: Option<End>,
    /// Once the outlet is closed, whether all that was fed is safe in it.
    is_whole: Option<bool>,
    /// For each source, whether it has used its feed, and whether it has returned.
    is_connected: Vec<bool>,
    has_returned: Vec<bool>,
}

impl State {
    fn seal(&mut self) {
        let tick = self.draft.finish(Timestamp::now());
        self.bytes += (tick.len() + super::recording::log::FRAME) as u64;
        self.queue.push_back(tick);
        self.sealed += 1;
    }
}

impl Intake {
    pub fn start<O: Outlet>(sources: &[Arc<Live>], limits: Limits, outlet: O) -> Arc<Intake> {
        let intake = Arc::new(Intake {
            state: Mutex::new(State {
                draft: Draft::new(sources.len()),
                queue: VecDeque::new(),
                bytes: 0,
                acknowledgements: Vec::new(),
                sealed: 0,
                read: 0,
                is_acknowledging: false,
                acknowledges: sources.iter().any(|source| source.info.consumes),
                end: None,
                is_whole: None,
                is_connected: vec![false; sources.len()],
                has_returned: vec![false; sources.len()],
            }),
            changed: Condvar::new(),
            limits,
            started: Instant::now(),
            is_live: !O::IS_DURABLE,
        });
        for (index, source) in sources.iter().cloned().enumerate() {
            let intake = intake.clone();
            std::thread::spawn(move || intake.read(index, &source));
        }
        let writer = intake.clone();
        std::thread::spawn(move || writer.write(outlet));
        intake
    }

    fn read(self: Arc<Self>, index: usize, source: &Live) {
        let port = Port {
            intake: self.clone(),
            source: index,
        };
        let failure = match failure::catch(|| (source.read)(port)) {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(Stop::Failed(error)) => Some(error.to_string()),
            Err(_) => Some("it was cancelled".into()),
        };
        match failure {
            // Too late to be why it ended, as when the last commit fails.
            Some(why) if self.is_stopped() && !why.contains(&Stopped.to_string()) => {
                frontend().warn(&format!("{}, as it stopped: {why}", source.info.name));
            }
            Some(why) => self.stop(End::Failed(format!("{}: {why}", source.info.name))),
            None => drop(self.mark(index, Mark::Watermark(Timestamp::MAX))),
        }
        let mut state = self.state.lock();
        (state.is_connected[index], state.has_returned[index]) = (true, true);
        if !state.has_returned.contains(&false) {
            state.end.get_or_insert(End::Finished);
        }
        self.changed.notify_all();
    }

    fn write<O: Outlet>(&self, mut outlet: O) {
        let mut last = Instant::now();
        let written = loop {
            let mut state = self.state.lock();
            let is_waiting = |state: &mut State| state.queue.is_empty() && state.end.is_none();
            self.changed.wait_while_for(&mut state, is_waiting, TICK);
            if self.started.elapsed() >= self.limits.duration {
                state.end.get_or_insert(End::Duration);
            }
            if state.bytes >= self.limits.bytes {
                state.end.get_or_insert(End::Size);
            }
            let (is_last, elapsed) = (state.end.is_some(), last.elapsed());
            let has_news = !state.draft.is_empty();
            let is_due = elapsed >= TICK || is_last || !state.acknowledgements.is_empty();
            let needs_carrier = !O::IS_DURABLE && !state.acknowledgements.is_empty();
            if has_news && is_due || needs_carrier || elapsed >= HEARTBEAT {
                state.seal();
            }
            let ticks = std::mem::take(&mut state.queue);
            let acknowledgements = std::mem::take(&mut state.acknowledgements);
            state.is_acknowledging = !acknowledgements.is_empty();
            drop(state);
            self.changed.notify_all();
            if !ticks.is_empty() {
                last = Instant::now();
            }
            let written = outlet.deliver(ticks, acknowledgements);
            if is_last || written.is_err() {
                break written;
            }
        };
        let mut state = self.state.lock();
        if let Err(error) = &written {
            state.end = Some(End::Failed(error.to_string()));
        }
        let (end, has_acknowledged) = (
            state.end.clone().unwrap_or(End::Stopped),
            state.acknowledges,
        );
        let is_whole = MutexGuard::unlocked(&mut state, || {
            let synced = if has_acknowledged {
                outlet.sync()
            } else {
                Ok(())
            };
            written.and(synced).and(outlet.finish(&end)).is_ok() && O::IS_DURABLE
        });
        let late = std::mem::take(&mut state.acknowledgements);
        let _ = failure::catch(|| late.into_iter().filter(|_| is_whole).for_each(|it| it.1()));
        (state.is_whole, state.is_acknowledging) = (Some(is_whole), false);
        self.changed.notify_all();
    }

    /// The state, once there is room in it.
    #[inline]
    fn enter(&self, source: usize) -> Result<MutexGuard<'_, State>, Stopped> {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_connected[source], true) {
            self.changed.notify_all();
        }
        while state.queue.len() >= QUEUE && state.end.is_none() {
            self.changed.wait(&mut state);
        }
        state.end.is_none().then_some(state).ok_or(Stopped)
    }

    #[inline(never)]
    pub(super) fn add(
        &self,
        source: usize,
        partition: u32,
        timestamp: Timestamp,
        encode: &dyn Fn(&mut Encoder) -> Result<()>,
    ) -> Result<(), Stopped> {
        let mut state = self.enter(source)?;
        if state.draft.is_late(source, timestamp) {
            state.seal();
        }
        if let Err(error) = state.draft.add(source, partition, timestamp, encode) {
            state.end = Some(End::Failed(format!(
                "an element cannot be recorded: {error}"
            )));
            return Err(Stopped);
        }
        let bytes = state.draft.bytes();
        if state.bytes + bytes as u64 >= self.limits.bytes {
            state.end = Some(End::Size);
        } else if bytes >= TICK_BYTES {
            state.seal();
            self.changed.notify_all();
        }
        Ok(())
    }

    pub(super) fn mark(&self, source: usize, mark: Mark) -> Result<(), Stopped> {
        self.enter(source)?.draft.mark(source, mark);
        Ok(())
    }

    pub(super) fn sleep(&self, source: usize, duration: Duration) -> Result<(), Stopped> {
        let mut state = self.enter(source)?;
        self.changed
            .wait_while_for(&mut state, |it| it.end.is_none(), duration);
        state.end.is_none().then_some(()).ok_or(Stopped)
    }

    pub(super) fn when_durable(&self, source: usize, acknowledge: Acknowledge) {
        let mut state = self.state.lock();
        state.acknowledges = true;
        match state.is_whole {
            None => state.acknowledgements.push((source, acknowledge)),
            Some(true) => MutexGuard::unlocked(&mut state, acknowledge),
            Some(false) => {}
        }
    }

    pub(super) fn settle(&self) {
        let (state, changed) = (&mut self.state.lock(), &self.changed);
        if !self.is_live {
            return changed.wait_while(state, |it| {
                it.is_acknowledging || !it.acknowledgements.is_empty()
            });
        }
        // A window may close only once the source goes on, so this waits only for the reader to have
        // seen them.
        changed.wait_while(state, |it| {
            it.end.is_none() && !it.acknowledgements.is_empty()
        });
        let sealed = state.sealed;
        changed.wait_while(state, |it| it.end.is_none() && it.read < sealed);
        if state.end.is_some() {
            changed.wait_while_for(state, |it| it.read < u64::MAX, LAST_WORD);
        }
    }

    /// Notes how many ticks a live reader is done with, or `u64::MAX` once it has gone.
    pub(super) fn has_read(&self, ticks: u64) {
        self.state.lock().read = ticks;
        self.changed.notify_all();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.state.lock().end.is_some()
    }

    /// After a stop: waits for the sources, and warns if one that acknowledges has not finished.
    pub(super) fn close(&self, timeout: Duration) {
        if !self.wait_until_closed(timeout) && self.state.lock().acknowledges {
            frontend().warn(
                "A source has not finished stopping, so its last acknowledgements may not have \
                 reached its broker. Those messages would then be read again.",
            );
        }
    }

    /// The first reason counts.
    pub fn stop(&self, end: End) {
        self.state.lock().end.get_or_insert(end);
        self.changed.notify_all();
    }

    /// Why it stopped, once nothing more will be written.
    pub fn end(&self) -> Option<End> {
        let state = self.state.lock();
        state.end.clone().filter(|_| state.is_whole.is_some())
    }

    /// Waits for each source to be reading, or for the end. Says whether they are.
    pub fn wait_until_connected(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |it| match it.end {
            None => !it.is_connected.contains(&false),
            Some(_) => it.is_whole.is_some(),
        })
    }

    /// After a stop, waits for the log to be closed, and for the sources to clean up.
    pub fn wait_until_closed(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |it| {
            it.is_whole.is_some() && !it.has_returned.contains(&false)
        })
    }

    fn wait_until(&self, timeout: Duration, holds: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state.lock();
        self.changed
            .wait_while_for(&mut state, |it| !holds(it), timeout);
        holds(&state)
    }
}
