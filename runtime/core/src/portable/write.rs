//! Sinks and results on a runner.
//!
//! A bundle may run twice, so bounded output goes to files of a hidden folder first. The runner passes
//! on the names from the attempts that count, and one last step commits those, all or nothing.

use super::datum::decode_all;
use super::task::{Task, each_batch, each_datum, starting};
use super::{Datum, Datum::Pair};
use crate::batch::{Batch, Elements};
use crate::cache::{Cached, StoredBuilder};
use crate::coder::{Decoder, Encoder};
use crate::engine::emitter::Outlet;
use crate::engine::operator::{Operator, Sink, SinkInput, Transaction};
use crate::io::Folder;
use crate::windows::Stamps;
use crate::{Context, Error, Result, Timestamp, Window};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const FILE_BYTES: usize = 16 << 20;
const INDEX: &str = "index";

/// Where one collection goes in the end.
#[derive(Clone)]
pub(super) struct Target {
    /// With none, the driver reads it.
    pub sink: Option<Arc<dyn Sink>>,
    /// The job's hidden folder.
    pub folder: PathBuf,
    pub element: Arc<dyn Elements>,
    pub window: Window,
}

/// A file of the hidden folder.
#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Spooled {
    target: usize,
    /// Those of one bundle sort in their order.
    name: String,
    /// With those that were only counted.
    rows: u64,
}

/// Rows with all of their contexts, which then need nothing of the runner.
fn seal(batch: &Batch, rows: Range<usize>) -> Result<Vec<u8>> {
    let (mut stamps, mut encoder) = (Stamps::default(), Encoder::default());
    stamps.extend(0, &batch.stamps, rows.clone());
    stamps.serialize(&mut encoder)?;
    batch.elements.encode(rows, &mut encoder)?;
    Ok(encoder.into_bytes())
}

fn unseal(bytes: &[u8], element: &dyn Elements) -> Result<Batch> {
    let (mut decoder, mut batch) = (Decoder::new(bytes), Batch::new(element.new_empty()));
    batch.stamps = Stamps::deserialize(&mut decoder)?;
    decode_all(decoder.rest(), &mut *batch.elements)?;
    Ok(batch)
}

fn put(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let (opened, drafts) = Folder::open(folder)?;
    let draft = drafts.path().join(name);
    std::fs::write(&draft, bytes).map_err(Error::io("write to", folder))?;
    opened.place(&draft, name)
}

fn get(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let bytes = Folder::open(folder)?.0.read(name)?;
    Some(bytes).filter(|it| !it.is_empty()).ok_or_else(|| {
        let path = folder.join(name);
        Error::Io(format!(
            "{} is not here; a job's folders have to be in a bucket, or shared by all its machines",
            path.display()
        ))
    })
}

/// Writes files, and gives their names. Of each bundle it keeps up to `wanted` rows.
pub(super) fn spool(number: usize, target: Target, wanted: usize) -> Task {
    starting(move || {
        Ok(Spooling {
            held: Batch::new(target.element.new_empty()),
            folder: target.folder.clone(),
            instance: fastrand::u64(..),
            counts: Counts::default(),
            files: 0,
            last: None,
            number,
            wanted,
        })
    })
}

#[derive(Default)]
struct Counts {
    rows: u64,
    bytes: usize,
    /// Of this bundle.
    kept: usize,
}

struct Spooling {
    number: usize,
    folder: PathBuf,
    wanted: usize,
    instance: u64,
    files: u64,
    held: Batch,
    counts: Counts,
    last: Option<Context>,
}

impl Spooling {
    fn flush(&mut self, mut out: Outlet<'_>) -> Result<()> {
        let Some(context) = self.last.take() else {
            return Ok(());
        };
        self.files += 1;
        let spooled = Spooled {
            target: self.number,
            name: format!("{:016x}-{:012}", self.instance, self.files),
            rows: std::mem::take(&mut self.counts.rows),
        };
        put(
            &self.folder,
            &spooled.name,
            &seal(&self.held, 0..self.held.len())?,
        )?;
        self.held.truncate(0);
        self.counts.bytes = 0;
        out.emit_datum(context, Pair(vec![0], super::spec::encode(&spooled)?));
        out.send();
        Ok(())
    }
}

impl Operator for Spooling {
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        self.last = Some(input.stamps.context(0));
        self.counts.rows += input.len() as u64;
        input.truncate(self.wanted - self.counts.kept);
        self.counts.kept += input.len();
        self.counts.bytes += input.bytes(false);
        self.held.append(input);
        match self.counts.bytes >= FILE_BYTES {
            true => self.flush(out),
            false => Ok(()),
        }
    }

    fn finish_bundle(&mut self, out: Outlet<'_>) -> Result<()> {
        self.counts.kept = 0;
        self.flush(out)
    }
}

/// Makes sure that the commit runs, even with no output.
pub(super) fn seed() -> Datum {
    Pair(vec![0], Vec::new())
}

impl Target {
    pub fn begin(&self, sink: &dyn Sink, is_live: bool) -> Result<Arc<dyn Transaction>> {
        sink.begin(SinkInput {
            declared: self.element.data_type(),
            window: self.window.clone(),
            is_live,
        })
    }

    fn feed(
        &self,
        transaction: &Arc<dyn Transaction>,
        sealed: impl Iterator<Item = Result<Vec<u8>>>,
        out: &mut Outlet<'_>,
    ) -> Result<()> {
        let mut operator = transaction.clone().start()?;
        for (place, bytes) in sealed.enumerate() {
            operator.start_bundle((0, place))?;
            operator.process(&mut unseal(&bytes?, &*self.element)?, out.reborrow())?;
            operator.finish_bundle(out.reborrow())?;
        }
        operator.teardown()
    }

    /// What the job left for the driver.
    pub fn result(&self, number: usize) -> Result<Cached> {
        let (data, mut rows) = (StoredBuilder::new(self.element.clone()), 0);
        let files: Vec<Spooled> = super::spec::decode(&get(&self.folder, INDEX)?)?;
        for (place, file) in files.iter().enumerate().filter(|it| it.1.target == number) {
            crate::engine::interrupt::check_interrupt()?;
            data.add(
                (0, place),
                unseal(&get(&self.folder, &file.name)?, &*self.element)?,
                true,
            )?;
            rows += file.rows;
        }
        Ok(Cached::new(rows, Arc::new(data.finish())))
    }
}

pub(super) fn commit(targets: Vec<Target>) -> Task {
    each_datum(move || {
        let targets = targets.clone();
        Ok(move |_, values: Vec<Vec<u8>>, _, out: &mut Outlet<'_>| {
            let files = values.iter().filter(|it| !it.is_empty());
            let files = files.map(|it| super::spec::decode(it));
            let mut files: Vec<Spooled> = files.collect::<Result<_>>()?;
            files.sort();
            let mut transactions = Vec::new();
            for (number, target) in targets.iter().enumerate() {
                let Some(sink) = &target.sink else {
                    return put(&target.folder, INDEX, &super::spec::encode(&files)?);
                };
                // The driver made it, so a worker that lacks it has another disk.
                get(&target.folder, INDEX)?;
                let (transaction, own) = (target.begin(&**sink, false)?, files.iter());
                let own = own.filter(|it| it.target == number);
                target.feed(
                    &transaction,
                    own.map(|it| get(&target.folder, &it.name)),
                    out,
                )?;
                transactions.push(transaction);
            }
            transactions.iter().try_for_each(|it| it.prepare())?;
            transactions.iter().try_for_each(|it| it.commit())
        })
    })
}

/// A job's hidden folder, for as long as the driver holds this.
pub(super) struct Hidden(PathBuf);

impl Hidden {
    pub fn make(target: &Target) -> Result<Hidden> {
        let hidden = Hidden(target.folder.clone());
        if target.sink.is_some() {
            put(
                &hidden.0,
                INDEX,
                b"This folder is of a job that is running.",
            )?;
        }
        Ok(hidden)
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        let _ = Folder::open(&self.0).and_then(|(folder, _)| folder.remove_whole());
    }
}

/// Gives each window's rows under one key, or with `spread`, each batch under a key of its own.
pub(super) fn sealed(spread: bool) -> Task {
    each_batch(move || {
        Ok(move |input: &mut Batch, out: &mut Outlet<'_>| {
            /// Few rows may be much work for the steps after a reshuffle.
            const SPREAD_ROWS: usize = 64;
            for (context, run) in super::datum::runs(input) {
                let rows = if spread { SPREAD_ROWS } else { run.len() };
                for first in run.clone().step_by(rows) {
                    let key = if spread { fastrand::u16(..) } else { 0 };
                    let value = seal(input, first..run.end.min(first + rows))?;
                    out.emit_datum(context, Pair(key.to_be_bytes().into(), value));
                }
            }
            Ok(())
        })
    })
}

pub(super) fn unsealed() -> Task {
    each_datum(|| {
        Ok(|_, values: Vec<Vec<u8>>, _, out: &mut Outlet<'_>| {
            for value in values {
                *out.batch = unseal(&value, &*out.batch.elements)?;
                out.send();
            }
            Ok(())
        })
    })
}

/// Writes each pane of a stream's window to files that no other has.
pub(super) fn write_panes(sink: Arc<dyn Sink>, target: Target) -> Task {
    each_datum(move || {
        let (transaction, target) = (target.begin(&*sink, true)?, target.clone());
        Ok(move |_, values: Vec<Vec<u8>>, _, out: &mut Outlet<'_>| {
            target.feed(&transaction, values.into_iter().map(Ok), out)?;
            transaction.advance(Timestamp::MAX)
        })
    })
}

/// Sends each bundle to a broker before the bundle counts as done.
pub(super) fn publish(sink: Arc<dyn Sink>, target: Target) -> Task {
    starting(move || {
        let transaction = target.begin(&*sink, true)?;
        Ok(Publishing(transaction.clone().start()?, transaction))
    })
}

struct Publishing(Box<dyn Operator>, Arc<dyn Transaction>);

impl Operator for Publishing {
    fn process(&mut self, input: &mut Batch, out: Outlet<'_>) -> Result<()> {
        self.0.process(input, out)
    }

    fn finish_bundle(&mut self, out: Outlet<'_>) -> Result<()> {
        self.0.finish_bundle(out)?;
        self.1.advance(Timestamp::MAX)
    }
}
