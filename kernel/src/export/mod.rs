//! `beamcell export`: a notebook as a Cargo project. Nothing is run or compiled.

mod cells;
mod clones;
mod data;
mod dependencies;
pub mod document;
mod folder;
mod hoist;
mod main_file;
mod moves;
mod needs;
mod project;
mod query;
mod script;
mod text;

use crate::console::{say, warn};
use anyhow::{Context, Result};
use needs::{Library, Needs};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Export {
    /// A notebook, or the script that nbconvert made of one
    notebook: PathBuf,
    /// The project's folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Also link this library, where the notebook's text does not show that it is needed
    #[arg(long, value_name = "LIBRARY")]
    with: Vec<Library>,
    /// Copy none of the data files that the notebook names
    #[arg(long)]
    no_data: bool,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let thread = std::thread::Builder::new().stack_size(crate::jupyter::SESSION_STACK_BYTES);
        let ended = thread.spawn(move || self.export())?.join();
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn export(&self) -> Result<()> {
        let path = std::path::absolute(&self.notebook)?;
        let dir = path.parent().context("the notebook is not a file")?;
        let notebook = cells::Notebook::read(document::read(&self.notebook)?)?;
        let needs = Needs::of(&notebook, &self.with);
        let mut files = folder::Files::default();
        let source = main_file::write(&notebook, &needs)?;
        files.add("src/main.rs", text::format(source));
        let crates = dependencies::gather(&notebook, dir, &mut files)?;
        project::add(&path, &needs, crates, &mut files)?;
        if !self.no_data {
            data::add(&notebook, dir, &mut files)?;
        }
        files.write(&self.output)?;
        let output = self.output.display();
        say(format_args!(
            "Wrote {output}. In that folder, `cargo run --release` runs it."
        ));
        Ok(())
    }
}

/// Tells the user what they did not ask for.
fn note(text: impl std::fmt::Display) {
    warn(format_args!("note: {text}"));
}
