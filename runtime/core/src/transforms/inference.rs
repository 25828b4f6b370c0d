//! RunInference: a model that is loaded once, and given its examples in batches.

use crate::batch::{Batch, Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Nature, Operator, ParDo};
use crate::graph::{self, NodeId, Transform};
use crate::{Element, Error, PCollection, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What a [`ModelHandler`]'s methods return. `?` works on any error, and an error fails the run.
pub type ModelResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How to load a model, and how to run it. See [`PCollection::run_inference`].
pub trait ModelHandler: Send + Sync + 'static {
    /// All the workers share one. Put a model that needs `&mut` in a `Mutex`.
    type Model: Send + Sync + 'static;
    /// What the model is given.
    type Example: Element;
    /// What it makes of one example.
    type Inference: Element;

    /// Called when the step first has examples, and again only if it failed.
    fn load(&self) -> ModelResult<Self::Model>;

    /// Gives one inference for each example, in their order.
    fn infer(
        &self,
        model: &Self::Model,
        batch: &[Self::Example],
    ) -> ModelResult<Vec<Self::Inference>>;

    /// The most examples in a batch. The last of a bundle has fewer, so a stream is not held up.
    fn batch_size(&self) -> usize {
        32
    }
}

/// An example, with what the model made of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction<E, I> {
    /// What the model was given.
    pub example: E,
    /// What it gave.
    pub inference: I,
}

/// A handler whose clones share one loaded model. A step otherwise loads its own.
///
/// ```
/// # use beamcell::prelude::*;
/// # struct Doubler;
/// # impl ModelHandler for Doubler {
/// #     type Model = i32;
/// #     type Example = i32;
/// #     type Inference = i32;
/// #     fn load(&self) -> ModelResult<i32> { Ok(2) }
/// #     fn infer(&self, factor: &i32, batch: &[i32]) -> ModelResult<Vec<i32>> {
/// #         Ok(batch.iter().map(|x| x * factor).collect())
/// #     }
/// # }
/// let doubler = SharedModel::new(Doubler);
/// let twice = Pipeline::new().create([5]).run_inference(doubler.clone());
/// let chained = twice.map(|it| it.inference).run_inference(doubler);
/// assert_eq!(chained.to_vec()?[0].inference, 20);
/// # Ok::<(), beamcell::Error>(())
/// ```
pub struct SharedModel<H: ModelHandler>(Arc<(H, Slot<H::Model>)>);

type Slot<M> = Mutex<Option<Arc<M>>>;

impl<H: ModelHandler> SharedModel<H> {
    /// Loads nothing until a step first has examples.
    pub fn new(handler: H) -> SharedModel<H> {
        SharedModel(Arc::new((handler, Mutex::new(None))))
    }

    /// Checks that there is one inference for each example.
    fn run(&self, batch: &[H::Example]) -> Result<Vec<H::Inference>> {
        let model = self.load().map_err(failed("cannot load the model"))?;
        let inferences = self
            .infer(&model, batch)
            .map_err(failed("the model failed"))?;
        check_count(batch.len(), inferences.len()).map(|()| inferences)
    }
}

impl<H: ModelHandler> Clone for SharedModel<H> {
    fn clone(&self) -> Self {
        SharedModel(self.0.clone())
    }
}

impl<H: ModelHandler> ModelHandler for SharedModel<H> {
    type Model = Arc<H::Model>;
    type Example = H::Example;
    type Inference = H::Inference;

    /// The other workers wait while one loads.
    fn load(&self) -> ModelResult<Self::Model> {
        let (handler, mut slot) = (&self.0.0, self.0.1.lock());
        Ok(match &*slot {
            Some(model) => model.clone(),
            None => slot.insert(Arc::new(handler.load()?)).clone(),
        })
    }

    fn infer(&self, model: &Self::Model, batch: &[H::Example]) -> ModelResult<Vec<H::Inference>> {
        self.0.0.infer(model, batch)
    }

    fn batch_size(&self) -> usize {
        self.0.0.batch_size()
    }
}

fn failed(what: &'static str) -> impl Fn(Box<dyn std::error::Error + Send + Sync>) -> Error {
    move |error| Error::Step(format!("{what}: {error}"))
}

fn check_count(examples: usize, inferences: usize) -> Result<()> {
    (examples == inferences).then_some(()).ok_or_else(|| {
        Error::Step(format!(
            "`infer` has to give one inference for each example, and gave {inferences} for {examples}"
        ))
    })
}

/// Takes the elements out of the first batch, and adds one to the second for each.
type Body = dyn Fn(&mut dyn Elements, &mut dyn Elements) -> Result<()> + Send + Sync;

struct RunInference {
    batch_size: usize,
    input: fn() -> Box<dyn Elements>,
    body: Box<Body>,
}

/// One worker's share, with the examples that are too few for a batch.
struct Instance {
    step: Arc<RunInference>,
    waiting: Batch,
}

impl ParDo for RunInference {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        let waiting = Batch::new((self.input)());
        Ok(Box::new(Instance {
            step: self,
            waiting,
        }))
    }

    fn nature(&self) -> Nature {
        super::element_wise::BLIND
    }

    fn gathers(&self) -> bool {
        true
    }
}

impl Instance {
    /// Runs batches while at least `least` examples wait.
    fn flush(&mut self, least: usize, mut out: Outlet<'_>) -> Result<()> {
        while self.waiting.len() >= least {
            let mut rest = self.waiting.new_empty();
            let len = self.waiting.len().min(self.step.batch_size);
            rest.append_from(&mut self.waiting, len);
            let mut batch = std::mem::replace(&mut self.waiting, rest);
            (self.step.body)(&mut *batch.elements, &mut *out.batch.elements)?;
            out.send_in_place_of(&mut batch);
        }
        Ok(())
    }
}

impl Operator for Instance {
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        self.waiting.append(input);
        self.flush(self.step.batch_size, out)
    }

    fn finish_bundle(&mut self, out: Outlet<'_>) -> Result<()> {
        self.flush(1, out)
    }
}

#[track_caller]
#[inline(never)]
fn add(from: NodeId, output: Box<dyn Elements>, mut step: RunInference) -> NodeId {
    step.batch_size = step.batch_size.max(1);
    graph::add(
        "run_inference",
        &[from],
        output,
        Transform::ParDo(Arc::new(step)),
    )
}

fn predictions<E, I>(examples: Vec<E>, all: Vec<I>) -> impl Iterator<Item = Prediction<E, I>> {
    let pairs = examples.into_iter().zip(all);
    pairs.map(|(example, inference)| Prediction { example, inference })
}

impl<T> PCollection<T> {
    /// Each example with the model's inference for it. The model is loaded once, for all the workers
    /// and all the step's runs. Timestamps and windows pass through.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// struct Line;
    ///
    /// impl ModelHandler for Line {
    ///     type Model = (f64, f64);
    ///     type Example = f64;
    ///     type Inference = f64;
    ///
    ///     fn load(&self) -> ModelResult<(f64, f64)> {
    ///         Ok(("5".parse()?, "1".parse()?))
    ///     }
    ///
    ///     fn infer(&self, (slope, offset): &(f64, f64), batch: &[f64]) -> ModelResult<Vec<f64>> {
    ///         Ok(batch.iter().map(|x| slope * x + offset).collect())
    ///     }
    /// }
    ///
    /// let predictions = Pipeline::new().create([2.0]).run_inference(Line).to_vec()?;
    /// assert_eq!(predictions, [Prediction { example: 2.0, inference: 11.0 }]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn run_inference<H>(self, handler: H) -> PCollection<Prediction<T, H::Inference>>
    where
        H: ModelHandler<Example = T>,
        T: Element,
    {
        let model = SharedModel::new(handler);
        let step = RunInference {
            batch_size: model.batch_size(),
            input: elements_of::<T>,
            body: Box::new(move |input, output| {
                let examples = std::mem::take(input.typed_mut::<T>());
                let inferences = model.run(&examples)?;
                let output = output.typed_mut::<Prediction<T, H::Inference>>();
                output.extend(predictions(examples, inferences));
                Ok(())
            }),
        };
        let output = elements_of::<Prediction<T, H::Inference>>();
        PCollection::new(add(self.node, output, step))
    }
}

impl<K, V> PCollection<(K, V)> {
    /// Like [`run_inference`](Self::run_inference), for examples with keys. The model does not see
    /// the keys, and a batch may mix them.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # struct Doubler;
    /// # impl ModelHandler for Doubler {
    /// #     type Model = i32;
    /// #     type Example = i32;
    /// #     type Inference = i32;
    /// #     fn load(&self) -> ModelResult<i32> { Ok(2) }
    /// #     fn infer(&self, factor: &i32, batch: &[i32]) -> ModelResult<Vec<i32>> {
    /// #         Ok(batch.iter().map(|x| x * factor).collect())
    /// #     }
    /// # }
    /// let keyed = Pipeline::new().create([('a', 5)]).run_inference_keyed(Doubler);
    /// assert_eq!(keyed.to_vec()?, [('a', Prediction { example: 5, inference: 10 })]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn run_inference_keyed<H>(self, handler: H) -> PCollection<(K, Prediction<V, H::Inference>)>
    where
        H: ModelHandler<Example = V>,
        K: Element,
        V: Element,
    {
        let model = SharedModel::new(handler);
        let step = RunInference {
            batch_size: model.batch_size(),
            input: elements_of::<(K, V)>,
            body: Box::new(move |input, output| {
                let pairs = input.typed_mut::<(K, V)>().drain(..);
                let (keys, examples): (Vec<K>, Vec<V>) = pairs.unzip();
                let inferences = model.run(&examples)?;
                let output = output.typed_mut::<(K, Prediction<V, H::Inference>)>();
                output.extend(keys.into_iter().zip(predictions(examples, inferences)));
                Ok(())
            }),
        };
        let output = elements_of::<(K, Prediction<V, H::Inference>)>();
        PCollection::new(add(self.node, output, step))
    }
}
