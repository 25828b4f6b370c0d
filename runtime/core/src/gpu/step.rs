//! A GPU step with its types erased, and how it runs on the CPU.

use crate::batch::{Batch, Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Nature, Operator, ParDo};
use crate::{Element, Error, Result};
use beamcell_gpu::{Bytes, Pass, Value};
use std::sync::Arc;

/// Takes the elements out of the first batch, and adds one to the second for each.
pub(super) type OnCpu = dyn Fn(&mut dyn Elements, &mut dyn Elements) + Send + Sync;

pub(super) const ON_THE_CPU: &str = "ran on the CPU";

#[derive(Clone)]
pub(crate) struct Step {
    pub(super) pass: Arc<Pass>,
    pub(super) input: Plain,
    pub(super) output: Plain,
    /// A raw kernel may have none.
    pub(super) on_cpu: Option<Arc<OnCpu>>,
    /// What it says after a run on the CPU.
    pub(super) note: String,
}

/// How the elements of one type become bytes, and back.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    pub empty: fn() -> Box<dyn Elements>,
    pub bytes: fn(&dyn Elements) -> &Bytes,
    /// The bytes have to be valid values of the type.
    pub extend: unsafe fn(&mut dyn Elements, &Bytes),
    pub size: usize,
}

impl Plain {
    pub fn of<T: Element + Value>() -> Plain {
        unsafe fn extend<T: Value>(elements: &mut dyn Elements, bytes: &Bytes) {
            let (items, rows) = (elements.typed_mut::<T>(), bytes.len() / size_of::<T>());
            items.reserve(rows);
            let end = items.spare_capacity_mut().as_mut_ptr();
            // SAFETY: there is room for the rows, which the caller promises are valid.
            unsafe {
                std::ptr::copy_nonoverlapping(bytes.as_ptr(), end.cast(), rows * size_of::<T>());
                items.set_len(items.len() + rows);
            }
        }
        Plain {
            empty: elements_of::<T>,
            bytes: |elements| beamcell_gpu::as_bytes(elements.typed::<T>()),
            extend: extend::<T>,
            size: size_of::<T>(),
        }
    }
}

pub(super) fn each<T: Element, U: Element>(
    f: impl Fn(T) -> U + Send + Sync + 'static,
) -> Arc<OnCpu> {
    Arc::new(move |input, output| {
        let outputs = input.typed_mut::<T>().drain(..).map(&f);
        output.typed_mut::<U>().extend(outputs);
    })
}

/// Says which device runs the step, at the first elements that it gets.
pub(super) struct Note(pub Option<String>);

impl Note {
    pub fn add_once(&mut self, out: &Outlet<'_>) {
        if let Some(text) = self.0.take() {
            out.downstream.note(out.step, text);
        }
    }
}

struct Instance(Arc<OnCpu>, Note);

impl ParDo for Step {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        let Some(on_cpu) = self.on_cpu.clone() else {
            return Err(Error::Step(
                "this CUDA kernel cannot run on the CPU; give it a version for that with `on_cpu`, \
                 or see what `beamcell doctor` says of the GPU"
                    .into(),
            ));
        };
        Ok(Box::new(Instance(on_cpu, Note(Some(self.note.clone())))))
    }

    fn nature(&self) -> Nature {
        Nature {
            is_blind_to_windows: true,
            ..Nature::default()
        }
    }

    fn as_gpu_step(&self) -> Option<&Step> {
        Some(self)
    }
}

impl Operator for Instance {
    fn process(&mut self, input: &mut Batch, mut out: Outlet<'_>) -> Result<()> {
        self.1.add_once(&out);
        self.0(&mut *input.elements, &mut *out.batch.elements);
        out.send_in_place_of(input);
        Ok(())
    }
}
