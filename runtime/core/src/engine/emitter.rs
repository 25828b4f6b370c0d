//! How a step hands on its output.

use super::plan::Step;
use super::side_input::Built;
use crate::batch::Batch;
use crate::windows::Stamps;
use crate::{Context, Interval, Result, Timestamp};
use std::any::Any;

pub(crate) trait Downstream {
    /// Runs the steps after `step` on the batch, empties it, and gives the size for the next one.
    /// Unwinds if the run is over.
    fn send(&self, step: usize, batch: &mut Batch) -> usize;
    /// `None` on a runner's worker.
    fn planned(&self, step: usize) -> Option<&Step>;
    fn is_stream(&self, step: usize) -> bool;
    /// The step's side inputs, for an element in this window.
    fn views(&self, step: usize, window: Interval) -> Result<Vec<Built>>;
    /// Says something of how the step ran.
    fn note(&self, step: usize, text: String);
    /// The step whose output is being processed.
    fn sender(&self) -> usize;
}

/// A step's output, without its type.
pub(crate) struct Outlet<'a> {
    pub downstream: &'a dyn Downstream,
    pub step: usize,
    /// Empty at first. Kept between calls for its capacity.
    pub batch: &'a mut Batch,
    /// How many elements to gather before sending.
    pub limit: usize,
}

impl<'a> Outlet<'a> {
    #[inline(never)]
    pub fn send(&mut self) {
        if self.batch.len() > 0 {
            self.limit = self.downstream.send(self.step, self.batch);
        }
    }

    /// For a step that made one output of each input.
    #[inline(never)]
    pub fn send_in_place_of(&mut self, input: &mut Batch) {
        std::mem::swap(&mut self.batch.stamps, &mut input.stamps);
        self.send();
    }

    /// The same outlet, for a shorter time.
    pub fn reborrow(&mut self) -> Outlet<'_> {
        Outlet {
            batch: self.batch,
            ..*self
        }
    }
}

/// Takes the output of a [`DoFn`](crate::DoFn) or of
/// [`flat_map_into`](crate::PCollection::flat_map_into). Each output gets its input's timestamp,
/// window and pane.
pub struct Emitter<'a, T> {
    items: Vec<T>,
    port: Port<'a>,
}

/// The part of an emitter that is compiled once, rather than in each cell.
struct Port<'a> {
    outlet: Outlet<'a>,
    input: &'a Stamps,
    /// The input that is being processed. It is counted only if there are stamps.
    row: usize,
    has_stamps: bool,
}

impl Port<'_> {
    #[inline(never)]
    fn swap(&mut self, items: &mut dyn Any) {
        self.outlet.batch.elements.swap(items);
    }

    #[inline(never)]
    fn next_input(&mut self, len: usize) {
        self.outlet.batch.stamps.fill(len, self.input, self.row);
        self.row += 1;
    }

    #[inline(never)]
    fn stamp_next(&mut self, len: usize, context: Context) {
        self.outlet.batch.stamps.fill(len, self.input, self.row);
        self.outlet.batch.stamps.push(len, context);
    }

    #[inline(never)]
    fn send(&mut self, items: &mut dyn Any) {
        self.swap(items);
        let len = self.outlet.batch.len();
        self.outlet.batch.stamps.fill(len, self.input, self.row);
        self.outlet.send();
    }

    #[cold]
    #[inline(never)]
    fn send_and_go_on(&mut self, items: &mut dyn Any) {
        self.send(items);
        self.swap(items);
    }
}

impl<'a, T: 'static> Emitter<'a, T> {
    #[inline]
    pub(crate) fn new(outlet: Outlet<'a>, input: &'a Stamps) -> Self {
        let port = Port {
            outlet,
            input,
            row: 0,
            has_stamps: !input.is_empty(),
        };
        let mut emitter = Emitter {
            items: Vec::new(),
            port,
        };
        emitter.port.swap(&mut emitter.items);
        emitter
    }

    /// Adds an element to the output.
    #[inline]
    pub fn emit(&mut self, element: T) {
        self.items.push(element);
        self.send_if_full();
    }

    /// Adds each of the elements to the output.
    #[inline]
    pub fn emit_all(&mut self, elements: impl IntoIterator<Item = T>) {
        let elements = elements.into_iter();
        // For a few elements of known number, one copy beats a check after each.
        match elements.size_hint() {
            (len, Some(most)) if len == most && len <= self.port.outlet.limit => {
                self.items.extend(elements);
                self.send_if_full();
            }
            _ => elements.for_each(|element| self.emit(element)),
        }
    }

    /// Adds an element with another context than its input's, as `finish_bundle` has to in windows.
    pub fn emit_in(&mut self, context: Context, element: T) {
        self.port.stamp_next(self.items.len(), context);
        self.emit(element);
    }

    /// The timestamp, window and pane of the input element.
    pub fn context(&self) -> Context {
        self.port.input.context(self.port.row)
    }

    /// The timestamp of the input element.
    pub fn timestamp(&self) -> Timestamp {
        self.port.input.time(self.port.row)
    }

    #[inline]
    fn send_if_full(&mut self) {
        if self.items.len() >= self.port.outlet.limit {
            self.port.send_and_go_on(&mut self.items);
        }
    }

    /// Ends the outputs of one input element.
    #[inline]
    pub(crate) fn next_input(&mut self) {
        if self.port.has_stamps {
            self.port.next_input(self.items.len());
        }
    }

    #[inline]
    pub(crate) fn finish(mut self) {
        self.port.send(&mut self.items);
    }
}
