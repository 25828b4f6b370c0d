//! One step of a plan: its work, and what a run gathers about it.

use crate::cache::Cached;
use crate::engine::capture::{Capture, Head};
use crate::engine::operator::{Operator, ParDo, Splits, Transaction};
use crate::engine::ordered::Barrier;
use crate::engine::shuffle::Shuffle;
use crate::engine::side_input::View;
use crate::graph::Node;
use crate::graph::lineage::Lineage;
use crate::metrics::Tally;
use crate::streams::event_time::Stamping;
use crate::streams::source::Stream;
use crate::windows::shape::Shape;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) struct Step {
    pub node: Node,
    pub lineage: Lineage,
    pub shape: Shape,
    /// `None` for a step that does not run.
    pub work: Option<Work>,
    pub inputs: Vec<usize>,
    /// For a gate, the views that it waits for; for a step that takes its inputs whole, those.
    pub sides: Vec<usize>,
    pub consumers: Vec<usize>,
    pub(in crate::engine) capture: Option<Capture>,
    pub(in crate::engine) head: Option<Head>,
    pub rows: AtomicU64,
    /// The time spent in the step itself, by all the workers.
    pub nanos: AtomicU64,
    /// On a stream, the instances that wait for the next round, and the size that batches have reached.
    pub(in crate::engine) operators: Mutex<Vec<Box<dyn Operator>>>,
    pub(in crate::engine) limit: AtomicUsize,
    pub tally: Mutex<Tally>,
    /// Set if the run stopped before the step had all its input.
    pub cut_short: AtomicBool,
    /// Whether its elements are in slices of their windows, which only the next grouping may see.
    pub is_sliced: bool,
    /// Whether it is in the middle of a method chain, and no target.
    pub is_hidden: bool,
    pub result: OnceLock<Cached>,
    pub from_cache: bool,
}

impl Step {
    /// Whether it is a grouping whose output is neither stored nor copied, since nothing could ask for
    /// it again. A small one is stored even so: to name the element that a later step fails on takes a
    /// second reading.
    pub fn is_handed_on(&self) -> bool {
        self.is_hidden && matches!(&self.work, Some(Work::Combine(shuffle)) if shuffle.is_large())
    }

    /// Does work that is the step's own, outside a stage.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, outcome) = (std::time::Instant::now(), work());
        (self.nanos).fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        outcome
    }

    /// Whether a stage starts at it.
    pub fn is_root(&self) -> bool {
        matches!(
            self.work,
            Some(
                Work::Read(_)
                    | Work::Stream(_)
                    | Work::Combine(_)
                    | Work::Barrier(_)
                    | Work::Whole(_)
            )
        )
    }

    /// How many of a bundle's first outputs anything looks at. The others need only be counted.
    pub fn rows_wanted(&self) -> usize {
        let is_end = self.consumers.is_empty() && self.capture.is_none();
        let head = self.head.as_ref().filter(|head| is_end && !head.is_latest);
        head.map_or(usize::MAX, |head| head.rows)
    }
}

pub(crate) enum Work {
    Read(Arc<dyn Splits>),
    Stream(Stream),
    EventTime(Arc<Stamping>),
    ParDo(Arc<dyn ParDo>),
    /// Passes its input on.
    Flatten,
    /// A grouping of a bounded input into one pane for each window.
    Combine(Arc<Shuffle>),
    /// A step that takes its input in order: any other grouping, state, or a wait for side inputs.
    Barrier(Arc<Barrier>),
    View(Arc<View>),
    Write(Arc<dyn Transaction>),
    Whole(Arc<dyn crate::sql::extension::Whole>),
}
