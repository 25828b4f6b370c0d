//! What a worker does for a step.

use super::state::Keyed;
use super::{read, stream};
use crate::batch::{Batch, Elements};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, ParDo};
use crate::engine::side_input::ViewFn;
use crate::graph::Node;
use crate::{Context, Result};
use std::sync::Arc;

pub(crate) struct Part {
    /// Names it in errors, and has the type of its output.
    pub node: Node,
    pub work: Work,
    /// One for each side input.
    pub views: Vec<ViewFn>,
}

#[derive(Clone)]
pub(crate) enum Work {
    /// The runner does it.
    None,
    ParDo(Task),
    /// With the type of the elements that come packed, each with its key.
    Stateful(Arc<dyn Keyed>, Arc<dyn Elements>),
    Read(Arc<read::Bounded>),
    Stream(Arc<stream::Unbounded>),
}

pub(crate) type Task = Arc<dyn ParDo>;

struct Starting<F>(F);

impl<F: Fn() -> Result<Box<dyn Operator>> + Send + Sync> ParDo for Starting<F> {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        self.0()
    }
}

pub(super) fn starting<O: Operator + 'static>(
    start: impl Fn() -> Result<O> + Send + Sync + 'static,
) -> Task {
    Arc::new(Starting(
        move || Ok(Box::new(start()?) as Box<dyn Operator>),
    ))
}

struct EachBatch<F>(F);

impl<F: FnMut(&mut Batch, &mut Outlet<'_>) -> Result<()> + Send> Operator for EachBatch<F> {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        self.0(input, &mut out)?;
        out.send();
        Ok(())
    }
}

/// A task that holds nothing back. `start` makes the function of one instance.
pub(crate) fn each_batch<F>(start: impl Fn() -> Result<F> + Send + Sync + 'static) -> Task
where
    F: FnMut(&mut Batch, &mut Outlet<'_>) -> Result<()> + Send + 'static,
{
    starting(move || start().map(EachBatch))
}

/// The same, for a function of each of the runner's elements, as a key and its values.
pub(super) fn each_datum<F>(start: impl Fn() -> Result<F> + Send + Sync + 'static) -> Task
where
    F: FnMut(Vec<u8>, Vec<Vec<u8>>, Context, &mut Outlet<'_>) -> Result<()> + Send + 'static,
{
    each_batch(move || {
        let mut work = start()?;
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            input
                .drain_data()
                .try_for_each(|(key, values, context)| work(key, values, context, out))
        })
    })
}

pub(super) fn identity() -> Task {
    each_batch(|| {
        Ok(|input: &mut Batch, out: &mut Outlet<'_>| {
            out.batch.append(input);
            Ok(())
        })
    })
}

impl Batch {
    pub(crate) fn drain_data(&mut self) -> impl Iterator<Item = (Vec<u8>, Vec<Vec<u8>>, Context)> {
        let (data, stamps) = (self.elements.typed_mut::<super::Datum>(), &self.stamps);
        data.drain(..).enumerate().map(|(row, datum)| {
            let (key, values) = datum.into_parts();
            (key, values, stamps.context(row))
        })
    }
}

impl Outlet<'_> {
    pub(crate) fn emit_datum(&mut self, context: Context, datum: super::Datum) {
        self.batch.stamps.push(self.batch.len(), context);
        self.batch.elements.typed_mut().push(datum);
        if self.batch.len() >= self.limit {
            self.send();
        }
    }
}
