//! The time on which a majority of the voters agrees. One wrong clock must not expire history or tokens.

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::env::Env;

/// Clocks that are closer than this count as the same. It allows for a probe that takes a second.
pub const SKEW_MS_MAX: u64 = 5000;

/// A reading of some node's wall clock. It advances with this node's monotonic clock.
#[derive(Debug, Clone, Copy)]
pub struct ClockReading {
    time_ms: u64,
    taken: Instant,
}

impl ClockReading {
    pub fn new(time_ms: u64) -> Self {
        Self { time_ms, taken: Instant::now() }
    }

    pub fn now_ms(&self) -> u64 {
        self.time_ms.saturating_add(self.taken.elapsed().as_millis() as u64)
    }
}

/// This node's wall clock, corrected by the last time on which a majority agreed.
pub struct MajorityClock {
    env: Env,
    agreed: Mutex<Option<ClockReading>>,
}

impl MajorityClock {
    pub fn new(env: Env) -> Self {
        Self { env, agreed: Mutex::default() }
    }

    pub fn set(&self, time_ms: u64) {
        *self.agreed.lock() = Some(ClockReading::new(time_ms));
    }

    /// Returns this node's time, or the majority's if they differ by more than [`SKEW_MS_MAX`].
    pub fn now_ms(&self) -> u64 {
        let (own, agreed) = (self.env.now_ms(), self.agreed.lock().as_ref().map(ClockReading::now_ms));
        agreed.filter(|agreed| agreed.abs_diff(own) > SKEW_MS_MAX).unwrap_or(own)
    }

    pub fn now_seconds(&self) -> u64 {
        self.now_ms() / 1000
    }
}
