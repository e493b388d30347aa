//! Keeps the slow work of client calls off the async threads, and bounds how much of it runs at once.
//!
//! The work runs as a part of the [`Call`] that starts it. So its memory is charged to that call, and it can
//! detect that the call was cancelled.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::budget::call::Call;
use crate::budget::shares::Budget;
use crate::env::Env;

/// Parsing or escaping this much takes about a millisecond.
const INLINE_BYTES_MAX: usize = 256 << 10;

/// Runs a bounded number of blocking jobs at once, in the order of their arrival.
pub struct WorkQueue {
    env: Env,
    permits: Arc<Semaphore>,
}

impl WorkQueue {
    pub fn new(env: &Env, concurrency: usize) -> Self {
        Self { env: env.clone(), permits: Semaphore::new(concurrency).into() }
    }

    /// The job keeps its permit until it ends, even if the caller gives up.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.permits.clone().acquire_owned().await;
        unqueued(&self.env, move || (work(), drop(permit)).0).await
    }

    /// Runs work whose cost is linear in `bytes`. Small work runs at once, on the caller's thread.
    pub async fn run_sized<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if is_large(bytes) { self.run(work).await } else { work() }
    }
}

/// Runs work whose concurrency the caller has bounded.
pub async fn unqueued<T: Send + 'static>(env: &Env, work: impl FnOnce() -> T + Send + 'static) -> T {
    match Call::current() {
        Some(call) => env.blocking(move || call.enter(work)).await,
        None => env.blocking(work).await,
    }
}

/// Whether work of this size waits in a queue.
pub fn is_large(bytes: usize) -> bool {
    bytes > INLINE_BYTES_MAX
}

/// Runs work whose cost is linear in `bytes`. Large work waits in the node's queue for sized jobs.
pub async fn sized<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if is_large(bytes) { in_queue_of_call(Budget::sized_jobs, work).await } else { work() }
}

/// Runs CPU-heavy work in the node's queue for long jobs.
pub async fn long<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    in_queue_of_call(Budget::long_jobs, work).await
}

/// Finds the node's queue through the current call. Outside a call, the work runs on the caller's thread.
async fn in_queue_of_call<T: Send + 'static>(
    permits: fn(&Budget) -> Arc<Semaphore>,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let Some(call) = Call::current() else {
        return work();
    };
    WorkQueue { env: call.budget().env().clone(), permits: permits(call.budget()) }.run(work).await
}
