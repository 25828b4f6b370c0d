//! Collections as polars data frames, and data frames as tables.

mod convert;
mod read;
mod show;

use beamcell::{Error, Query, Result};
// Links `beamcell` from the library that the host has loaded, so that its statics exist once.
#[cfg(feature = "notebook")]
use beamcell_notebook as _;
use polars::frame::DataFrame;

pub use polars;
pub use read::ReadFrame;
pub use show::{AsFrame, AsFrameOutcome};

/// Computes a collection, and gives it as a `Result` of a polars `DataFrame`. Refuses a stale one.
/// After the collection come the options of `show!`.
#[macro_export]
macro_rules! collect {
    ($($arguments:tt)+) => {
        $crate::Collect::collect(::beamcell::query!(::beamcell::Query::default(); $($arguments)+))
    };
}

/// The method behind [`collect!`]: `counts.query().n(5).collect()?`.
pub trait Collect {
    fn collect(self) -> Result<DataFrame>;
}

impl Collect for Query {
    fn collect(self) -> Result<DataFrame> {
        convert::to_frame(self.columns()?).map_err(|error| Error::Invalid(error.to_string()))
    }
}
