//! The parts in which the libraries are built, so that a cell waits only for what it uses.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// The host, and the library that every cell links.
    Core,
    /// polars, Parquet and object stores.
    Frames,
    /// DataFusion.
    Sql,
    /// Kafka and Pub/Sub.
    Connectors,
    /// Beam's protocols, for Flink, Prism and Dataflow.
    Portable,
}

impl Part {
    /// In the order in which users tend to need them.
    pub const ALL: [Part; 5] = [
        Part::Core,
        Part::Frames,
        Part::Sql,
        Part::Connectors,
        Part::Portable,
    ];

    /// These five are named for any part, so that their shared dependencies get the same features and are
    /// built once. The last part adds a gRPC server to hyper, and none that cells link, so it alone waits
    /// for that.
    pub(super) fn packages(self) -> impl Iterator<Item = &'static str> {
        let shared = ["host", "frames", "files", "sql", "connectors"];
        shared
            .into_iter()
            .chain((self == Part::Portable).then_some("portable"))
    }

    /// Of several packages, Cargo can build one's example but not one's library alone. So what the host
    /// loads are examples.
    pub(super) fn targets(self) -> &'static [&'static str] {
        match self {
            Part::Core => &["--bin=beamcell-host"],
            Part::Frames => &["--example=build_frames", "--example=load_files"],
            Part::Sql => &["--example=load_sql"],
            Part::Connectors => &["--example=load_connectors"],
            Part::Portable => &["--example=load_portable"],
        }
    }

    /// The part that has a library that is loaded on first use.
    pub fn with_library(name: &str) -> Part {
        let own = Part::ALL.into_iter().find(|part| part.name() == name);
        own.unwrap_or(Part::Frames)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Part::Core => "core",
            Part::Frames => "frames",
            Part::Sql => "sql",
            Part::Connectors => "connectors",
            Part::Portable => "portable",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Part::Core => "the pipeline library",
            Part::Frames => "polars and Parquet",
            Part::Sql => "SQL",
            Part::Connectors => "Kafka and Pub/Sub",
            Part::Portable => "Beam's runners",
        }
    }

    /// Written last. Lists the part's crates, each with its file.
    pub(super) fn index(self, dir: &Path) -> PathBuf {
        dir.join(format!("{}.json", self.name()))
    }
}
