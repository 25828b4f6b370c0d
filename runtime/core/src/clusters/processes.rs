//! Programs that end together, and when this process does, however it ends.

use crate::display::{ProgressLine, shorten};
use crate::engine::interrupt::{TICK, check_interrupt};
use crate::{Error, Result};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Leads the process group. Its input ends when we close it or die. It then ends the whole group,
/// which includes the workers that a task manager started.
const KEEPER: &str = "read -r line; rm -rf tmp; kill -s KILL 0";
const LOGS_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
/// How long a server may take to start.
pub const START_TIME: Duration = Duration::from_secs(300);

pub struct Processes {
    /// Has a log for each program, and a folder `tmp` that goes with them.
    pub folder: PathBuf,
    running: Mutex<Option<Running>>,
}

struct Running {
    keeper: Child,
    programs: BTreeMap<String, Child>,
    _lock: File,
}

impl Processes {
    pub fn new(kind: &str) -> Result<Processes> {
        let root = super::cache_folder("clusters")?;
        sweep(&root);
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let folder = root.join(format!("{kind}-{time}-{:08x}", fastrand::u32(..)));
        let start = || {
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.join("lock"))?;
            lock.lock()?;
            fs::create_dir(folder.join("tmp"))?;
            let mut keeper = Command::new("/bin/sh");
            keeper.args(["-c", KEEPER]).current_dir(&folder);
            keeper.stdout(Stdio::null()).stderr(Stdio::null());
            Ok(Running {
                keeper: keeper.stdin(Stdio::piped()).process_group(0).spawn()?,
                programs: BTreeMap::new(),
                _lock: lock,
            })
        };
        let running = Mutex::new(Some(start().map_err(Error::io("set up", &folder))?));
        Ok(Processes { folder, running })
    }

    pub fn tmp(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }

    /// Does nothing if a program of this name is running. `cure` is for one that is not installed.
    pub fn start(&self, name: &str, mut command: Command, cure: &str) -> Result<()> {
        let mut running = self.running.lock();
        let stopped = || Error::Invalid("the cluster was cleaned up".into());
        let running = running.as_mut().ok_or_else(stopped)?;
        if running.pid(name).is_some() {
            return Ok(());
        }
        let path = self.log(name);
        let _ = fs::rename(&path, path.with_extension("log.before"));
        let log = File::create(&path).map_err(Error::io("write", &path))?;
        command.stdout(log.try_clone().map_err(Error::io("write", &path))?);
        command.stderr(log).stdin(Stdio::null());
        let child = command.process_group(running.keeper.id() as i32).spawn();
        let child = child.map_err(|cause| {
            let program = command.get_program().display();
            Error::Io(match cause.kind() {
                std::io::ErrorKind::NotFound => format!("`{program}` is not found; {cure}"),
                _ => format!("cannot run `{program}`: {cause}"),
            })
        })?;
        running.programs.insert(name.to_owned(), child);
        Ok(())
    }

    /// If it is running.
    pub fn pid(&self, name: &str) -> Option<u32> {
        self.running.lock().as_mut()?.pid(name)
    }

    pub fn has_succeeded(&self, name: &str) -> bool {
        let status = || {
            (self
                .running
                .lock()
                .as_mut()?
                .programs
                .get_mut(name)?
                .try_wait())
            .ok()?
        };
        status().is_some_and(|status| status.success())
    }

    pub fn read_log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.log(name)).unwrap_or_default()).into_owned()
    }

    /// The port that follows `announcement` and a host in a log.
    pub fn announced_port(&self, name: &str, announcement: &str) -> Option<u16> {
        let log = self.read_log(name);
        let (address, _) = log.split_once(announcement)?.1.split_once('\n')?;
        let (_, port) = address.split_once(':')?;
        port.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    /// Shows each `Err` of `look` as progress, until it gives a value. Fails if one of the programs
    /// `names` ends before that.
    pub fn wait<T>(
        &self,
        title: &str,
        names: &[impl AsRef<str>],
        limit: Duration,
        mut look: impl FnMut() -> Result<T, String>,
    ) -> Result<T> {
        let mut line = ProgressLine::new(title, Duration::from_millis(500));
        let began = Instant::now();
        loop {
            let ended = names.iter().find(|name| self.pid(name.as_ref()).is_none());
            let state = match look() {
                Ok(value) => return Ok(value),
                Err(state) => state,
            };
            if let Some(name) = ended {
                return Err(self.failure(title, name.as_ref()));
            }
            let (seconds, logs) = (began.elapsed().as_secs(), self.folder.display());
            if began.elapsed() > limit {
                return Err(Error::Io(format!(
                    "{title} is not done after {seconds} s ({state}); the logs are in {logs}"
                )));
            }
            line.say(&format!("{state}, {seconds} s"));
            for _ in 0..8 {
                check_interrupt()?;
                std::thread::sleep(TICK);
            }
        }
    }

    fn failure(&self, title: &str, name: &str) -> Error {
        let log = self.read_log(name);
        let is_frame = |line: &str| line.starts_with("\tat ") || line.starts_with("\t... ");
        let lines = log.lines().filter(|line| !is_frame(line));
        let mut last: Vec<_> = lines.rev().take(12).map(|it| shorten(it, 500)).collect();
        last.reverse();
        Error::Io(format!(
            "{title} failed: {name} has ended. The end of {}:\n{}",
            self.log(name).display(),
            last.join("\n")
        ))
    }

    /// Returns once the programs have ended.
    pub fn stop(&self) {
        let Some(mut running) = self.running.lock().take() else {
            return;
        };
        for program in running.programs.values_mut() {
            let _ = (program.kill(), program.wait());
        }
        // This closes its input first.
        let _ = running.keeper.wait();
    }
}

impl Running {
    fn pid(&mut self, name: &str) -> Option<u32> {
        let program = self.programs.get_mut(name)?;
        matches!(program.try_wait(), Ok(None)).then(|| program.id())
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Removes the old logs of programs that have ended.
fn sweep(root: &Path) {
    for folder in fs::read_dir(root).into_iter().flatten().flatten() {
        let age = || folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        if age().is_some_and(|age| age > LOGS_KEPT)
            && File::open(folder.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(folder.path());
        }
    }
}

/// Locks, unless an interrupt comes first.
pub fn take_turn<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    loop {
        match mutex.try_lock_for(TICK) {
            Some(guard) => return Ok(guard),
            None => check_interrupt()?,
        }
    }
}
