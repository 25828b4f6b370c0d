//! Text files, a line to an element.

use super::files::{Files, Pattern};
use super::shards::ShardedSink;
use crate::batch::{Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Source, Splits};
use crate::graph::{self, NodeId, Transform};
use crate::{Emitter, Error, PCollection, Pipeline, Result};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

impl Pipeline {
    /// The lines of a UTF-8 file, or of all the files that match a glob, in order and without their
    /// endings (`\n`, `\r\n` or `\r`). Large files are divided between the workers.
    ///
    /// ```
    /// # use beamcell::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("a.txt");
    /// std::fs::write(&path, "one\r\ntwo").unwrap();
    /// assert_eq!(Pipeline::new().read_text(&path).to_vec()?, ["one", "two"]);
    /// # Ok::<(), beamcell::Error>(())
    /// ```
    #[track_caller]
    pub fn read_text(self, pattern: impl AsRef<Path>) -> PCollection<String> {
        PCollection::new(self.add_text_source(pattern.as_ref()))
    }

    #[track_caller]
    #[inline(never)]
    fn add_text_source(self, pattern: &Path) -> NodeId {
        let label = format!("read_text {}", pattern.display());
        let source = Transform::Read(self, Arc::new(TextSource(Pattern::new(pattern))));
        graph::add(&label, &[], elements_of::<String>(), source)
    }
}

impl<T> PCollection<T> {
    /// Adds a sink, which [`Pipeline::run`] runs: a line for each element, in order, in files named
    /// like `prefix-00000-of-00001`. They replace the files of this sink's earlier run, and no others.
    #[track_caller]
    pub fn write_text(self, prefix: impl AsRef<Path>)
    where
        T: Display + 'static,
    {
        fn lines<T: Display + 'static>(elements: &dyn Elements, out: &mut Vec<u8>) -> Result<()> {
            for element in elements.typed::<T>() {
                writeln!(out, "{element}").map_err(|error| Error::Step(error.to_string()))?;
            }
            Ok(())
        }
        ShardedSink::add("write_text", self.node, prefix.as_ref(), lines::<T>);
    }
}

struct TextSource(Pattern);

/// Each split has the lines that start in a range of one file's bytes.
struct TextSplits(Files, Vec<(usize, Range<u64>)>);

impl Source for TextSource {
    fn open(self: Arc<Self>, workers: usize) -> Result<Arc<dyn Splits>> {
        let files = self.0.find()?;
        let total: u64 = files.files.iter().map(|file| file.1).sum();
        let size = (total / (workers as u64 * 32)).clamp(1 << 10, 1 << 20);
        let mut splits = Vec::new();
        for (index, &(_, len)) in files.files.iter().enumerate() {
            let starts = (0..len).step_by(size as usize);
            splits.extend(starts.map(|start| (index, start..len.min(start + size))));
        }
        Ok(Arc::new(TextSplits(files, splits)))
    }
}

impl Splits for TextSplits {
    fn stamp(&self) -> u128 {
        self.0.stamp
    }

    fn count(&self) -> usize {
        self.1.len()
    }

    fn read(&self, split: usize, out: Outlet<'_>) -> Result<()> {
        let (file, range) = &self.1[split];
        let (path, len) = &self.0.files[*file];
        let (offset, bytes) = whole_lines(path, range, *len).map_err(Error::io("read", path))?;
        let mut text = simdutf8::compat::from_utf8(&bytes)
            .map_err(|error| not_utf8(path, offset + error.valid_up_to() as u64))?;
        if offset == 0 {
            text = text.strip_prefix('\u{feff}').unwrap_or(text);
        }
        let mut out = Emitter::new(out, &[]);
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()) {
            if end >= start {
                out.emit(text[start..end].to_owned());
                start = end
                    + if text[end..].starts_with("\r\n") {
                        2
                    } else {
                        1
                    };
            }
        }
        if start < text.len() {
            out.emit(text[start..].to_owned());
        }
        out.finish();
        Ok(())
    }
}

/// Steps past the next line ending, and keeps the bytes in `out`. Says whether there was one.
fn read_line(reader: &mut impl BufRead, out: &mut Vec<u8>) -> std::io::Result<bool> {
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
            return Ok(found.is_some());
        }
    }
}

/// The lines that start within `range`, and where the first does. `len` is where the file ends.
fn whole_lines(path: &Path, range: &Range<u64>, len: u64) -> std::io::Result<(u64, Vec<u8>)> {
    let mut file = File::open(path)?;
    let mut start = range.start.saturating_sub(1);
    file.seek(SeekFrom::Start(start))?;
    let mut reader = BufReader::new(file.take(len - start));
    let mut bytes = Vec::with_capacity((range.end - start) as usize + 256);
    if range.start > 0 {
        // Looks no further than the range, so that one huge line is not scanned by every split.
        read_line(&mut (&mut reader).take(range.end - start), &mut bytes)?;
        start += bytes.len() as u64;
        bytes.clear();
    }
    if start < range.end {
        (&mut reader)
            .take(range.end - 1 - start)
            .read_to_end(&mut bytes)?;
        read_line(&mut reader, &mut bytes)?;
    }
    Ok((start, bytes))
}

/// Names the file's first bad line, which may come before the one that a worker found.
fn not_utf8(path: &Path, offset: u64) -> Error {
    let first_bad_line = || {
        let mut reader = BufReader::new(File::open(path).ok()?.take(offset + 4));
        let (mut line, mut number) = (Vec::new(), 1_u64);
        while read_line(&mut reader, &mut line).ok()? && str::from_utf8(&line).is_ok() {
            line.clear();
            number += 1;
        }
        Some(format!(", line {number}"))
    };
    Error::Io(format!(
        "{}{}: the text is not UTF-8; save or convert the file as UTF-8",
        path.display(),
        first_bad_line().unwrap_or_default()
    ))
}
