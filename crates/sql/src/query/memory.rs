//! The memory of all queries, divided so that spilling always has room to work.
//!
//! In one pool a sort fills it before it spills, and then fails for want of memory to merge what it holds.

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
    UnboundedMemoryPool,
};

#[derive(Debug)]
pub(super) struct DividedPool {
    pub(super) limit: usize,
    spillable: FairSpillPool,
    rest: GreedyMemoryPool,
    /// For operators that only pass batches on. A repartition that spills can deadlock.
    passing: UnboundedMemoryPool,
}

impl DividedPool {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            spillable: FairSpillPool::new(limit / 4),
            rest: GreedyMemoryPool::new(limit - limit / 4),
            passing: UnboundedMemoryPool::default(),
        }
    }

    fn of(&self, consumer: &MemoryConsumer) -> &dyn MemoryPool {
        if ["RepartitionExec", "SortPreservingMergeExec"]
            .iter()
            .any(|name| consumer.name().starts_with(name))
        {
            &self.passing
        } else if consumer.can_spill() {
            &self.spillable
        } else {
            &self.rest
        }
    }
}

impl std::fmt::Display for DividedPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} and {}", self.spillable, self.rest)
    }
}

impl MemoryPool for DividedPool {
    fn name(&self) -> &str {
        "divided"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.of(consumer).register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.of(consumer).unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation.consumer()).grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation.consumer()).shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.of(reservation.consumer()).try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.spillable.reserved() + self.rest.reserved() + self.passing.reserved()
    }
}
