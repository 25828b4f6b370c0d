//! What the `sql` library adds: it plans queries, and evaluates the pieces of a plan on Arrow's arrays.

pub use super::frames::Held;
pub use super::function::{Accumulator, Signature, SqlFunction};
pub use super::piece::{Piece, Table};
pub use crate::windows::firing::Op;

use crate::columns::Columns;
use crate::extension::{Bytes, Library};
use crate::schema::DataType;
use crate::{Context, Interval, Result, Timestamp};
use std::any::Any;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub static SQL: Library<dyn Sql> = Library::new("sql", "SQL");

pub trait Sql: Sync {
    /// Fails unless the text parses as one query.
    fn names(&self, query: &str) -> Result<Names>;
    fn plan(&self, request: Request<'_>) -> Result<Planned>;
    /// Reads what [`Arrays::encode`] wrote.
    fn decode(&self, bytes: &[u8]) -> Result<Frame>;
}

pub struct Names {
    pub tables: Vec<String>,
    pub functions: Vec<String>,
}

pub struct Request<'a> {
    pub query: &'a str,
    pub tables: Vec<Table>,
    pub functions: &'a [(String, SqlFunction)],
    /// The notebook's collections, of which a misspelt table may be one.
    pub known: Vec<String>,
}

/// Where a table's columns come from.
#[derive(Clone)]
pub enum Origin {
    /// Elements, which become these columns. They have no rows here.
    Elements(Arc<Columns>),
    /// Files, each with its path, which the query may read as it sees fit.
    Parquet(Vec<(String, Arc<dyn Bytes>)>),
    /// Another query's result, of which this has the columns and no rows.
    Query(Frame),
}

pub struct Planned {
    pub result: Piece,
    /// The result's columns, with no rows.
    pub empty: Frame,
    /// The same, as those of `Row`s.
    pub columns: DataType,
    pub explanation: String,
}

/// Some rows, as the library holds them.
pub type Frame = Arc<dyn Arrays>;

pub trait Arrays: Any + Send + Sync {
    fn rows(&self) -> usize;
    fn bytes(&self) -> usize;
    fn slice(&self, rows: Range<usize>) -> Frame;
    fn take(&self, rows: &[u32]) -> Result<Frame>;
    fn columns(&self) -> Result<Columns>;
    fn encode(&self) -> Result<Vec<u8>>;
}

/// Makes a frame of the first so many rows of the columns.
pub type Import = Arc<dyn Fn(Columns, usize) -> Result<Frame> + Send + Sync>;
/// Makes an instance of a piece for one worker.
pub type Start<T> = Arc<dyn Fn() -> Result<Box<T>> + Send + Sync>;

/// A piece that needs all of its inputs, which are bounded and in the global window.
pub trait Whole: Send + Sync {
    /// Gives `out` the result in order, and `None` now and then. An error from that ends the run.
    fn run(
        &self,
        inputs: Vec<Held>,
        budget: &Budget,
        out: &mut dyn FnMut(Option<Frame>) -> Result<()>,
    ) -> Result<()>;
}

pub struct Budget {
    pub workers: usize,
    pub memory: u64,
    pub disk: u64,
    pub spill_dir: PathBuf,
}

impl Budget {
    pub(crate) fn of(settings: &crate::options::Settings) -> Budget {
        Budget {
            workers: settings.workers,
            memory: settings.memory_budget / 2,
            disk: settings.disk_budget,
            spill_dir: settings.spill_dir.clone(),
        }
    }
}

/// A piece each of whose rows comes from one row of its input.
pub trait Rowwise: Send {
    /// `side` is the input's place among the piece's.
    fn process(&mut self, side: usize, frame: &Frame) -> Result<Option<Mapped>>;

    /// Whether no later input can give a row.
    fn is_done(&self) -> bool {
        false
    }
}

pub struct Mapped {
    pub frame: Frame,
    /// For each row, the input row that it came from. `None` if that is the one at its own position.
    pub sources: Option<Vec<u32>>,
    /// Each row's timestamp and window, unless those are its source's.
    pub places: Option<Vec<(Timestamp, Interval)>>,
}

/// A piece that gathers rows by key and window. The engine decides when they fire.
pub trait Groups: Send {
    /// A number for each row's key. A new key gets the next one.
    fn key_ids(&mut self, frame: &Frame) -> Result<Vec<u32>>;
    /// Bytes that are equal for equal keys, in any process.
    fn key_bytes(&self, id: u32) -> &[u8];
    /// Forgets the other keys, and numbers these anew, in their order.
    fn retain_keys(&mut self, is_kept: &[bool]);
    /// Carries out the operations. `contexts` has one for each `Fire`, and each output row comes with
    /// the position there of the one that gave it.
    fn apply(
        &mut self,
        ops: &[Op],
        contexts: &[Context],
        input: Option<(usize, &Frame)>,
    ) -> Result<Vec<(Frame, Vec<u32>)>>;
}
