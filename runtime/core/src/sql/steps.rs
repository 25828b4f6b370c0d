//! The engine's side of a query's pieces: it keeps the contexts of rows, and decides when panes fire.

use super::Frames;
use super::extension::{Frame, Groups, Mapped, Rowwise, Start};
use crate::batch::Batch;
use crate::engine::emitter::Outlet;
use crate::engine::holding::{Holding, Since};
use crate::engine::operator::{Operator, ParDo};
use crate::engine::ordered::{OnRunner, Ordered, START, Stateful};
use crate::windows::firing::{Firing, Script};
use crate::windows::trigger_state::Clock;
use crate::windows::{Place, Stamps};
use crate::{Result, Timestamp, Window};
use std::sync::Arc;

fn append(out: &mut Batch, frame: Frame, stamps: Stamps) {
    let mut batch = Frames::batch(frame);
    batch.stamps = stamps;
    out.append(&mut batch);
}

fn pick<T: Copy>(all: &[T], rows: &[u32]) -> Vec<T> {
    let rows = rows.iter().filter(|_| !all.is_empty());
    rows.map(|&row| all[row as usize]).collect()
}

pub(super) fn map_rows(piece: &mut dyn Rowwise, input: &Batch, out: &mut Batch) -> Result<()> {
    for (side, frame, stamps) in Frames::each(input) {
        let Some(mapped) = piece.process(side, frame)? else {
            continue;
        };
        let stamps = match &mapped {
            Mapped {
                places: Some(places),
                ..
            } => Stamps {
                times: places.iter().map(|it| it.0).collect(),
                places: places.iter().map(|it| Place::of(it.1)).collect(),
            },
            Mapped {
                sources: Some(rows),
                ..
            } => Stamps {
                times: pick(&stamps.times, rows),
                places: pick(&stamps.places, rows),
            },
            _ => stamps,
        };
        append(out, mapped.frame, stamps);
    }
    Ok(())
}

pub(super) struct Mapping(pub Start<dyn Rowwise>);

impl ParDo for Mapping {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(self.0()?))
    }
}

impl Operator for Box<dyn Rowwise> {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        map_rows(&mut **self, input, out.batch)?;
        out.send();
        Ok(())
    }
}

/// Marks frames with the place of their input.
#[derive(Clone, Copy)]
pub(super) struct Side(pub usize);

impl ParDo for Side {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(*self))
    }
}

impl Operator for Side {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        let frames = &mut Frames::of_mut(&mut *input.elements).0;
        frames.iter_mut().for_each(|frame| frame.0 = self.0);
        out.batch.append(input);
        out.send();
        Ok(())
    }
}

pub(super) struct InOrder(pub Start<dyn Rowwise>);

impl Stateful for InOrder {
    fn start(self: Arc<Self>, _: Window) -> Result<Box<dyn Ordered>> {
        Ok(Box::new(self.0()?))
    }

    fn on_runner(self: Arc<Self>) -> OnRunner {
        OnRunner::InOrder(self.0.clone())
    }
}

impl Ordered for Box<dyn Rowwise> {
    fn process(&mut self, input: &mut Batch, out: &mut Batch) -> Result<()> {
        map_rows(&mut **self, input, out)
    }

    fn advance(&mut self, clock: Clock, _: &mut Batch) -> Result<Timestamp> {
        Ok(match self.is_done() {
            true => Timestamp::MAX,
            false => clock.watermark,
        })
    }

    fn dropped(&self) -> u64 {
        0
    }

    /// It keeps only bounded inputs.
    fn holding(&mut self, _: Since) -> Holding {
        Holding::default()
    }
}

pub(super) struct Grouped(pub Start<dyn Groups>);

impl Stateful for Grouped {
    fn start(self: Arc<Self>, window: Window) -> Result<Box<dyn Ordered>> {
        Ok(Box::new(Grouping {
            groups: self.0()?,
            firing: Firing::new(window, START),
        }))
    }

    fn on_runner(self: Arc<Self>) -> OnRunner {
        OnRunner::Groups(self.0.clone())
    }
}

struct Grouping {
    groups: Box<dyn Groups>,
    firing: Firing,
}

pub(super) fn perform(
    groups: &mut dyn Groups,
    script: Script,
    input: Option<(usize, &Frame)>,
    out: &mut Batch,
) -> Result<()> {
    for (frame, fires) in groups.apply(&script.ops, &script.contexts, input)? {
        let mut stamps = Stamps::default();
        for (row, &fire) in fires.iter().enumerate() {
            stamps.push(row, script.contexts[fire as usize]);
        }
        append(out, frame, stamps);
    }
    Ok(())
}

impl Grouping {
    fn perform(&mut self, input: Option<(usize, &Frame)>, out: &mut Batch) -> Result<()> {
        perform(
            &mut *self.groups,
            std::mem::take(&mut self.firing.script),
            input,
            out,
        )
    }
}

impl Ordered for Grouping {
    fn process(&mut self, input: &mut Batch, out: &mut Batch) -> Result<()> {
        for (side, frame, stamps) in Frames::each(input) {
            let keys = self.groups.key_ids(frame)?;
            self.firing.on_elements(&keys, &stamps);
            self.perform(Some((side, frame)), out)?;
        }
        Ok(())
    }

    fn advance(&mut self, clock: Clock, out: &mut Batch) -> Result<Timestamp> {
        self.firing.advance(clock);
        self.perform(None, out)?;
        if let Some(is_kept) = self.firing.forget_keys() {
            self.groups.retain_keys(&is_kept);
        }
        Ok(self.firing.output_watermark)
    }

    fn dropped(&self) -> u64 {
        self.firing.dropped
    }

    fn holding(&mut self, now: Since) -> Holding {
        self.firing.holding(now)
    }
}
