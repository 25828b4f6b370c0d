//! Interrupts.
//!
//! Cargo, rustc and shell commands are in the kernel's process group, and one signal ends them all.
//! The host has a group of its own, and is asked through the channel, so that it keeps its state.

use anyhow::Result;
use nix::sys::signal::{self, SigHandler, Signal};
use nix::unistd::{Pid, getpgrp, setpgid};
use parking_lot::Mutex;
use std::time::Instant;

pub struct Interrupt {
    state: Mutex<State>,
    /// If not, a terminal's Ctrl-C reaches the children by itself.
    leads_group: bool,
}

#[derive(Default)]
struct State {
    raised_at: Option<Instant>,
    /// When the running cell was received. `None` between cells, when an interrupt signals nothing.
    cell: Option<Instant>,
}

impl Interrupt {
    pub fn install() -> Result<Interrupt> {
        // Unlike ignoring the signal, a handler is not passed on to other programs.
        extern "C" fn survive(_: libc::c_int) {}
        // SAFETY: the handler does nothing.
        unsafe { signal::signal(Signal::SIGINT, SigHandler::Handler(survive)) }?;
        if getpgrp() != Pid::this() {
            setpgid(Pid::this(), Pid::this())?;
        }
        Ok(Interrupt {
            leads_group: true,
            ..Interrupt::in_terminal()
        })
    }

    pub fn in_terminal() -> Interrupt {
        Interrupt {
            state: Mutex::default(),
            leads_group: false,
        }
    }

    pub fn raise(&self) {
        self.state.lock().raised_at = Some(Instant::now());
        self.signal_children();
    }

    /// Repeated while a cell is being interrupted, for a process that was only just starting.
    pub fn signal_children(&self) {
        if self.leads_group && self.raised_at().is_some() {
            let _ = signal::killpg(Pid::this(), Signal::SIGINT);
        }
    }

    /// Says which cell runs, by when it was received. An interrupt since then is meant for it.
    pub fn set_cell(&self, received: Option<Instant>) {
        self.state.lock().cell = received;
    }

    /// When the running cell was interrupted, if it was.
    pub fn raised_at(&self) -> Option<Instant> {
        let state = self.state.lock();
        state
            .raised_at
            .filter(|&raised| state.cell.is_some_and(|received| received <= raised))
    }

    /// Whether a cell runs that has not been interrupted.
    pub fn is_cell_running(&self) -> bool {
        !self.is_raised() && self.state.lock().cell.is_some()
    }

    pub fn is_raised(&self) -> bool {
        self.raised_at().is_some()
    }
}
