//! Finds the files that a pattern names, and notes their state for the cache.

use super::extension::{Bucket, Bytes, FILES, split_url};
use crate::{Error, Result};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use xxhash_rust::xxh3::Xxh3;

/// A path, URL or glob, with the folder that was current when it was given.
#[derive(Clone)]
pub(super) struct Pattern {
    folder: PathBuf,
    pub pattern: PathBuf,
}

pub(super) struct Files {
    /// Sorted by path.
    pub files: Vec<Arc<InputFile>>,
    /// Changes if a file is added, removed, replaced or written to.
    pub stamp: u128,
}

pub(super) struct InputFile {
    /// Or its URL.
    pub path: PathBuf,
    pub size: u64,
    /// With its key there.
    pub bucket: Option<(Arc<dyn Bucket>, String)>,
}

/// As in a shell, `*` passes over hidden files, such as a sink's manifest.
const GLOB: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

impl Pattern {
    pub fn new(pattern: &Path) -> Pattern {
        Pattern {
            folder: std::env::current_dir().unwrap_or_default(),
            pattern: pattern.to_owned(),
        }
    }

    fn paths(&self) -> Result<Vec<PathBuf>> {
        let literal = self.folder.join(&self.pattern);
        if literal.is_dir() {
            return Err(Error::Io(format!(
                "{} is a folder; to read the files in it, write \"{}\"",
                literal.display(),
                self.pattern.join("*").display()
            )));
        }
        if literal.exists() {
            return Ok(vec![literal]);
        }
        let folder = glob::Pattern::escape(&self.folder.to_string_lossy());
        let pattern = Path::new(&folder).join(&self.pattern);
        let found =
            glob::glob_with(&pattern.to_string_lossy(), GLOB).map_err(|it| self.bad(&it))?;
        let paths: Result<Vec<PathBuf>, _> = found.collect();
        let mut paths = paths.map_err(|error| Error::Io(error.to_string()))?;
        paths.retain(|path| !path.is_dir());
        if paths.is_empty() {
            let looked_for = literal.display();
            return Err(Error::Io(format!("no file matches {looked_for}")));
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    fn bad(&self, error: &glob::PatternError) -> Error {
        Error::Invalid(format!("{:?} is not a glob: {}", self.pattern, error.msg))
    }

    fn find_objects(&self, url: &str, key: &str) -> Result<Files> {
        let bucket = FILES.get()?.bucket(url)?;
        let mut objects = match key.find(['*', '?', '[']) {
            None => Vec::from_iter(bucket.head(key)?),
            Some(wildcard) => {
                let pattern = glob::Pattern::new(key).map_err(|error| self.bad(&error))?;
                let mut all =
                    bucket.list(key[..wildcard].rsplit_once('/').map_or("", |it| it.0))?;
                all.retain(|object| object.key == key || pattern.matches_with(&object.key, GLOB));
                all
            }
        };
        if objects.is_empty() {
            return Err(Error::Io(format!("no object matches {url}/{key}")));
        }
        objects.sort_by(|a, b| a.key.cmp(&b.key));
        let mut stamp = Xxh3::new();
        let files = objects.into_iter().map(|object| {
            stamp.update(format!("{} {} {}", object.key, object.size, object.version).as_bytes());
            let path = format!("{url}/{}", object.key).into();
            Arc::new(InputFile {
                path,
                size: object.size,
                bucket: Some((bucket.clone(), object.key)),
            })
        });
        Ok(Files {
            files: files.collect(),
            stamp: stamp.digest128(),
        })
    }

    pub fn find(&self) -> Result<Files> {
        if let Some((url, key)) = split_url(&self.pattern) {
            return self.find_objects(url, key);
        }
        let mut stamp = Xxh3::new();
        let mut files = Vec::new();
        for path in self.paths()? {
            let meta = path.metadata().map_err(Error::io("read", &path))?;
            if !meta.is_file() {
                let path = path.display();
                return Err(Error::Io(format!("{path} is not a regular file")));
            }
            wait_for_next_tick(&meta);
            stamp.update(path.as_os_str().as_encoded_bytes());
            let times = [
                meta.mtime(),
                meta.mtime_nsec(),
                meta.ctime(),
                meta.ctime_nsec(),
            ];
            for part in times
                .into_iter()
                .chain([meta.len() as i64, meta.ino() as i64])
            {
                stamp.update(&part.to_le_bytes());
            }
            files.push(Arc::new(InputFile {
                path,
                size: meta.len(),
                bucket: None,
            }));
        }
        let stamp = stamp.digest128();
        Ok(Files { files, stamp })
    }
}

impl Bytes for InputFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if let Some((bucket, key)) = &self.bucket {
            return if range.is_empty() {
                Ok(Vec::new())
            } else {
                bucket.read(key, range)
            };
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = File::open(&self.path).and_then(|it| it.read_exact_at(&mut bytes, range.start));
        read.map(|()| bytes).map_err(Error::io("read", &self.path))
    }
}

/// Reads on from a position, in blocks that start at one size and go on at another.
struct Blocks<'a> {
    file: &'a InputFile,
    position: u64,
    sizes: (u64, u64),
    block: io::Cursor<Vec<u8>>,
}

impl BufRead for Blocks<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.block.fill_buf()?.is_empty() && self.position < self.file.size {
            let end = self.file.size.min(self.position + self.sizes.0);
            self.block = io::Cursor::new(
                self.file
                    .read(self.position..end)
                    .map_err(io::Error::other)?,
            );
            (self.position, self.sizes.0) = (end, self.sizes.1);
        }
        self.block.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.block.consume(amount);
    }
}

impl Read for Blocks<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.block.read(buffer)
    }
}

impl InputFile {
    /// In lower case, and without that of its compression.
    pub fn extension(&self) -> String {
        let name = self.path.to_string_lossy().to_lowercase();
        let mut parts = name.rsplit('.').skip(usize::from(self.is_compressed()));
        parts.next().unwrap_or_default().to_owned()
    }

    fn has_extension(&self, extension: &str) -> bool {
        self.path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case(extension))
    }

    pub fn is_compressed(&self) -> bool {
        self.has_extension("gz") || self.has_extension("zst")
    }

    /// How much to read at once.
    pub fn block_size(&self) -> u64 {
        if self.bucket.is_some() {
            8 << 20
        } else {
            1 << 20
        }
    }

    /// Its bytes from `position` on. About `wanted` of them will be read.
    pub fn bytes_from(&self, position: u64, wanted: u64) -> impl BufRead {
        let sizes = (wanted + 1024, self.block_size());
        Blocks {
            file: self,
            position,
            sizes,
            block: io::Cursor::default(),
        }
    }

    /// All its bytes, decompressed.
    pub fn contents(&self) -> io::Result<Box<dyn BufRead + '_>> {
        let bytes = self.bytes_from(0, 64 << 10);
        Ok(
            match (self.has_extension("gz"), self.has_extension("zst")) {
                (true, _) => Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(bytes))),
                (_, true) => Box::new(BufReader::new(zstd::Decoder::with_buffer(bytes)?)),
                _ => Box::new(bytes),
            },
        )
    }
}

/// File times move in ticks, so a second write in the same tick would leave the stamp as it is.
/// Reading only after that tick is over closes the gap.
fn wait_for_next_tick(meta: &Metadata) {
    let tick = match meta.ctime_nsec() {
        0 => Duration::from_secs(2),
        _ => Duration::from_millis(12),
    };
    let changed = Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
    if let Ok(age) = (SystemTime::UNIX_EPOCH + changed).elapsed() {
        std::thread::sleep(tick.saturating_sub(age));
    }
}
