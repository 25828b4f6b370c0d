//! The kernel's end of the channel to the host.

use super::Shared;
use super::printed::Printed;
use crate::compile::SourceMaps;
use crate::jupyter::Stream;
use crate::setup::{Libraries, Part};
use beamcell_wire::{self as wire, Event, Reply, Request};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// How long an interrupted cell has to reach a point where it can stop.
const GRACE: Duration = Duration::from_millis(700);
/// Printed text is gathered for this long, so that a loop of prints is not a flood of messages.
const GATHER: Duration = Duration::from_millis(10);
/// With this much at once the socket may be full, and waiting would slow the cell.
const BUSY_BYTES: usize = 1024;

pub(super) struct Host {
    shared: Arc<Shared>,
    channel: Arc<Mutex<UnixStream>>,
    replies: Receiver<Reply>,
}

pub(super) enum Gone {
    Died,
    /// It was interrupted, and did not stop.
    Stuck,
}

impl Host {
    /// Takes the connections of a host that has just been started.
    pub fn accept(
        listener: &UnixListener,
        shared: Arc<Shared>,
        libraries: Libraries,
        maps: Arc<SourceMaps>,
    ) -> io::Result<Host> {
        let accept = || {
            let mut waiting = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
            while poll(&mut waiting, 30_000_u16) == Err(nix::errno::Errno::EINTR) {}
            match waiting[0].any() {
                Some(true) => Ok(listener.accept()?.0),
                _ => Err(io::Error::other(
                    "the process that runs cells did not start",
                )),
            }
        };
        let events = accept()?;
        let printed = [
            Printed::new(accept()?.into(), Stream::Stdout)?,
            Printed::new(accept()?.into(), Stream::Stderr)?,
        ];
        shared.inspection.connect(accept()?, maps.clone())?;
        let channel = Arc::new(Mutex::new(events.try_clone()?));
        let (reply, replies) = mpsc::channel();
        let pump = Pump {
            id: uuid::Uuid::new_v4(),
            shared: shared.clone(),
            channel: channel.clone(),
            libraries,
            events,
            printed,
            maps,
            reply,
        };
        std::thread::spawn(|| pump.run());
        Ok(Host {
            shared,
            channel,
            replies,
        })
    }

    /// Sends a request that has no reply. If the host has gone, the next one that has finds out.
    pub fn tell(&self, request: &Request) {
        let _ = wire::send(&mut *self.channel.lock(), request);
    }

    /// Sends a request, and waits for its reply. Passes on an interrupt that comes meanwhile.
    pub fn ask(&self, request: &Request) -> Result<Reply, Gone> {
        let send = |request| wire::send(&mut *self.channel.lock(), request).map_err(|_| Gone::Died);
        send(request)?;
        let mut interrupted = None;
        loop {
            match self.replies.recv_timeout(Duration::from_millis(10)) {
                Ok(reply) => return Ok(reply),
                Err(RecvTimeoutError::Disconnected) => return Err(Gone::Died),
                Err(RecvTimeoutError::Timeout) => {}
            }
            match interrupted {
                None if self.shared.interrupt.is_raised()
                    && matches!(request, Request::Run(_) | Request::Worker(_)) =>
                {
                    interrupted = Some(Instant::now());
                    send(&Request::Interrupt)?;
                }
                Some(since) if since.elapsed() > GRACE => return Err(Gone::Stuck),
                _ => {}
            }
        }
    }
}

/// Reads all that the host sends, whether or not a cell is running.
struct Pump {
    /// Keeps one host's live outputs apart from another's.
    id: uuid::Uuid,
    shared: Arc<Shared>,
    channel: Arc<Mutex<UnixStream>>,
    libraries: Libraries,
    events: UnixStream,
    printed: [Printed; 2],
    maps: Arc<SourceMaps>,
    reply: Sender<Reply>,
}

impl Pump {
    fn run(mut self) {
        let mut gathering = false;
        loop {
            let printing = self.printed.iter().filter(|it| !it.is_closed && !gathering);
            let sources = std::iter::once(self.events.as_fd()).chain(printing.map(AsFd::as_fd));
            let mut sources: Vec<_> = sources
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                .collect();
            let timeout = gathering.then_some(GATHER.as_millis() as u16);
            let _ = poll(&mut sources, PollTimeout::from(timeout));
            let has_event = sources[0].any() == Some(true);
            // What was printed before an event is shown before it.
            let (outputs, maps) = (&self.shared.outputs, &self.maps);
            let print = |stream, text: &str| outputs.print(stream, &maps.translate_output(text));
            let printed: usize = self.printed.iter_mut().map(|it| it.drain(print)).sum();
            gathering = (1..BUSY_BYTES).contains(&printed);
            if has_event {
                match wire::receive(&mut self.events) {
                    Ok(event) => self.handle(event),
                    Err(_) => return,
                }
            }
        }
    }

    fn handle(&mut self, event: Event) {
        let (outputs, interrupt) = (&self.shared.outputs, &self.shared.interrupt);
        let resume = |line| {
            drop(wire::send(
                &mut *self.channel.lock(),
                &Request::Resume(line),
            ))
        };
        match event {
            Event::Display(mut output, placement) => {
                output.text = self.maps.translate_output(&output.text);
                output.html = output.html.map(|it| self.maps.translate_output(&it));
                outputs.display(output, placement);
                resume(None);
            }
            Event::Live(id, mut output) => {
                output.text = self.maps.translate(&output.text);
                outputs.display_live(&format!("{}-{id}", self.id), output);
            }
            Event::Input { prompt, password } => {
                let line = outputs.input(&prompt, password, || !interrupt.is_cell_running());
                resume(line);
            }
            Event::Library(name) => {
                let part = Part::with_library(&name);
                let built = super::backend::wait_for(&self.shared, &self.libraries, part);
                let built =
                    built.inspect_err(|error| outputs.print(Stream::Stderr, &format!("{error}\n")));
                resume(
                    built
                        .ok()
                        .map(|()| self.libraries.loadable(&name).display().to_string()),
                );
            }
            Event::Warning(text) => {
                outputs.print(Stream::Stderr, &(self.maps.translate(&text) + "\n"))
            }
            Event::Reply(reply) => drop(self.reply.send(reply)),
        }
    }
}
