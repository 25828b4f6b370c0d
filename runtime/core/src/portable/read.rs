//! A bounded source on a runner. Its restriction is a range of splits, which can shrink as it is read.

use super::task::{Task, each_datum};
use super::{Datum, datum, pack, unpack};
use crate::batch::{Batch, Elements};
use crate::engine::emitter::{Downstream, Outlet};
use crate::engine::operator::Splits;
use crate::engine::plan;
use crate::engine::side_input::Built;
use crate::windows::Stamps;
use crate::{Error, Interval, Result};
use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

/// Runners deal ranges out by hash, which is even only if there are many for each worker.
const RANGES_PER_WORKER: usize = 64;

pub(crate) enum Bounded {
    Files(Arc<dyn Splits>),
    /// What the driver had in memory, packed.
    Data(Vec<ByteBuf>),
}

fn restriction(splits: &Range<usize>) -> Vec<u8> {
    [splits.start, splits.end]
        .map(|it| (it as u64).to_le_bytes())
        .concat()
}

/// The splits of the restriction that is being read, and the next of them.
#[derive(Default)]
pub struct Claims(Mutex<(Range<usize>, usize)>);

impl Claims {
    fn next(&self) -> Option<usize> {
        let (splits, next) = &mut *self.0.lock();
        let split = Some(*next).filter(|it| splits.contains(it))?;
        *next += 1;
        Some(split)
    }

    /// Keeps about this fraction of what is unread. Gives the restrictions that stay and that go.
    pub fn give_up(&self, fraction: f64) -> Option<[Vec<u8>; 2]> {
        let (splits, next) = &mut *self.0.lock();
        let end = *next + (splits.end.saturating_sub(*next) as f64 * fraction) as usize;
        let rest = Some(end..splits.end).filter(|rest| !rest.is_empty())?;
        splits.end = end;
        Some([restriction(splits), restriction(&rest)])
    }
}

impl Bounded {
    pub fn count(&self) -> usize {
        match self {
            Bounded::Files(splits) => splits.count(),
            Bounded::Data(chunks) => chunks.len(),
        }
    }

    /// Gives the first restrictions: each under a key of its own, if there are several.
    pub fn ranges(&self, workers: usize) -> Task {
        let count = self.count();
        let each = count.div_ceil(RANGES_PER_WORKER * workers).max(1);
        each_datum(move || {
            Ok(move |_, _, context, out: &mut Outlet<'_>| {
                for first in (0..count).step_by(each) {
                    let range = restriction(&(first..count.min(first + each)));
                    let datum = match count {
                        1 => Datum::Bytes(range),
                        _ => Datum::Pair(range, Vec::new()),
                    };
                    out.emit_datum(context, datum);
                }
                Ok(())
            })
        })
    }

    pub fn read(&self, restriction: &[u8], claims: &Claims, mut out: Outlet<'_>) -> Result<()> {
        let ([start, end], []) = restriction.as_chunks() else {
            return Err(Error::Io("the runner's restriction is damaged".into()));
        };
        let [start, end] = [start, end].map(|it| u64::from_le_bytes(*it) as usize);
        *claims.0.lock() = (start..end, start);
        while let Some(split) = claims.next() {
            match self {
                Bounded::Files(splits) => splits.read(split, out.reborrow())?,
                Bounded::Data(chunks) => {
                    unpack(&chunks[split], Stamps::NONE.context(0), out.batch)?;
                    out.send();
                }
            }
        }
        Ok(())
    }
}

/// After the runner has dealt the keys out, gives each as an element.
pub(super) fn keys() -> Task {
    each_datum(|| {
        Ok(|key, _, _, out: &mut Outlet<'_>| {
            out.emit_datum(Stamps::NONE.context(0), Datum::Bytes(key));
            Ok(())
        })
    })
}

struct Packer(RefCell<Result<Vec<ByteBuf>>>);

impl Downstream for Packer {
    fn send(&self, _: usize, batch: &mut Batch) -> usize {
        let mut chunks = self.0.borrow_mut();
        for (_, rows) in datum::runs(batch) {
            match (&mut *chunks, pack(batch, rows)) {
                (Ok(chunks), Ok(bytes)) => chunks.push(bytes.into()),
                (_, Err(error)) => *chunks = Err(error),
                _ => {}
            }
        }
        batch.truncate(0);
        super::bundle::BATCH
    }

    fn planned(&self, _: usize) -> Option<&plan::Step> {
        None
    }

    fn is_stream(&self, _: usize) -> bool {
        false
    }

    fn views(&self, _: usize, _: Interval) -> Result<Vec<Built>> {
        Ok(Vec::new())
    }

    fn note(&self, _: usize, _: String) {}

    fn sender(&self) -> usize {
        0
    }
}

/// All of a source that is in the driver's memory. A worker's own copy might be in another order.
pub(super) fn pack_all(splits: &dyn Splits, element: &dyn Elements) -> Result<Vec<ByteBuf>> {
    let (packer, mut batch) = (
        Packer(Ok(Vec::new()).into()),
        Batch::new(element.new_empty()),
    );
    for split in 0..splits.count() {
        let out = Outlet {
            downstream: &packer,
            step: 0,
            batch: &mut batch,
            limit: super::bundle::BATCH,
        };
        splits.read(split, out)?;
    }
    packer.0.into_inner()
}
