//! The prebuilt libraries that cells link: where those for the present compiler are, and their files.

use super::package::Package;
use super::toolchain::Toolchain;
use super::{Home, Part, sources};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Libraries {
    pub toolchain: Toolchain,
    pub dir: PathBuf,
    /// Whether they came with the binary. If so they are complete, and not ours to write to.
    pub(super) is_packaged: bool,
    pub(super) home: Home,
}

/// The crates in a folder of libraries, each with its path.
pub fn crates(dir: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut crates = BTreeMap::new();
    for index in Part::ALL
        .into_iter()
        .flat_map(|part| fs::read(part.index(dir)))
    {
        let files: BTreeMap<String, PathBuf> = serde_json::from_slice(&index)?;
        crates.extend(files.into_iter().map(|(name, file)| (name, dir.join(file))));
    }
    Ok(crates)
}

impl Libraries {
    /// Those for the present compiler. They may not be built yet.
    pub fn find(home: &Home) -> Result<Libraries> {
        let toolchain = Toolchain::find()?;
        let name = format!("{}-{}", toolchain.id, sources::id());
        let packaged = Package::find().map(|package| package.libraries(&name));
        let packaged = packaged.filter(|dir| dir.is_dir());
        Ok(Libraries {
            is_packaged: packaged.is_some(),
            dir: packaged.unwrap_or_else(|| home.libraries().join(name)),
            home: home.clone(),
            toolchain,
        })
    }

    pub fn is_built(&self, part: Part) -> bool {
        part.index(&self.dir).exists()
    }

    pub fn host(&self) -> PathBuf {
        self.dir.join("beamcell-host")
    }

    /// The start of a job's binary.
    pub fn launcher(&self) -> PathBuf {
        self.dir.join("beamcell-launcher")
    }

    /// Rust's own shared library.
    pub fn standard(&self) -> Result<PathBuf> {
        let mut files = fs::read_dir(&self.dir)?.flatten();
        let found = files.find(|it| it.file_name().to_string_lossy().starts_with("libstd-"));
        Ok(found.context("the standard library is missing")?.path())
    }

    /// A library that the host loads on first use.
    pub fn loadable(&self, name: &str) -> PathBuf {
        self.dir
            .join(format!("libload_{name}{}", std::env::consts::DLL_SUFFIX))
    }

    pub fn source(&self) -> PathBuf {
        self.dir.join("source")
    }

    /// While the file is open, a newer version of Beamcell does not remove these libraries.
    pub fn hold(&self) -> Result<File> {
        if self.is_packaged {
            return Ok(File::open(&self.dir)?);
        }
        fs::create_dir_all(&self.dir)
            .with_context(|| format!("cannot create {}", self.dir.display()))?;
        let file = File::create(self.dir.join("in-use"))?;
        file.lock_shared()?;
        Ok(file)
    }
}
