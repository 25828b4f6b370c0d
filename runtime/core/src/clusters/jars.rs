//! The jars of Flink and of Beam's job server, which Maven fetches once, and the JVM that runs them.

use super::path_in;
use super::processes::{Processes, START_TIME};
use crate::display::{counted, frontend};
use crate::{Error, Result};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64;

/// The versions of Flink that the job server in `pom.xml` works with.
pub const FLINK_SERIES: &str = "1.20";
pub const NO_JAVA: &str = "Flink needs a JDK 17 on the PATH or in JAVA_HOME; on Debian, install \
                           openjdk-17-jdk-headless";
const NO_MAVEN: &str = "it fetches Flink's jars. Install Maven, or name a folder that has them in \
                        BEAMCELL_FLINK_JARS";
const POM: &str = include_str!("pom.xml");
const PATCH: &str = include_str!("Patch.java");

/// What Flink reaches into, as its own `config.yaml` lists for Java 17.
const OPENED: [&str; 14] = [
    "java.base/java.io",
    "java.base/java.lang",
    "java.base/java.lang.reflect",
    "java.base/java.net",
    "java.base/java.nio",
    "java.base/java.text",
    "java.base/java.time",
    "java.base/java.util",
    "java.base/java.util.concurrent",
    "java.base/java.util.concurrent.atomic",
    "java.base/java.util.concurrent.locks",
    "java.base/sun.net.util",
    "java.base/sun.nio.ch",
    "java.rmi/sun.rmi.registry",
];
const JVM_OPTIONS: [&str; 6] = [
    "-XX:+ExitOnOutOfMemoryError",
    "-Xms64m",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    // Only at this level does a worker's output reach the task manager's log.
    "-Dorg.slf4j.simpleLogger.log.org.apache.beam.runners.fnexecution.environment.ProcessManager=debug",
];
/// For a JVM that no element passes through: it starts sooner.
pub const LIGHT: [&str; 3] = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

pub struct Jars {
    class_path: OsString,
}

impl Jars {
    /// Fetches them if no process has yet.
    pub fn get() -> Result<Jars> {
        let ready = path_in("BEAMCELL_FLINK_JARS");
        if let Some(folder) = ready.as_ref().filter(|folder| !has_runner(folder)) {
            return Err(Error::Invalid(format!(
                "BEAMCELL_FLINK_JARS names {}, which has no jar of Beam's runner for Flink \
                 {FLINK_SERIES}",
                folder.display()
            )));
        }
        let folder = super::cache_folder("flink")?.join(format!("{:x}", xxh3_64(POM.as_bytes())));
        let jars = ready.unwrap_or_else(|| folder.join("jars"));
        let version = xxh3_64(format!("{PATCH}{:?}", names(&jars)).as_bytes());
        let patch = folder.join(format!("patch-{version:x}.jar"));
        if !patch.exists() {
            let setup = Processes::new("setup")?;
            let lock = lock(&setup, &folder)?;
            if !jars.exists() {
                fetch(&setup, &folder, &jars)?;
                // The patch is named for the jars, which are known only now.
                drop(lock);
                return Jars::get();
            }
            make_patch(&setup, &jars, &patch)?;
        }
        let class_path = std::env::join_paths([patch, jars.join("*")]);
        let class_path =
            class_path.map_err(|why| Error::Io(format!("{}: {why}", jars.display())))?;
        Ok(Jars { class_path })
    }

    /// A JVM for the program `name`. The caller adds more options, and the main class.
    pub fn java(&self, processes: &Processes, name: &str) -> Command {
        let mut java = java();
        java.args(OPENED.map(|package| format!("--add-opens={package}=ALL-UNNAMED")));
        java.args(JVM_OPTIONS).arg("-cp").arg(&self.class_path);
        java.arg(option("-Djava.io.tmpdir=", &processes.tmp()));
        java.arg(option("-XX:ErrorFile=", &processes.log("crash-%p")));
        java.arg(option("-Dlog.file=", &processes.log(name)));
        java
    }
}

fn java() -> Command {
    Command::new(path_in("JAVA_HOME").map_or("java".into(), |home| home.join("bin/java")))
}

fn option(start: &str, path: &Path) -> OsString {
    let mut option = OsString::from(start);
    option.push(path);
    option
}

/// Of the files in a folder, sorted.
fn names(folder: &Path) -> Vec<OsString> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    names
}

fn has_runner(folder: &Path) -> bool {
    let runner = format!("beam-runners-flink-{FLINK_SERIES}-");
    (names(folder).iter()).any(|name| name.to_string_lossy().starts_with(&runner))
}

fn lock(setup: &Processes, folder: &Path) -> Result<File> {
    let file = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let file = file.map_err(Error::io("write in", folder))?;
    let look = || (file.try_lock()).map_err(|_| "waiting for another kernel".to_owned());
    setup.wait("Fetching Flink", &[] as &[&str], Duration::MAX, look)?;
    Ok(file)
}

/// Maven's repository is ours, so that nothing is left in the user's. After an interrupt it stays,
/// and the next try goes on from there.
fn fetch(setup: &Processes, folder: &Path, jars: &Path) -> Result<()> {
    let mut version = java();
    version.arg("-version");
    setup.start("java", version, NO_JAVA)?;
    let [pom, repository, draft] = ["pom.xml", "repository", "draft"].map(|it| folder.join(it));
    fs::write(&pom, POM).map_err(Error::io("write", &pom))?;
    let _ = fs::remove_dir_all(&draft);
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "--update-snapshots", "--strict-checksums"]);
    maven
        .arg("dependency:copy-dependencies")
        .current_dir(folder);
    maven.arg(option("-Dmaven.repo.local=", &repository));
    maven.arg(option("-DoutputDirectory=", &draft));
    setup.start("maven", maven, NO_MAVEN)?;
    let title = "Fetching Flink and Beam's job server (180 MB, once)";
    if !frontend().can_update() {
        frontend().warn(title);
    }
    setup.wait(title, &["maven"], Duration::MAX, || {
        let files = setup.read_log("maven").matches("Downloaded from").count();
        (setup.has_succeeded("maven").then_some(())).ok_or(counted(files as u64, "file"))
    })?;
    fs::rename(&draft, jars).map_err(Error::io("write", jars))?;
    let _ = fs::remove_dir_all(repository);
    Ok(())
}

fn make_patch(setup: &Processes, jars: &Path, patch: &Path) -> Result<()> {
    let (source, draft) = (
        setup.tmp().join("Patch.java"),
        patch.with_extension("draft"),
    );
    fs::write(&source, PATCH).map_err(Error::io("write", &source))?;
    let mut java = java();
    java.args(LIGHT).arg("-cp").arg(jars.join("*"));
    java.arg(source).arg(&draft);
    setup.start("java", java, NO_JAVA)?;
    let title = "Preparing Beam's jars with the JDK's compiler";
    let look = || (setup.has_succeeded("java").then_some(())).ok_or("running".to_owned());
    setup.wait(title, &["java"], START_TIME, look)?;
    fs::rename(draft, patch).map_err(Error::io("write", patch))
}
