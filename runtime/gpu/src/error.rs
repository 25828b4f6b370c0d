//! Why there is no GPU to use, or why it failed.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    NoDriver,
    /// The driver is there, but is too old or has no device.
    NoDevice(String),
    NoNvrtc(String),
    /// An earlier failure left CUDA unusable in this process.
    Lost,
    /// NVRTC's log.
    Compile(String),
    OutOfMemory,
    /// The driver's function, and what it gave.
    Driver(&'static str, String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NoDriver => f.write_str("there is no NVIDIA driver (libcuda)"),
            Error::NoDevice(why) | Error::NoNvrtc(why) => f.write_str(why),
            Error::Lost => {
                f.write_str("an earlier CUDA failure lasts until the kernel or program restarts")
            }
            Error::Compile(log) => write!(f, "the CUDA kernel does not compile:\n{log}"),
            Error::OutOfMemory => f.write_str("the GPU is out of memory"),
            Error::Driver(call, why) => write!(f, "CUDA failed in {call}: {why}"),
        }
    }
}

impl std::error::Error for Error {}
