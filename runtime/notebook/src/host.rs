//! The host's threads: one hears evcxr, one hears the kernel, one the inspector, and one runs cells.

use crate::cell::{self, Cell};
use crate::channel::{self, channel};
use crate::failure;
use crate::variables::Variables;
use beamcell::edits;
use beamcell_wire::{self as wire, Event, Reply, Request};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// Only the part of a stack that is used takes memory.
pub(crate) const STACK_BYTES: usize = 256 << 20;

enum Task {
    /// The path of a library that evcxr has built.
    Built(PathBuf),
    Request(Request),
}

/// Serves the kernel until it goes. The arguments are the notebook's folder and the spill folder.
pub fn serve() -> io::Result<()> {
    if let Some(replay) = beamcell::worker::attached_path(wire::REPLAY) {
        return crate::worker::serve(File::open(replay)?);
    }
    let stream = UnixStream::connect(wire::SOCKET)?;
    let from_evcxr = replace(io::stdin(), File::open("/dev/null")?)?;
    let to_evcxr = replace(io::stdout(), UnixStream::connect(wire::SOCKET)?)?;
    let _evcxr_sees_this_close_when_the_process_ends =
        replace(io::stderr(), UnixStream::connect(wire::SOCKET)?)?;
    let questions = UnixStream::connect(wire::SOCKET)?;
    let mut arguments = std::env::args_os().skip(1);
    let mut argument = || arguments.next().ok_or(io::ErrorKind::InvalidInput);
    std::env::set_current_dir(argument()?)?;
    beamcell::ib::options().spill_dir(argument()?);

    let ((resume, resumes), (worker, workers)) = (mpsc::channel(), mpsc::channel());
    channel::open(stream.try_clone()?, resumes, workers);
    failure::catch_panics();
    let (tasks, queue) = mpsc::channel();
    let cell_thread = std::thread::Builder::new().name("cell".into());
    cell_thread
        .stack_size(STACK_BYTES)
        .spawn(|| run_tasks(queue))?;
    std::thread::spawn(|| crate::questions::serve(questions));
    let builds = tasks.clone();
    std::thread::spawn(move || hear_evcxr(from_evcxr.into(), to_evcxr.into(), &builds));
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_millis(100));
            channel::flush();
        }
    });

    let mut stream = BufReader::new(stream);
    while let Ok(request) = wire::receive(&mut stream) {
        match request {
            Request::Interrupt => edits::set_interrupted(true),
            Request::Stale(stale) => {
                edits::set_interrupted(false);
                edits::end_cell(cell::by_origin(stale));
            }
            Request::Resume(line) => drop(resume.send(line)),
            Request::Worker(files) => drop(worker.send(files)),
            request => {
                edits::set_interrupted(false);
                let _ = tasks.send(Task::Request(request));
            }
        }
    }
    edits::shut_down();
    // SAFETY: ends the process at once, where `exit` would run destructors under running cells.
    unsafe { libc::_exit(0) }
}

/// Points a standard stream at `new`, and gives what it pointed at.
fn replace(standard: impl AsFd, new: impl AsRawFd) -> io::Result<OwnedFd> {
    let old = standard.as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and the standard one stays open.
    match unsafe { libc::dup2(new.as_raw_fd(), standard.as_fd().as_raw_fd()) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(old),
    }
}

/// Speaks the child's side of evcxr's protocol. The kernel starts the run itself, once it has read
/// what the compiler found.
fn hear_evcxr(input: File, mut output: File, tasks: &Sender<Task>) -> io::Result<()> {
    for line in BufReader::new(input).lines() {
        let line = line?;
        let command = line.strip_prefix("LOAD_AND_RUN ");
        if let Some((path, _function)) = command.and_then(|rest| rest.rsplit_once(' ')) {
            let _ = tasks.send(Task::Built(path.into()));
        }
        output.write_all(b"EVCXR_EXECUTION_COMPLETE\n")?;
    }
    Ok(())
}

fn run_tasks(queue: Receiver<Task>) {
    failure::mark_cell_thread();
    let mut variables = Variables::default();
    let mut built: Option<PathBuf> = None;
    for task in queue {
        let reply = match task {
            Task::Built(path) => {
                built.replace(path).map(std::fs::remove_file);
                continue;
            }
            Task::Request(Request::Run(run)) => {
                let cell = Cell::new(*run, &mut variables);
                cell.execute(|| load_cell(built.take()));
                Reply::Finished(cell.finish())
            }
            Task::Request(Request::Sync(sync)) => Reply::Synced(variables.sync(sync)),
            Task::Request(Request::Names(query)) => {
                let names = beamcell::sql::names(&query).map(|it| (it.tables, it.functions));
                Reply::Names(names.map_err(|error| wire::Failure {
                    name: error.name().into(),
                    message: error.to_string(),
                }))
            }
            Task::Request(Request::Columns(slots)) => {
                let tables = slots.into_iter().filter_map(|it| variables.collection(it));
                let columns = |it| std::panic::catch_unwind(|| beamcell::sql::column_names(it));
                Reply::Columns(tables.flat_map(columns).flatten().collect())
            }
            Task::Request(_) => {
                let changed = edits::results().into_iter().filter(|result| result.1);
                Reply::Results(changed.map(|(at, _)| (at.run, at.statement)).collect())
            }
        };
        channel::flush();
        channel().send(&Event::Reply(reply));
    }
}

fn load_cell(path: Option<PathBuf>) -> Result<fn(&Cell<'_>), String> {
    let path = path.ok_or("no cell was built")?;
    // SAFETY: the kernel generated this library and its entry's signature, and the compiler that
    // built this process compiled it.
    let entry = unsafe { load(&path, wire::ENTRY) };
    let _ = std::fs::remove_file(&path);
    entry.map_err(|why| format!("cannot load the cell: {why}"))
}

/// Loads a library that is not linked, and has it register itself.
pub(crate) fn register(path: &Path, name: &str) -> Result<(), String> {
    // SAFETY: it is built with this library, and has this function.
    let register = unsafe { load::<extern "C" fn()>(path, &format!("beamcell_register_{name}")) };
    register
        .map(|register| register())
        .map_err(|why| format!("does not load: {why}"))
}

/// Loads a library for good, since values and threads may point into it at any later time. Its symbols
/// are global, so that later cells find a cell's statics.
///
/// # Safety
/// The library has to be sound to load, and `F` has to be the type of its function `name`.
pub(crate) unsafe fn load<F: Copy>(path: &Path, name: &str) -> Result<F, String> {
    // SAFETY: as the caller promises.
    let function = unsafe {
        Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL).and_then(|library| {
            let function = *library.get::<F>(name)?;
            std::mem::forget(library);
            Ok(function)
        })
    };
    function.map_err(|error| {
        std::error::Error::source(&error)
            .unwrap_or(&error)
            .to_string()
    })
}
