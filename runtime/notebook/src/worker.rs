//! The host as a runner's worker: it runs the cells that are attached to its binary, with no kernel.

use crate::cell::Cell;
use crate::failure;
use crate::host::{load, register};
use crate::variables::Variables;
use beamcell::display::{Frontend, Output};
use beamcell::worker::attached_path;
use beamcell::{Error, Result};
use beamcell_wire::{self as wire, Replay};
use std::fs::File;
use std::io;

struct Log;

impl Frontend for Log {
    fn display(&self, _: Output) {}

    fn display_live(&self, _: u64, _: Output) {}

    fn fail(&self, error: Error) -> ! {
        failure::fail(error)
    }

    fn input(&self, _: &str, _: bool) -> Result<String> {
        Err(Error::Io("nobody can answer a worker's prompt".into()))
    }
}

/// Returns only if the binary lacks something.
pub(crate) fn serve(replay: File) -> io::Result<()> {
    // SAFETY: no other thread has started. Programs that steps run are not to get these libraries.
    unsafe { std::env::remove_var("LD_PRELOAD") };
    beamcell::display::set_frontend(&Log);
    let (libraries, replays): (Vec<String>, Vec<Replay>) = wire::receive(&mut &replay)?;
    let path = |name: &str| attached_path(name).ok_or(io::ErrorKind::NotFound);
    for name in &libraries {
        register(&path(&format!("{}{name}", wire::LIBRARY))?, name).map_err(io::Error::other)?;
    }
    // The replay can open no file, so all is loaded before.
    let mut entries = Vec::new();
    for replay in &replays {
        let library = replay.library.as_deref().map(path).transpose()?;
        // SAFETY: as for any cell, the kernel generated it, and this process's compiler built it.
        entries.push(library.map(|path| unsafe { load::<fn(&Cell<'_>)>(&path, wire::ENTRY) }));
    }
    let (mut cells, mut variables) = (replays.into_iter().zip(entries), Variables::default());
    failure::mark_cell_thread();
    beamcell::worker::serve(&mut || {
        cells.try_for_each(|(replay, entry)| {
            let cell = Cell::new(replay.run, &mut variables).described(replay.statements);
            cell.execute(|| entry.unwrap_or(Err("it was not compiled".into())));
            cell.finish()
                .failure
                .map_or(Ok(()), |it| Err(format!("{}: {}", it.name, it.message)))
        })
    })
}
