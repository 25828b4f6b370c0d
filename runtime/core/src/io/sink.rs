//! Writes a collection as a set of files for each window, all or nothing.
//!
//! Workers spool into a hidden folder. When every step has succeeded, shards are drafted from that, and
//! when every sink has its drafts, they are moved into place. A hidden manifest lists the shards, and a
//! later run removes or replaces only what it lists.

use super::extension::split_url;
use super::formats::Format;
use super::output::Folder;
use crate::batch::{Batch, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, Order, ParDo, Sink, Transaction};
use crate::graph::{self, NodeId, Transform};
use crate::schema::DataType;
use crate::{Error, Interval, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A shard takes spooled chunks until it has about this much.
const SHARD_BYTES: u64 = 256 << 20;
const CHUNK_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(super) struct FileSink {
    folder: PathBuf,
    name: String,
    /// Such as `.csv.gz`.
    suffix: String,
    format: Format,
}

impl FileSink {
    /// An extension at the end of `prefix` goes to the end of each shard's name.
    #[track_caller]
    #[inline(never)]
    pub fn add(label: &str, input: NodeId, prefix: &Path, format: Format, usual_extension: &str) {
        let path: PathBuf = match split_url(prefix) {
            Some(_) => prefix.to_owned(),
            None => std::env::current_dir()
                .unwrap_or_default()
                .join(prefix)
                .components()
                .collect(),
        };
        let is_folder = prefix.as_os_str().as_encoded_bytes().ends_with(b"/")
            || split_url(prefix).is_some_and(|(_, key)| key.is_empty());
        let (folder, name) = match (path.parent(), prefix.file_name()) {
            (Some(folder), Some(name)) if !is_folder => (folder, name.to_string_lossy()),
            _ => (&*path, "part".into()),
        };
        let mut name = &*name;
        let mut take = |endings: &[&'static str]| {
            let (rest, ending) = endings
                .iter()
                .find_map(|it| Some((name.strip_suffix(it)?, *it)))?;
            name = rest;
            Some(ending)
        };
        let compression = take(&[".gz", ".zst"]).filter(|_| !matches!(format, Format::Parquet));
        let extension = take(&[".txt", ".csv", ".jsonl", ".ndjson", ".json", ".parquet"]);
        let suffix = [
            extension.unwrap_or(usual_extension),
            compression.unwrap_or_default(),
        ]
        .concat();
        let sink = FileSink {
            folder: folder.to_owned(),
            name: name.to_owned(),
            suffix,
            format,
        };
        let label = format!("{label} {}", prefix.display());
        graph::add(
            &label,
            &[input],
            elements_of::<()>(),
            Transform::Write(Arc::new(sink)),
        );
    }
}

impl Sink for FileSink {
    fn destination(&self) -> String {
        self.folder
            .join(format!("{}{}", self.name, self.suffix))
            .display()
            .to_string()
    }

    fn begin(&self, declared: DataType, is_windowed: bool) -> Result<Arc<dyn Transaction>> {
        let (folder, drafts) = Folder::open(&self.folder)?;
        // Even an empty collection has its one file, unless it is in windows, of which it then has none.
        let windows = (!is_windowed).then(|| (Interval::GLOBAL, Vec::new()));
        Ok(Arc::new(Staged {
            sink: self.clone(),
            declared,
            spool: tempfile::tempfile_in(drafts.path())
                .map_err(Error::io("write to", &self.folder))?,
            spool_len: AtomicU64::new(0),
            chunks: Mutex::new(windows.into_iter().collect()),
            shards: Mutex::default(),
            folder,
            drafts,
        }))
    }
}

/// A bundle, and a part of the spool that it wrote.
type Chunk = (Order, Range<u64>);

struct Staged {
    sink: FileSink,
    declared: DataType,
    folder: Folder,
    drafts: tempfile::TempDir,
    spool: File,
    spool_len: AtomicU64,
    /// Where in the spool each window's bundles are.
    chunks: Mutex<BTreeMap<Interval, Vec<Chunk>>>,
    /// The names of the drafts, and of the shards that the manifest lists.
    shards: Mutex<(Vec<String>, BTreeSet<String>)>,
}

impl Staged {
    fn read(&self, (_, range): &Chunk) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.spool
            .read_exact_at(&mut bytes, range.start)
            .map_err(Error::io("read from", &self.sink.folder))?;
        Ok(bytes)
    }

    fn manifest(&self) -> String {
        format!(".{}{}.manifest", self.sink.name, self.sink.suffix)
    }

    /// Only the name of one of this sink's shards counts, whatever else the manifest holds.
    fn listed(&self) -> Result<BTreeSet<String>> {
        let is_shard = |name: &&str| {
            let middle = name
                .strip_prefix(&self.sink.name)
                .and_then(|it| it.strip_suffix(&self.sink.suffix));
            let count = middle
                .filter(|it| !it.contains('/'))
                .and_then(|it| it.rsplit_once("-of-"));
            count.is_some_and(|(_, count)| count.parse::<u32>().is_ok())
        };
        let text = self.folder.read(&self.manifest())?;
        Ok(String::from_utf8_lossy(&text)
            .lines()
            .filter(is_shard)
            .map(String::from)
            .collect())
    }

    fn write_manifest<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<()> {
        let draft = self.drafts.path().join("manifest");
        let text: String = names.flat_map(|name| [name, "\n"]).collect();
        fs::write(&draft, text).map_err(Error::io("write to", &self.sink.folder))?;
        self.folder.place(&draft, &self.manifest())
    }
}

impl Transaction for Staged {
    fn prepare(&self) -> Result<()> {
        let FileSink {
            name,
            suffix,
            format,
            ..
        } = &self.sink;
        let mut windows = self.chunks.lock();
        let tabular = windows
            .values()
            .flatten()
            .filter(|_| !matches!(format, Format::Lines(_)));
        let data_type = DataType::of(tabular.map(|chunk| self.read(chunk)), &self.declared)?;
        // Uploads are not one step, so in a bucket no shard takes the name of an earlier run's.
        let run = if self.folder.is_bucket() {
            format!("-{:08x}", fastrand::u32(..))
        } else {
            String::new()
        };
        let (old, mut new) = (self.listed()?, Vec::new());
        for (window, chunks) in windows.iter_mut() {
            chunks.sort_by_key(|chunk| chunk.0);
            let (mut shards, mut size) = (vec![Range::default()], 0);
            for (index, (_, range)) in chunks.iter().enumerate() {
                if size >= SHARD_BYTES {
                    shards.push(index..index);
                    size = 0;
                }
                size += range.end - range.start;
                shards.last_mut().expect("there is one").end = index + 1;
            }
            let times = [window.start, window.end]
                .map(|it| format!("-{}", it.to_string().replace(':', "")));
            let times = if *window == Interval::GLOBAL {
                String::new()
            } else {
                times.concat()
            };
            for (index, shard) in shards.iter().enumerate() {
                let name = format!(
                    "{name}{times}{run}-{index:05}-of-{:05}{suffix}",
                    shards.len()
                );
                if !old.contains(&name) && self.folder.has(&name)? {
                    return Err(Error::Io(format!(
                        "{} was not written by this sink, so it is left as it is; move it, or write to another path",
                        self.folder.path(&name).display()
                    )));
                }
                let mut staged = chunks[shard.clone()].iter().map(|chunk| self.read(chunk));
                format.write(
                    &self.drafts.path().join(&name),
                    suffix,
                    &data_type,
                    &mut staged,
                )?;
                new.push(name);
            }
        }
        let _ = self.spool.set_len(0);
        *self.shards.lock() = (new, old);
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        let (new, old) = &*self.shards.lock();
        // Listing both sets first lets the next run clean up after a crash in between.
        self.write_manifest(old.iter().chain(new))?;
        let placed = new
            .iter()
            .try_for_each(|name| self.folder.place(&self.drafts.path().join(name), name));
        if placed.is_err() {
            let _ = new
                .iter()
                .filter(|name| !old.contains(*name))
                .try_for_each(|name| self.folder.remove(name));
        }
        placed?;
        let kept: BTreeSet<&String> = new.iter().collect();
        old.iter()
            .filter(|name| !kept.contains(name))
            .try_for_each(|name| self.folder.remove(name))?;
        self.write_manifest(new.iter())
    }
}

impl ParDo for Staged {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Spooler {
            staged: self,
            order: (0, 0),
            buffers: BTreeMap::new(),
            bytes: 0,
        }))
    }
}

struct Spooler {
    staged: Arc<Staged>,
    order: Order,
    buffers: BTreeMap<Interval, Vec<u8>>,
    bytes: usize,
}

impl Spooler {
    fn flush(&mut self) -> Result<()> {
        let staged = &self.staged;
        self.bytes = 0;
        while let Some((window, bytes)) = self.buffers.pop_first() {
            let start = staged.spool_len.fetch_add(bytes.len() as u64, Relaxed);
            staged
                .spool
                .write_all_at(&bytes, start)
                .map_err(Error::io("write to", &staged.sink.folder))?;
            staged
                .chunks
                .lock()
                .entry(window)
                .or_default()
                .push((self.order, start..start + bytes.len() as u64));
        }
        Ok(())
    }
}

impl Operator for Spooler {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.order = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        for (window, rows) in input.runs_of_windows() {
            let buffer = self.buffers.entry(window).or_default();
            let before = buffer.len();
            self.staged
                .sink
                .format
                .stage(&*input.elements, rows, buffer)?;
            self.bytes += buffer.len() - before;
        }
        if self.bytes >= CHUNK_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn finish_bundle(&mut self, _: Outlet<'_>) -> Result<()> {
        self.flush()
    }
}
