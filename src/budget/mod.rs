//! One bound on the memory that a node uses for its clients.
//!
//! Each request runs as a [`Call`], which takes memory from the [`Budget`] before it uses it. The call is
//! known to the task and to the blocking work that it starts, so no route can go round it.

mod call;
pub mod cost;
mod pool;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use self::call::{Call, Mark, borrow, check, deadline, retry_while_short, take, wait_for};
pub use self::pool::{Pool, Reservation};

/// How long a call may wait for memory, or for its client's rate. SDKs give up after 3 s.
pub const WAIT_MAX: Duration = Duration::from_millis(2500);

/// A call that takes no more may also use the last eighth of the budget, so large ones cannot keep it out.
const SMALL_BYTES_MAX: usize = 512 << 10;
/// An SDK's read has no longer a body, and uploads that stall must not keep it out.
const TINY_BYTES_MAX: usize = 8 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("this node has no memory to spare; retry later, or raise --memory-budget-mib")]
pub struct OverBudget;

/// Bodies that are still arriving may take five sixteenths of it, and listens three eighths. The rest is left for
/// the calls that can finish, and so free what they hold.
#[derive(Clone)]
pub struct Budget(Arc<Pools>);

struct Pools {
    size: usize,
    all: Arc<Pool>,
    arrivals: Arc<Pool>,
    listens: Arc<Pool>,
}

/// What a body takes while it arrives, until this is dropped.
pub struct Arrival {
    call: Call,
    bytes: usize,
    share: Reservation,
}

/// What a client's listens take, until this is dropped.
pub struct ListenMemory {
    budget: Budget,
    of_all: Reservation,
    of_listens: Reservation,
}

impl Budget {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(Pools { size, all: Arc::default(), arrivals: Arc::default(), listens: Arc::default() }))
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

    fn eighths(&self, count: usize) -> usize {
        self.0.size / 8 * count
    }

    /// Makes a reservation of a call at least this large. One that would take over half of the budget is
    /// counted as half. So it can run whatever the budget, but never beside another of its kind.
    fn cover(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        let limit = self.eighths(if bytes <= SMALL_BYTES_MAX { 8 } else { 7 });
        reservation.grow_to(bytes.min(self.eighths(4)), limit)
    }
}

impl Arrival {
    pub fn of(call: &Call) -> Self {
        Self { call: call.clone(), bytes: 0, share: call.budget().0.arrivals.reservation() }
    }

    /// Large bodies leave a part of the share to small ones, and only a small one waits for memory.
    pub async fn add(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.bytes += bytes;
        let (is_small, quarter) = (self.bytes <= SMALL_BYTES_MAX, self.call.budget().eighths(2));
        let limit = if is_small { quarter + quarter / 4 } else { quarter };
        if self.bytes > TINY_BYTES_MAX && !self.share.grow_to(self.bytes.min(quarter), limit) {
            return Err(OverBudget);
        }
        if is_small { self.call.wait_for(bytes).await } else { self.call.take(bytes) }
    }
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
