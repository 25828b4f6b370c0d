//! The channel between the kernel and the host, the process that runs cells.
//!
//! The host connects to the kernel's socket four times: for these messages, for its standard output,
//! for its standard error, and for the inspector's [`Question`]s. So nothing that a cell prints can pass for a message.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::path::PathBuf;

/// The socket's name, in the folder in which the host starts.
pub const SOCKET: &str = "host.sock";
/// The function that a compiled cell exports.
pub const ENTRY: &str = "beamcell_cell";

/// Among the files of a job's binary: the names of its libraries with the [`Replay`]s, and the start of
/// each library's name.
pub const REPLAY: &str = "replay";
pub const LIBRARY: &str = "library_";

/// Where the host keeps one value of a variable.
pub type Slot = u64;
/// One run of a cell.
pub type RunId = u64;
/// A run, and the position of a statement in it.
pub type StatementId = (RunId, usize);

/// From the kernel to the host.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Reply::Finished`].
    Run(Box<Run>),
    /// Answered with [`Reply::Synced`].
    Sync(Sync),
    /// Answered with [`Reply::Results`].
    Results,
    /// Asks which tables and functions a query names. Answered with [`Reply::Names`].
    Names(String),
    /// Asks for the columns of collections. Answered with [`Reply::Columns`].
    Columns(Vec<Slot>),
    /// The statements that are stale now that a cell has ended. Not answered.
    Stale(Vec<(StatementId, String)>),
    Interrupt,
    /// The answer to an event that the host waits on.
    Resume(Option<String>),
    /// The answer to [`Reply::NeedsWorker`]. The run's own reply follows.
    Worker(Result<WorkerFiles, String>),
}

/// What the running cell needs for a job's binary.
#[derive(Serialize, Deserialize)]
pub struct WorkerWish {
    /// Those that built the job's steps.
    pub statements: Vec<StatementId>,
    /// Those that built steps in a loop.
    pub looping: Vec<StatementId>,
    pub libraries: Vec<String>,
    /// As in [`Finished`], so far.
    pub snapshots: Vec<(usize, Vec<u8>)>,
}

/// An executable, and the files to attach to it, by name.
pub type WorkerFiles = (PathBuf, Vec<(String, PathBuf)>);

/// A cell as a worker runs it.
#[derive(Serialize, Deserialize)]
pub struct Replay {
    pub run: Run,
    /// The name of its attached file, unless it needs no compile.
    pub library: Option<String>,
    /// How a message names each statement.
    pub statements: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    /// The cell's previous run.
    pub replacing: Option<RunId>,
    /// The runs of later cells whose sinks it leaves to those.
    pub later: Vec<RunId>,
    /// Whether this only builds the graph again, after the host died.
    pub rebuilding: bool,
    /// For each statement, the seeds of its steps' ids and of its pipelines' ids.
    pub seeds: Vec<(u128, u128)>,
    pub stale: Vec<(StatementId, String)>,
    /// Types that must not be spilled.
    pub lossy_types: Vec<String>,
    /// For each type that may be an unbounded source: a part of its name, and a hash of its code.
    pub source_code: Vec<(String, u128)>,
    /// Compiled code refers to these three by position.
    pub loads: Vec<Load>,
    pub stores: Vec<Store>,
    /// Whether to take each of the snapshots that precede statements.
    pub snapshots: Vec<bool>,
    /// Steps that need no compile. `None` runs the library that was loaded last.
    pub shortcuts: Option<Vec<Shortcut>>,
}

#[derive(Serialize, Deserialize)]
pub struct Load {
    pub slot: Slot,
    pub name: String,
    /// The value, if the slot lost it when the host died.
    pub saved: Option<Vec<u8>>,
    /// Where the value goes if the cell changes it. The old one then stays as it is.
    pub changed: Option<Store>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Store {
    pub slot: Slot,
    pub snapshot: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Shortcut {
    pub statement: usize,
    /// Positions among the loads: collections to show, or a pipeline to draw.
    pub loads: Vec<usize>,
    pub n: Option<usize>,
    /// Whether it is the cell's last expression.
    pub is_result: bool,
    /// A query on the loads, whose result is stored and shown in their place.
    pub sql: Option<Sql>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sql {
    pub text: String,
    /// The result's variable.
    pub output: String,
    /// Whether to show the columns and the plan too.
    pub is_verbose: bool,
    /// Where the table that the cell shows is computed.
    pub runner: RunnerChoice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunnerChoice {
    Embedded,
    Flink,
    Prism,
    Variable(Slot),
}

/// The notebook as it now stands. All else is retired.
#[derive(Serialize, Deserialize)]
pub struct Sync {
    pub runs: Vec<RunId>,
    pub slots: Vec<Slot>,
    pub names: Vec<(String, Slot)>,
    /// A run, a position among its loads, and the collection that that load is now to follow.
    pub links: Vec<(RunId, usize, Slot)>,
}

/// From the host to the kernel.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The host waits for [`Request::Resume`], so that later prints come after it.
    Display(Output, Placement),
    /// Replaces the earlier output with this id.
    Live(u64, Output),
    Input {
        prompt: String,
        password: bool,
    },
    /// Asks for the path of a library that is loaded on first use, once that is built.
    Library(String),
    /// A line for standard error, in which places in generated code are to be translated.
    Warning(String),
    Reply(Reply),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    Display,
    /// The value of the cell's last expression.
    Result,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Output {
    pub text: String,
    pub html: Option<String>,
    pub svg: Option<String>,
    /// JSON from which the JupyterLab extension makes it interactive.
    pub view: Option<String>,
}

/// From a front end, as `beamcell::inspect` takes it.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub id: u64,
    pub json: String,
}

/// Answers may come in any order.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub id: u64,
    pub json: Result<String, String>,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Finished(Finished),
    /// In the middle of a run.
    NeedsWorker(WorkerWish),
    /// For each link, whether it now follows.
    Synced(Vec<bool>),
    /// The statements that took data from a collection that has since changed.
    Results(Vec<StatementId>),
    /// The tables, then the functions.
    Names(Result<(Vec<String>, Vec<String>), Failure>),
    Columns(Vec<String>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Finished {
    pub failure: Option<Failure>,
    pub stored: Vec<(Slot, Stored)>,
    /// The loads, by position, that the cell took and did not give back.
    pub consumed: Vec<usize>,
    /// By position among [`Run::snapshots`].
    pub snapshots: Vec<(usize, Vec<u8>)>,
    /// The statements that made what counts without a variable: a pipeline, a sink or a watch.
    pub lasting: Vec<usize>,
    /// The statements that took data out of a collection.
    pub collectors: Vec<usize>,
    /// Whether an interrupted step has still not returned.
    pub stuck: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub name: String,
    pub message: String,
}

/// What the host found out about a value as it stored it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub kind: Kind,
    pub snapshot: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Collection,
    /// With its identity.
    Pipeline(u64),
    Clonable,
    #[default]
    Unique,
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let len = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&len.to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut len = [0; 8];
    stream.read_exact(&mut len)?;
    let mut frame = Vec::new();
    stream
        .take(u64::from_le_bytes(len))
        .read_to_end(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
