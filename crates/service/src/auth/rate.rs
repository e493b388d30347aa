//! Limits the calls per second of each client.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use tokio::time::Instant;

use crate::auth::lru_map::{LruMap, client_of};

const SECOND: Duration = Duration::from_secs(1);

/// A per-client rate limiter that allows a burst of one second's calls.
pub struct RateLimiter {
    pub per_second: NonZeroU32,
    /// The time up to which each client's calls have used up its rate.
    spent: LruMap<IpAddr, Option<Instant>>,
}

impl RateLimiter {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self { per_second, spent: LruMap::new() }
    }

    /// Counts a call and returns when it may proceed. Returns `None` if it would have to wait past
    /// `deadline`.
    pub fn admit(&self, address: IpAddr, deadline: Instant) -> Option<Instant> {
        let now = Instant::now();
        self.spent.with(client_of(address), |spent| {
            let until = spent.map_or(now, |spent| spent.max(now)) + SECOND / self.per_second.get();
            let admitted_at = now + until.duration_since(now + SECOND);
            (admitted_at <= deadline.max(now)).then_some(admitted_at).inspect(|_| *spent = Some(until))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_client_gets_a_burst_and_then_the_rate() {
        let rate = RateLimiter::new(NonZeroU32::new(10).unwrap());
        let admitted = |address: &str| {
            (0..100).filter(|_| rate.admit(address.parse().unwrap(), Instant::now()).is_some()).count()
        };
        assert_eq!(
            [admitted("10.0.0.1"), admitted("10.0.0.2"), admitted("fd00::1"), admitted("fd00::2")],
            [10, 10, 10, 0]
        );
        tokio::time::advance(Duration::from_millis(350)).await;
        assert_eq!(admitted("10.0.0.1"), 3);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(admitted("10.0.0.1"), 10);

        let (now, step) = (Instant::now(), SECOND / 10);
        let times = [(); 3].map(|()| rate.admit([10, 0, 0, 1].into(), now + 2 * step));
        assert_eq!(times, [Some(now + step), Some(now + 2 * step), None]);
    }
}
