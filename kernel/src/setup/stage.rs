//! `beamcell stage`: lays out a package's files, for the wheel's build to pack.

use super::package::Package;
use super::{Home, Libraries, Part, extension, install, lab, libraries, sources};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

/// Jupyter fills in the kernelspec's folder, so this holds in any prefix and whatever the `PATH`.
const BINARY_FROM_KERNELSPEC: &str = "{resource_dir}/../../../../bin/beamcell";
/// The shared libraries that cells link.
const LINKED: [&str; 2] = ["beamcell_notebook", "beamcell_frames"];

pub fn run(home: &Home, prefix: &Path) -> Result<()> {
    fs::create_dir(prefix).with_context(|| format!("cannot create {}", prefix.display()))?;
    let package = Package {
        prefix: std::path::absolute(prefix)?,
    };
    // What may lack a tool comes before the long builds.
    strip(&std::env::current_exe()?, &package.program("beamcell"))?;
    extension::put_beside(home, &package.kernelspec())?;
    fs::create_dir_all(package.kernelspec())?;
    install::write_kernelspec(&package.kernelspec(), |spec| {
        spec["argv"][0] = BINARY_FROM_KERNELSPEC.into();
        Ok(())
    })?;
    lab::copy_notebooks(&package.notebooks())?;

    let libraries = Libraries::find(home)?;
    let _in_use = libraries.hold()?;
    for part in Part::ALL {
        install::build(&libraries, part)?;
    }
    let name = libraries.dir.file_name().context("it has a name")?;
    copy_libraries(&libraries, &package.libraries(name))
}

fn copy_libraries(libraries: &Libraries, to: &Path) -> Result<()> {
    sources::unpack(&to.join("source"))?;
    let reachable = reachable_crates(libraries)?;
    for entry in fs::read_dir(&libraries.dir)? {
        let from = entry?.path();
        let name = from.file_name().unwrap_or_default().to_string_lossy();
        let (stem, suffix) = name.split_once('.').unwrap_or((&name, ""));
        let is_wanted = match stem.strip_prefix("lib") {
            // Only the files that are for rustc have a hash in their names.
            Some(id) if id.contains('-') || suffix == "rlib" => reachable.contains(id),
            _ => from.is_file() && name != "in-use" && !name.starts_with("build-script-"),
        };
        if !is_wanted {
            continue;
        }
        // An rlib's symbols are what the linker goes by.
        match ["", std::env::consts::DLL_EXTENSION].contains(&suffix) {
            true => strip(&from, &to.join(&*name))?,
            false => drop(fs::copy(&from, to.join(&*name))?),
        }
    }
    Ok(())
}

/// The crates that rustc may read for a cell, each as `name-hash`. The others, over a third of the
/// bytes, went into libraries that are only loaded, or served the build.
fn reachable_crates(libraries: &Libraries) -> Result<BTreeSet<String>> {
    let crates = libraries::crates(&libraries.dir)?;
    let mut reachable = BTreeSet::new();
    for name in LINKED {
        let library = crates.get(name).context("every part is built")?;
        let mut rustc = Command::new(&libraries.toolchain.rustc);
        rustc.arg("-Zls=root").arg(library);
        let listing = String::from_utf8(rustc.env("RUSTC_BOOTSTRAP", "1").output()?.stdout)?;
        // As in `20 serde-48e85545f0a7e93b hash …`.
        let rows = listing.lines().filter_map(|line| line.split_once(" hash "));
        let ids: Vec<_> = rows.filter_map(|row| row.0.split(' ').nth(1)).collect();
        ensure!(
            ids.iter().any(|id| id.starts_with("beamcell-")),
            "rustc did not list the crates that {name} needs"
        );
        reachable.extend(ids.into_iter().map(String::from));
    }
    Ok(reachable)
}

/// Copies a program or a shared library, with only the symbols that linking and loading need.
fn strip(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("it is in a folder")?)?;
    let mut strip = Command::new("strip");
    strip.args(["--strip-unneeded", "--keep-section=.rustc", "-o"]);
    let status = strip.args([to, from]).status();
    let status = status.context("cannot run `strip`; on Debian, install binutils")?;
    ensure!(status.success(), "cannot strip {}", from.display());
    Ok(())
}
