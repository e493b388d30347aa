//! Keeps slow work off the async threads.

use tokio::sync::Semaphore;

use crate::budget::Call;

/// Parsing or escaping this much takes about a millisecond.
const INLINE_BYTES_MAX: usize = 256 << 10;

/// A burst of large requests must leave threads, and a share of the processor, to apply.
static LONG_JOBS: Semaphore = Semaphore::const_new(2);
/// An SDK's read or publish of a large config must not wait behind diffs and exports.
static SIZED_JOBS: Semaphore = Semaphore::const_new(2);

/// Runs work that may wait for the disk, as a part of the present call.
pub async fn disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let call = Call::current();
    let work = move || match call {
        Some(call) => call.enter(work),
        None => work(),
    };
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}

/// Whether [`sized`] work waits in a queue, which all such work shares.
pub fn is_large(bytes: usize) -> bool {
    bytes > INLINE_BYTES_MAX
}

/// Runs work that goes over `bytes` a few times.
pub async fn sized<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_large(bytes) { in_turn(&SIZED_JOBS, work).await } else { work() }
}

/// Runs work that may keep a core busy for long.
pub async fn long<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    in_turn(&LONG_JOBS, work).await
}

/// The turn lasts as long as the work, even if the caller gives up.
pub async fn in_turn<T: Send + 'static>(
    turns: &'static Semaphore,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let turn = turns.acquire().await;
    disk(move || (work(), drop(turn)).0).await
}
