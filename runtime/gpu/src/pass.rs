//! A pass: one kernel over a batch, with its source, its constant array and its launch shape.

use crate::driver::{Address, DeviceMemory, Kernel};
use crate::source::Source;
use crate::support::Function;
use crate::value::Ty;
use crate::{Bytes, Gpu, Result, Value};
use parking_lot::Mutex;
use std::sync::Arc;

/// In each round of a reduction, a thread folds up to this many values into one.
pub(crate) const FOLD: u32 = 32;
/// Small blocks spread a small batch over more of the device.
const BLOCK: u32 = 128;
const ENTRY: &str = "bc_kernel";

/// How many threads a kernel is launched with, as in CUDA's `<<<grid, block, shared_bytes>>>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The size of each block's `extern __shared__` array.
    pub shared_bytes: u32,
}

impl Launch {
    /// A line of `blocks`, each a line of `threads`.
    pub fn linear(blocks: u32, threads: u32) -> Launch {
        Launch {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            shared_bytes: 0,
        }
    }

    /// At least one thread for each of `rows`.
    pub fn per_row(rows: u32) -> Launch {
        Launch::linear(rows.div_ceil(BLOCK), BLOCK)
    }
}

/// An array that every thread can read. A pass uploads it once.
pub struct Table {
    item: Ty,
    items: Box<dyn Items>,
}

trait Items: Send + Sync {
    fn bytes(&self) -> &Bytes;
}

impl<T: Value> Items for Arc<[T]> {
    fn bytes(&self) -> &Bytes {
        crate::as_bytes(self)
    }
}

impl Table {
    pub fn new<T: Value>(items: Arc<[T]>) -> Table {
        let (item, items) = (T::ty(), Box::new(items));
        Table { item, items }
    }
}

pub(crate) enum Kind {
    Map,
    Reduce,
    Raw(Box<dyn Fn(u32) -> Launch + Send + Sync>),
}

pub struct Pass {
    pub(crate) kind: Kind,
    pub(crate) input_size: usize,
    pub(crate) output_size: usize,
    source: String,
    entry: String,
    table: Option<Table>,
    loaded: Mutex<Option<(Loaded, Option<DeviceMemory>)>>,
}

/// What a launch needs of a pass. It is valid while the pass lives.
#[derive(Clone, Copy)]
pub(crate) struct Loaded {
    pub kernel: Kernel,
    pub table: Address,
    pub table_len: u64,
}

/// A generated kernel, in which `body` has `row` and `fault`.
fn kernel(body: &str) -> String {
    format!(
        "extern \"C\" __global__ void {ENTRY}(In* in, Out* out, bc::u32 rows, Constant* table,
    bc::u64 table_len, bc::u64* report, bc::u32 pass) {{
  bc::u32 row = blockIdx.x * blockDim.x + threadIdx.x;
  int fault = 0;
  if (row >= rows || bc::failed_before(report, pass)) return;
  {body}
  if (fault) bc::report_fault(report, pass, row, fault);
}}
"
    )
}

impl Pass {
    /// # Safety
    /// The function takes `input`, then a slice of the table's items if there is a table, and
    /// gives `output`.
    pub unsafe fn map(function: &Function, input: Ty, output: Ty, table: Option<Table>) -> Pass {
        let slice = table
            .as_ref()
            .map_or("", |_| ", bc::Slice<Constant>(table, table_len)");
        Pass::new(Kind::Map, ENTRY, input, output, table, |source| {
            let name = source.function(function);
            kernel(&format!("out[row] = {name}(fault, in[row]{slice});"))
        })
    }

    /// Folds a batch into one value. Each round works in place, and threads that are neighbours
    /// read values that are.
    ///
    /// # Safety
    /// The function takes two of `value`, and gives one.
    pub unsafe fn reduce(function: &Function, value: Ty) -> Pass {
        Pass::new(Kind::Reduce, ENTRY, value.clone(), value, None, |source| {
            let name = source.function(function);
            kernel(&format!(
                "bc::u32 threads = (rows + {FOLD} - 1) / {FOLD};
  if (row >= threads) return;
  In all = in[row];
  for (bc::u32 next = row + threads; next < rows && !fault; next += threads)
    all = {name}(fault, all, in[next]);
  in[row] = all;"
            ))
        })
    }

    /// # Safety
    /// The kernel writes only to its outputs, and only valid values.
    pub unsafe fn raw(
        (text, entry): (&str, &str),
        input: Ty,
        output: Ty,
        table: Option<Table>,
        launch: Box<dyn Fn(u32) -> Launch + Send + Sync>,
    ) -> Pass {
        // NVRTC's errors then have the user's own line numbers.
        let text = |_: &mut Source| format!("#line 1 \"kernel.cu\"\n{text}\n");
        Pass::new(Kind::Raw(launch), entry, input, output, table, text)
    }

    fn new(
        kind: Kind,
        entry: &str,
        input: Ty,
        output: Ty,
        table: Option<Table>,
        write_kernel: impl FnOnce(&mut Source) -> String,
    ) -> Pass {
        let mut source = Source::default();
        source.alias("In", &input);
        source.alias("Out", &output);
        source.alias("Constant", table.as_ref().map_or(&Ty::Unit, |it| &it.item));
        let kernel = write_kernel(&mut source);
        Pass {
            kind,
            input_size: input.size(),
            output_size: output.size(),
            source: source.finish(&kernel),
            entry: entry.into(),
            table,
            loaded: Mutex::new(None),
        }
    }

    /// The CUDA C that NVRTC is given.
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn is_reduction(&self) -> bool {
        matches!(self.kind, Kind::Reduce)
    }

    /// Compiles the kernel and uploads the table, the first time.
    pub(crate) fn load(&self, gpu: &Gpu) -> Result<Loaded> {
        let mut slot = self.loaded.lock();
        if let Some((loaded, _)) = *slot {
            return Ok(loaded);
        }
        let (kernel, table) = (gpu.kernel(&self.source, &self.entry)?, self.table.as_ref());
        let memory = table.map(|it| gpu.upload(it.items.bytes())).transpose()?;
        let loaded = Loaded {
            kernel,
            table: memory.as_ref().map_or(0, |it| it.address),
            table_len: table.map_or(0, |it| it.items.bytes().len() / it.item.size()) as u64,
        };
        Ok(slot.insert((loaded, memory)).0)
    }
}
