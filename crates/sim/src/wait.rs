//! Waits in simulated time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_millis(100);

/// Repeats `attempt` until it gives a value, and begins none after `limit`.
pub async fn within<T, F: Future<Output = Option<T>>>(
    limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        match attempt().await {
            None if Instant::now() < deadline => sleep(INTERVAL).await,
            result => return result,
        }
    }
}

/// Returns whether `condition` has come to hold within `limit`.
pub async fn until(limit: Duration, condition: impl Fn() -> bool) -> bool {
    within(limit, || std::future::ready(condition().then_some(()))).await.is_some()
}
