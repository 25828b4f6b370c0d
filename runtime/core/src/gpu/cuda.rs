//! A step whose kernel is written in CUDA C.

use super::step::{OnCpu, Plain, each};
use crate::{Element, PCollection};
use beamcell_gpu::{Launch, Pass, Table, Value};
use std::marker::PhantomData;
use std::sync::Arc;

/// A DoFn in CUDA C that turns each `T` of a batch into a `U`. See [`PCollection::gpu_par_do`].
pub struct CudaFn<T, U> {
    source: String,
    entry: String,
    launch: Box<dyn Fn(u32) -> Launch + Send + Sync>,
    constants: Option<Table>,
    on_cpu: Option<Arc<OnCpu>>,
    types: PhantomData<fn(T) -> U>,
}

impl<T, U> CudaFn<T, U> {
    /// `source` defines the kernel named `entry`, in one of these forms:
    ///
    /// ```c
    /// extern "C" __global__ void entry(const In* in, Out* out, unsigned rows)
    /// extern "C" __global__ void entry(const In* in, Out* out, unsigned rows,
    ///                                  const Constant* constants, size_t len)
    /// ```
    ///
    /// `In`, `Out` and `Constant` are defined for it. A struct's fields have their Rust names, and
    /// a tuple's are `_0`, `_1` and so on. `out` starts as zeros.
    ///
    /// # Safety
    /// The kernel has one of those forms. It writes only to the first `rows` of `out`, and only
    /// valid values.
    pub unsafe fn new(source: &str, entry: &str) -> CudaFn<T, U> {
        CudaFn {
            source: source.into(),
            entry: entry.into(),
            launch: Box::new(Launch::per_row),
            constants: None,
            on_cpu: None,
            types: PhantomData,
        }
    }

    /// The launch shape for a batch of so many rows. The default is [`Launch::per_row`].
    pub fn launch(mut self, shape: impl Fn(u32) -> Launch + Send + Sync + 'static) -> Self {
        self.launch = Box::new(shape);
        self
    }

    /// An array for the kernel to read, which is uploaded once.
    pub fn constants<C: Value>(mut self, constants: &[C]) -> Self {
        self.constants = Some(Table::new(constants.into()));
        self
    }

    /// What to do for each element where there is no GPU. Without this, the step fails there.
    pub fn on_cpu<F>(mut self, f: F) -> Self
    where
        F: Fn(T) -> U + Send + Sync + 'static,
        T: Element,
        U: Element,
    {
        self.on_cpu = Some(each(f));
        self
    }
}

impl<T> PCollection<T> {
    /// Applies a kernel in CUDA C, which gives one output for each element.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// let source = r#"
    ///     extern "C" __global__ void halve(const In* in, Out* out, unsigned rows) {
    ///         unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    ///         if (row < rows) out[row] = in[row] / 2;
    ///     }"#;
    /// // SAFETY: each thread writes one number, within the batch.
    /// let halve = unsafe { gpu::CudaFn::<f32, f32>::new(source, "halve") }
    ///     .launch(|rows| gpu::Launch::linear(rows.div_ceil(512), 512))
    ///     .on_cpu(|x| x / 2.0);
    /// assert_eq!(Pipeline::new().create([3.0]).gpu_par_do(halve).to_vec()?, [1.5]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn gpu_par_do<U>(self, f: CudaFn<T, U>) -> PCollection<U>
    where
        T: Element + Value,
        U: Element + Value,
    {
        let kernel = (&*f.source, &*f.entry);
        // SAFETY: as the caller of `CudaFn::new` promised.
        let pass = unsafe { Pass::raw(kernel, T::ty(), U::ty(), f.constants, f.launch) };
        let types = (Plain::of::<T>(), Plain::of::<U>());
        PCollection::new(super::transforms::add(
            &f.entry, self.node, pass, types, f.on_cpu,
        ))
    }
}
