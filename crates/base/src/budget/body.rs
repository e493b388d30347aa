//! The memory of a request's body while it arrives.

use crate::budget::call::Call;
use crate::budget::pool::Reservation;
use crate::budget::shares::{OverBudget, SMALL_BYTES_MAX};

/// An SDK's read has no longer a body, and uploads that stall must not keep it out.
const TINY_BYTES_MAX: usize = 8 << 10;

/// What a body takes while it arrives, until this is dropped.
pub struct BodyReservation {
    call: Call,
    bytes: usize,
    share: Reservation,
}

impl BodyReservation {
    pub fn of(call: &Call) -> Self {
        Self { call: call.clone(), bytes: 0, share: call.budget().bodies().reservation() }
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
