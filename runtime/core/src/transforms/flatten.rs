//! Several collections as one.

use crate::batch::elements_of;
use crate::graph::{self, Transform};
use crate::{Element, PCollection, Pipeline};

impl Pipeline {
    /// All the elements of the collections, which must belong to this pipeline.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// let both = p.flatten([p.create([1]), p.create([2, 3])]);
    /// assert_eq!(both.count_globally().to_vec()?, [3]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn flatten<T>(self, parts: impl IntoIterator<Item = PCollection<T>>) -> PCollection<T>
    where
        T: Element,
    {
        let mut inputs = Vec::new();
        for part in parts {
            assert!(
                part.pipeline() == self,
                "collections of different pipelines cannot be flattened"
            );
            inputs.push(part.node);
        }
        if inputs.is_empty() {
            return self.create([]);
        }
        let element = elements_of::<T>();
        PCollection::new(graph::add("flatten", &inputs, element, Transform::Flatten))
    }
}

impl<T> PCollection<T> {
    /// The elements of this collection and of the others: `a.flatten([b, c])`.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let p = Pipeline::new();
    /// let all = p.create([1]).flatten([p.create([2]), p.create([3])]);
    /// assert_eq!(all.sum_globally().to_vec()?, [6]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn flatten(self, others: impl IntoIterator<Item = PCollection<T>>) -> PCollection<T>
    where
        T: Element,
    {
        self.pipeline().flatten([self].into_iter().chain(others))
    }
}
