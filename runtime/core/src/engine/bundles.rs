//! Larger bundles, for a stage with a step that gathers elements into batches.
//!
//! Such a step has to flush at the end of each bundle, and a source divides its data finely.

use super::emitter::Outlet;
use super::operator::Splits;
use super::plan::Work;
use super::stage::Stage;
use crate::Result;
use std::sync::Arc;

/// At most this many splits make one bundle. A small collection then has two for each worker.
const MOST_JOINED: usize = 16;

struct Joined {
    splits: Arc<dyn Splits>,
    each: usize,
}

/// The stage's splits, joined if it has a step that gathers.
pub(super) fn sized_for(stage: &Stage<'_>) -> Arc<dyn Splits> {
    let work = |&step: &usize| &stage.plan.steps[step].work;
    let gathers = |work: &Option<Work>| matches!(work, Some(Work::ParDo(it)) if it.gathers());
    let splits = stage.splits.clone();
    if !stage.steps.iter().map(work).any(gathers) {
        return splits;
    }
    let each = (splits.count() / stage.plan.settings.workers).clamp(1, MOST_JOINED);
    Arc::new(Joined { splits, each })
}

impl Splits for Joined {
    fn stamp(&self) -> u128 {
        self.splits.stamp()
    }

    fn count(&self) -> usize {
        self.splits.count().div_ceil(self.each)
    }

    fn read(&self, split: usize, mut out: Outlet<'_>) -> Result<()> {
        let end = self.splits.count().min((split + 1) * self.each);
        (split * self.each..end).try_for_each(|split| self.splits.read(split, out.reborrow()))
    }
}
