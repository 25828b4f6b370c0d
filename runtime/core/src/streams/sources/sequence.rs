//! Numbers at a steady rate.

use crate::batch::elements_of;
use crate::display::or_fail;
use crate::streams::recording::log::SourceInfo;
use crate::streams::source::Live;
use crate::windows::micros;
use crate::{DoResult, Error, Feed, IntoDuration, PCollection, Pipeline, Timestamp};
use std::time::{Duration, Instant};

/// The settings of [`Pipeline::generate_sequence`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sequence {
    /// In microseconds.
    period: i64,
    count: u64,
    start: Option<Timestamp>,
}

/// The longest that the watermark stands still between two numbers, in microseconds.
const STEP: i64 = 20_000;

impl Sequence {
    /// A number each `period`, which is at least a microsecond.
    pub fn every(period: impl IntoDuration) -> Sequence {
        let period = Some(micros(period)).filter(|&period| period > 0);
        let too_short = Error::Invalid("a sequence's period is at least a microsecond".into());
        Sequence {
            period: or_fail(period.ok_or(too_short)),
            count: u64::MAX,
            start: None,
        }
    }

    /// Finishes after this many.
    pub fn take(self, count: u64) -> Sequence {
        Sequence { count, ..self }
    }

    /// The timestamp of the first number. The default is the time at which it comes.
    pub fn starting_at(self, time: Timestamp) -> Sequence {
        Sequence {
            start: Some(time),
            ..self
        }
    }

    fn read(self, out: &mut Feed<u64>) -> DoResult {
        let (began, start) = (Instant::now(), self.start.unwrap_or_else(Timestamp::now));
        let mut now = 0;
        for number in 0..self.count {
            let due = (number as i64).saturating_mul(self.period);
            if now < due || number % 1024 == 0 {
                loop {
                    now = began.elapsed().as_micros() as i64;
                    out.watermark(start.plus_micros(now.min(due)))?;
                    if now >= due {
                        break;
                    }
                    out.sleep(Duration::from_micros((due - now).clamp(1000, STEP) as u64))?;
                }
            }
            out.emit(start.plus_micros(due), number)?;
        }
        Ok(())
    }
}

impl Pipeline {
    /// A stream of the numbers from 0, each with the time at which it is due.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// let numbers = Pipeline::new().generate_sequence(Sequence::every("1ms").take(3));
    /// assert_eq!(numbers.to_vec()?, [0, 1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn generate_sequence(self, sequence: Sequence) -> PCollection<u64> {
        let info = SourceInfo {
            name: format!(
                "sequence every {:?}",
                Duration::from_micros(sequence.period as u64)
            ),
            ..SourceInfo::default()
        };
        let start = sequence.start.map(Timestamp::as_micros);
        let settings = format!("sequence {} {} {start:?}", sequence.period, sequence.count);
        let live = Live::new(info, &settings, move |out| sequence.read(out));
        PCollection::new(live.add(self, elements_of::<u64>()))
    }
}
