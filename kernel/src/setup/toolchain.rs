//! The Rust compiler that builds the libraries and the cells.

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone)]
pub struct Toolchain {
    pub rustc: PathBuf,
    pub cargo: PathBuf,
    sysroot: PathBuf,
    /// Holds the shared standard library.
    pub library_dir: PathBuf,
    /// Such as `1.95.0`.
    pub release: String,
    /// Differs between any two compilers. Rust has no stable ABI, so each needs its own libraries.
    pub id: String,
}

/// Jupyter is often started from a desktop, whose `PATH` lacks rustup's folder.
pub fn tool(name: &str) -> Result<PathBuf> {
    let in_rustup =
        || Some(dirs::home_dir()?.join(".cargo/bin").join(name)).filter(|it| it.exists());
    let found = which::which(name).ok().or_else(in_rustup);
    found.with_context(|| format!("`{name}` was not found; get Rust from https://rustup.rs"))
}

impl Toolchain {
    pub fn find() -> Result<Toolchain> {
        let launcher = tool("rustc")?;
        let ask = |arguments: &[&str]| -> Result<String> {
            // From the root, so that a project's `rust-toolchain` file does not choose the compiler.
            let output = Command::new(&launcher)
                .args(arguments)
                .current_dir("/")
                .output()?;
            ensure!(
                output.status.success(),
                "rustc failed: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(String::from_utf8(output.stdout)?)
        };
        let version = ask(&["-vV"])?;
        let paths = ask(&["--print=sysroot", "--print=target-libdir"])?;
        let (sysroot, library_dir) = paths
            .trim_end()
            .split_once('\n')
            .context("rustc printed no paths")?;
        let release = version
            .lines()
            .find_map(|line| line.strip_prefix("release: "));
        let release = release.context("rustc printed no version")?.to_owned();
        // Past rustup's launcher, which costs time on every call.
        let direct = |name: &str| match PathBuf::from(sysroot).join("bin").join(name) {
            path if path.exists() => Ok(path),
            _ => tool(name),
        };
        Ok(Toolchain {
            rustc: direct("rustc")?,
            cargo: direct("cargo")?,
            id: format!("{release}-{:08x}", crate::syntax::hash(&version) as u32),
            sysroot: sysroot.into(),
            library_dir: library_dir.into(),
            release,
        })
    }

    /// The standard library's source, which completion needs.
    pub fn library_source(&self, chosen: Option<PathBuf>) -> Option<PathBuf> {
        let usual = self.sysroot.join("lib/rustlib/src/rust/library");
        chosen
            .into_iter()
            .chain([usual])
            .find(|dir| dir.join("core").is_dir())
    }
}
