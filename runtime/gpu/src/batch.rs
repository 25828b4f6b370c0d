//! A batch's trip: to the device, through a chain of passes, and back.
//!
//! Each pass writes a buffer of its own. So data stays on the device between passes, and the input
//! that one of them failed on can be fetched afterwards.

use crate::driver::{Address, Arguments};
use crate::lanes::Lease;
use crate::pass::{FOLD, Kind, Loaded};
use crate::{Bytes, Error, Gpu, Launch, Pass, Result};
use std::fmt;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The size of a full batch of the chain's widest type. A copy of this size nears the bus's speed.
const BATCH_BYTES: usize = 4 << 20;
const MAX_ROWS: usize = 1 << 20;
/// Of every buffer. The report has the first such stretch, on both sides.
const ALIGNMENT: usize = 256;
const REPORT_LEN: usize = size_of::<u64>();

/// Passes that run one after another, each on the output of the one before.
pub struct Chain {
    gpu: &'static Gpu,
    passes: Vec<Arc<Pass>>,
    /// Of a full batch. It shrinks when memory is short.
    rows: AtomicUsize,
}

/// Where a batch's buffers lie in its lane.
struct Layout {
    host_output: usize,
    host_len: usize,
    /// The input of each pass, then the output, and last the end.
    device: Vec<usize>,
}

/// Takes rows, is launched once, and is then waited for.
pub struct Batch {
    // The lane goes first, since that waits for the kernels, which read the chain's tables.
    lane: Lease,
    chain: Arc<Chain>,
    loaded: Vec<Loaded>,
    layout: Layout,
    capacity: usize,
    rows: usize,
    is_launched: bool,
}

pub enum Outcome<'a> {
    /// The last pass's output: a value for each row, or one for all after a reduction.
    Done(&'a Bytes),
    Failed(Fault),
}

/// Where a marked function would have panicked. Of several, this is the first.
pub struct Fault {
    pub pass: usize,
    pub kind: FaultKind,
    /// The value that a map was given. A reduction has none.
    pub input: Option<Vec<MaybeUninit<u8>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Overflow,
    DivisionByZero,
    OutOfBounds,
    Panic,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            FaultKind::Overflow => "integer overflow",
            FaultKind::DivisionByZero => "division by zero",
            FaultKind::OutOfBounds => "index out of bounds",
            FaultKind::Panic => "a panic",
        })
    }
}

impl Chain {
    /// # Safety
    /// Each pass takes the type that the one before gives.
    pub unsafe fn new(gpu: &'static Gpu, passes: Vec<Arc<Pass>>) -> Arc<Chain> {
        let (_, others) = passes.split_last().expect("a chain has a pass");
        assert!(
            !others.iter().any(|it| it.is_reduction()),
            "a reduction ends its chain"
        );
        let sizes = passes.iter().map(|it| it.input_size.max(it.output_size));
        let rows = (BATCH_BYTES / sizes.fold(1, usize::max))
            .clamp(1, MAX_ROWS)
            .into();
        Arc::new(Chain { gpu, passes, rows })
    }

    fn last(&self) -> &Pass {
        &self.passes[self.passes.len() - 1]
    }

    fn layout(&self, rows: usize) -> Layout {
        let len = |size: usize| (size * rows).next_multiple_of(ALIGNMENT);
        let mut device = vec![ALIGNMENT];
        let inputs = self.passes.iter().map(|pass| pass.input_size);
        for size in inputs.chain((!self.last().is_reduction()).then(|| self.last().output_size)) {
            device.push(device[device.len() - 1] + len(size));
        }
        let host_output = ALIGNMENT + len(self.passes[0].input_size);
        let outputs = if self.last().is_reduction() { 1 } else { rows };
        Layout {
            host_output,
            host_len: host_output + outputs * self.last().output_size,
            device,
        }
    }

    /// An empty batch. While memory is short it halves the size.
    /// If even one row does not fit, it waits for other threads' batches, and fails without any.
    pub fn batch(self: &Arc<Chain>) -> Result<Batch> {
        let (gpu, load) = (self.gpu, |pass: &Arc<Pass>| pass.load(self.gpu));
        let loaded = gpu.watch(self.passes.iter().map(load).collect())?;
        let mut capacity = self.rows.load(Relaxed);
        loop {
            let layout = self.layout(capacity);
            let device_len = layout.device[layout.device.len() - 1];
            match gpu.watch(gpu.lanes.lease(layout.host_len, device_len)) {
                Err(Error::OutOfMemory) if capacity > 1 => capacity /= 2,
                Err(Error::OutOfMemory) if gpu.lanes.wait_for_one() => {
                    capacity = self.rows.load(Relaxed);
                }
                lane => {
                    let lane = lane?;
                    // A batch that got only what others left over is no guide for the next.
                    if gpu.lanes.is_alone() {
                        self.rows.fetch_min(capacity, Relaxed);
                    }
                    return Ok(Batch {
                        lane,
                        chain: self.clone(),
                        loaded,
                        layout,
                        capacity,
                        rows: 0,
                        is_launched: false,
                    });
                }
            }
        }
    }
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_full(&self) -> bool {
        self.rows == self.capacity
    }

    /// Adds as many of the rows as fit, and gives their number.
    ///
    /// # Safety
    /// The bytes are values of the first pass's input type.
    pub unsafe fn push(&mut self, bytes: &Bytes) -> usize {
        assert!(!self.is_launched, "a batch is filled before its launch");
        let size = self.chain.passes[0].input_size;
        let rows = (bytes.len() / size).min(self.capacity - self.rows);
        let end = self.lane.host.at(ALIGNMENT + self.rows * size);
        // SAFETY: the lane has room for `capacity` rows there, and its stream is idle.
        unsafe { end.copy_from_nonoverlapping(bytes.as_ptr(), rows * size) };
        self.rows += rows;
        rows
    }

    fn buffer(&self, index: usize) -> Address {
        self.lane.device.address + self.layout.device[index] as Address
    }

    /// The device buffer that holds the output, and the output's length.
    fn output(&self) -> (Address, usize) {
        let (passes, size) = (self.chain.passes.len(), self.chain.last().output_size);
        match self.chain.last().is_reduction() {
            true => (self.buffer(passes - 1), size),
            false => (self.buffer(passes), size * self.rows),
        }
    }

    /// Queues the copies and the kernels, and returns while they run.
    pub fn launch(&mut self) -> Result<()> {
        assert!(
            !self.is_launched && self.rows > 0,
            "a batch with rows is launched once"
        );
        self.is_launched = true;
        // SAFETY: every buffer is the layout's, for at least this many rows. From here on nothing
        // touches the lane's memory without first waiting for its stream.
        self.chain.gpu.watch(unsafe { self.queue() })
    }

    unsafe fn queue(&self) -> Result<()> {
        let (stream, host, report) = (&self.lane.stream, &self.lane.host, self.lane.device.address);
        let (input_len, rows) = (
            self.rows * self.chain.passes[0].input_size,
            self.rows as u32,
        );
        // SAFETY: as in `launch`.
        unsafe {
            stream.fill(report, u8::MAX, REPORT_LEN)?;
            stream.upload(host.at(ALIGNMENT), self.buffer(0), input_len)?;
            for (index, (pass, loaded)) in self.chain.passes.iter().zip(&self.loaded).enumerate() {
                let launch = |shape: Launch, rows: u32| {
                    let arguments = Arguments {
                        input: self.buffer(index),
                        output: self.buffer(index + 1),
                        rows,
                        table: loaded.table,
                        table_len: loaded.table_len,
                        report,
                        pass: index as u32,
                    };
                    stream.launch(loaded.kernel, shape, arguments)
                };
                match &pass.kind {
                    Kind::Map => launch(Launch::per_row(rows), rows)?,
                    Kind::Reduce => {
                        let rounds =
                            std::iter::successors(Some(rows), |it| Some(it.div_ceil(FOLD)));
                        for left in rounds.take_while(|&left| left > 1) {
                            launch(Launch::per_row(left.div_ceil(FOLD)), left)?;
                        }
                    }
                    Kind::Raw(shape) => {
                        // It does not read the report, and must not run on a failed pass's output.
                        if index > 0 {
                            stream.download(report, host.at(0), REPORT_LEN)?;
                            if self.report()?.is_some() {
                                return Ok(());
                            }
                        }
                        stream.fill(self.buffer(index + 1), 0, self.rows * pass.output_size)?;
                        launch(shape(rows), rows)?;
                    }
                }
            }
            let (output, len) = self.output();
            stream.download(output, host.at(self.layout.host_output), len)?;
            stream.download(report, host.at(0), REPORT_LEN)
        }
    }

    /// Waits for the stream, and gives the pass, row and kind of the first fault.
    ///
    /// # Safety
    /// The report's download has been queued.
    unsafe fn report(&self) -> Result<Option<(usize, usize, FaultKind)>> {
        self.lane.stream.wait()?;
        // SAFETY: the download has written these bytes.
        let report = unsafe { self.lane.host.at(0).cast::<u64>().read_unaligned() };
        let kind = match report as u8 {
            1 => FaultKind::Overflow,
            2 => FaultKind::DivisionByZero,
            3 => FaultKind::OutOfBounds,
            4 => FaultKind::Panic,
            _ => return Ok(None),
        };
        Ok(Some((
            (report >> 40) as usize,
            (report >> 8) as u32 as usize,
            kind,
        )))
    }

    /// # Safety
    /// `launch` has succeeded.
    pub unsafe fn wait(&self) -> Result<Outcome<'_>> {
        let gpu = self.chain.gpu;
        // SAFETY: a launch that succeeds ends with the report's download.
        let Some((pass, row, kind)) = gpu.watch(unsafe { self.report() })? else {
            let start = self.lane.host.at(self.layout.host_output);
            // SAFETY: the stream has written the output there, and is idle for good.
            let output = unsafe { std::slice::from_raw_parts(start, self.output().1) };
            return Ok(Outcome::Done(output));
        };
        let is_map = !self.chain.passes[pass].is_reduction();
        let input = gpu.watch(is_map.then(|| self.input(pass, row)).transpose())?;
        Ok(Outcome::Failed(Fault { pass, kind, input }))
    }

    fn input(&self, pass: usize, row: usize) -> Result<Vec<MaybeUninit<u8>>> {
        let (size, stream) = (self.chain.passes[pass].input_size, &self.lane.stream);
        let mut value = vec![MaybeUninit::uninit(); size];
        let from = self.buffer(pass) + (row * size) as Address;
        // SAFETY: the row is one of the batch's, and the vector lasts until the wait is over.
        unsafe { stream.download(from, value.as_mut_ptr(), size)? };
        stream.wait().map(|()| value)
    }
}
