//! The `beamcell` command: the Jupyter kernel, and what sets it up.

mod analyzer;
mod compile;
mod console;
mod export;
mod files;
mod jupyter;
mod notebook;
mod session;
mod setup;
mod syntax;

use anyhow::Result;
use clap::{Parser, Subcommand};
use console::warn;
use setup::install::Location;
use setup::{Libraries, Part};
use std::path::PathBuf;
use std::process::ExitCode;

/// A Jupyter kernel for building Beam-style pipelines in Rust.
///
/// BEAMCELL_HOME moves the build cache away from the usual folder.
#[derive(Parser)]
#[command(name = "beamcell", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Do whatever set-up is missing, and open the example notebooks in JupyterLab
    Lab {
        /// Where the writable copy of the examples goes
        #[arg(long, default_value = "beamcell-notebooks")]
        dir: PathBuf,
        /// Passed on to JupyterLab, such as --no-browser or --port=8890
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        jupyter_arguments: Vec<String>,
    },
    /// Build the libraries that cells use, and register the kernel with Jupyter
    Install(Location),
    /// Write a Cargo project that runs a notebook without Jupyter
    Export(export::Export),
    /// Run a notebook, or the script that nbconvert made of one, and print its outputs
    Run { file: PathBuf },
    /// Say what is missing, and how to get it
    Doctor,
    /// Remove what `install` and `lab` made, except notebooks
    Uninstall,
    /// Run the kernel, as Jupyter does
    #[command(hide = true)]
    Kernel {
        connection_file: PathBuf,
        /// Some front ends add arguments of their own.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        ignored: Vec<String>,
    },
    #[command(hide = true)]
    Build { parts: Vec<Part> },
    /// Lay out a package's files in a new folder
    #[command(hide = true)]
    Stage { prefix: PathBuf },
    #[command(hide = true)]
    Analyzer { dir: PathBuf },
}

fn run() -> Result<()> {
    if let Some(workspace) = std::env::var_os(compile::wrapper::WORKSPACE_VARIABLE) {
        return compile::wrapper::run(workspace.as_ref(), std::env::args().skip(2).collect());
    }
    let command = Arguments::parse().command;
    let home = setup::Home::find()?;
    match command {
        Command::Lab {
            dir,
            jupyter_arguments,
        } => setup::lab::run(&home, &dir, &jupyter_arguments),
        Command::Install(location) => setup::install::install(&home, &location),
        Command::Export(export) => export.run(),
        Command::Run { file } => jupyter::terminal::run(home, &file),
        Command::Doctor => setup::doctor::run(&home),
        Command::Uninstall => setup::install::uninstall(&home),
        Command::Kernel {
            connection_file, ..
        } => jupyter::serve(home, &connection_file),
        Command::Build { parts } => {
            let libraries = Libraries::find(&home)?;
            parts.into_iter().try_for_each(|part| libraries.build(part))
        }
        Command::Stage { prefix } => setup::stage::run(&home, &prefix),
        Command::Analyzer { dir } => analyzer::serve(&dir),
    }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            warn(format_args!("beamcell: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
