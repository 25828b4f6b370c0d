//! A process that a runner has started. It builds the job's graph again, and then serves bundles.
//!
//! Only the statements that built the graph run again, with the values that they read, and on a thread
//! that can open no file, socket or process. The driver tries that before it submits the job.

use super::attached;
use super::extension::PORTABLE;
use super::lower::lower;
use super::program::Program;
use super::spec::{self, Facts, Spec};
use crate::engine::failure::{self, Stop};
use crate::engine::stage::STACK_BYTES;
use crate::graph::GRAPH;
use crate::graph::lineage::Ancestry;
use crate::{Error, Result, edits, ib};
use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

/// The argument with which a job's binary only builds its program.
const TRY_OUT: &str = "--try-out";
/// Starts each line on which that says which statement it has reached.
const REACHED: &str = "\u{1}";
/// How a worker exits if a statement attempts what is forbidden.
pub const FORBIDDEN: i32 = 77;

static SPEC: LazyLock<Option<Spec>> = LazyLock::new(|| spec::decode(&attachment(spec::NAME)?).ok());
static IS_REPLAYING: AtomicBool = AtomicBool::new(false);
/// Whether a program says which statements build its graph. Another would run whole on each worker.
static HAS_ENTERED: AtomicBool = AtomicBool::new(false);
/// On the driver of a program: its variables' values, or else their names.
static CARRIED: Mutex<BTreeMap<usize, Result<ByteBuf, String>>> = Mutex::new(BTreeMap::new());

/// The path of a file that a notebook's worker has brought along.
pub fn attached_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(format!("{}{name}", attached::VARIABLE)).map(PathBuf::from)
}

fn attachment(name: &str) -> Option<Vec<u8>> {
    if let Some(path) = attached_path(name) {
        return std::fs::read(path).ok();
    }
    let binary = File::open(std::env::current_exe().ok()?).ok()?;
    let (_, place) = attached::list(&binary)
        .ok()?
        .into_iter()
        .find(|it| it.0 == name)?;
    let mut bytes = vec![0; (place.end - place.start) as usize];
    binary
        .read_exact_at(&mut bytes, place.start)
        .ok()
        .map(|()| bytes)
}

/// Whether this process is a job's binary.
pub fn is_worker() -> bool {
    SPEC.is_some()
}

pub(crate) fn is_replaying() -> bool {
    IS_REPLAYING.load(Relaxed)
}

/// Says which statement a worker has reached, for the driver's message if it fails.
pub fn reach(description: &str) {
    if is_replaying() && std::env::args().any(|it| it == TRY_OUT) {
        eprintln!("\n{REACHED}{}", description.replace('\n', " "));
    }
}

/// Starts a statement of a program that may build graph.
pub fn enter(statement: usize, description: &str) {
    HAS_ENTERED.store(true, Relaxed);
    edits::enter(statement, statement as u128, statement as u128);
    reach(description);
}

/// Notes a value that a program's workers will need. `None` says that it cannot travel.
pub fn carry(slot: usize, name: &str, bytes: Option<Vec<u8>>) {
    CARRIED
        .lock()
        .insert(slot, bytes.map(ByteBuf::from).ok_or(name.into()));
}

pub fn carried(slot: usize) -> Option<&'static [u8]> {
    Some(SPEC.as_ref()?.carried.get(&slot)?)
}

pub(super) fn carried_values() -> Result<BTreeMap<usize, ByteBuf>> {
    if !HAS_ENTERED.load(Relaxed) {
        return Err(Error::Invalid(
            "only an exported program can be its own worker; use `Workers::Loopback`".into(),
        ));
    }
    let refuse = |name| {
        Error::Invalid(format!(
            "`{name}` cannot travel to the workers, since it is not plain data; make it in the step \
             that uses it, or use `Workers::Loopback`"
        ))
    };
    let all = CARRIED.lock().clone().into_iter();
    all.map(|(slot, value)| Ok((slot, value.map_err(refuse)?)))
        .collect()
}

/// Runs the binary as far as its first bundle would.
pub(super) fn try_out(binary: &Path) -> Result<()> {
    let mut log = tempfile::tempfile().map_err(Error::io("run", binary))?;
    let mut command = Command::new(binary);
    command
        .arg(TRY_OUT)
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    command.stderr(log.try_clone().map_err(Error::io("run", binary))?);
    let mut child = command.spawn().map_err(Error::io("run", binary))?;
    let status = loop {
        if let Some(status) = child.try_wait().map_err(Error::io("run", binary))? {
            break status;
        }
        edits::check_interrupt().inspect_err(|_| drop((child.kill(), child.wait())))?;
        std::thread::sleep(std::time::Duration::from_millis(2));
    };
    let text = std::io::Seek::rewind(&mut log).and_then(|()| std::io::read_to_string(log));
    let text = text.unwrap_or_default();
    let last = text.rsplit(REACHED).next().unwrap_or_default();
    let (statement, rest) = last.split_once('\n').unwrap_or_default();
    match status.code() {
        Some(0) => Ok(()),
        Some(FORBIDDEN) => Err(Error::Invalid(format!(
            "{statement} uses a file, the network, a thread or a process while it builds steps, and \
             each worker would do that again; do it in a `let` of its own, before, and use the value"
        ))),
        _ => Err(Error::Invalid(format!(
            "a worker cannot build the job ({status}); it reached {statement}\n{}",
            rest.trim()
        ))),
    }
}

/// The job's program, from the graph that the replay has built.
fn program(spec: &Spec, replayed: Result<(), String>) -> Result<Program> {
    let graph = GRAPH.lock();
    let find = |place| {
        graph
            .nodes()
            .find(|node| node.place() == place)
            .map(|node| node.id)
    };
    let targets: Option<Vec<_>> = spec.targets.iter().copied().map(find).collect();
    let differs =
        "the same statements built other steps, so something besides their variables decides them";
    let missing = || Error::Invalid(replayed.err().unwrap_or(differs.into()));
    let ancestry = Ancestry::of(&graph, &targets.ok_or_else(missing)?)?;
    drop(graph);
    let (program, _) = lower(ancestry, spec, &mut Facts::Told(spec.facts.iter()))?;
    let (own, theirs) = (program.outline(), &spec.outline);
    match (0..own.len().max(theirs.len())).find(|&it| own.get(it) != theirs.get(it)) {
        None => Ok(program),
        Some(step) => {
            let [own, theirs] = [&own, theirs].map(|it| it.get(step).cloned().unwrap_or_default());
            Err(Error::Invalid(format!(
                "{differs}:\n  the driver has {theirs}\n  a worker has {own}"
            )))
        }
    }
}

fn work(spec: &Spec, replayed: Result<(), String>) -> Result<()> {
    IS_REPLAYING.store(false, Relaxed);
    let program = program(spec, replayed).map(Arc::new);
    match std::env::args().any(|it| it == TRY_OUT) {
        true => program.map(drop),
        // A runner hears of a failure only through a bundle.
        false => PORTABLE.get()?.serve(program),
    }
}

/// Calls `replay`, which builds the graph, and then does as the command line says.
pub fn serve(replay: &mut dyn FnMut() -> Result<(), String>) -> ! {
    let exit = |outcome: Result<()>| -> ! {
        let failed = outcome.inspect_err(|error| eprintln!("{error}")).is_err();
        // SAFETY: ends the process at once, where `exit` would run destructors under running steps.
        unsafe { libc::_exit(failed.into()) }
    };
    let Some(spec) = &*SPEC else {
        exit(Err(Error::Invalid("this is not a job's binary".into())));
    };
    // On a machine without the folder, relative paths fail or make the programs differ.
    let _ = std::env::set_current_dir(&spec.folder);
    ib::options().device(spec.device);
    let (done, replayed) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let started = thread.spawn(move || replayed.recv().map(|it| exit(work(spec, it))));
    let started = started.map_err(|error| Error::Io(error.to_string()));
    if let Err(error) = started.and_then(|_| PORTABLE.get()?.confine_thread()) {
        exit(Err(error));
    }
    IS_REPLAYING.store(true, Relaxed);
    GRAPH.lock().statements.rebuilding = true;
    let _ = done.send(match failure::catch(replay) {
        Ok(outcome) => outcome,
        Err(Stop::Failed(error)) => Err(error.to_string()),
        Err(_) => Err("it stopped".into()),
    });
    loop {
        std::thread::park();
    }
}
