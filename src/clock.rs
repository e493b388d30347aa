//! The wall clock of this node, and the time by a majority of the voters.

use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Clocks that are closer count as the same. A probe may take a second, which a reading is then off by.
pub const SKEW_MS_MAX: u64 = 5000;

/// Unix time by this node's own clock.
pub fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// A node's wall clock at one moment. It goes on by this node's monotonic clock.
#[derive(Debug, Clone, Copy)]
pub struct ClockReading {
    time_ms: u64,
    taken: Instant,
}

/// The last time on which a majority agreed. One wrong clock must not expire history or tokens.
#[derive(Default)]
pub struct MajorityClock(Mutex<Option<ClockReading>>);

impl ClockReading {
    pub fn new(time_ms: u64) -> Self {
        Self { time_ms, taken: Instant::now() }
    }

    pub fn own() -> Self {
        Self::new(now_ms())
    }

    pub fn now_ms(&self) -> u64 {
        self.time_ms.saturating_add(self.taken.elapsed().as_millis() as u64)
    }
}

impl MajorityClock {
    pub fn set(&self, time_ms: u64) {
        *self.0.lock() = Some(ClockReading::new(time_ms));
    }

    pub fn now_seconds(&self) -> u64 {
        self.corrected(now_ms()) / 1000
    }

    /// What this node's clock has just said, unless the majority is known to differ.
    pub fn corrected(&self, own_ms: u64) -> u64 {
        let agreed = self.0.lock().as_ref().map(ClockReading::now_ms);
        agreed.filter(|agreed| agreed.abs_diff(own_ms) > SKEW_MS_MAX).unwrap_or(own_ms)
    }
}
