//! Everything that has to be in place before a cell can run.

mod build;
pub mod doctor;
mod extension;
pub mod install;
pub mod lab;
pub mod libraries;
mod package;
mod part;
pub mod sources;
pub mod stage;
pub mod toolchain;

pub use libraries::Libraries;
pub use part::Part;

use anyhow::{Context, Result};
use std::path::PathBuf;

pub const HOME_VARIABLE: &str = "BEAMCELL_HOME";
/// Set in a kernelspec, to the home that `install` used.
const INSTALLED_HOME_VARIABLE: &str = "BEAMCELL_INSTALLED_HOME";

/// The folder of all that can be built again.
///
/// The user may name a folder that has files of their own, so ours go in one below it.
#[derive(Clone)]
pub struct Home {
    root: PathBuf,
    is_chosen: bool,
}

impl Home {
    pub fn find() -> Result<Home> {
        let mut named = [HOME_VARIABLE, INSTALLED_HOME_VARIABLE]
            .into_iter()
            .filter_map(std::env::var_os);
        let chosen = named.find(|path| !path.is_empty());
        let usual = || Some(dirs::cache_dir()?.join("beamcell"));
        let is_chosen = chosen.is_some();
        let root = chosen.map(PathBuf::from).or_else(usual);
        let root =
            std::path::absolute(root.context("there is no home folder; set BEAMCELL_HOME")?)?;
        Ok(Home { root, is_chosen })
    }

    /// The folder, if the user named it. Recordings then go there too.
    pub fn chosen(&self) -> Option<&std::path::Path> {
        self.is_chosen.then_some(&self.root)
    }

    pub fn root(&self) -> &std::path::Path {
        &self.root
    }

    /// Holds all the others.
    fn cache(&self) -> PathBuf {
        self.root.join("beamcell-cache")
    }

    /// For each compiler, a copy of the libraries' source and Cargo's target folder.
    fn builds(&self) -> PathBuf {
        self.cache().join("builds")
    }

    /// For each compiler and version of Beamcell, the libraries that cells link.
    fn libraries(&self) -> PathBuf {
        self.cache().join("libraries")
    }

    pub fn workspaces(&self) -> PathBuf {
        self.cache().join("kernels")
    }

    /// JupyterLab's environment, for a user who has none.
    fn environment(&self) -> PathBuf {
        self.cache().join("jupyter")
    }

    /// The JupyterLab extension, once it is built.
    fn extension(&self) -> PathBuf {
        self.cache().join("extension")
    }

    /// Lists the kernelspecs that `install` wrote.
    fn receipts(&self) -> PathBuf {
        self.cache().join("kernelspecs.json")
    }
}
