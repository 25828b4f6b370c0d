//! Several collections as one.

use crate::batch::elements_of;
use crate::display::or_fail;
use crate::graph::{self, Composite, NodeId, Transform};
use crate::{AnyCollection, Element, Error, PCollection, Pipeline};
use std::panic::Location;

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
        let inputs: Vec<NodeId> = parts.into_iter().map(|part| part.node).collect();
        if inputs.is_empty() {
            return self.create([]);
        }
        self.require_own(&inputs);
        let element = elements_of::<T>();
        PCollection::new(graph::add("flatten", &inputs, element, Transform::Flatten))
    }

    /// Fails the cell if one of the collections is another pipeline's.
    #[track_caller]
    #[inline(never)]
    fn require_own(self, parts: &[NodeId]) {
        if parts.iter().all(|&it| AnyCollection(it).pipeline() == self) {
            return;
        }
        let called = Composite::called().unwrap_or_else(|| "flatten".into());
        or_fail(Err(Error::Invalid(format!(
            "`{called}` ({}) cannot take collections of different pipelines; call \
             `Pipeline::new()` once, and build them all from that pipeline",
            Location::caller()
        ))))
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
