//! How many writes this node has in the log's pipeline at once.
//!
//! A write that is sent cannot be taken back, so one that queues there for too long ends as unknown.
//! The window therefore follows what the cluster gets done quickly, and the rest wait here, where they
//! can still be refused.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

const PLACES_MIN: usize = 64;
pub const PLACES_MAX: usize = 4096;

/// A write takes a place for each so many bytes, up to a quarter of the smallest window.
const PLACE_BYTES: usize = 16 << 10;

const QUICK: Duration = Duration::from_millis(250);

/// Rides out a burst.
const WAIT: Duration = Duration::from_secs(1);
/// Under lasting overload, a long wait would only make the refusal late.
const WAIT_AFTER_A_REFUSAL: Duration = Duration::from_millis(50);

pub struct Window {
    free: Semaphore,
    places: Mutex<usize>,
    last_refusal: Mutex<Option<Instant>>,
}

pub struct Place<'a> {
    window: &'a Window,
    permit: SemaphorePermit<'a>,
    taken: Instant,
}

impl Window {
    pub fn new() -> Self {
        Self { free: Semaphore::new(PLACES_MIN), places: PLACES_MIN.into(), last_refusal: Mutex::default() }
    }

    /// `None` if the write must be refused.
    pub async fn enter(&self, bytes: usize) -> Option<Place<'_>> {
        let is_overloaded = self.last_refusal.lock().is_some_and(|last| last.elapsed() < WAIT);
        let entered = self.free.acquire_many((bytes / PLACE_BYTES).clamp(1, PLACES_MIN / 4) as u32);
        let Ok(Ok(permit)) = timeout(if is_overloaded { WAIT_AFTER_A_REFUSAL } else { WAIT }, entered).await
        else {
            *self.last_refusal.lock() = Some(Instant::now());
            return None;
        };
        Some(Place { window: self, permit, taken: Instant::now() })
    }
}

/// A slow write takes its place away with it, and a quick one in a full window brings another.
impl Drop for Place<'_> {
    fn drop(&mut self) {
        let (Window { free, places, .. }, own) = (self.window, self.permit.num_permits());
        let mut places = places.lock();
        if self.taken.elapsed() > QUICK {
            let lost = own.min(*places - PLACES_MIN);
            self.permit.split(lost).into_iter().for_each(SemaphorePermit::forget);
            *places -= lost;
        } else if free.available_permits() < own && *places < PLACES_MAX {
            free.add_permits(1);
            *places += 1;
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
        let (window, cluster) = (Window::new(), tokio::sync::Mutex::new(()));
        let writes = (0..count).map(async |number| {
            sleep(apart * number).await;
            let (place, _turn) = (window.enter(100).await?, cluster.lock().await);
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
