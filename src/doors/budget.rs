//! Bounds the memory that all clients' requests, or their replies, can take together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Refusal;

/// Up to this, a message may also use the last fifth of a budget, so that large ones cannot keep it out.
pub const SMALL_BYTES_MAX: usize = 64 << 10;

pub struct Budget {
    size: usize,
    used: Arc<AtomicUsize>,
}

/// What one message takes of a budget, until this is dropped.
pub struct Charge {
    bytes: usize,
    size: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(size: usize) -> Self {
        Self { size, used: Arc::default() }
    }

    pub fn charge(&self, bytes: usize) -> Result<Charge, Refusal> {
        let mut charge = Charge { bytes: 0, size: self.size, used: self.used.clone() };
        charge.add(bytes).map(|()| charge)
    }
}

impl Charge {
    pub(super) fn add(&mut self, bytes: usize) -> Result<(), Refusal> {
        let limit = if self.bytes + bytes > SMALL_BYTES_MAX { self.size / 5 * 4 } else { self.size };
        let grown =
            self.used.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&used| used <= limit));
        grown.map(|_| self.bytes += bytes).map_err(|_| Refusal::Overloaded)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}
