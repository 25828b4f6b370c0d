//! Steps that apply a closure to each element.

use crate::batch::{Batch, Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Nature, Operator, ParDo};
use crate::graph::{self, NodeId, Transform};
use crate::{Element, Emitter, PCollection, Result};
use std::sync::Arc;

type Body = dyn Fn(&mut Batch, Outlet<'_>) + Send + Sync;

/// A step with no state, which all workers share.
struct Stateless(Box<Body>, Nature);

pub(super) const OPAQUE: Nature = Nature {
    keeps_elements: false,
    is_blind_to_windows: false,
    is_fork: false,
    is_conversion: false,
};
pub(super) const BLIND: Nature = Nature {
    is_blind_to_windows: true,
    ..OPAQUE
};
pub(super) const KEEPS: Nature = Nature {
    keeps_elements: true,
    ..BLIND
};
pub(super) const FORK: Nature = Nature {
    is_fork: true,
    ..OPAQUE
};

impl ParDo for Stateless {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(self))
    }

    fn nature(&self) -> Nature {
        self.1
    }
}

impl Operator for Arc<Stateless> {
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        self.0(input, out);
        Ok(())
    }
}

#[track_caller]
#[inline(never)]
fn add(
    label: &str,
    nature: Nature,
    input: NodeId,
    element: Box<dyn Elements>,
    body: Box<Body>,
) -> NodeId {
    let transform = Transform::ParDo(Arc::new(Stateless(body, nature)));
    graph::add(label, &[input], element, transform)
}

impl<T> PCollection<T> {
    #[track_caller]
    #[inline]
    pub(super) fn per_batch<U: Element>(
        self,
        label: &str,
        nature: Nature,
        body: impl Fn(&mut Batch, Outlet<'_>) + Send + Sync + 'static,
    ) -> PCollection<U> {
        PCollection::new(add(
            label,
            nature,
            self.node,
            elements_of::<U>(),
            Box::new(body),
        ))
    }

    #[track_caller]
    #[inline]
    pub(super) fn per_element<U: Element>(
        self,
        label: &str,
        nature: Nature,
        f: impl Fn(T, &mut Emitter<U>) + Send + Sync + 'static,
    ) -> PCollection<U>
    where
        T: 'static,
    {
        self.per_batch(label, nature, move |input, out| {
            let mut out = Emitter::new(out, &input.stamps);
            for element in input.elements.typed_mut::<T>().drain(..) {
                f(element, &mut out);
                out.next_input();
            }
            out.finish();
        })
    }

    /// One output for each element.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// assert_eq!(Pipeline::new().create([1, 2]).map(|x| x * 10).to_vec()?, [10, 20]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U, F>(self, f: F) -> PCollection<U>
    where
        T: 'static,
        U: Element,
        F: Fn(T) -> U + Send + Sync + 'static,
    {
        self.per_batch("map", BLIND, move |input, mut out| {
            let outputs = input.elements.typed_mut::<T>().drain(..).map(&f);
            out.batch.elements.typed_mut::<U>().extend(outputs);
            out.send_in_place_of(input);
        })
    }

    /// Any number of outputs for each element. The closure owns its element, so it cannot return an
    /// iterator that borrows from it: collect that, or use [`flat_map_into`](Self::flat_map_into).
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// assert_eq!(Pipeline::new().create([2, 1]).flat_map(|n| 0..n).to_vec()?, [0, 1, 0]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map<U, I, F>(self, f: F) -> PCollection<U>
    where
        T: 'static,
        U: Element,
        I: IntoIterator<Item = U>,
        F: Fn(T) -> I + Send + Sync + 'static,
    {
        self.per_element("flat_map", BLIND, move |element, out| {
            out.emit_all(f(element))
        })
    }

    /// Like [`flat_map`](Self::flat_map), but the closure emits its outputs, so it needs no `Vec`.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let lines = Pipeline::new().create(["a b".to_string()]);
    /// let words = lines.flat_map_into(|line, out| {
    ///     for word in line.split_ascii_whitespace() {
    ///         out.emit(word.to_string());
    ///     }
    /// });
    /// assert_eq!(words.to_vec()?, ["a", "b"]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn flat_map_into<U, F>(self, f: F) -> PCollection<U>
    where
        T: 'static,
        U: Element,
        F: Fn(T, &mut Emitter<U>) + Send + Sync + 'static,
    {
        self.per_element("flat_map_into", OPAQUE, f)
    }

    /// The elements for which the closure gives `true`.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// assert_eq!(Pipeline::new().create(1..=4).filter(|x| x % 2 == 0).to_vec()?, [2, 4]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn filter<F>(self, keep: F) -> PCollection<T>
    where
        T: Element,
        F: Fn(&T) -> bool + Send + Sync + 'static,
    {
        self.per_element("filter", KEEPS, move |element, out| {
            if keep(&element) {
                out.emit(element);
            }
        })
    }
}
