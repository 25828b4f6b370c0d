//! The host's end of the channel, which is also how `beamcell` shows things.

use crate::{cell, failure};
use beamcell::display::{Frontend, Output, WorkerParts};
use beamcell::edits::Origin;
use beamcell::{Error, Result};
use beamcell_wire::{self as wire, Event, Placement, Reply, WorkerFiles, WorkerWish};
use parking_lot::Mutex;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::mpsc::Receiver;

pub(crate) struct Channel {
    stream: Mutex<UnixStream>,
    resumes: Mutex<Receiver<Option<String>>>,
    workers: Mutex<Receiver<Result<WorkerFiles, String>>>,
}

static CHANNEL: OnceLock<Channel> = OnceLock::new();

pub(crate) fn open(
    stream: UnixStream,
    resumes: Receiver<Option<String>>,
    workers: Receiver<Result<WorkerFiles, String>>,
) {
    beamcell::display::set_frontend(CHANNEL.get_or_init(|| Channel {
        stream: Mutex::new(stream),
        resumes: Mutex::new(resumes),
        workers: Mutex::new(workers),
    }));
}

pub(crate) fn channel() -> &'static Channel {
    CHANNEL.get().expect("the host opens the channel first")
}

/// Hands the kernel what `print!` has buffered.
pub(crate) fn flush() {
    let _ = std::io::stdout().flush();
}

fn to_wire(
    Output {
        text,
        html,
        svg,
        view,
    }: Output,
) -> wire::Output {
    wire::Output {
        text,
        html,
        svg,
        view,
    }
}

impl Channel {
    pub fn send(&self, event: &Event) {
        // If the kernel has gone, the thread that reads the channel ends the process.
        let _ = wire::send(&mut *self.stream.lock(), event);
    }

    fn ask(&self, event: &Event) -> Option<String> {
        flush();
        let resumes = self.resumes.lock();
        self.send(event);
        resumes.recv().ok().flatten()
    }

    /// An output without text, such as the metrics of a run that has none, is not shown.
    pub fn place(&self, output: Output, placement: Placement) {
        if !output.text.is_empty() {
            self.ask(&Event::Display(to_wire(output), placement));
        }
    }
}

impl Frontend for Channel {
    fn display(&self, output: Output) {
        self.place(output, Placement::Display);
    }

    fn display_result(&self, output: Output) {
        self.place(output, Placement::Result);
    }

    fn display_live(&self, id: u64, output: Output) {
        flush();
        self.send(&Event::Live(id, to_wire(output)));
    }

    fn fail(&self, error: Error) -> ! {
        failure::fail(error)
    }

    fn warn(&self, text: &str) {
        flush();
        self.send(&Event::Warning(text.to_owned()));
    }

    fn load_library(&self, name: &str) -> Result<(), String> {
        let path = self
            .ask(&Event::Library(name.into()))
            .ok_or("is not built")?;
        crate::host::register(path.as_ref(), name)
    }

    fn worker_parts(
        &self,
        statements: &[Origin],
        libraries: &[&str],
    ) -> Result<Option<WorkerParts>> {
        if !failure::is_cell_thread() {
            return Err(Error::Invalid(
                "a job is launched by a cell itself, not by another thread".into(),
            ));
        }
        flush();
        let ids = |all: &[Origin]| all.iter().map(|it| (it.run, it.statement)).collect();
        self.send(&Event::Reply(Reply::NeedsWorker(WorkerWish {
            statements: ids(statements),
            libraries: libraries.iter().map(|&it| it.into()).collect(),
            looping: ids(&beamcell::edits::looping()),
            snapshots: cell::snapshots(),
        })));
        let answer = self.workers.lock().recv().map_err(|_| Error::Interrupted)?;
        let (executable, files) = answer.map_err(Error::Invalid)?;
        Ok(Some(WorkerParts { executable, files }))
    }

    fn can_update(&self) -> bool {
        true
    }

    fn input(&self, prompt: &str, password: bool) -> Result<String> {
        let prompt = prompt.to_owned();
        let line = self.ask(&Event::Input { prompt, password });
        line.ok_or_else(|| Error::Io("end of input: nobody can answer the prompt".into()))
    }
}
