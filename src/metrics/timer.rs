use std::time::{Duration, Instant};

use prometheus_client::metrics::histogram::Histogram;

const BOUNDS_SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

/// A histogram of durations.
pub struct Timer(pub(super) Histogram);

impl Timer {
    pub(super) fn histogram() -> Histogram {
        Histogram::new(BOUNDS_SECONDS)
    }

    pub fn observe(&self, duration: Duration) {
        self.0.observe(duration.as_secs_f64());
    }

    /// From a time on another node's clock, which may be ahead.
    pub fn observe_since(&self, time_ms: u64) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.observe(now.saturating_sub(Duration::from_millis(time_ms)));
    }

    /// It runs until the result is dropped.
    pub fn start(&self) -> impl Drop + '_ {
        scopeguard::guard(Instant::now(), |since| self.observe(since.elapsed()))
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let _running = self.start();
        work()
    }
}
