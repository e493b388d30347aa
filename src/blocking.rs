//! Keeps slow work off the async threads, which also carry Raft's heartbeats.

/// Parsing or escaping this much takes about a millisecond.
const INLINE_BYTES_MAX: usize = 256 << 10;

/// Runs work that may wait for the disk.
pub async fn disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}

/// Runs work whose cost grows with `bytes`.
pub fn sized<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes <= INLINE_BYTES_MAX { work() } else { tokio::task::block_in_place(work) }
}
