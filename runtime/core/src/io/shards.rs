//! Writes a collection as a set of files, all or nothing.
//!
//! Bundles write into a hidden folder beside the output. A commit joins their files into shards,
//! and moves those into place. A hidden manifest lists the shards, and a later run removes or
//! replaces only what it lists.

use crate::batch::{Batch, Elements, elements_of};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, Order, ParDo, Sink, Transaction};
use crate::graph::{self, NodeId, Transform};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

type Format = fn(&dyn Elements, &mut Vec<u8>) -> Result<()>;

/// Bundles are joined until a shard is about this large.
const SHARD_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub(super) struct ShardedSink {
    folder: PathBuf,
    name: String,
    format: Format,
}

impl ShardedSink {
    #[track_caller]
    #[inline(never)]
    pub fn add(label: &str, input: NodeId, prefix: &Path, format: Format) {
        let path = std::env::current_dir().unwrap_or_default().join(prefix);
        let is_folder = prefix.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (folder, name) = match (path.parent(), prefix.file_name()) {
            (Some(folder), Some(name)) if !is_folder => (folder, name.to_string_lossy()),
            _ => (&*path, "part".into()),
        };
        let sink = ShardedSink {
            folder: folder.components().collect(),
            name: name.into_owned(),
            format,
        };
        let label = format!("{label} {}", prefix.display());
        let transform = Transform::Write(Arc::new(sink));
        graph::add(&label, &[input], elements_of::<()>(), transform);
    }

    fn manifest(&self) -> PathBuf {
        self.folder.join(format!(".{}.manifest", self.name))
    }

    /// The suffixes of the shards that earlier runs wrote. Only a shard's name can be listed.
    fn listed(&self) -> Result<BTreeSet<String>> {
        let is_shard = |suffix: &&str| {
            let numbers = suffix.split_once("-of-");
            numbers.is_some_and(|(a, b)| a.parse::<u32>().and(b.parse::<u32>()).is_ok())
        };
        match fs::read_to_string(self.manifest()) {
            Ok(text) => Ok(text.lines().filter(is_shard).map(String::from).collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            Err(error) => Err(Error::io("read", &self.manifest())(error)),
        }
    }

    fn shard(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{}-{suffix}", self.name))
    }
}

impl Sink for ShardedSink {
    fn destination(&self) -> String {
        self.folder.join(&self.name).display().to_string()
    }

    fn begin(&self) -> Result<Arc<dyn Transaction>> {
        let cannot_write = Error::io("write to", &self.folder);
        fs::create_dir_all(&self.folder).map_err(&cannot_write)?;
        let mut staging = tempfile::Builder::new();
        let staging = staging.prefix(".beamcell-").tempdir_in(&self.folder);
        Ok(Arc::new(Staged {
            sink: self.clone(),
            staging: staging.map_err(cannot_write)?,
            parts: Mutex::default(),
        }))
    }
}

struct Staged {
    sink: ShardedSink,
    staging: tempfile::TempDir,
    /// The size of each bundle's file.
    parts: Mutex<BTreeMap<Order, u64>>,
}

impl Staged {
    fn part(&self, order: Order) -> PathBuf {
        self.staging.path().join(format!("{}-{}", order.0, order.1))
    }

    /// Joins the bundles' files, in order, into at least one shard.
    fn join(&self) -> io::Result<Vec<PathBuf>> {
        let mut parts = self.parts.lock().clone().into_iter().peekable();
        let mut shards = Vec::new();
        while shards.is_empty() || parts.peek().is_some() {
            let path = self.staging.path().join(shards.len().to_string());
            let (mut shard, mut size) = (File::create(&path)?, 0);
            while let Some((order, bytes)) = parts.next_if(|_| size < SHARD_BYTES) {
                io::copy(&mut File::open(self.part(order))?, &mut shard)?;
                fs::remove_file(self.part(order))?;
                size += bytes;
            }
            shard.sync_data()?;
            shards.push(path);
        }
        Ok(shards)
    }

    fn write_manifest<'a>(&self, suffixes: impl Iterator<Item = &'a String>) -> io::Result<()> {
        let path = self.staging.path().join("manifest");
        fs::write(&path, suffixes.flat_map(|s| [s, "\n"]).collect::<String>())?;
        fs::rename(path, self.sink.manifest())
    }
}

impl Transaction for Staged {
    fn commit(&self) -> Result<()> {
        let cannot_write = Error::io("write to", &self.sink.folder);
        let shards = self.join().map_err(&cannot_write)?;
        let count = shards.len();
        let new: Vec<String> = (0..count)
            .map(|i| format!("{i:05}-of-{count:05}"))
            .collect();
        let old = self.sink.listed()?;
        for suffix in new.iter().filter(|suffix| !old.contains(*suffix)) {
            let path = self.sink.shard(suffix);
            if path.symlink_metadata().is_ok() {
                return Err(Error::Io(format!(
                    "{} was not written by this sink, so it is left as it is; \
                     move it, or write to another path",
                    path.display()
                )));
            }
        }
        let replace = || {
            // Listing both sets first lets the next run clean up after a crash in between.
            self.write_manifest(old.iter().chain(&new))?;
            for (shard, suffix) in shards.iter().zip(&new) {
                fs::rename(shard, self.sink.shard(suffix))?;
            }
            for suffix in old.iter().filter(|suffix| !new.contains(suffix)) {
                match fs::remove_file(self.sink.shard(suffix)) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            self.write_manifest(new.iter())
        };
        replace().map_err(cannot_write)
    }
}

impl ParDo for Staged {
    fn start(self: Arc<Self>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(PartWriter {
            staged: self,
            order: (0, 0),
            buffer: Vec::new(),
        }))
    }
}

struct PartWriter {
    staged: Arc<Staged>,
    order: Order,
    buffer: Vec<u8>,
}

impl PartWriter {
    fn flush(&mut self, at_least: usize) -> Result<()> {
        if self.buffer.len() >= at_least {
            let mut options = File::options();
            let file = options
                .append(true)
                .create(true)
                .open(self.staged.part(self.order));
            let written = file.and_then(|mut file| file.write_all(&self.buffer));
            written.map_err(Error::io("write to", &self.staged.sink.folder))?;
            *self.staged.parts.lock().entry(self.order).or_default() += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }
}

impl Operator for PartWriter {
    fn start_bundle(&mut self, order: Order) -> Result<()> {
        self.order = order;
        Ok(())
    }

    fn process(&mut self, input: &mut Batch, _: Outlet<'_>) -> Result<()> {
        (self.staged.sink.format)(&*input.elements, &mut self.buffer)?;
        self.flush(1 << 20)
    }

    fn finish_bundle(&mut self, _: Outlet<'_>) -> Result<()> {
        self.flush(1)
    }
}
