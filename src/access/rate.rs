use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use tokio::time::Instant;

use super::recent::{Recent, client_of};

const SECOND: Duration = Duration::from_secs(1);

/// So many calls a second for each client, all of which may come at once.
pub struct Rate {
    pub per_second: NonZeroU32,
    /// Until when the client's calls so far have used the rate up.
    spent: Recent<IpAddr, Option<Instant>>,
}

impl Rate {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self { per_second, spent: Recent::new() }
    }

    /// Counts a call, unless it is one too many.
    pub fn admits(&self, address: IpAddr) -> bool {
        let now = Instant::now();
        self.spent.with(client_of(address), |spent| {
            let until = spent.map_or(now, |spent| spent.max(now)) + SECOND / self.per_second.get();
            let fits = until <= now + SECOND;
            if fits {
                *spent = Some(until);
            }
            fits
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_client_gets_a_burst_and_then_the_rate() {
        let rate = Rate::new(NonZeroU32::new(10).unwrap());
        let admitted = |address: &str| (0..100).filter(|_| rate.admits(address.parse().unwrap())).count();
        assert_eq!(
            [admitted("10.0.0.1"), admitted("10.0.0.2"), admitted("fd00::1"), admitted("fd00::2")],
            [10, 10, 10, 0]
        );
        tokio::time::advance(Duration::from_millis(350)).await;
        assert_eq!(admitted("10.0.0.1"), 3);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(admitted("10.0.0.1"), 10);
    }
}
