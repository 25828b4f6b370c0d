//! How a step hands on its output.

use crate::Timestamp;
use crate::batch::Batch;
use std::any::Any;

pub(crate) trait Downstream {
    /// Runs the steps after `step` on the batch, empties it, and gives the size for the next one.
    /// Unwinds if the run is over.
    fn send(&self, step: usize, batch: &mut Batch) -> usize;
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

impl Outlet<'_> {
    #[inline(never)]
    pub fn send(&mut self) {
        if self.batch.len() > 0 {
            self.limit = self.downstream.send(self.step, self.batch);
        }
    }
}

/// Takes the output of a [`DoFn`](crate::DoFn) or of
/// [`flat_map_into`](crate::PCollection::flat_map_into). Each output gets its input's timestamp.
pub struct Emitter<'a, T> {
    items: Vec<T>,
    port: Port<'a>,
}

/// The part of an emitter that is compiled once, rather than in each cell.
struct Port<'a> {
    outlet: Outlet<'a>,
    /// The timestamps of the input that is being processed and of those after it.
    input_times: &'a [Timestamp],
}

impl Port<'_> {
    #[inline(never)]
    fn swap(&mut self, items: &mut dyn Any) {
        self.outlet.batch.elements.swap(items);
    }

    fn stamp(&mut self, len: usize) {
        if let Some(&time) = self.input_times.first() {
            self.outlet.batch.times.resize(len, time);
        }
    }

    #[inline(never)]
    fn next_input(&mut self, len: usize) {
        self.stamp(len);
        self.input_times = &self.input_times[1..];
    }

    #[inline(never)]
    fn send(&mut self, items: &mut dyn Any) {
        self.swap(items);
        self.stamp(self.outlet.batch.len());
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
    pub(crate) fn new(outlet: Outlet<'a>, input_times: &'a [Timestamp]) -> Self {
        let mut emitter = Emitter {
            items: Vec::new(),
            port: Port {
                outlet,
                input_times,
            },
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

    #[inline]
    fn send_if_full(&mut self) {
        if self.items.len() >= self.port.outlet.limit {
            self.port.send_and_go_on(&mut self.items);
        }
    }

    /// Ends the outputs of one input element.
    #[inline]
    pub(crate) fn next_input(&mut self) {
        if !self.port.input_times.is_empty() {
            self.port.next_input(self.items.len());
        }
    }

    #[inline]
    pub(crate) fn finish(mut self) {
        self.port.send(&mut self.items);
    }
}
