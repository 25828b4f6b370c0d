//! Writes one file from spooled chunks. All the workers convert them, and they are written in order.

use super::csv::write;
use super::extension::FILES;
use super::formats::Format;
use super::spool::{Chunk, Spool};
use crate::columns::columns_as;
use crate::engine::stage::map_in_parallel;
use crate::schema::DataType;
use crate::{Error, Result, options};
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// A row group is read by one worker, so a file should have several. It ends at either limit.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: u64 = 32 << 20;

pub(super) struct Shard<'a> {
    pub spool: &'a Spool,
    pub chunks: &'a [Chunk],
    /// That of all the sink's rows.
    pub data_type: &'a DataType,
}

impl Shard<'_> {
    /// `suffix` says whether to compress it.
    pub fn write(&self, path: &Path, suffix: &str) -> Result<()> {
        if let Format::Parquet = self.spool.format {
            return self.write_parquet(path);
        }
        let failed = Error::io(
            "write to",
            path.parent().and_then(Path::parent).unwrap_or(path),
        );
        let copy = |out: &mut dyn Write| self.text(|it| out.write_all(&it).map_err(&failed));
        let mut file = File::create(path).map_err(&failed)?;
        let finished = if suffix.ends_with(".gz") {
            let mut out = flate2::write::GzEncoder::new(&file, flate2::Compression::default());
            copy(&mut out)?;
            out.try_finish()
        } else if suffix.ends_with(".zst") {
            let mut out = zstd::Encoder::new(&file, 0).map_err(&failed)?;
            copy(&mut out)?;
            out.do_finish()
        } else {
            Ok(copy(&mut file)?)
        };
        finished.and_then(|()| file.sync_data()).map_err(&failed)
    }

    fn text(&self, mut take: impl FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
        let mut chunks = self.chunks.iter();
        if let Format::Lines(_) = self.spool.format {
            return chunks.try_for_each(|chunk| take(self.spool.read(chunk)?));
        }
        take(write::header(&columns_as(&[], self.data_type.clone())?)?)?;
        let text = |chunk: &Chunk| write::rows(&self.spool.columns(chunk, self.data_type)?);
        in_order(self.chunks, 8, text, take)
    }

    fn write_parquet(&self, path: &Path) -> Result<()> {
        let mut so_far = (0, 0);
        let groups = self.chunks.split_inclusive(|chunk| {
            so_far = (so_far.0 + chunk.form.rows, so_far.1 + chunk.len);
            let is_full = so_far.0 >= GROUP_ROWS || so_far.1 >= GROUP_BYTES;
            so_far = if is_full { (0, 0) } else { so_far };
            is_full
        });
        let groups: Vec<_> = groups.enumerate().collect();
        let empty = columns_as(&[], self.data_type.clone())?;
        let writer = FILES.get()?.create_parquet(path, empty)?;
        let encode = |&(number, chunks): &(usize, &[Chunk])| {
            let columns = |chunk| self.spool.columns(chunk, self.data_type);
            writer.encode(number, &mut chunks.iter().map(columns))
        };
        in_order(&groups, 2, encode, |group| writer.append(group))?;
        writer.finish()
    }
}

/// Gives `take` what the workers make of each item. Up to `ahead` results wait for each worker.
fn in_order<I: Sync, T: Send>(
    items: &[I],
    ahead: usize,
    make: impl Fn(&I) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let workers = options::read(|it| it.workers);
    items.chunks(workers * ahead).try_for_each(|items| {
        let made = map_in_parallel(workers, items.len(), |index| make(&items[index]))?;
        made.into_iter().try_for_each(&mut take)
    })
}
