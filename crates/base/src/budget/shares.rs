//! How the budget is shared among calls, bodies that are still arriving, and listens.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::budget::pool::{Pool, Reservation};
use crate::env::Env;

/// Jobs per queue. A burst of large requests must leave threads and CPU time for applying the log.
const JOBS_MAX: usize = 2;
/// Only calls up to this size may use the last eighth of the budget, so large calls cannot starve them.
pub(super) const SMALL_BYTES_MAX: usize = 512 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("this node has no memory to spare; retry later, or raise --memory-budget-mib")]
pub struct OverBudget;

/// A node's memory budget. Bodies that are still arriving may take 5/16 of it, and listens 3/8. The rest is
/// left for calls that can finish and release their memory.
#[derive(Clone)]
pub struct Budget(Arc<Pools>);

impl Budget {
    pub fn new(env: &Env, size: usize) -> Self {
        let jobs = || Semaphore::new(JOBS_MAX).into();
        Self(Arc::new(Pools {
            env: env.clone(),
            long_jobs: jobs(),
            sized_jobs: jobs(),
            size,
            all: Arc::default(),
            bodies: Arc::default(),
            listens: Arc::default(),
        }))
    }

    /// Returns a budget of this size for the same node, which shares nothing with this one.
    pub fn apart(&self, size: usize) -> Self {
        Self::new(&self.0.env, size)
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn reserved(&self) -> usize {
        self.0.all.used()
    }

    pub fn for_listens(&self) -> ListenMemory {
        ListenMemory {
            budget: self.clone(),
            of_all: self.0.all.reservation(),
            of_listens: self.0.listens.reservation(),
        }
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.env
    }

    pub(crate) fn long_jobs(&self) -> Arc<Semaphore> {
        self.0.long_jobs.clone()
    }

    pub(crate) fn sized_jobs(&self) -> Arc<Semaphore> {
        self.0.sized_jobs.clone()
    }

    pub(super) fn all(&self) -> &Arc<Pool> {
        &self.0.all
    }

    pub(super) fn bodies(&self) -> &Arc<Pool> {
        &self.0.bodies
    }

    pub(super) fn eighths(&self, count: usize) -> usize {
        self.0.size / 8 * count
    }

    /// Grows a call's reservation to `bytes`. A call that needs over half of the budget is counted as half,
    /// so it can run with any budget, but never together with another such call.
    pub(super) fn grow_reservation(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        let limit = self.eighths(if bytes <= SMALL_BYTES_MAX { 8 } else { 7 });
        reservation.grow_to(bytes.min(self.eighths(4)), limit)
    }
}

struct Pools {
    env: Env,
    long_jobs: Arc<Semaphore>,
    /// An SDK's read or publish of a large config must not wait behind diffs and exports.
    sized_jobs: Arc<Semaphore>,
    size: usize,
    all: Arc<Pool>,
    bodies: Arc<Pool>,
    listens: Arc<Pool>,
}

/// The memory of one client's listens. It is released on drop.
pub struct ListenMemory {
    budget: Budget,
    of_all: Reservation,
    of_listens: Reservation,
}

impl ListenMemory {
    pub fn add(&mut self, bytes: usize) -> Result<(), OverBudget> {
        let (before, budget) = (self.of_all.bytes(), &self.budget);
        let limit = budget.eighths(if before + bytes <= SMALL_BYTES_MAX { 8 } else { 7 });
        if self.of_listens.grow_to(before + bytes, budget.eighths(3))
            && self.of_all.grow_to(before + bytes, limit)
        {
            return Ok(());
        }
        self.of_listens.shrink_to(before);
        Err(OverBudget)
    }

    pub fn remove(&mut self, bytes: usize) {
        let left = self.of_all.bytes().saturating_sub(bytes);
        self.of_all.shrink_to(left);
        self.of_listens.shrink_to(left);
    }
}
