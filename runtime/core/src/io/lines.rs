//! Divides text files into pieces of whole lines, or of whole records where quotes can span lines.
//!
//! A plain file is divided between workers by bytes. A compressed one goes to one worker.

use super::files::{Files, InputFile};
use crate::engine::stage::map_in_parallel;
use crate::{Error, Result};
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// A quoted field longer than this is taken for a quote that was never closed.
const MAX_RECORD: usize = 64 << 20;

pub(super) struct Lines {
    pub files: Files,
    pub splits: Vec<Split>,
    workers: usize,
}

pub(super) struct Split {
    pub file: usize,
    /// It has the lines that start within this.
    bytes: Range<u64>,
    /// Known once the split before it has been scanned.
    start: OnceLock<Place>,
}

#[derive(Clone, Copy)]
struct Place {
    line: u64,
    in_quotes: bool,
}

const TOP: Place = Place {
    line: 1,
    in_quotes: false,
};

pub(super) struct Piece<'a> {
    pub text: &'a str,
    /// The number of its first line. Finding that may mean reading all before it.
    pub first_line: &'a dyn Fn() -> Result<u64>,
}

/// `\n`, `\r\n` and `\r` each end a line.
pub(super) fn count_lines(text: &[u8]) -> u64 {
    let lone = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone.count()) as u64
}

/// The lines, without their endings.
pub(crate) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
        let (line, rest) = text.split_at(end.unwrap_or(text.len()));
        let is_more = !text.is_empty();
        text = rest
            .strip_prefix("\r\n")
            .or(rest.get(1..))
            .unwrap_or_default();
        is_more.then_some(line)
    })
}

impl Place {
    /// The place after `text`, which starts a line. A quote counts only at the start of a field.
    fn after(mut self, text: &[u8], delimiter: Option<u8>) -> Place {
        self.line += count_lines(text);
        if let Some(delimiter) = delimiter {
            let mut closed_before = usize::MAX;
            for at in memchr::memchr_iter(b'"', text) {
                let starts_field = || at == 0 || [delimiter, b'\n', b'\r'].contains(&text[at - 1]);
                if self.in_quotes {
                    closed_before = at + 1;
                }
                self.in_quotes = !self.in_quotes && (closed_before == at || starts_field());
            }
        }
        self
    }
}

/// Steps past the next line ending, and keeps the bytes in `out`. Says whether there were any.
fn read_line(reader: &mut impl BufRead, out: &mut Vec<u8>) -> io::Result<bool> {
    let before = out.len();
    loop {
        let buffer = reader.fill_buf()?;
        let found = memchr::memchr2(b'\n', b'\r', buffer);
        let len = found.map_or(buffer.len(), |at| at + 1);
        out.extend_from_slice(&buffer[..len]);
        reader.consume(len);
        if found.is_some() && out.ends_with(b"\r") && reader.fill_buf()?.starts_with(b"\n") {
            out.push(b'\n');
            reader.consume(1);
        }
        if found.is_some() || len == 0 {
            return Ok(out.len() > before);
        }
    }
}

/// Reads at least `len` bytes if there are as many, up to the end of a line.
pub(super) fn read_lines(reader: &mut impl BufRead, len: u64, is_top: bool) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len as usize + 256);
    if len > 0 {
        reader.take(len - 1).read_to_end(&mut bytes)?;
        read_line(reader, &mut bytes)?;
    }
    if is_top && bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    Ok(bytes)
}

/// Reads lines until none of `out`'s quotes is open, and gives the place there.
fn finish_record(
    reader: &mut impl BufRead,
    out: &mut Vec<u8>,
    mut place: Place,
    delimiter: Option<u8>,
) -> io::Result<Place> {
    let (first, line) = (out.len(), place.line);
    while place.in_quotes {
        let start = out.len();
        if out.len() - first > MAX_RECORD {
            return Err(io::Error::other(format!(
                "a quote that opens before line {line} is not closed"
            )));
        }
        if !read_line(reader, out)? {
            break;
        }
        place = place.after(&out[start..], delimiter);
    }
    Ok(place)
}

impl Lines {
    pub fn new(files: Files, workers: usize) -> Lines {
        let total: u64 = files.files.iter().map(|file| file.size).sum();
        let mut splits = Vec::new();
        for (index, file) in files.files.iter().enumerate() {
            let least = if file.bucket.is_some() {
                1 << 20
            } else {
                1 << 10
            };
            let size = match file.is_compressed() {
                true => file.size.max(1),
                false => (total / (workers as u64 * 32)).clamp(least, file.block_size()),
            };
            splits.extend((0..file.size).step_by(size as usize).map(|start| Split {
                file: index,
                bytes: start..file.size.min(start + size),
                start: if start == 0 {
                    TOP.into()
                } else {
                    OnceLock::new()
                },
            }));
        }
        Lines {
            files,
            splits,
            workers,
        }
    }

    pub fn file(&self, split: usize) -> &InputFile {
        &self.files.files[self.splits[split].file]
    }

    /// The split's lines, and a reader of what follows them.
    fn lines_of(&self, split: usize) -> io::Result<(Vec<u8>, impl BufRead)> {
        let bytes = &self.splits[split].bytes;
        let mut start = bytes.start.saturating_sub(1);
        let mut reader = self.file(split).bytes_from(start, bytes.end - start);
        if bytes.start > 0 {
            // Looks no further than the split, so that one huge line is not scanned by every split.
            let mut earlier = Vec::new();
            read_line(&mut (&mut reader).take(bytes.end - start), &mut earlier)?;
            start += earlier.len() as u64;
        }
        Ok((
            read_lines(&mut reader, bytes.end - start, start == 0)?,
            reader,
        ))
    }

    fn note_end(&self, split: usize, end: Place) {
        // The first split of the next file already has its start.
        self.splits.get(split + 1).map(|next| next.start.set(end));
    }

    /// Scans the splits before this one that no worker has scanned yet. Mostly there are none.
    fn start_of(&self, split: usize, delimiter: Option<u8>) -> io::Result<Place> {
        let known = (0..=split)
            .rev()
            .find_map(|it| Some((it, *self.splits[it].start.get()?)));
        let (first, mut place) = known.expect("a file's first split starts at its top");
        for earlier in first..split {
            place = place.after(&self.lines_of(earlier)?.0, delimiter);
            self.note_end(earlier, place);
        }
        Ok(place)
    }

    /// With a `delimiter`, pieces end only outside quotes. It has to be the same for all of a file.
    pub fn read(
        &self,
        split: usize,
        delimiter: Option<u8>,
        mut each: impl FnMut(Piece<'_>) -> Result<()>,
    ) -> Result<()> {
        let file = self.file(split);
        let failed = Error::io("read", &file.path);
        let mut hand_on =
            |bytes: &[u8], first_line: &dyn Fn() -> Result<u64>| match simdutf8::basic::from_utf8(
                bytes,
            ) {
                Ok(text) if !(self.splits[split].bytes.start == 0 && is_utf16(bytes)) => {
                    each(Piece { text, first_line })
                }
                _ => Err(not_utf8(file)),
            };
        if file.is_compressed() {
            let (mut reader, mut place) = (file.contents().map_err(&failed)?, TOP);
            loop {
                let mut bytes =
                    read_lines(&mut reader, 1 << 20, place.line == 1).map_err(&failed)?;
                if bytes.is_empty() {
                    return Ok(());
                }
                let (first, end) = (place.line, place.after(&bytes, delimiter));
                place = finish_record(&mut reader, &mut bytes, end, delimiter).map_err(&failed)?;
                hand_on(&bytes, &|| Ok(first))?;
            }
        }
        let (mut bytes, mut reader) = self.lines_of(split).map_err(&failed)?;
        if delimiter.is_none() {
            return hand_on(&bytes, &|| {
                Ok(self.start_of(split, None).map_err(&failed)?.line)
            });
        }
        let start = self.start_of(split, delimiter).map_err(&failed)?;
        let end = start.after(&bytes, delimiter);
        self.note_end(split, end);
        // The end of a record that began earlier belongs to that split.
        let mut rest = Vec::new();
        let own = finish_record(&mut &bytes[..], &mut rest, start, delimiter).map_err(&failed)?;
        if rest.len() < bytes.len() {
            finish_record(&mut reader, &mut bytes, end, delimiter).map_err(&failed)?;
            hand_on(&bytes[rest.len()..], &|| Ok(own.line))?;
        }
        Ok(())
    }

    /// Calls `look` on every split, on all workers, and gives the results in order.
    pub fn survey<T: Send>(&self, look: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        map_in_parallel(self.workers, self.splits.len(), look)
    }

    /// About how much text the files have.
    pub fn bytes(&self) -> u64 {
        const USUAL_COMPRESSION: u64 = 8;
        let bytes = |file: &Arc<InputFile>| match file.is_compressed() {
            true => file.size * USUAL_COMPRESSION,
            false => file.size,
        };
        self.files.files.iter().map(bytes).sum()
    }
}

/// Without a byte-order mark, UTF-16 can pass for UTF-8 with a zero in every other byte.
fn is_utf16(top: &[u8]) -> bool {
    matches!(
        top,
        [1..=127, 0, 1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, 0, 1..=127, ..]
    )
}

/// Names the file's first bad line, which may come before the one that a worker found.
pub(super) fn not_utf8(file: &InputFile) -> Error {
    let first_bad_line = || {
        let (mut reader, mut line) = (file.contents().ok()?, Vec::new());
        for number in 1_u64.. {
            line.clear();
            read_line(&mut reader, &mut line)
                .ok()
                .filter(|&more| more)?;
            if str::from_utf8(&line).is_err() {
                return Some(format!(", line {number}"));
            }
        }
        None
    };
    let (path, line) = (file.path.display(), first_bad_line().unwrap_or_default());
    Error::Io(format!(
        "{path}{line}: the text is not UTF-8; save or convert the file as UTF-8"
    ))
}
