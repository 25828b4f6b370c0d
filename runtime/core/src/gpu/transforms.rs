//! The transforms that take a marked function.

use super::step::{ON_THE_CPU, OnCpu, Plain, Step, each};
use crate::display::{or_fail, short_type_name};
use crate::graph::{self, Composite, NodeId, Transform};
use crate::{Element, Error, PCollection};
use beamcell_gpu::support::{self, Function};
use beamcell_gpu::{Pass, Table, Value};
use std::any::{TypeId, type_name};
use std::sync::Arc;

/// The translation of the function whose type this is. Fails the cell if it has none.
#[track_caller]
#[inline(never)]
fn translation(item: fn() -> TypeId, name: &str) -> Function {
    or_fail(support::find(item).ok_or_else(|| {
        Error::Invalid(match short_type_name(name) {
            name if name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                format!("`{name}` cannot run on a GPU; write `#[gpu]` above its definition")
            }
            _ => "a closure or a pointer cannot run on a GPU; name a `#[gpu]` function".into(),
        })
    }))
}

#[track_caller]
#[inline(never)]
pub(super) fn add(
    label: &str,
    from: NodeId,
    pass: Pass,
    (input, output): (Plain, Plain),
    on_cpu: Option<Arc<OnCpu>>,
) -> NodeId {
    let step = Step {
        pass: Arc::new(pass),
        input,
        output,
        on_cpu,
        note: ON_THE_CPU.into(),
    };
    graph::add(
        label,
        &[from],
        (output.empty)(),
        Transform::ParDo(Arc::new(step)),
    )
}

impl<T> PCollection<T> {
    /// One output for each element, from a function marked [`#[gpu]`](macro@crate::gpu). It runs on
    /// the GPU in large batches, or without one on all cores.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// #[gpu]
    /// fn length((x, y): (f64, f64)) -> f64 {
    ///     (x * x + y * y).sqrt()
    /// }
    ///
    /// assert_eq!(Pipeline::new().create([(3.0, 4.0)]).gpu_map(length).to_vec()?, [5.0]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn gpu_map<U, F>(self, f: F) -> PCollection<U>
    where
        F: Fn(T) -> U + Send + Sync + 'static,
        T: Element + Value,
        U: Element + Value,
    {
        let function = translation(TypeId::of::<F>, type_name::<F>());
        // SAFETY: the translation is that of `F`, whose bound gives its signature.
        let pass = unsafe { Pass::map(&function, T::ty(), U::ty(), None) };
        let types = (Plain::of::<T>(), Plain::of::<U>());
        PCollection::new(add("gpu_map", self.node, pass, types, Some(each(f))))
    }

    /// Like [`gpu_map`](Self::gpu_map), for a function that also reads an array of constants. The
    /// step keeps a copy of the array, and uploads that once.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// #[gpu]
    /// fn polynomial(x: i64, coefficients: &[i64]) -> i64 {
    ///     let mut sum = 0;
    ///     for coefficient in coefficients {
    ///         sum = sum * x + coefficient;
    ///     }
    ///     sum
    /// }
    ///
    /// let xs = Pipeline::new().create([2, 10]);
    /// assert_eq!(xs.gpu_map_with(&[1, 0, 3], polynomial).to_vec()?, [7, 103]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn gpu_map_with<C, U, F>(self, constants: &[C], f: F) -> PCollection<U>
    where
        F: Fn(T, &[C]) -> U + Send + Sync + 'static,
        T: Element + Value,
        C: Value,
        U: Element + Value,
    {
        let function = translation(TypeId::of::<F>, type_name::<F>());
        let constants = Arc::<[C]>::from(constants);
        let table = Some(Table::new(constants.clone()));
        // SAFETY: the translation is that of `F`, whose bound gives its signature.
        let pass = unsafe { Pass::map(&function, T::ty(), U::ty(), table) };
        let types = (Plain::of::<T>(), Plain::of::<U>());
        let on_cpu = each(move |element| f(element, &constants));
        PCollection::new(add("gpu_map_with", self.node, pass, types, Some(on_cpu)))
    }

    /// Like [`reduce_globally`](Self::reduce_globally), with a marked function, which must be
    /// associative and commutative. The GPU folds each batch, so after a GPU step only one value
    /// for a batch comes back. In windows or on a stream, the CPU does the folding.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// #[gpu]
    /// fn square(x: u64) -> u64 { x * x }
    ///
    /// #[gpu]
    /// fn add(a: u64, b: u64) -> u64 { a + b }
    ///
    /// let sum = Pipeline::new().create(1..=3).gpu_map(square).gpu_reduce(add);
    /// assert_eq!(sum.to_vec()?, [14]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn gpu_reduce<F>(self, f: F) -> PCollection<T>
    where
        F: Fn(T, T) -> T + Send + Sync + 'static,
        T: Element + Value,
    {
        let function = translation(TypeId::of::<F>, type_name::<F>());
        // SAFETY: the translation is that of `F`, whose bound gives its signature.
        let pass = unsafe { Pass::reduce(&function, T::ty()) };
        let (_folded, plain) = (Composite::open("gpu_reduce"), Plain::of::<T>());
        let partial = add(
            "gpu_reduce",
            self.node,
            pass,
            (plain, plain),
            Some(pass_on()),
        );
        PCollection::<T>::new(partial).reduce_globally(f)
    }
}

/// On the CPU, the grouping that follows does all of a reduction.
#[inline(never)]
fn pass_on() -> Arc<OnCpu> {
    Arc::new(|input, output| output.append(input, 0))
}
