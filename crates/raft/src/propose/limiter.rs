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

/// A proposal takes a permit for each so many bytes, up to a quarter of the lowest limit.
const PERMIT_BYTES: usize = 16 << 10;

const QUICK: Duration = Duration::from_millis(250);

/// Rides out a burst.
const WAIT: Duration = Duration::from_secs(1);
/// Under lasting overload, a long wait would only make the refusal late.
const WAIT_AFTER_A_REFUSAL: Duration = Duration::from_millis(50);

pub struct ConcurrencyLimiter {
    free: Semaphore,
    limit: Mutex<usize>,
    last_refusal: Mutex<Option<Instant>>,
}

pub struct Permit<'a> {
    limiter: &'a ConcurrencyLimiter,
    permit: SemaphorePermit<'a>,
    taken: Instant,
}

impl ConcurrencyLimiter {
    pub fn new() -> Self {
        Self { free: Semaphore::new(PERMITS_MIN), limit: PERMITS_MIN.into(), last_refusal: Mutex::default() }
    }

    /// `None` if the write must be refused.
    pub async fn acquire(&self, bytes: usize) -> Option<Permit<'_>> {
        let is_overloaded = self.last_refusal.lock().is_some_and(|last| last.elapsed() < WAIT);
        let entered = self.free.acquire_many((bytes / PERMIT_BYTES).clamp(1, PERMITS_MIN / 4) as u32);
        let Ok(Ok(permit)) = timeout(if is_overloaded { WAIT_AFTER_A_REFUSAL } else { WAIT }, entered).await
        else {
            *self.last_refusal.lock() = Some(Instant::now());
            return None;
        };
        Some(Permit { limiter: self, permit, taken: Instant::now() })
    }
}

/// Adjusts the limit. A slow proposal lowers it by its permits, and a quick one raises it by one if it was reached.
impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let (ConcurrencyLimiter { free, limit, .. }, own) = (self.limiter, self.permit.num_permits());
        let mut limit = limit.lock();
        if self.taken.elapsed() > QUICK {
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
    async fn offer(count: u32, apart: Duration) -> Vec<Duration> {
        let (limiter, cluster) = (ConcurrencyLimiter::new(), tokio::sync::Mutex::new(()));
        let writes = (0..count).map(async |number| {
            sleep(apart * number).await;
            let (place, _turn) = (limiter.acquire(100).await?, cluster.lock().await);
            sleep(Duration::from_millis(1)).await;
            Some(place.taken.elapsed())
        });
        join_all(writes).await.into_iter().flatten().collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_whole() {
        assert_eq!(offer(1000, Duration::ZERO).await.len(), 1000);
    }

    #[tokio::test(start_paused = true)]
    async fn under_overload_the_cluster_stays_busy_and_what_is_sent_ends_soon() {
        let times = offer(50_000, Duration::from_micros(100)).await;
        assert!((5000..7000).contains(&times.len()), "{}", times.len());
        assert!(times.iter().all(|time| *time <= 3 * QUICK));
    }
}
