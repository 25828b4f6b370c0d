//! Writes a collection as a set of files for each window, all or nothing.
//!
//! Workers spool into a hidden folder. When every step has succeeded, shards are drafted from that, and
//! when every sink has its drafts, they are moved into place. A hidden manifest lists the shards, and a
//! later run removes or replaces only what it lists. A live stream's windows are written as they close,
//! and are in no manifest.

use super::extension::split_url;
use super::formats::Format;
use super::output::Folder;
use super::shard::Shard;
use super::spool::{Spool, Windows};
use crate::batch::elements_of;
use crate::engine::holding::{Holding, Since};
use crate::engine::operator::{Operator, ParDo, Sink, SinkInput, Transaction};
use crate::graph::{self, NodeId, Transform};
use crate::{Error, Interval, Result, Timestamp};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A shard takes spooled chunks until it has about this much.
const SHARD_BYTES: u64 = 256 << 20;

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
    fn destination(&self) -> Option<String> {
        let name = format!("{}{}", self.name, self.suffix);
        Some(self.folder.join(name).display().to_string())
    }

    fn begin(&self, input: SinkInput) -> Result<Arc<dyn Transaction>> {
        if input.is_live && input.window.is_global() {
            return Err(Error::Invalid(
                "a stream is written to files as its windows close; put \
                 `window_into(Window::fixed(\"1m\"))` before the sink"
                    .into(),
            ));
        }
        let (folder, drafts) = Folder::open(&self.folder)?;
        if input.is_live {
            folder.sync_parents();
        }
        let (declared, dir) = (input.declared.clone(), drafts.path().into());
        let spool = Spool::new(self.format, declared, dir, self.folder.clone());
        // Even an empty collection has its one file, unless it is in windows, of which it then has none.
        let only = input
            .window
            .is_global()
            .then(|| (Interval::GLOBAL, Vec::new()));
        spool.windows.lock().extend(only);
        Ok(Arc::new(Staged {
            sink: self.clone(),
            shards: Mutex::default(),
            since: Mutex::default(),
            _claim: super::drafts::claim(drafts.path()),
            input,
            spool,
            folder,
            drafts,
        }))
    }
}

struct Staged {
    sink: FileSink,
    input: SinkInput,
    folder: Folder,
    drafts: tempfile::TempDir,
    _claim: Option<fs::File>,
    /// For the spool's windows.
    since: Mutex<BTreeMap<Interval, Since>>,
    spool: Arc<Spool>,
    /// The names of the drafts, and of the shards that the manifest lists.
    shards: Mutex<(Vec<String>, BTreeSet<String>)>,
}

impl Staged {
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

    /// Writes the windows' shards among the drafts, and gives their names. Only `old` may be replaced.
    fn draft(&self, mut windows: Windows, old: &BTreeSet<String>) -> Result<Vec<String>> {
        let FileSink { name, suffix, .. } = &self.sink;
        let data_type = self.spool.data_type(windows.values().flatten())?;
        // Uploads are not one step, so in a bucket no shard takes the name of an earlier run's. Nor does
        // one of a live stream, whose earlier data does not come again. Its tags sort by time, since
        // only a window's first files are sure to have all of it.
        let run = if self.input.is_live {
            let millis = Timestamp::now().as_millis();
            format!("-{millis:011x}{:08x}", fastrand::u32(..))
        } else if self.folder.is_bucket() {
            format!("-{:08x}", fastrand::u32(..))
        } else {
            String::new()
        };
        let mut new = Vec::new();
        for (window, chunks) in windows.iter_mut() {
            chunks.sort_by_key(|chunk| chunk.order);
            let (mut shards, mut size) = (vec![Range::default()], 0);
            for (index, chunk) in chunks.iter().enumerate() {
                if size >= SHARD_BYTES {
                    shards.push(index..index);
                    size = 0;
                }
                size += chunk.len;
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
                let shard = Shard {
                    spool: &self.spool,
                    chunks: &chunks[shard.clone()],
                    data_type: &data_type,
                };
                shard.write(&self.drafts.path().join(&name), suffix)?;
                new.push(name);
            }
        }
        Ok(new)
    }
}

impl Transaction for Staged {
    fn advance(&self, watermark: Timestamp) -> Result<()> {
        let mut windows = self.spool.windows.lock();
        let closed = windows.extract_if(.., |&it, _| self.input.window.expiry(it) <= watermark);
        let closed: Windows = closed.collect();
        if closed.is_empty() {
            return Ok(());
        }
        (self.since.lock()).retain(|window, _| windows.contains_key(window));
        let names = self.draft(closed, &BTreeSet::new())?;
        self.folder.place_durably(self.drafts.path(), &names)
    }

    fn holding(&self, now: Since) -> Holding {
        let (windows, mut since) = (self.spool.windows.lock(), self.since.lock());
        for &window in windows.keys() {
            since.entry(window).or_default();
        }
        Holding::of(since.values_mut(), now, true)
    }

    fn cut(&self, watermark: Timestamp) {
        let is_whole = |window: &Interval| *window == Interval::GLOBAL || window.end <= watermark;
        self.spool
            .windows
            .lock()
            .retain(|window, _| is_whole(window));
    }

    fn prepare(&self) -> Result<()> {
        if !self.input.is_live {
            let (windows, old) = (
                std::mem::take(&mut *self.spool.windows.lock()),
                self.listed()?,
            );
            *self.shards.lock() = (self.draft(windows, &old)?, old);
        }
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        if self.input.is_live {
            return Ok(());
        }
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
        Ok(self.spool.clone().writer())
    }
}
