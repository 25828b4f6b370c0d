//! A saved recording as a source.

use crate::batch::elements_of;
use crate::graph::{self, Transform};
use crate::streams::source::Stream;
use crate::{Element, PCollection, Pipeline};
use std::path::Path;

impl Pipeline {
    /// The stream in a file from [`save`](crate::ib::recordings::save), with its watermarks and
    /// processing time. It needs no broker, and never waits.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// # let path = folder.path().join("numbers.rec");
    /// let p = Pipeline::new();
    /// p.generate_sequence(Sequence::every("1ms").take(2)).to_vec()?;
    /// ib::recordings::save(p, &path)?;
    /// assert_eq!(Pipeline::new().read_recording::<u64>(&path).to_vec()?, [0, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn read_recording<T>(self, path: impl AsRef<Path>) -> PCollection<T>
    where
        T: Element,
    {
        self.read_saved(path.as_ref(), None)
    }

    /// Like [`read_recording`](Self::read_recording), for one of several sources. They are numbered
    /// from 0, in the order of their names.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// # let path = folder.path().join("numbers.rec");
    /// let p = Pipeline::new();
    /// let quick = p.generate_sequence(Sequence::every("1ms").take(2));
    /// let slow = p.generate_sequence(Sequence::every("2ms").take(1));
    /// quick.flatten([slow]).to_vec()?;
    /// ib::recordings::save(p, &path)?;
    /// assert_eq!(Pipeline::new().read_recorded_source::<u64>(&path, 1).to_vec()?, [0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn read_recorded_source<T>(self, path: impl AsRef<Path>, number: usize) -> PCollection<T>
    where
        T: Element,
    {
        self.read_saved(path.as_ref(), Some(number))
    }

    #[track_caller]
    fn read_saved<T: Element>(self, path: &Path, number: Option<usize>) -> PCollection<T> {
        let label = format!("read_recording {}", path.display());
        let path = std::path::absolute(path).unwrap_or(path.to_owned());
        let transform = Transform::Stream(self, Stream::Saved(path, number));
        PCollection::new(graph::add(&label, &[], elements_of::<T>(), transform))
    }
}
