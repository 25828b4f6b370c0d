//! A package, such as the wheel: this binary in a prefix that also has all that it would build.
//!
//! Its files belong to whatever installed it and may be read-only, so nothing writes to them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(super) struct Package {
    pub prefix: PathBuf,
}

impl Package {
    /// The one that this binary is in, if any.
    pub fn find() -> Option<Package> {
        let prefix = std::env::current_exe().ok()?.ancestors().nth(2)?.to_owned();
        Some(Package { prefix }).filter(|it| it.all_libraries().is_dir())
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    fn all_libraries(&self) -> PathBuf {
        self.prefix.join("lib/beamcell")
    }

    /// They have the name that they would have in the cache, so another compiler finds none.
    pub fn libraries(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.all_libraries().join(name.as_ref())
    }

    pub fn notebooks(&self) -> PathBuf {
        self.prefix.join("share/beamcell/notebooks")
    }

    pub fn jupyter_data(&self) -> PathBuf {
        self.prefix.join("share/jupyter")
    }

    pub fn kernelspec(&self) -> PathBuf {
        self.jupyter_data().join("kernels/beamcell")
    }

    /// Whether the folder is this package's own kernelspec.
    pub fn owns(&self, kernelspec: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        real(kernelspec).is_some_and(|it| real(&self.kernelspec()) == Some(it))
    }
}
