//! Passes on what a process prints, as text, without waiting for a whole line.

use crate::jupyter::Stream;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub(super) struct Printed {
    source: File,
    stream: Stream,
    /// The start of a character whose other bytes are still to come.
    partial: Vec<u8>,
    pub is_closed: bool,
}

/// So that a process that never stops printing cannot hold up its reader.
const MAX_READ: u64 = 1 << 20;

impl Printed {
    pub fn new(source: OwnedFd, stream: Stream) -> std::io::Result<Printed> {
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Printed {
            source: source.into(),
            stream,
            partial: Vec::new(),
            is_closed: false,
        })
    }

    /// Gives `print` all that has arrived. Says how many bytes that was.
    pub fn drain(&mut self, print: impl FnOnce(Stream, &str)) -> usize {
        let mut bytes = std::mem::take(&mut self.partial);
        let before = bytes.len();
        self.is_closed = match (&self.source).take(MAX_READ).read_to_end(&mut bytes) {
            Ok(count) => (count as u64) < MAX_READ,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
        let count = bytes.len() - before;
        let tail = bytes
            .utf8_chunks()
            .last()
            .map_or(&[][..], |chunk| chunk.invalid());
        if !self.is_closed && str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) {
            self.partial = bytes.split_off(bytes.len() - tail.len());
        }
        print(self.stream, &String::from_utf8_lossy(&bytes));
        count
    }
}

impl AsFd for Printed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}
