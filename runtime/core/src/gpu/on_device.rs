//! Runs a chain of GPU steps on the device.
//!
//! A worker fills one batch while the device works on its last. The contexts wait on the host.

use super::Step;
use super::step::Note;
use crate::batch::Batch;
use crate::coder::{Encoder, Reader};
use crate::display::shorten;
use crate::engine::emitter::Outlet;
use crate::engine::failure::{self, Stop};
use crate::engine::operator::{Operator, ParDo};
use crate::graph::Node;
use crate::windows::Stamps;
use crate::{Error, Result};
use beamcell_gpu::{Chain, Fault, Gpu, Outcome};
use std::sync::Arc;

pub(super) struct OnDevice {
    steps: Vec<Step>,
    nodes: Vec<Node>,
    chain: Arc<Chain>,
    note: String,
}

/// Rows on their way, with their contexts.
struct Trip {
    batch: beamcell_gpu::Batch,
    stamps: Stamps,
}

struct Instance {
    shared: Arc<OnDevice>,
    filling: Option<Trip>,
    launched: Option<Trip>,
    note: Note,
}

fn failed(error: beamcell_gpu::Error) -> Error {
    Error::Step(error.to_string())
}

impl OnDevice {
    /// Each of the steps feeds the next in the graph.
    pub fn new(gpu: &'static Gpu, steps: Vec<(Step, Node)>) -> OnDevice {
        let (steps, nodes): (Vec<Step>, Vec<Node>) = steps.into_iter().unzip();
        let passes = steps.iter().map(|step| step.pass.clone()).collect();
        OnDevice {
            // SAFETY: an edge of the graph has one element type.
            chain: unsafe { Chain::new(gpu, passes) },
            note: match steps.len() {
                1 => format!("ran on {}", gpu.name()),
                count => format!("{count} steps ran together on {}", gpu.name()),
            },
            steps,
            nodes,
        }
    }

    fn last(&self) -> &Step {
        &self.steps[self.steps.len() - 1]
    }

    /// The engine blames the chain's last step, so this names any other.
    fn explain(&self, fault: Fault) -> Error {
        let earlier = self.nodes[..self.nodes.len() - 1].get(fault.pass);
        let place = earlier.map_or(String::new(), |node| {
            let (title, location) = (node.title(), &node.location);
            format!("\n  in step `{title}` ({location}), which ran as a part of the one below")
        });
        Error::Step(self.cause(fault) + &place)
    }

    /// The device knows only the kind of fault. Running the element on the CPU gives Rust's own
    /// message, and the place in the source.
    fn cause(&self, fault: Fault) -> String {
        let (step, mut cause) = (
            &self.steps[fault.pass],
            format!("{} on the GPU", fault.kind),
        );
        let (Some(bytes), Some(on_cpu)) = (fault.input, &step.on_cpu) else {
            return cause;
        };
        let (mut input, mut output) = ((step.input.empty)(), (step.output.empty)());
        // SAFETY: this is the pass's input, which the host or a pass that succeeded wrote.
        unsafe { (step.input.extend)(&mut *input, &bytes) };
        let (mut encoder, mut element) = (Encoder::default(), String::new());
        let is_printed = input.encode(0..1, &mut encoder).is_ok()
            && Reader(&encoder.into_bytes())
                .print_next(&mut element)
                .is_ok();
        let again = failure::catch(|| on_cpu(&mut *input, &mut *output));
        if let Err(Stop::Failed(error)) = again {
            cause = error.to_string();
        }
        if is_printed {
            cause += &format!("\n  on element {}", shorten(&element, 300));
        }
        cause
    }
}

impl ParDo for OnDevice {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Instance {
            note: Note(Some(self.note.clone())),
            shared: self,
            filling: None,
            launched: None,
        }))
    }

    fn gathers(&self) -> bool {
        true
    }
}

impl Instance {
    fn start_trip(&mut self, out: &mut Outlet<'_>) -> Result<Trip> {
        let batch = match self.shared.chain.batch() {
            // There may be room for one batch, and not for two.
            Err(beamcell_gpu::Error::OutOfMemory) if self.launched.is_some() => {
                self.land(out)?;
                self.shared.chain.batch()
            }
            batch => batch,
        };
        let (batch, stamps) = (batch.map_err(failed)?, Stamps::default());
        Ok(Trip { batch, stamps })
    }

    /// Launches the batch that was being filled, and meanwhile hands on the one before it.
    fn launch(&mut self, out: &mut Outlet<'_>) -> Result<()> {
        if let Some(mut trip) = self.filling.take() {
            trip.batch.launch().map_err(failed)?;
            self.land(out)?;
            self.launched = Some(trip);
        }
        Ok(())
    }

    /// Waits for the batch that was launched, and hands on its output.
    fn land(&mut self, out: &mut Outlet<'_>) -> Result<()> {
        let Some(Trip { batch, stamps }) = self.launched.take() else {
            return Ok(());
        };
        // SAFETY: only a batch whose launch succeeded is kept as launched.
        let bytes = match unsafe { batch.wait() }.map_err(failed)? {
            Outcome::Done(bytes) => bytes,
            Outcome::Failed(fault) => return Err(self.shared.explain(fault)),
        };
        let (output, mut start) = (self.shared.last().output, 0);
        let rows = bytes.len() / output.size;
        while start < rows {
            let end = rows.min(start + out.limit);
            let values = &bytes[start * output.size..end * output.size];
            // SAFETY: the last pass wrote these as values of its output type.
            unsafe { (output.extend)(&mut *out.batch.elements, values) };
            out.batch.stamps.extend(0, &stamps, start..end);
            out.send();
            start = end;
        }
        Ok(())
    }
}

impl Operator for Instance {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        self.note.add_once(&out);
        let (plain, mut start) = (self.shared.steps[0].input, 0);
        let bytes = (plain.bytes)(&*input.elements);
        while start < input.len() {
            let mut trip = match self.filling.take() {
                Some(trip) => trip,
                None => self.start_trip(&mut out)?,
            };
            let before = trip.batch.rows();
            // SAFETY: these are elements of the first step's input type.
            let end = start + unsafe { trip.batch.push(&bytes[start * plain.size..]) };
            if !self.shared.last().pass.is_reduction() {
                trip.stamps.extend(before, &input.stamps, start..end);
            }
            if self.filling.insert(trip).batch.is_full() {
                self.launch(&mut out)?;
            }
            start = end;
        }
        Ok(())
    }

    fn finish_bundle(&mut self, mut out: Outlet<'_>) -> Result<()> {
        self.launch(&mut out)?;
        self.land(&mut out)
    }

    /// Other workers may be waiting for the memory.
    fn teardown(&mut self) -> Result<()> {
        (self.filling, self.launched) = (None, None);
        Ok(())
    }
}
