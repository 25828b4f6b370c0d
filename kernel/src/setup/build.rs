//! Builds the libraries, once for each compiler.
//!
//! Cargo builds them in a folder that lasts, and the results are linked into a folder of their own,
//! which later builds leave alone and which works wherever it is copied.

use super::{Libraries, Part, sources};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// Holds Cargo's progress bar while it runs.
const PROGRESS: &str = "progress";

/// The part of Cargo's message about a finished crate that matters here.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    profile: Profile,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Profile {
    opt_level: String,
}

impl Libraries {
    /// The command that builds parts in another process. `beamcell` runs this binary.
    pub(super) fn builder(&self, mut beamcell: Command, parts: &[Part]) -> Command {
        beamcell
            .arg("build")
            .args(parts.iter().map(|part| part.name()))
            .env(super::HOME_VARIABLE, self.home.root());
        beamcell.stdin(Stdio::null()).stdout(Stdio::null());
        beamcell
    }

    /// Has the part built, calling `report` with the progress until that returns an error.
    pub fn wait_for(
        &self,
        part: Part,
        beamcell: Command,
        mut report: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        if self.is_built(part) {
            return Ok(());
        }
        let mut log = tempfile::tempfile()?;
        let mut builder = self
            .builder(beamcell, &[part])
            .stderr(log.try_clone()?)
            .spawn()?;
        while builder.try_wait()?.is_none() {
            let progress = fs::read_to_string(self.build_dir().join(PROGRESS)).unwrap_or_default();
            let progress = if progress.is_empty() {
                "starting"
            } else {
                &progress
            };
            let title = part.title();
            report(&format!(
                "Building {title}, once for Rust {}: {progress}",
                self.toolchain.release
            ))?;
            std::thread::sleep(Duration::from_millis(100));
        }
        let mut message = String::new();
        log.rewind()?;
        log.read_to_string(&mut message)?;
        ensure!(
            self.is_built(part),
            "{}",
            message.trim_start_matches("beamcell: ").trim_end()
        );
        Ok(())
    }

    /// Builds the part, unless another process does so first.
    pub fn build(&self, part: Part) -> Result<()> {
        if self.is_packaged {
            let (title, dir) = (part.title(), self.dir.display());
            ensure!(
                self.is_built(part),
                "{title} is missing from {dir}; install the package again"
            );
            return Ok(());
        }
        let _in_use = self.hold()?;
        fs::create_dir_all(self.build_dir())?;
        let lock = File::create(self.build_dir().join("lock"))?;
        lock.lock()?;
        for part in [Part::Core, part] {
            if !self.is_built(part) {
                sources::unpack(&self.build_dir().join("source"))?;
                let artifacts = self.run_cargo(part);
                let _ = fs::remove_file(self.build_dir().join(PROGRESS));
                self.gather(part, &artifacts?)?;
            }
        }
        self.remove_older()
    }

    fn build_dir(&self) -> PathBuf {
        self.home.builds().join(&self.toolchain.id)
    }

    fn run_cargo(&self, part: Part) -> Result<Vec<Artifact>> {
        let mut cargo = Command::new(&self.toolchain.cargo);
        cargo.args(["build", "--release"]).args(part.targets());
        cargo.args(
            part.packages()
                .map(|name| format!("--package=beamcell-{name}")),
        );
        cargo.args(["--message-format=json-render-diagnostics", "--color=never"]);
        for (name, _) in std::env::vars_os() {
            let changes_output = [
                "CARGO_PROFILE_",
                "CARGO_BUILD_TARGET",
                "CARGO_BUILD_BUILD_DIR",
                "CARGO_INCREMENTAL",
            ];
            if changes_output
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                cargo.env_remove(name);
            }
        }
        let mut cargo = cargo
            .current_dir(self.build_dir().join("source"))
            .env("RUSTC", &self.toolchain.rustc)
            .env("CARGO_TARGET_DIR", self.build_dir().join("target"))
            .env("CARGO_ENCODED_RUSTFLAGS", "-Cprefer-dynamic")
            .envs([
                ("CARGO_TERM_PROGRESS_WHEN", "always"),
                ("CARGO_TERM_PROGRESS_WIDTH", "100"),
            ])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run cargo")?;
        let (stdout, stderr) = cargo
            .stdout
            .take()
            .zip(cargo.stderr.take())
            .context("both are piped")?;
        let (artifacts, log) = std::thread::scope(|scope| {
            let log = scope.spawn(|| self.follow_progress(stderr));
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            (
                lines
                    .filter_map(|line| serde_json::from_str(&line).ok())
                    .collect(),
                log.join(),
            )
        });
        if !cargo.wait()?.success() {
            bail!(
                "cannot build {}; `beamcell doctor` may say why\n{}",
                part.title(),
                log.unwrap_or_default()
            );
        }
        Ok(artifacts)
    }

    /// Keeps Cargo's progress bar in a file, for whoever waits. Gives all else that it printed.
    fn follow_progress(&self, stderr: impl Read) -> String {
        let mut log = String::new();
        for chunk in BufReader::new(stderr).split(b'\r').map_while(Result::ok) {
            for line in String::from_utf8_lossy(&chunk)
                .replace("\x1b[K", "")
                .lines()
            {
                let (verb, rest) = line.trim().split_once(' ').unwrap_or_default();
                let progress = match verb {
                    "Building" => rest.split_once("] ").map_or(rest, |parts| parts.1),
                    "Downloading" | "Downloaded" | "Updating" | "Fetch" => "downloading",
                    "Compiling" | "" => continue,
                    _ => {
                        log.extend([line, "\n"]);
                        continue;
                    }
                };
                let _ = fs::write(self.build_dir().join(PROGRESS), progress);
            }
        }
        log
    }

    fn gather(&self, part: Part, artifacts: &[Artifact]) -> Result<()> {
        let link = |from: &Path| -> Result<PathBuf> {
            let name = from.file_name().context("an artifact is a file")?;
            let to = self.dir.join(name);
            if !to.exists() {
                fs::hard_link(from, &to).or_else(|_| fs::copy(from, &to).map(drop))?;
            }
            Ok(name.into())
        };
        let mut index = BTreeMap::new();
        // Nothing is linked with the later parts, so they need only what is loaded.
        let is_linked = matches!(part, Part::Core | Part::Frames);
        for artifact in artifacts
            .iter()
            .filter(|it| is_linked || it.target.kind == ["example"])
        {
            // What is not optimized serves only the build, except for macros.
            if artifact.profile.opt_level != "0" || artifact.target.kind == ["proc-macro"] {
                let file = artifact
                    .filenames
                    .iter()
                    .find(|it| it.extension() != Some("rmeta".as_ref()));
                index.insert(
                    &artifact.target.name,
                    link(file.context("a crate has a file")?)?,
                );
            }
        }
        if part == Part::Core {
            sources::unpack(&self.source())?;
            for path in fs::read_dir(&self.toolchain.library_dir)?
                .flatten()
                .map(|it| it.path())
            {
                if path.extension() == Some(std::env::consts::DLL_EXTENSION.as_ref()) {
                    link(&path)?;
                }
            }
        }
        if part == Part::Portable && cfg!(target_os = "linux") {
            self.build_launcher()?;
        }
        let draft = self.dir.join("draft");
        fs::write(&draft, serde_json::to_vec(&index)?)?;
        Ok(fs::rename(draft, part.index(&self.dir))?)
    }

    /// Cargo's build links the standard library dynamically, and this has to run where that is not.
    fn build_launcher(&self) -> Result<()> {
        let mut rustc = Command::new(&self.toolchain.rustc);
        rustc
            .args([
                "--edition=2024",
                "-O",
                "-Cpanic=abort",
                "-Cstrip=symbols",
                "-o",
            ])
            .arg(self.launcher());
        let built = rustc
            .arg("runtime/launcher/src/main.rs")
            .current_dir(self.source())
            .output()?;
        ensure!(
            built.status.success(),
            "{}",
            String::from_utf8_lossy(&built.stderr)
        );
        Ok(())
    }

    /// Removes other versions' libraries for this compiler, where no kernel is using them.
    fn remove_older(&self) -> Result<()> {
        for entry in fs::read_dir(self.home.libraries())?.flatten() {
            let is_sibling = entry
                .file_name()
                .to_string_lossy()
                .starts_with(&self.toolchain.id);
            if is_sibling
                && File::open(entry.path().join("in-use")).is_ok_and(|it| it.try_lock().is_ok())
            {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}
