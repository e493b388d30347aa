use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

/// Far more than anything takes, so that only a hang runs into it.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_PAUSE: Duration = Duration::from_millis(20);

/// Polls until `probe` succeeds. Running out of patience reports its last error.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe().await {
            Err(_) if Instant::now() < deadline => sleep(POLL_PAUSE).await,
            result => return result.with_context(|| format!("gave up waiting for {what}")),
        }
    }
}

pub async fn in_time<T>(what: &str, event: impl Future<Output = T>) -> Result<T> {
    timeout(PATIENCE, event).await.with_context(|| format!("gave up waiting for {what}"))
}
