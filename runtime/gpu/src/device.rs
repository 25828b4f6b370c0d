//! The process's GPU, with the kernels that have been compiled for it.

use crate::driver::{Context, Device, DeviceMemory, Kernel};
use crate::lanes::Lanes;
use crate::{Bytes, Error, Nvrtc, Result, Target};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

pub struct Gpu {
    device: Device,
    context: Context,
    nvrtc: Nvrtc,
    target: Target,
    /// By source and entry, so that a cell that runs again compiles only what it changed.
    kernels: Mutex<HashMap<(String, String), Kernel>>,
    pub(crate) lanes: Lanes,
    is_lost: AtomicBool,
}

/// The device and the driver's version. It makes no context, so it takes no device memory.
pub fn describe_driver() -> Result<(String, i32)> {
    let Device { name, version, .. } = Device::find()?;
    let description = format!("{name}, CUDA {}.{}", version.0, version.1);
    Ok((description, version.0))
}

impl Gpu {
    /// The GPU, or why it cannot be used. Until one is found, each call looks again.
    pub fn get() -> Result<&'static Gpu> {
        static FOUND: Mutex<Option<&'static Gpu>> = Mutex::new(None);
        let mut found = FOUND.lock();
        let gpu = match *found {
            Some(gpu) => gpu,
            None => *found.insert(Box::leak(Box::new(Gpu::open()?))),
        };
        match gpu.is_lost.load(Relaxed) {
            true => Err(Error::Lost),
            false => Ok(gpu),
        }
    }

    fn open() -> Result<Gpu> {
        let device = Device::find()?;
        let nvrtc = Nvrtc::find(Some(device.version.0))?;
        let (target, context) = (nvrtc.target_for(device.capability)?, device.context()?);
        Ok(Gpu {
            device,
            context,
            nvrtc,
            target,
            kernels: Mutex::default(),
            lanes: Lanes::new(context),
            is_lost: AtomicBool::new(false),
        })
    }

    pub fn name(&self) -> &str {
        &self.device.name
    }

    /// Passes a result on. After a failure, notes whether CUDA can still be used.
    pub(crate) fn watch<T>(&self, result: Result<T>) -> Result<T> {
        if matches!(result, Err(Error::Driver(..))) && self.context.synchronize().is_err() {
            self.is_lost.store(true, Relaxed);
        }
        result
    }

    pub(crate) fn kernel(&self, source: &str, entry: &str) -> Result<Kernel> {
        let (mut kernels, key) = (self.kernels.lock(), (source.to_owned(), entry.to_owned()));
        if let Some(&kernel) = kernels.get(&key) {
            return Ok(kernel);
        }
        let image = self.nvrtc.compile(source, self.target)?;
        let name = CString::new(entry).map_err(|error| Error::Compile(error.to_string()))?;
        let kernel = self
            .context
            .load(&image, &name)
            .map_err(|error| match error {
                Error::Driver("cuModuleGetFunction", why) if why.contains("NOT_FOUND") => {
                    Error::Compile(format!(
                        "it has no `extern \"C\" __global__ void {entry}(..)`"
                    ))
                }
                other => other,
            })?;
        kernels.insert(key, kernel);
        Ok(kernel)
    }

    pub(crate) fn upload(&self, bytes: &Bytes) -> Result<DeviceMemory> {
        let memory = self.context.allocate(bytes.len()).or_else(|_| {
            self.lanes.free_idle();
            self.context.allocate(bytes.len())
        })?;
        if !bytes.is_empty() {
            let stream = self.context.stream()?;
            // SAFETY: both sides have this length, and last until the wait is over.
            unsafe { stream.upload(bytes.as_ptr(), memory.address, bytes.len())? };
            stream.wait()?;
        }
        Ok(memory)
    }

    /// Measures how many bytes a second go from pinned memory to the device.
    pub fn upload_bandwidth(&self) -> Result<f64> {
        const LEN: usize = 64 << 20;
        const COPIES: usize = 16;
        let (host, device) = (self.context.pin(LEN)?, self.context.allocate(LEN)?);
        let stream = self.context.stream()?;
        let seconds = |copies: usize| {
            let started = Instant::now();
            // SAFETY: both sides have this length, and last until the wait is over.
            let upload = |_| unsafe { stream.upload(host.at(0), device.address, LEN) };
            let queued = (0..copies).try_for_each(upload);
            stream
                .wait()
                .and(queued)
                .map(|()| started.elapsed().as_secs_f64())
        };
        seconds(1)?;
        Ok((LEN * COPIES) as f64 / seconds(COPIES)?)
    }
}
