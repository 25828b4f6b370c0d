//! Everything that has to be in place before a cell can run.

pub mod doctor;
pub mod install;
pub mod lab;
pub mod libraries;
mod sources;
pub mod toolchain;

use anyhow::{Context, Result};
use std::path::PathBuf;

pub const HOME_VARIABLE: &str = "BEAMCELL_HOME";
/// Set in a kernelspec, to the home that `install` used.
const INSTALLED_HOME_VARIABLE: &str = "BEAMCELL_INSTALLED_HOME";

/// The folder of all that can be built again.
///
/// The user may name a folder that has files of their own, so ours go in one below it.
#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn find() -> Result<Home> {
        let mut named = [HOME_VARIABLE, INSTALLED_HOME_VARIABLE]
            .into_iter()
            .filter_map(std::env::var_os);
        let chosen = named.find(|path| !path.is_empty());
        let usual = || Some(dirs::cache_dir()?.join("beamcell"));
        let root = chosen.map(PathBuf::from).or_else(usual);
        Ok(Home(std::path::absolute(
            root.context("there is no home folder; set BEAMCELL_HOME")?,
        )?))
    }

    pub fn root(&self) -> &std::path::Path {
        &self.0
    }

    /// Holds all the others.
    fn cache(&self) -> PathBuf {
        self.0.join("beamcell-cache")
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

    /// Lists the kernelspecs that `install` wrote.
    fn receipts(&self) -> PathBuf {
        self.cache().join("kernelspecs.json")
    }
}
