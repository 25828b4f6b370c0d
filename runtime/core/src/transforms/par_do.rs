//! Steps with a life cycle.

use crate::batch::{Batch, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, Order, ParDo};
use crate::graph::{self, Transform};
use crate::{Element, Emitter, Error, PCollection, Result};
use std::sync::Arc;

/// What a [`DoFn`]'s methods return. `?` works on any error, and an error fails the run.
pub type DoResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// An element-wise step with state that lasts across elements, such as a connection or a buffer.
///
/// Each worker gets its own clone. On that clone it calls `setup`; then for each bundle
/// `start_bundle`, `process` for each element, and `finish_bundle`; and at last `teardown`, even
/// after a failure.
///
/// ```
/// # use beamcell::prelude::*;
/// #[derive(Clone)]
/// struct Parse;
///
/// impl DoFn for Parse {
///     type Input = String;
///     type Output = i64;
///
///     fn process(&mut self, text: String, out: &mut Emitter<i64>) -> DoResult {
///         out.emit(text.parse()?);
///         Ok(())
///     }
/// }
///
/// let texts = Pipeline::new().create(["7".to_string()]);
/// assert_eq!(texts.par_do(Parse).to_vec()?, [7]);
/// # Ok::<(), beamcell::Error>(())
/// ```
pub trait DoFn: Clone + Send + Sync + 'static {
    /// The elements that it takes.
    type Input: Element;
    /// The elements that it emits.
    type Output: Element;

    /// The place to open a connection, or to do whatever else is needed once for each worker.
    fn setup(&mut self) -> DoResult {
        Ok(())
    }

    /// Called before the first element of each bundle.
    fn start_bundle(&mut self) -> DoResult {
        Ok(())
    }

    /// Emits any number of outputs for one element.
    fn process(&mut self, element: Self::Input, out: &mut Emitter<Self::Output>) -> DoResult;

    /// The place to emit what was buffered. In windows, that takes [`Emitter::emit_in`].
    fn finish_bundle(&mut self, _out: &mut Emitter<Self::Output>) -> DoResult {
        Ok(())
    }

    /// The place to release what `setup` took.
    fn teardown(&mut self) -> DoResult {
        Ok(())
    }
}

struct Instance<D>(D);

#[inline(never)]
pub(super) fn checked(outcome: DoResult) -> Result<()> {
    outcome.map_err(|error| Error::Step(error.to_string()))
}

impl<D: DoFn> ParDo for Instance<D> {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        let mut instance = Box::new(Instance(self.0.clone()));
        checked(instance.0.setup())?;
        Ok(instance)
    }
}

impl<D: DoFn> Operator for Instance<D> {
    fn start_bundle(&mut self, _: Order) -> Result<()> {
        checked(self.0.start_bundle())
    }

    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        let mut out = Emitter::new(out, &input.stamps);
        for element in input.elements.typed_mut().drain(..) {
            if let error @ Err(_) = self.0.process(element, &mut out) {
                return checked(error);
            }
            out.next_input();
        }
        out.finish();
        Ok(())
    }

    fn finish_bundle(&mut self, out: Outlet<'_>) -> Result<()> {
        let mut out = Emitter::new(out, crate::windows::Stamps::NONE);
        checked(self.0.finish_bundle(&mut out))?;
        out.finish();
        Ok(())
    }

    fn teardown(&mut self) -> Result<()> {
        checked(self.0.teardown())
    }
}

impl<T> PCollection<T> {
    /// Applies a [`DoFn`].
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// #[derive(Clone)]
    /// struct Twice;
    ///
    /// impl DoFn for Twice {
    ///     type Input = i32;
    ///     type Output = i32;
    ///
    ///     fn process(&mut self, x: i32, out: &mut Emitter<i32>) -> DoResult {
    ///         out.emit_all([x, x]);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// assert_eq!(Pipeline::new().create([7]).par_do(Twice).to_vec()?, [7, 7]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn par_do<D>(self, do_fn: D) -> PCollection<D::Output>
    where
        D: DoFn<Input = T>,
    {
        PCollection::new(graph::add(
            &crate::display::short_type_name(std::any::type_name::<D>()),
            &[self.node],
            elements_of::<D::Output>(),
            Transform::ParDo(Arc::new(Instance(do_fn))),
        ))
    }
}
