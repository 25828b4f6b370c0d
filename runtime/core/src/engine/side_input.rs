//! Side inputs: a collection gathered by window, and the wait for it.

use super::emitter::Outlet;
use super::holding::{Holding, Since};
use super::operator::{Operator, Order};
use super::ordered::Ordered;
use super::plan::Step;
use crate::batch::{Batch, Elements};
use crate::windows::shape::Shape;
use crate::windows::trigger_state::Clock;
use crate::{Interval, Result, Timestamp, Window};
use parking_lot::Mutex;
use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub(crate) type Built = Arc<dyn Any + Send + Sync>;
/// Makes a view of one window's elements, in order. The flag says whether they may be of several
/// panes, of which the later ones then count. If so, it leaves the elements that a later view needs.
pub(crate) type ViewFn = Arc<dyn Fn(&mut dyn Elements, bool) -> Result<Built> + Send + Sync>;

/// As in Beam, the earliest of the side input's windows that holds the end of the main one.
pub(crate) fn side_window(side: &Window, main: Interval) -> Option<Interval> {
    let mut windows = Vec::new();
    side.assigner.assign(main.max_timestamp(), &mut windows);
    windows.first().copied()
}

pub(crate) struct View {
    view_fn: ViewFn,
    element: Arc<dyn Elements>,
    shape: Shape,
    windows: Mutex<HashMap<Interval, Gathered>>,
    watermark: Mutex<Timestamp>,
    /// The windows that end by this time are gone.
    forgotten: Mutex<Timestamp>,
}

#[derive(Default)]
struct Gathered {
    parts: BTreeMap<Order, Box<dyn Elements>>,
    /// Dropped when more elements come.
    built: Option<Built>,
    since: Since,
}

impl View {
    pub(super) fn new(view_fn: ViewFn, step: &Step) -> View {
        View {
            view_fn,
            element: step.node.element.clone(),
            shape: step.shape.clone(),
            windows: Mutex::default(),
            watermark: Mutex::new(Timestamp::MIN),
            forgotten: Mutex::new(Timestamp::MIN),
        }
    }

    pub(super) fn writer(self: &Arc<Self>) -> Box<dyn Operator> {
        Box::new(Writer(self.clone(), (0, 0)))
    }

    pub(super) fn set_watermark(&self, watermark: Timestamp) {
        *self.watermark.lock() = watermark;
    }

    /// Drops the windows that only expired windows of the main input could ask for.
    pub(super) fn forget_until(&self, time: Timestamp) {
        if std::mem::replace(&mut *self.forgotten.lock(), time) < time {
            self.windows.lock().retain(|window, _| window.end > time);
        }
    }

    pub(super) fn holding(&self, now: Since) -> Holding {
        let mut windows = self.windows.lock();
        Holding::of(windows.values_mut().map(|it| &mut it.since), now, true)
    }

    fn has_forgotten(&self, main: Interval) -> bool {
        self.window_for(main)
            .is_some_and(|window| window.end <= *self.forgotten.lock())
    }

    fn window_for(&self, main: Interval) -> Option<Interval> {
        side_window(&self.shape.window, main)
    }

    /// A stream's window is ready with its first data, if that is a pane or in the global window,
    /// and otherwise when the watermark passes it.
    fn is_ready(&self, main: Interval) -> bool {
        let is_early = self.shape.window.is_global() || self.shape.window.is_merged;
        self.window_for(main).is_none_or(|window| {
            window.end <= *self.watermark.lock()
                || is_early && self.windows.lock().contains_key(&window)
        })
    }

    pub fn get(&self, main: Interval) -> Result<Built> {
        let mut windows = self.windows.lock();
        let mut nothing = Gathered::default();
        let gathered = self
            .window_for(main)
            .and_then(|window| windows.get_mut(&window));
        let gathered = gathered.unwrap_or(&mut nothing);
        if let Some(built) = &gathered.built {
            return Ok(built.clone());
        }
        let mut all = self.element.new_empty();
        for mut part in std::mem::take(&mut gathered.parts).into_values() {
            all.append(&mut *part, 0);
        }
        let changes = self.shape.is_stream || self.shape.has_many_panes();
        let built = (self.view_fn)(&mut *all, changes);
        if self.shape.is_stream {
            gathered.parts.insert((0, 0), all);
        }
        Ok(gathered.built.insert(built?).clone())
    }
}

struct Writer(Arc<View>, Order);

impl Operator for Writer {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.1 = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        let mut windows = self.0.windows.lock();
        for (window, rows) in input.runs_of_windows() {
            let gathered = windows.entry(window).or_default();
            let part = gathered
                .parts
                .entry(self.1)
                .or_insert_with(|| input.elements.new_empty());
            part.extend_cloned(&*input.elements, rows);
            gathered.built = None;
        }
        Ok(())
    }
}

/// Holds each element of a stream back until its side inputs are ready.
pub(super) fn wait(views: Vec<Arc<View>>) -> Box<dyn Ordered> {
    Box::new(Waiting {
        views,
        held: BTreeMap::new(),
        dropped: 0,
    })
}

struct Waiting {
    views: Vec<Arc<View>>,
    held: BTreeMap<Interval, Held>,
    dropped: u64,
}

/// One window's elements.
struct Held {
    batch: Batch,
    earliest: Timestamp,
    since: Since,
}

impl Ordered for Waiting {
    fn process(&mut self, input: &mut Batch, _: &mut Batch) -> Result<()> {
        for (window, rows) in input.runs_of_windows() {
            if self.views.iter().any(|view| view.has_forgotten(window)) {
                self.dropped += rows.len() as u64;
                continue;
            }
            let held = self.held.entry(window).or_insert_with(|| Held {
                batch: input.new_empty(),
                earliest: Timestamp::MAX,
                since: Since::default(),
            });
            let times = rows.clone().map(|row| input.stamps.time(row));
            held.earliest = times.fold(held.earliest, Timestamp::min);
            held.batch.extend_cloned(input, rows);
        }
        Ok(())
    }

    fn advance(&mut self, clock: Clock, out: &mut Batch) -> Result<Timestamp> {
        let is_ready =
            |window: &Interval, _: &mut _| self.views.iter().all(|it| it.is_ready(*window));
        for (_, mut held) in self.held.extract_if(.., is_ready) {
            out.append(&mut held.batch);
        }
        let times = self.held.values().map(|held| held.earliest);
        Ok(times.fold(clock.watermark, Timestamp::min))
    }

    fn dropped(&self) -> u64 {
        self.dropped
    }

    fn holding(&mut self, now: Since) -> Holding {
        Holding::of(self.held.values_mut().map(|it| &mut it.since), now, false)
    }
}
