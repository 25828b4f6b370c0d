//! Keeps the thread that builds a worker's graph from touching anything outside the process.

use beamcell::{Error, Result};

#[cfg(target_os = "linux")]
pub(crate) fn this_thread() -> Result<()> {
    use libc::*;
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    extern "C" fn leave(_: c_int) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { _exit(beamcell::extension::portable::FORBIDDEN) }
    }

    // Memory, locks, time and signals, and writing to what is open, which is the worker's log.
    let allowed = [
        SYS_brk,
        SYS_mmap,
        SYS_mremap,
        SYS_munmap,
        SYS_mprotect,
        SYS_madvise,
        SYS_prctl,
        SYS_getcpu,
        SYS_futex,
        SYS_sched_yield,
        SYS_sched_getaffinity,
        SYS_membarrier,
        SYS_getrusage,
        SYS_clock_gettime,
        SYS_clock_nanosleep,
        SYS_restart_syscall,
        SYS_getrandom,
        SYS_getcwd,
        SYS_rt_sigaction,
        SYS_rt_sigprocmask,
        SYS_rt_sigreturn,
        SYS_sigaltstack,
        SYS_tgkill,
        SYS_getpid,
        SYS_gettid,
        SYS_write,
        SYS_writev,
        SYS_exit,
        SYS_exit_group,
    ];
    let apply = || -> Result<(), seccompiler::Error> {
        let rules = allowed.map(|call| (call, Vec::new())).into();
        let machine = std::env::consts::ARCH.try_into()?;
        let filter = SeccompFilter::new(rules, SeccompAction::Trap, SeccompAction::Allow, machine)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
    };
    // SAFETY: the handler does nothing but exit.
    unsafe { signal(SIGSYS, leave as *const () as sighandler_t) };
    apply().map_err(|error| {
        Error::Io(format!(
            "a worker cannot guard against side effects: {error}"
        ))
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn this_thread() -> Result<()> {
    Err(Error::Invalid(
        "workers that are processes need Linux; use `Workers::Loopback`".into(),
    ))
}
