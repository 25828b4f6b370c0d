//! The memory that a query's operators share.

use datafusion::common::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use std::fmt;

/// Past its size, operators spill. DataFusion's own pools then also refuse those that have little to
/// spill, which fails the query. Here those may go on into the rest of the budget, which is as large.
#[derive(Debug)]
pub(crate) struct Pool {
    fair: FairSpillPool,
    size: usize,
}

impl Pool {
    pub fn new(size: usize) -> Pool {
        let fair = FairSpillPool::new(size);
        Pool { fair, size }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "budget"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.fair.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.fair.try_grow(reservation, bytes).or_else(|refusal| {
            let can_spill =
                reservation.consumer().can_spill() && reservation.size() > self.size / 16;
            if can_spill || self.reserved() + bytes > 2 * self.size {
                return Err(refusal);
            }
            self.grow(reservation, bytes);
            Ok(())
        })
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.size)
    }
}
