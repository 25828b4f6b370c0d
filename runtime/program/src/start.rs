//! How a program starts and ends.

use crate::flags::Flags;
use crate::replay::{Driver, Replay, Statement};
use crate::terminal::{THREAD, Terminal};
use crate::{Failure, Result};
use beamcell::{Error, edits, ib, worker};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::process::ExitCode;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

/// As a cell has. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 256 << 20;
/// How long an interrupted run gets to end.
const PATIENCE: Duration = Duration::from_secs(5);

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// What [`main`](crate::main) makes of a function.
pub struct Program {
    /// Each registers one.
    pub libraries: &'static [fn()],
    /// The names of the user's own flags.
    pub options: &'static [&'static str],
    /// The types that serde does not restore, as `type_name` spells them.
    pub lossy_types: &'static [&'static str],
    /// Whether it may launch a job with no flag that says so.
    pub chooses_runner: bool,
    pub statements: &'static [Statement],
    pub driver: fn(&mut Driver) -> Result,
    pub worker: Option<fn(&Replay) -> Result>,
}

impl Program {
    pub fn start(&'static self) -> ExitCode {
        self.libraries.iter().for_each(|register| register());
        #[cfg(feature = "runners")]
        beamcell_portable::register();
        edits::refuse_spill(self.lossy_types.iter().map(|&it| it.into()).collect());
        if worker::is_worker() {
            worker::serve(&mut || self.replay().map_err(|failure| failure.0));
        }
        let flags = Flags::parse(self.options, std::env::args_os()).unwrap_or_else(|it| it.exit());
        let outcome = self.drive(flags);
        edits::settle(PATIENCE);
        edits::shut_down();
        let Err(Failure(message)) = outcome else {
            return ExitCode::SUCCESS;
        };
        if !message.is_empty() {
            eprintln!("error: {message}");
        }
        match SIGNAL.load(Relaxed) {
            0 => ExitCode::FAILURE,
            signal => ExitCode::from(128 + signal as u8),
        }
    }

    fn replay(&self) -> Result {
        let body = self.worker.ok_or("its `main` is marked `no_worker`")?;
        body(&Replay::start(self.statements)?)
    }

    fn drive(&'static self, flags: Flags) -> Result {
        let shows_data = flags.shows_data;
        beamcell::display::set_frontend(Box::leak(Box::new(Terminal { shows_data })));
        std::panic::set_hook(Box::new(|info| {
            eprintln!("error: {}", edits::describe_panic(info));
        }));
        hear_signals()?;
        let is_embedded = flags.runner.is_embedded();
        if let Some(threads) = flags.parallelism.filter(|_| is_embedded) {
            ib::options().workers(threads as usize);
        }
        ib::options().runner(flags.runner);
        ib::set_given_options(flags.given.clone());
        let may_launch = self.worker.is_some() && (self.chooses_runner || !is_embedded);
        let mut driver = Driver::new(self, flags.given, may_launch);
        let thread = std::thread::Builder::new().name(THREAD.into());
        let thread = thread.stack_size(STACK_BYTES);
        let ended = thread.spawn(move || (self.driver)(&mut driver))?.join();
        ended.unwrap_or_else(|payload| match payload.downcast::<Error>() {
            Ok(error) => Err(error.into()),
            // The hook has printed it.
            Err(_) => Err("".into()),
        })
    }
}

/// The first signal stops the run as an interrupt does in a notebook, and the second ends the process.
fn hear_signals() -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            if SIGNAL.swap(signal, Relaxed) != 0 {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
                // The first process of a container ignores signals that it does not handle.
                signal_hook::low_level::exit(128 + signal);
            }
            edits::set_interrupted(true);
        }
    })?;
    Ok(())
}
