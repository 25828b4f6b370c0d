//! Every call to the CUDA driver, and guards for what it allocates.
//!
//! These are cudarc's raw bindings. Its safe layer gives each buffer one type and tracks it with
//! events, where a lane is one allocation of many types, which its stream alone orders.

use crate::{Error, Launch, Result};
use cudarc::driver::result::DriverError;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;

pub(crate) type Address = sys::CUdeviceptr;

fn check(call: &'static str, result: CUresult) -> Result<()> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory),
        _ => {
            let error = DriverError(result);
            let words = error.error_string().unwrap_or(c"no description");
            let why = format!("{result:?} ({})", words.to_string_lossy());
            Err(Error::Driver(call, why))
        }
    }
}

/// Calls the driver, and names the function in the error.
macro_rules! cuda {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), sys::$function($($argument),*))
    };
}

/// The first device that CUDA shows, which `CUDA_VISIBLE_DEVICES` chooses.
pub(crate) struct Device {
    handle: sys::CUdevice,
    pub name: String,
    /// Such as 90 for 9.0.
    pub capability: i32,
    /// The newest CUDA that the driver supports.
    pub version: (i32, i32),
}

impl Device {
    pub fn find() -> Result<Device> {
        // SAFETY: this loads NVIDIA's driver, if there is one. Without it any other call panics.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::NoDriver);
        }
        let device = Device::query().map_err(|error| Error::NoDevice(error.to_string()))?;
        match device.version {
            (major @ ..12, minor) => Err(Error::NoDevice(format!(
                "the NVIDIA driver is for CUDA {major}.{minor}; update it for CUDA 12 or later"
            ))),
            _ => Ok(device),
        }
    }

    fn query() -> Result<Device> {
        let (mut version, mut handle, mut major, mut minor) = (0, 0, 0, 0);
        let mut name = [0_u8; 256];
        // SAFETY: the driver is there, and each pointer is to a local of the size that it writes.
        unsafe {
            cuda!(cuInit(0))?;
            cuda!(cuDriverGetVersion(&mut version))?;
            cuda!(cuDeviceGet(&mut handle, 0))?;
            cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle))?;
            let attribute = Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
            cuda!(cuDeviceGetAttribute(&mut major, attribute, handle))?;
            let attribute = Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR;
            cuda!(cuDeviceGetAttribute(&mut minor, attribute, handle))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        Ok(Device {
            handle,
            name: name.to_string_lossy().into(),
            capability: major * 10 + minor,
            version: (version / 1000, version % 1000 / 10),
        })
    }

    /// The context that all CUDA libraries in the process share. It is never released.
    pub fn context(&self) -> Result<Context> {
        let mut context = ptr::null_mut();
        // SAFETY: the handle is the driver's own, and the pointer is to a local.
        unsafe { cuda!(cuDevicePrimaryCtxRetain(&mut context, self.handle))? };
        Ok(Context(Handle(context)))
    }
}

/// One of the driver's pointers.
struct Handle<T>(*mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

// SAFETY: the driver's objects may be used from any thread on which their context is current, and
// each call here makes it so. Pinned memory is reached only through its one owner.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

#[derive(Clone, Copy)]
pub(crate) struct Context(Handle<sys::CUctx_st>);

/// A function in a module that is never unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Kernel(Handle<sys::CUfunc_st>);

impl Context {
    fn enter(self) -> Result<()> {
        // SAFETY: the context lasts as long as the process.
        unsafe { cuda!(cuCtxSetCurrent(self.0.0)) }
    }

    /// Waits for all work. After a fault such as a bad address, this fails for good.
    pub fn synchronize(self) -> Result<()> {
        self.enter()?;
        // SAFETY: it takes no arguments.
        unsafe { cuda!(cuCtxSynchronize()) }
    }

    /// `image` is from NVRTC.
    pub fn load(self, image: &[u8], entry: &CStr) -> Result<Kernel> {
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        self.enter()?;
        // SAFETY: a cubin gives its own length, and PTX and the name end with zeros.
        unsafe {
            cuda!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            cuda!(cuModuleGetFunction(&mut function, module, entry.as_ptr()))?;
        }
        Ok(Kernel(Handle(function)))
    }

    pub fn allocate(self, len: usize) -> Result<DeviceMemory> {
        let (mut address, context) = (0, self);
        self.enter()?;
        // SAFETY: the pointer is to a local. CUDA refuses a size of zero.
        unsafe { cuda!(cuMemAlloc_v2(&mut address, len.max(1)))? };
        Ok(DeviceMemory {
            context,
            address,
            len,
        })
    }

    pub fn pin(self, len: usize) -> Result<PinnedMemory> {
        let (mut start, context) = (ptr::null_mut(), self);
        self.enter()?;
        // SAFETY: the pointer is to a local. No flags means ordinary cached memory.
        unsafe { cuda!(cuMemHostAlloc(&mut start, len.max(1), 0))? };
        let start = Handle(start);
        Ok(PinnedMemory {
            context,
            start,
            len,
        })
    }

    pub fn stream(self) -> Result<Stream> {
        let (mut stream, context) = (ptr::null_mut(), self);
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        self.enter()?;
        // SAFETY: the pointer is to a local.
        unsafe { cuda!(cuStreamCreate(&mut stream, flags))? };
        let handle = Handle(stream);
        Ok(Stream { context, handle })
    }
}

pub(crate) struct DeviceMemory {
    context: Context,
    pub address: Address,
    pub len: usize,
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: this owns the allocation, and whoever queued work on it has waited for that.
        let free = |()| unsafe { cuda!(cuMemFree_v2(self.address)) };
        let _ = self.context.enter().and_then(free);
    }
}

/// Host memory that the device can copy by itself, while the host does other work.
pub(crate) struct PinnedMemory {
    context: Context,
    start: Handle<c_void>,
    pub len: usize,
}

impl PinnedMemory {
    pub fn at(&self, offset: usize) -> *mut MaybeUninit<u8> {
        assert!(offset <= self.len, "the offset is within the memory");
        self.start.0.cast::<MaybeUninit<u8>>().wrapping_add(offset)
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        // SAFETY: this owns the allocation, and whoever queued work on it has waited for that.
        let free = |()| unsafe { cuda!(cuMemFreeHost(self.start.0)) };
        let _ = self.context.enter().and_then(free);
    }
}

/// What every kernel is called with, in this order. One may declare only the first few.
pub(crate) struct Arguments {
    pub input: Address,
    pub output: Address,
    pub rows: u32,
    pub table: Address,
    pub table_len: u64,
    pub report: Address,
    pub pass: u32,
}

/// A queue of copies and launches, which run in order, and beside those of other streams.
///
/// Each `unsafe` method queues work and returns. The memory that it names has to be large enough,
/// and has to stay allocated and otherwise unused until `wait` returns.
pub(crate) struct Stream {
    context: Context,
    handle: Handle<sys::CUstream_st>,
}

impl Stream {
    pub unsafe fn upload(
        &self,
        from: *const MaybeUninit<u8>,
        to: Address,
        len: usize,
    ) -> Result<()> {
        self.context.enter()?;
        // SAFETY: as the caller promises.
        unsafe { cuda!(cuMemcpyHtoDAsync_v2(to, from.cast(), len, self.handle.0)) }
    }

    pub unsafe fn download(
        &self,
        from: Address,
        to: *mut MaybeUninit<u8>,
        len: usize,
    ) -> Result<()> {
        self.context.enter()?;
        // SAFETY: as the caller promises.
        unsafe { cuda!(cuMemcpyDtoHAsync_v2(to.cast(), from, len, self.handle.0)) }
    }

    pub unsafe fn fill(&self, to: Address, byte: u8, len: usize) -> Result<()> {
        self.context.enter()?;
        // SAFETY: as the caller promises.
        unsafe { cuda!(cuMemsetD8Async(to, byte, len, self.handle.0)) }
    }

    pub unsafe fn launch(&self, kernel: Kernel, shape: Launch, mut with: Arguments) -> Result<()> {
        let mut pointers: [*mut c_void; 7] = [
            (&raw mut with.input).cast(),
            (&raw mut with.output).cast(),
            (&raw mut with.rows).cast(),
            (&raw mut with.table).cast(),
            (&raw mut with.table_len).cast(),
            (&raw mut with.report).cast(),
            (&raw mut with.pass).cast(),
        ];
        let ([gx, gy, gz], [bx, by, bz], shared) = (shape.grid, shape.block, shape.shared_bytes);
        let (function, stream, extra) = (kernel.0.0, self.handle.0, ptr::null_mut());
        let pointers = pointers.as_mut_ptr();
        self.context.enter()?;
        // SAFETY: as the caller promises. The driver copies the arguments before it returns.
        unsafe {
            cuda!(cuLaunchKernel(
                function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra
            ))
        }
    }

    pub fn wait(&self) -> Result<()> {
        self.context.enter()?;
        // SAFETY: this owns the stream.
        unsafe { cuda!(cuStreamSynchronize(self.handle.0)) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this owns the stream.
        let destroy = |()| unsafe { cuda!(cuStreamDestroy_v2(self.handle.0)) };
        let _ = self.context.enter().and_then(destroy);
    }
}
