//! Follows a text file as it grows, and through rotation.

use crate::batch::elements_of;
use crate::io::lines;
use crate::streams::recording::log::SourceInfo;
use crate::streams::source::Live;
use crate::{DoResult, Feed, PCollection, Pipeline, Timestamp};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(20);
/// A writer may go on with a file that was renamed, until it is told. It is read for this long after
/// its last line.
const LINGER: Duration = Duration::from_secs(5);
const MAX_LINE: usize = 64 << 20;
/// How much of what was read last is read again, to see that the file is still the same.
const OVERLAP: usize = 256;

struct Tail {
    file: File,
    offset: u64,
    /// The bytes just before `offset`.
    last: Vec<u8>,
    /// What has been read of the next line.
    partial: Vec<u8>,
    lines: u64,
    grew: Instant,
}

impl Tail {
    fn new(file: File) -> Tail {
        Tail {
            file,
            offset: 0,
            last: Vec::new(),
            partial: Vec::new(),
            lines: 0,
            grew: Instant::now(),
        }
    }

    /// Emits each whole line that is new.
    fn drain(&mut self, buffer: &mut [u8], out: &mut Feed<String>) -> DoResult {
        loop {
            let len = self
                .file
                .read_at(buffer, self.offset - self.last.len() as u64)?;
            let Some(new) = buffer[..len].strip_prefix(&self.last[..]) else {
                // It was emptied, and perhaps written again since.
                self.emit(self.partial.len(), out)?;
                *self = Tail::new(self.file.try_clone()?);
                continue;
            };
            if new.is_empty() {
                return Ok(());
            }
            let searched = self.partial.len().saturating_sub(1);
            self.partial.extend(new);
            (self.offset, self.grew) = (self.offset + new.len() as u64, Instant::now());
            self.last = buffer[len.saturating_sub(OVERLAP)..len].to_vec();
            // A `\r` at the very end may be half of a line ending.
            let text = self.partial.strip_suffix(b"\r").unwrap_or(&self.partial);
            match memchr::memrchr2(b'\n', b'\r', &text[searched..]) {
                Some(at) => self.emit(searched + at + 1, out)?,
                None if text.len() > MAX_LINE => {
                    return Err(format!("line {} is over 64 MiB", self.lines + 1).into());
                }
                None => {}
            }
        }
    }

    /// Emits the lines in the first `len` bytes that wait.
    fn emit(&mut self, len: usize, out: &mut Feed<String>) -> DoResult {
        let (now, is_top) = (Timestamp::now(), self.lines == 0);
        let chunk = self.partial[..len].utf8_chunks().next();
        let (text, invalid) = chunk.map_or(("", &[][..]), |it| (it.valid(), it.invalid()));
        let whole = match invalid {
            [] => text,
            _ => &text[..text.rfind(['\n', '\r']).map_or(0, |at| at + 1)],
        };
        for line in lines(
            whole
                .strip_prefix('\u{feff}')
                .filter(|_| is_top)
                .unwrap_or(whole),
        ) {
            out.emit_as(0, now, &line)?;
            self.lines += 1;
        }
        if !invalid.is_empty() {
            let line = self.lines + 1;
            return Err(format!("line {line} is not UTF-8; save the file as UTF-8").into());
        }
        self.partial.drain(..len);
        Ok(())
    }
}

fn follow(path: &Path, out: &mut Feed<String>) -> DoResult {
    let (mut tail, mut rotated) = (Tail::new(File::open(path)?), Vec::<Tail>::new());
    let mut buffer = vec![0; 256 << 10];
    loop {
        let now = Timestamp::now();
        for old in rotated.iter_mut().chain([&mut tail]) {
            old.drain(&mut buffer, out)?;
        }
        for mut old in rotated.extract_if(.., |old| old.grew.elapsed() > LINGER) {
            old.emit(old.partial.len(), out)?;
        }
        let own = tail.file.metadata()?;
        match File::open(path).and_then(|file| Ok((file.metadata()?, file))) {
            Ok((named, file)) if (named.dev(), named.ino()) != (own.dev(), own.ino()) => {
                tail.grew = Instant::now();
                rotated.push(std::mem::replace(&mut tail, Tail::new(file)));
                continue;
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => out.partition_caught_up(0, now)?,
        }
        out.sleep(POLL)?;
    }
}

impl Pipeline {
    /// A stream of a file's lines: from the first on, and then as they are added. A line counts once it
    /// has its ending, and its timestamp is when it was read. When the file is renamed or emptied, the
    /// new one of that name is followed.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # ib::options().cache_root(folder.path());
    /// # let path = folder.path().join("app.log");
    /// std::fs::write(&path, "started\n")?;
    /// let log = Pipeline::new().tail_text(&path);
    /// assert_eq!(log.to_vec_with(|it| it.n(1))?, ["started"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn tail_text(self, path: impl AsRef<Path>) -> PCollection<String> {
        let path = std::path::absolute(&path).unwrap_or(path.as_ref().to_owned());
        let info = SourceInfo {
            name: format!("tail_text {}", path.display()),
            lag: Some(0),
            ..SourceInfo::default()
        };
        let settings = format!("tail_text {}", path.display());
        let live = Live::new(info, &settings, move |out| follow(&path, out));
        PCollection::new(live.add(self, elements_of::<String>()))
    }
}
