//! What the engine asks of sources, element-wise steps and sinks.

use super::emitter::Outlet;
use crate::Result;
use crate::batch::Batch;
use std::sync::Arc;

/// A bundle's place in its collection: its stage, then its split.
pub(crate) type Order = (usize, usize);

pub(crate) trait Source: Send + Sync {
    /// Finds the data as it now is, and divides it.
    fn open(self: Arc<Self>, workers: usize) -> Result<Arc<dyn Splits>>;
}

pub(crate) trait Splits: Send + Sync {
    /// Changes whenever the data does.
    fn stamp(&self) -> u128;
    fn count(&self) -> usize;
    /// Sends a split's elements in order. May be called again for the same split.
    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()>;
}

pub(crate) trait ParDo: Send + Sync {
    /// An instance for one worker.
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>>;
}

/// One worker's instance of a step.
pub(crate) trait Operator {
    fn start_bundle(&mut self, _order: Order) -> Result<()> {
        Ok(())
    }

    /// May take the elements out of `input`.
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()>;

    fn finish_bundle(&mut self, _out: Outlet<'_>) -> Result<()> {
        Ok(())
    }

    /// Called once when the worker has no more bundles, even if one failed.
    fn teardown(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Sink: Send + Sync {
    /// Where it writes. Two sinks of one run may not share this.
    fn destination(&self) -> String;
    fn begin(&self) -> Result<Arc<dyn Transaction>>;
}

/// A sink's output for one run. Dropped without a commit, it leaves no trace.
pub(crate) trait Transaction: ParDo {
    fn commit(&self) -> Result<()>;
}
