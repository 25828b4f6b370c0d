//! The start of a notebook's worker binary. The host, its libraries and the cells are attached to it.
//!
//! It copies each to a file in memory, which leaves nothing behind, and becomes the host. It needs only
//! the standard library, so that one call of rustc links it statically.

#[expect(dead_code, reason = "the driver does the writing")]
#[path = "../../core/src/portable/attached.rs"]
mod attached;

use std::ffi::{c_char, c_int, c_uint};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

unsafe extern "C" {
    fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
}

/// Gives a path that lasts into the next program.
fn copy_to_memory(contents: &mut impl Read) -> io::Result<String> {
    // SAFETY: the name is a C string, and a descriptor that is returned is new, so nothing else owns it.
    let mut file = match unsafe { memfd_create(c"beamcell".as_ptr(), 0) } {
        -1 => return Err(io::Error::last_os_error()),
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    io::copy(contents, &mut file)?;
    Ok(format!("/proc/self/fd/{}", file.into_raw_fd()))
}

fn main() -> io::Result<()> {
    let (mut binary, mut paths) = (File::open("/proc/self/exe")?, Vec::new());
    for (name, place) in attached::list(&binary)? {
        binary.seek(SeekFrom::Start(place.start))?;
        let path = copy_to_memory(&mut (&binary).take(place.end - place.start))?;
        paths.push((name, path));
    }
    let host = paths
        .iter()
        .find(|it| it.0 == "host")
        .ok_or(io::ErrorKind::NotFound)?;
    // The loader takes a library that it has loaded for any that asks for it by name.
    let linked = paths.iter().filter(|it| it.0.starts_with("linked"));
    let linked: Vec<&str> = linked.map(|it| &*it.1).collect();
    let variables = paths
        .iter()
        .map(|(name, path)| (format!("{}{name}", attached::VARIABLE), path));
    let mut command = Command::new(&host.1);
    command
        .arg0("beamcell-worker")
        .args(std::env::args_os().skip(1));
    Err(command
        .envs(variables)
        .env("LD_PRELOAD", linked.join(" "))
        .exec())
}
