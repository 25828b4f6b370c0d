//! What the engine asks of sources, element-wise steps and sinks.

use super::emitter::Outlet;
use super::holding::{Holding, Since};
use crate::Result;
use crate::batch::Batch;
use crate::schema::DataType;
use std::sync::Arc;

/// A bundle's place in its collection: the number of its stage's run, then its split.
pub(crate) type Order = (usize, usize);

pub(crate) trait Source: Send + Sync {
    /// Finds the data as it now is, and divides it.
    fn open(self: Arc<Self>, workers: usize) -> Result<Arc<dyn Splits>>;
    /// Whether its data is in this process, where others have to find files.
    fn is_in_memory(&self) -> bool {
        false
    }
    /// The path, glob or URL of its files.
    fn pattern(&self) -> Option<&std::path::Path> {
        None
    }
}

pub(crate) trait Splits: Send + Sync {
    /// Changes whenever the data does.
    fn stamp(&self) -> u128;
    fn count(&self) -> usize;
    /// The columns of `Row`s, which their type cannot give.
    fn data_type(&self) -> Option<DataType> {
        None
    }
    /// If its elements are the `Row`s of Parquet files: those, each with its path.
    fn parquet_files(&self) -> Option<Vec<(String, Arc<dyn crate::extension::Bytes>)>> {
        None
    }
    /// If its elements are the `Row`s of files of text: about how large those are.
    fn text_bytes(&self) -> Option<u64> {
        None
    }
    /// Sends a split's elements in order. May be called again for the same split.
    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()>;
}

pub(crate) trait ParDo: Send + Sync {
    /// An instance for one worker.
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>>;

    fn nature(&self) -> Nature {
        Nature::default()
    }

    /// The columns of the `Row`s that it makes, if it knows them.
    fn columns(&self) -> Option<DataType> {
        None
    }

    /// Whether it holds elements back, to process many at once. Its bundles are then larger, and
    /// running one again cannot tell which element it failed on.
    fn gathers(&self) -> bool {
        false
    }

    fn as_gpu_step(&self) -> Option<&crate::gpu::Step> {
        None
    }
}

/// What the planner may assume of an element-wise step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nature {
    /// Its outputs are some of its inputs, unchanged.
    pub keeps_elements: bool,
    pub is_blind_to_windows: bool,
    /// Its output is several, which should not each have to run it.
    pub is_fork: bool,
    /// Its output is its input in another form, so only one of them is worth keeping.
    pub is_conversion: bool,
}

/// One worker's instance of a step.
pub(crate) trait Operator: Send {
    fn start_bundle(&mut self, _order: Order) -> Result<()> {
        Ok(())
    }

    /// May take the elements out of `input`.
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()>;

    fn finish_bundle(&mut self, _out: Outlet<'_>) -> Result<()> {
        Ok(())
    }

    /// Called once when there are no more bundles, even if one failed. On a stream, an instance serves
    /// many rounds.
    fn teardown(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Sink: Send + Sync {
    /// Where it writes, if two sinks of one run may not share that.
    fn destination(&self) -> Option<String>;
    fn begin(&self, input: SinkInput) -> Result<Arc<dyn Transaction>>;
}

pub(crate) struct SinkInput {
    pub declared: DataType,
    pub window: crate::Window,
    /// Whether it is a stream that is read live, whose output cannot wait for the run's end.
    pub is_live: bool,
}

/// A sink's output for one run. Dropped without a commit, it leaves no trace but what it has
/// written of a live stream.
pub(crate) trait Transaction: ParDo {
    /// For a live stream, after each round: writes what is complete at this watermark, so that it
    /// would outlast a crash.
    fn advance(&self, watermark: crate::Timestamp) -> Result<()>;
    /// What `advance` has left unwritten.
    fn holding(&self, now: Since) -> Holding;
    /// The stream was cut at this watermark, so what is of later windows is not whole.
    fn cut(&self, _watermark: crate::Timestamp) {}
    /// Does all that can fail, and changes nothing that a reader sees.
    fn prepare(&self) -> Result<()>;
    fn commit(&self) -> Result<()>;
}
