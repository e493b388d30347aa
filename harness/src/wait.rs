use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};

/// Far longer than anything should take, so that only a hang reaches it.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls until `probe` succeeds. After [`WAIT_TIMEOUT`] it returns the probe's last error.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        match probe().await {
            Err(_) if Instant::now() < deadline => sleep(POLL_INTERVAL).await,
            result => return result.with_context(|| format!("timed out waiting for {what}")),
        }
    }
}

/// Fails if `event` takes longer than [`WAIT_TIMEOUT`].
pub async fn with_timeout<T>(what: &str, event: impl Future<Output = T>) -> Result<T> {
    timeout(WAIT_TIMEOUT, event).await.with_context(|| format!("timed out waiting for {what}"))
}
