//! Bounds how many proposals this node has in flight.
//!
//! A proposal that is sent cannot be taken back, so one that queues in the log for too long ends as unknown.
//! The limit therefore follows what the cluster finishes quickly. The others wait here, where they can still
//! be refused.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

const PERMITS_MIN: usize = 64;
pub const PERMITS_MAX: usize = 4096;

/// A proposal takes one permit per this many bytes, up to a quarter of the lowest limit.
const PERMIT_BYTES: usize = 16 << 10;

const LATENCY_TARGET: Duration = Duration::from_millis(250);

/// How long a proposal waits for a permit. This absorbs a burst.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(1);
/// Under sustained overload, a long wait would only delay the rejection.
const ACQUIRE_TIMEOUT_OVERLOADED: Duration = Duration::from_millis(50);

pub struct ConcurrencyLimiter {
    free: Semaphore,
    limit: Mutex<usize>,
    last_rejection: Mutex<Option<Instant>>,
}

pub struct Permit<'a> {
    limiter: &'a ConcurrencyLimiter,
    permit: SemaphorePermit<'a>,
    taken: Instant,
}

impl ConcurrencyLimiter {
    pub fn new() -> Self {
        Self {
            free: Semaphore::new(PERMITS_MIN),
            limit: PERMITS_MIN.into(),
            last_rejection: Mutex::default(),
        }
    }

    /// `None` if the write must be refused.
    pub async fn acquire(&self, bytes: usize) -> Option<Permit<'_>> {
        let is_overloaded = self.last_rejection.lock().is_some_and(|last| last.elapsed() < ACQUIRE_TIMEOUT);
        let acquired = self.free.acquire_many((bytes / PERMIT_BYTES).clamp(1, PERMITS_MIN / 4) as u32);
        let Ok(Ok(permit)) =
            timeout(if is_overloaded { ACQUIRE_TIMEOUT_OVERLOADED } else { ACQUIRE_TIMEOUT }, acquired).await
        else {
            *self.last_rejection.lock() = Some(Instant::now());
            return None;
        };
        Some(Permit { limiter: self, permit, taken: Instant::now() })
    }
}

/// Adjusts the limit. A proposal slower than [`LATENCY_TARGET`] lowers it by its permits. A faster one raises
/// it by one, if the limit was reached.
impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let (ConcurrencyLimiter { free, limit, .. }, own) = (self.limiter, self.permit.num_permits());
        let mut limit = limit.lock();
        if self.taken.elapsed() > LATENCY_TARGET {
            let lost = own.min(*limit - PERMITS_MIN);
            self.permit.split(lost).into_iter().for_each(SemaphorePermit::forget);
            *limit -= lost;
        } else if free.available_permits() < own && *limit < PERMITS_MAX {
            free.add_permits(1);
            *limit += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Offers writes to a cluster that does one a millisecond. Returns how long each took once sent.
    async fn offer(count: u32, interval: Duration) -> Vec<Duration> {
        let (limiter, cluster) = (ConcurrencyLimiter::new(), tokio::sync::Mutex::new(()));
        let writes = (0..count).map(async |number| {
            sleep(interval * number).await;
            let (permit, _guard) = (limiter.acquire(100).await?, cluster.lock().await);
            sleep(Duration::from_millis(1)).await;
            Some(permit.taken.elapsed())
        });
        join_all(writes).await.into_iter().flatten().collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_not_rejected() {
        assert_eq!(offer(1000, Duration::ZERO).await.len(), 1000);
    }

    #[tokio::test(start_paused = true)]
    async fn under_overload_the_cluster_stays_busy_and_what_is_sent_ends_soon() {
        let times = offer(50_000, Duration::from_micros(100)).await;
        assert!((5000..7000).contains(&times.len()), "{}", times.len());
        assert!(times.iter().all(|time| *time <= 3 * LATENCY_TARGET));
    }
}
