//! The metric types that the crates share. Each node registers its metrics in a registry of its own.

use std::time::Duration;

use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use tokio::time::Instant;

const BOUNDS_SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

/// A histogram of durations.
pub struct Timer(pub Histogram);

impl Timer {
    pub fn histogram() -> Histogram {
        Histogram::new(BOUNDS_SECONDS)
    }

    pub fn observe(&self, duration: Duration) {
        self.0.observe(duration.as_secs_f64());
    }

    /// Observes the time between two Unix times. The start may be from another node's clock, which may be
    /// ahead.
    pub fn observe_between(&self, start_ms: u64, end_ms: u64) {
        self.observe(Duration::from_millis(end_ms.saturating_sub(start_ms)));
    }

    /// Measures the time until the returned guard is dropped.
    pub fn start(&self) -> impl Drop + '_ {
        scopeguard::guard(Instant::now(), |since| self.observe(since.elapsed()))
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let _running = self.start();
        work()
    }
}

pub fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    register_with(registry, name, help, M::default())
}

pub fn register_with<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

pub fn register_timer(registry: &mut Registry, name: &str, help: &str) -> Timer {
    Timer(register_with(registry, name, help, Timer::histogram()))
}
