//! Steps that apply a closure to each element.

use crate::batch::{Batch, Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, ParDo};
use crate::graph::{self, NodeId, Transform};
use crate::{Element, Emitter, PCollection, Result, Timestamp};
use std::sync::Arc;

type Body = dyn Fn(&mut Batch, Outlet<'_>) + Send + Sync;

/// A step with no state, which all workers share.
struct Stateless(Box<Body>);

impl ParDo for Stateless {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(self))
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
fn add(label: &str, input: NodeId, element: Box<dyn Elements>, body: Box<Body>) -> NodeId {
    let transform = Transform::ParDo(Arc::new(Stateless(body)));
    graph::add(label, &[input], element, transform)
}

impl<T> PCollection<T> {
    #[track_caller]
    #[inline]
    fn per_batch<U: Element>(
        self,
        label: &str,
        body: impl Fn(&mut Batch, Outlet<'_>) + Send + Sync + 'static,
    ) -> PCollection<U> {
        PCollection::new(add(label, self.node, elements_of::<U>(), Box::new(body)))
    }

    #[track_caller]
    #[inline]
    fn per_element<U: Element>(
        self,
        label: &str,
        f: impl Fn(T, &mut Emitter<U>) + Send + Sync + 'static,
    ) -> PCollection<U>
    where
        T: 'static,
    {
        self.per_batch(label, move |input, out| {
            let mut out = Emitter::new(out, &input.times);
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
        self.per_batch("map", move |input, mut out| {
            let outputs = input.elements.typed_mut::<T>().drain(..).map(&f);
            out.batch.elements.typed_mut::<U>().extend(outputs);
            std::mem::swap(&mut out.batch.times, &mut input.times);
            out.send();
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
        self.per_element("flat_map", move |element, out| out.emit_all(f(element)))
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
        self.per_element("flat_map", f)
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
        self.per_element("filter", move |element, out| {
            if keep(&element) {
                out.emit(element);
            }
        })
    }

    /// Gives each element an event time, which element-wise steps pass on to their outputs.
    #[track_caller]
    pub fn with_timestamps<F>(self, time_of: F) -> PCollection<T>
    where
        T: Element,
        F: Fn(&T) -> Timestamp + Send + Sync + 'static,
    {
        self.per_batch("with_timestamps", move |input, mut out| {
            let times = input.elements.typed::<T>().iter().map(&time_of);
            out.batch.times.extend(times);
            out.batch.elements.append(&mut *input.elements);
            out.send();
        })
    }

    /// Pairs each element with its event time.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let timed = Pipeline::new().create([5]).with_timestamps(|&s| Timestamp::from_secs(s));
    /// let pairs = timed.map(|s| s + 1).reify_timestamps().to_vec()?;
    /// assert_eq!(pairs, [(Timestamp::from_secs(5), 6)]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn reify_timestamps(self) -> PCollection<(Timestamp, T)>
    where
        T: Element,
    {
        self.per_batch("reify_timestamps", |input, mut out| {
            let times = input.times.iter().copied();
            let times = times.chain(std::iter::repeat(Timestamp::MIN));
            let pairs = times.zip(input.elements.typed_mut::<T>().drain(..));
            out.batch
                .elements
                .typed_mut::<(Timestamp, T)>()
                .extend(pairs);
            std::mem::swap(&mut out.batch.times, &mut input.times);
            out.send();
        })
    }
}
