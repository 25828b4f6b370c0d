//! Puts elements into windows. An element in several windows is copied into each.

use super::emitter::Outlet;
use super::operator::{Nature, Operator, ParDo};
use crate::batch::Batch;
use crate::windows::{Assigner, Interval, Place};
use crate::{Error, Result, Timestamp};
use std::sync::Arc;

pub(crate) struct WindowInto(pub Assigner);

impl ParDo for WindowInto {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Assigning(self.0.clone(), Vec::new())))
    }

    fn nature(&self) -> Nature {
        Nature {
            keeps_elements: true,
            ..Nature::default()
        }
    }
}

struct Assigning(Assigner, Vec<Interval>);

impl Operator for Assigning {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        let Assigning(assigner, windows) = self;
        let (times, places) = (&input.stamps.times, &mut input.stamps.places);
        places.clear();
        if !matches!(assigner, Assigner::Global)
            && (times.is_empty() || times.contains(&Timestamp::MIN))
        {
            let message =
                "an element has no timestamp; put `with_timestamps(..)` before `window_into`";
            return Err(Error::Step(message.into()));
        }
        match *assigner {
            Assigner::Global => {}
            Assigner::Sessions { gap } => {
                places.extend(
                    times
                        .iter()
                        .map(|it| Place::of(Interval::of_micros(it.as_micros(), gap))),
                );
            }
            Assigner::Sliding { size, period, .. } if size == period => {
                places.extend(times.iter().map(|&time| {
                    if !windows
                        .first()
                        .is_some_and(|last| (last.start..last.end).contains(&time))
                    {
                        windows.clear();
                        assigner.assign(time, windows);
                    }
                    Place::of(windows[0])
                }));
            }
            _ => {
                for (row, &time) in times.iter().enumerate() {
                    windows.clear();
                    assigner.assign(time, windows);
                    for &window in &*windows {
                        out.batch
                            .elements
                            .extend_cloned(&*input.elements, row..row + 1);
                        out.batch.stamps.times.push(time);
                        out.batch.stamps.places.push(Place::of(window));
                        if out.batch.stamps.times.len() >= out.limit {
                            out.send();
                        }
                    }
                }
                out.send();
                return Ok(());
            }
        }
        std::mem::swap(&mut out.batch.elements, &mut input.elements);
        out.send_in_place_of(input);
        Ok(())
    }
}
