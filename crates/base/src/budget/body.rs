//! The memory of a request's body while it arrives.

use crate::budget::call::Call;
use crate::budget::pool::Reservation;
use crate::budget::shares::{OverBudget, SMALL_BYTES_MAX};

/// Bodies up to this size, such as those of SDK reads, bypass the share, so stalled uploads cannot block
/// them.
const TINY_BYTES_MAX: usize = 8 << 10;

/// The memory of a body that is still arriving. It is released on drop.
pub struct BodyReservation {
    call: Call,
    bytes: usize,
    share: Reservation,
}

impl BodyReservation {
    pub fn of(call: &Call) -> Self {
        Self { call: call.clone(), bytes: 0, share: call.budget().bodies().reservation() }
    }

    /// Accounts for more bytes. Part of the share is reserved for small bodies, and only those wait for
    /// memory.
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
