//! Settings for every pipeline in the process.

use crate::gpu::Device;
use crate::{Error, IntoDuration, Result, Runner, Timestamp};
use parking_lot::RwLock;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

/// Changes the settings: `ib::options().workers(4).memory_budget(2 << 30);`
#[derive(Clone, Copy)]
pub struct Options(pub(crate) ());

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub workers: usize,
    pub device: Device,
    pub runner: Runner,
    pub memory_budget: u64,
    pub disk_budget: u64,
    pub spill_dir: PathBuf,
    pub display_rows: usize,
    pub time_zone: Option<String>,
    pub time_format: Option<String>,
    pub recording_duration: Duration,
    pub recording_size_limit: u64,
    pub enable_recording_replay: bool,
    pub cache_root: PathBuf,
}

static SETTINGS: LazyLock<RwLock<Settings>> = LazyLock::new(|| {
    RwLock::new(Settings {
        workers: std::thread::available_parallelism().map_or(1, usize::from),
        device: Device::Auto,
        runner: Runner::embedded(),
        memory_budget: physical_memory() / 4,
        disk_budget: 16 << 30,
        spill_dir: std::env::temp_dir(),
        display_rows: 20,
        time_zone: None,
        time_format: None,
        recording_duration: Duration::from_secs(60),
        recording_size_limit: 1_000_000_000,
        enable_recording_replay: true,
        cache_root: usual_cache_root(),
    })
});

pub(crate) fn settings() -> Settings {
    SETTINGS.read().clone()
}

pub(crate) fn read<T>(part: impl FnOnce(&Settings) -> T) -> T {
    part(&SETTINGS.read())
}

/// Among the user's data rather than caches, since a recording may be an only copy.
fn usual_cache_root() -> PathBuf {
    let chosen = std::env::var_os("BEAMCELL_HOME").filter(|home| !home.is_empty());
    let usual = || dirs::data_local_dir().unwrap_or_default().join("beamcell");
    absolute(chosen.map_or_else(usual, PathBuf::from))
}

fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

/// The machine's, or the container's if that is less.
fn physical_memory() -> u64 {
    // SAFETY: `sysconf` takes no pointers and has no preconditions.
    let (pages, size) = unsafe {
        (
            libc::sysconf(libc::_SC_PHYS_PAGES),
            libc::sysconf(libc::_SC_PAGESIZE),
        )
    };
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    (pages as u64 * size as u64).min(container.trim().parse().unwrap_or(u64::MAX))
}

impl Options {
    /// How many threads run a pipeline, from 1 to 1,024. The default is one for each core.
    pub fn workers(self, count: usize) -> Self {
        SETTINGS.write().workers = count.clamp(1, 1024);
        self
    }

    /// Where [`run`](crate::Pipeline::run) runs from now on. The default is the embedded engine.
    pub fn runner(self, runner: Runner) -> Self {
        SETTINGS.write().runner = runner;
        self
    }

    /// Where GPU steps run from now on. The default is [`Device::Auto`]. Cached results stay.
    pub fn device(self, device: Device) -> Self {
        SETTINGS.write().device = device;
        self
    }

    /// How much memory groupings and cached collections may take together. The default is a quarter of the
    /// machine's. The rest goes to disk.
    pub fn memory_budget(self, bytes: u64) -> Self {
        SETTINGS.write().memory_budget = bytes;
        crate::cache::make_room(0);
        self
    }

    /// How many bytes of cached collections stay on disk. The default is 16 GiB. Past it, those
    /// that were used longest ago are dropped, and computed again when needed.
    pub fn disk_budget(self, bytes: u64) -> Self {
        SETTINGS.write().disk_budget = bytes;
        crate::cache::make_room(0);
        self
    }

    /// Where data past the memory budget goes. The files have no names, so none outlives the
    /// process.
    pub fn spill_dir(self, path: impl Into<PathBuf>) -> Self {
        SETTINGS.write().spill_dir = path.into();
        self
    }

    /// How many rows a table shows without `n`. The default is 20.
    pub fn display_rows(self, rows: usize) -> Self {
        SETTINGS.write().display_rows = rows;
        self
    }
}

impl Options {
    /// How long a recording that starts from now on lasts. The default is 60 seconds.
    pub fn recording_duration(self, duration: impl IntoDuration) -> Result<Self> {
        SETTINGS.write().recording_duration = duration.into_duration()?;
        Ok(self)
    }

    /// At how many bytes a recording that starts from now on stops. The default is 1 GB.
    pub fn recording_size_limit(self, bytes: u64) -> Self {
        SETTINGS.write().recording_size_limit = bytes;
        self
    }

    /// With `false`, each `show!` and `collect!` of a stream replaces its recording with a new one.
    pub fn enable_recording_replay(self, enable: bool) -> Self {
        SETTINGS.write().enable_recording_replay = enable;
        self
    }

    /// Where recordings are kept, in a folder `beamcell-recordings`. The default is `BEAMCELL_HOME`, or
    /// else `beamcell` in the platform's folder for a user's data.
    pub fn cache_root(self, path: impl Into<PathBuf>) -> Self {
        SETTINGS.write().cache_root = absolute(path.into());
        self
    }
}

impl Options {
    /// The zone in which tables show times, such as `"America/New_York"`. The default is UTC.
    pub fn display_timezone(self, name: &str) -> Result<Self> {
        Settings {
            time_zone: Some(name.into()),
            ..settings()
        }
        .apply_if_times_print()
    }

    /// How tables show times, as for `strftime`: `"%d %b %H:%M"`. The default is RFC 3339.
    pub fn display_timestamp_format(self, format: &str) -> Result<Self> {
        Settings {
            time_format: Some(format.into()),
            ..settings()
        }
        .apply_if_times_print()
    }
}

impl Settings {
    fn apply_if_times_print(self) -> Result<Options> {
        self.print_time(Timestamp::default())
            .map_err(|error| Error::Invalid(error.to_string()))?;
        *SETTINGS.write() = self;
        Ok(Options(()))
    }

    pub fn print_time(&self, time: Timestamp) -> Result<String, jiff::Error> {
        let format = match (&self.time_format, &self.time_zone) {
            (None, None) => return Ok(time.to_string()),
            (format, _) => format.as_deref().unwrap_or("%FT%T%.f%:z"),
        };
        let time = jiff::Timestamp::from_microsecond(time.as_micros())?;
        jiff::fmt::strtime::format(
            format,
            &time.in_tz(self.time_zone.as_deref().unwrap_or("UTC"))?,
        )
    }
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        settings().fmt(f)
    }
}
