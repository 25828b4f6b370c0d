//! The pool of lanes. A lane is a stream with the memory for one batch.
//!
//! Pinning memory takes milliseconds, so lanes outlive steps and runs.

use crate::Result;
use crate::driver::{Context, DeviceMemory, PinnedMemory, Stream};
use parking_lot::{Condvar, Mutex};
use std::ops::Deref;
use std::thread::{self, ThreadId};

pub(crate) struct Lane {
    pub stream: Stream,
    pub host: PinnedMemory,
    pub device: DeviceMemory,
}

pub(crate) struct Lanes {
    context: Context,
    pool: Mutex<Pool>,
    returned: Condvar,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Lane>,
    /// For each lane on lease, the thread that took it.
    holders: Vec<ThreadId>,
}

/// A lane, until this is dropped.
pub(crate) struct Lease {
    lanes: &'static Lanes,
    lane: Option<Lane>,
    holder: ThreadId,
}

impl Lanes {
    pub fn new(context: Context) -> Lanes {
        Lanes {
            context,
            pool: Mutex::default(),
            returned: Condvar::new(),
        }
    }

    /// A lane with at least this many bytes on each side.
    pub fn lease(&'static self, host: usize, device: usize) -> Result<Lease> {
        let mut pool = self.pool.lock();
        let fits = |lane: &Lane| lane.host.len >= host && lane.device.len >= device;
        let lane = match pool.idle.iter().rposition(fits) {
            Some(position) => pool.idle.remove(position),
            None => {
                // The new lane takes the place of a smaller one, or of all if memory is short.
                pool.idle.pop();
                self.create(host, device).or_else(|_| {
                    pool.idle.clear();
                    self.create(host, device)
                })?
            }
        };
        let holder = thread::current().id();
        pool.holders.push(holder);
        Ok(Lease {
            lanes: self,
            lane: Some(lane),
            holder,
        })
    }

    fn create(&self, host: usize, device: usize) -> Result<Lane> {
        Ok(Lane {
            device: self.context.allocate(device)?,
            host: self.context.pin(host)?,
            stream: self.context.stream()?,
        })
    }

    /// Whether just one lane is on lease.
    pub fn is_alone(&self) -> bool {
        self.pool.lock().holders.len() == 1
    }

    pub fn free_idle(&self) {
        self.pool.lock().idle.clear();
    }

    /// Waits until another thread gives a lane back, and says whether one has. A thread that holds
    /// a lane never waits, so those that are waited for always get on.
    pub fn wait_for_one(&self) -> bool {
        let mut pool = self.pool.lock();
        if pool.idle.is_empty() {
            if pool.holders.is_empty() || pool.holders.contains(&thread::current().id()) {
                return false;
            }
            self.returned.wait(&mut pool);
        }
        true
    }
}

impl Deref for Lease {
    type Target = Lane;

    fn deref(&self) -> &Lane {
        self.lane.as_ref().expect("only `drop` takes the lane")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A run that was cancelled may have left work in the stream.
        let lane = self.lane.take().filter(|lane| lane.stream.wait().is_ok());
        let mut pool = self.lanes.pool.lock();
        pool.idle.extend(lane);
        let own = pool.holders.iter().position(|&it| it == self.holder);
        pool.holders.swap_remove(own.expect("a lease has a holder"));
        self.lanes.returned.notify_all();
    }
}
