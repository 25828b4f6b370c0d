//! NVRTC, NVIDIA's compiler as a library: finding it, and compiling with it.
//!
//! It is loaded here rather than by cudarc, which looks only on the loader's path, and only for
//! the name of one major version. Many users have NVRTC from pip, which is on no path.

use crate::{Error, Result};
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::{env, ptr};

/// Names the library's file, in place of the search.
const VARIABLE: &str = "BEAMCELL_NVRTC";

type Program = *mut c_void;
/// Zero is success.
type Status = c_int;
type Texts = *const *const c_char;

/// A pair of functions that give the size of some output, and then the output.
struct Output(
    unsafe extern "C" fn(Program, *mut usize) -> Status,
    unsafe extern "C" fn(Program, *mut c_char) -> Status,
);

pub struct Nvrtc {
    path: PathBuf,
    version: (c_int, c_int),
    /// The compute capabilities that it has, such as 90 for 9.0.
    architectures: Vec<c_int>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    log: Output,
    ptx: Output,
    cubin: Output,
}

/// What to compile to, with a compute capability such as 90 for 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Machine code, which loads even if the driver is a little older than NVRTC.
    Cubin(i32),
    /// Assembly, which the driver compiles for this or any later device.
    Ptx(i32),
}

/// The files that may be NVRTC 12 or 13, the newer first.
fn candidates(newest: c_int) -> Vec<PathBuf> {
    if let Some(path) = env::var_os(VARIABLE) {
        return vec![path.into()];
    }
    let variables = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"];
    let mut roots: Vec<PathBuf> = variables
        .iter()
        .flat_map(env::var_os)
        .map(Into::into)
        .collect();
    roots.push("/usr/local/cuda".into());
    let path = env::var_os("PATH").unwrap_or_default();
    let bins = env::split_paths(&path).filter(|bin| bin.is_absolute());
    roots.extend(bins.filter_map(|bin| Some(bin.parent()?.to_owned())));

    // With no folder, the system's loader does the search.
    let mut folders = vec![PathBuf::new()];
    for root in roots {
        folders.extend([root.join("lib64"), root.join("lib")]);
        let entries = root.join("lib").read_dir().into_iter().flatten().flatten();
        for python in entries.filter(|it| it.file_name().to_string_lossy().starts_with("python3")) {
            for packages in ["site-packages/nvidia", "dist-packages/nvidia"] {
                let packages = python.path().join(packages);
                folders.extend([packages.join("cu13/lib"), packages.join("cuda_nvrtc/lib")]);
            }
        }
    }
    let names = (12..=newest.min(13))
        .rev()
        .map(|it| format!("libnvrtc.so.{it}"));
    let files = |name: String| folders.iter().map(move |folder| folder.join(&name));
    names.flat_map(files).collect()
}

impl Nvrtc {
    /// The first that is found. A driver cannot load what a later major version makes.
    pub fn find(driver_major: Option<i32>) -> Result<Nvrtc> {
        let newest = driver_major.unwrap_or(i32::MAX);
        // SAFETY: a file of this name, or the one that the user named, is trusted to be NVRTC.
        let load = |path| unsafe { Nvrtc::load(path) }.ok();
        let found = candidates(newest).into_iter().find_map(load);
        found.ok_or_else(|| {
            Error::NoNvrtc(match env::var_os(VARIABLE) {
                Some(path) => format!("{VARIABLE} is {}, which is not NVRTC", path.display()),
                None => format!(
                    "NVRTC was not found; run `pip install nvidia-cuda-nvrtc-cu12`, \
                     install the CUDA toolkit, or set {VARIABLE} to libnvrtc's file"
                ),
            })
        })
    }

    /// # Safety
    /// The file is NVRTC, or lacks its symbols. The types here are those of `nvrtc.h`.
    unsafe fn load(path: PathBuf) -> std::result::Result<Nvrtc, libloading::Error> {
        type Fill = unsafe extern "C" fn(*mut c_int) -> Status;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
        // SAFETY: as the caller promises. The library stays loaded, so its functions stay valid.
        unsafe {
            let library = Library::new(&path)?;
            let output = |name: &str| -> std::result::Result<Output, libloading::Error> {
                let size = *library.get(format!("nvrtcGet{name}Size").as_bytes())?;
                Ok(Output(
                    size,
                    *library.get(format!("nvrtcGet{name}").as_bytes())?,
                ))
            };
            let (mut version, mut count) = ((0, 0), 0);
            library.get::<Version>(b"nvrtcVersion")?(&mut version.0, &mut version.1);
            library.get::<Fill>(b"nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<Fill>(b"nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            // NVRTC opens this by its name alone, and pip's 13.0 does not look in its own folder.
            // The loader finds one that is already loaded.
            let builtins = format!("libnvrtc-builtins.so.{}.{}", version.0, version.1);
            let builtins = Library::new(path.with_file_name(builtins));
            let nvrtc = Nvrtc {
                path,
                version,
                architectures,
                create: *library.get(b"nvrtcCreateProgram")?,
                compile: *library.get(b"nvrtcCompileProgram")?,
                destroy: *library.get(b"nvrtcDestroyProgram")?,
                log: output("ProgramLog")?,
                ptx: output("PTX")?,
                cubin: output("CUBIN")?,
            };
            std::mem::forget((library, builtins));
            Ok(nvrtc)
        }
    }

    /// Its version and its file.
    pub fn describe(&self) -> String {
        let (major, minor) = self.version;
        format!("{major}.{minor}, {}", self.path.display())
    }

    pub(crate) fn target_for(&self, capability: i32) -> Result<Target> {
        let usable = self.architectures.iter().filter(|&&it| it <= capability);
        match usable.max() {
            // Machine code runs on the later devices of its own major version.
            Some(&best) if best / 10 == capability / 10 => Ok(Target::Cubin(best)),
            Some(&best) => Ok(Target::Ptx(best)),
            None => Err(Error::NoNvrtc(format!(
                "NVRTC {} is too new for this GPU; set {VARIABLE} to an older one",
                self.describe()
            ))),
        }
    }

    /// Gives an image for the driver to load. PTX ends with a zero byte.
    pub fn compile(&self, source: &str, target: Target) -> Result<Vec<u8>> {
        let (architecture, image) = match target {
            Target::Cubin(it) => (format!("--gpu-architecture=sm_{it}\0"), &self.cubin),
            Target::Ptx(it) => (format!("--gpu-architecture=compute_{it}\0"), &self.ptx),
        };
        // Rust never fuses a product into a sum. Warnings would be about generated code.
        let flags = [c"--std=c++17", c"--fmad=false", c"--disable-warnings"];
        let mut options = flags.map(CStr::as_ptr).to_vec();
        options.push(architecture.as_ptr().cast());
        let source = CString::new(source).map_err(|error| Error::Compile(error.to_string()))?;
        let (mut program, name, none) = (ptr::null_mut(), c"generated.cu".as_ptr(), ptr::null());
        // SAFETY: the texts end with zeros and outlive the calls, each output's buffer has the size
        // that NVRTC asked for, and the program is destroyed once.
        unsafe {
            let status = (self.create)(&mut program, source.as_ptr(), name, 0, none, none);
            if status != 0 {
                return Err(Error::Compile(format!("NVRTC gave error {status}")));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let (Output(size, fill), mut len) = (if status == 0 { image } else { &self.log }, 0);
            size(program, &mut len);
            let mut output = vec![0_u8; len];
            let filled = len > 0 && fill(program, output.as_mut_ptr().cast()) == 0;
            (self.destroy)(&mut program);
            if status == 0 && filled {
                return Ok(output);
            }
            let log = String::from_utf8_lossy(&output);
            Err(Error::Compile(match log.trim_end_matches(['\0', '\n']) {
                "" => format!("NVRTC gave no output, and the status {status}"),
                log => log.into(),
            }))
        }
    }
}
