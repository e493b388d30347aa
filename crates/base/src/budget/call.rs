//! Memory accounting for one call.
//!
//! The free functions act on the call of the current task. They always succeed outside a call, as in a node's
//! background work.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::budget::pool::Reservation;
use crate::budget::shares::{Budget, OverBudget};

/// How long a call may wait for memory, or for its client's rate limit. SDKs time out after 3 s.
pub const WAIT_MAX: Duration = Duration::from_millis(2500);

tokio::task_local! {
    static CURRENT: Call;
}

/// One request. Its memory is released when the last clone is dropped, so work that outlives the caller
/// counts.
#[derive(Clone)]
pub struct Call(Arc<Shared>);

struct Shared {
    budget: Budget,
    state: Mutex<State>,
    has_ended: AtomicBool,
}

struct State {
    taken: usize,
    /// May exceed `taken`, if the call has waited for memory and not used it yet.
    reserved: Reservation,
    /// The total that the call needed when it was last refused.
    refused: Option<usize>,
    /// The call does not wait for memory beyond this time.
    deadline: Instant,
}

/// How much a call had taken at some point.
#[derive(Clone, Copy)]
pub struct Savepoint(usize);

impl Call {
    pub fn new(budget: &Budget) -> Self {
        let state = State {
            taken: 0,
            reserved: budget.all().reservation(),
            refused: None,
            deadline: Instant::now() + WAIT_MAX,
        };
        Self(Arc::new(Shared { budget: budget.clone(), state: state.into(), has_ended: false.into() }))
    }

    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Runs `work` as this call, which may wait for `wait_max` in all. If the future is dropped, blocking
    /// work that it has started fails at its next [`Self::take`].
    ///
    /// An `async fn` would hold `work` twice, and copying it would be a tenth of the cost of a call.
    pub fn run<F: Future>(&self, wait_max: Duration, work: F) -> impl Future<Output = F::Output> + use<F> {
        self.0.state.lock().deadline = Instant::now() + wait_max;
        let ending = scopeguard::guard(self.clone(), |call| call.0.has_ended.store(true, Relaxed));
        CURRENT.scope(self.clone(), work).inspect(move |_| drop(ending))
    }

    /// Runs blocking work on another thread as a part of this call.
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }

    pub fn take(&self, bytes: usize) -> Result<(), OverBudget> {
        self.check()?;
        let mut state = self.0.state.lock();
        let wanted = state.taken.saturating_add(bytes);
        if !self.0.budget.grow_reservation(&mut state.reserved, wanted) {
            state.refused = Some(wanted);
            return Err(OverBudget);
        }
        state.taken = wanted;
        Ok(())
    }

    /// Like [`Self::take`], but waits until the call's deadline for other calls to release memory.
    pub async fn wait_for(&self, bytes: usize) -> Result<(), OverBudget> {
        if self.take(bytes).is_ok() {
            return Ok(());
        }
        let wanted = self.0.state.lock().taken.saturating_add(bytes);
        // Boxed because few calls wait, and an inline wait would enlarge the future of every call.
        Box::pin(self.reserve(wanted)).await?;
        self.take(bytes)
    }

    /// Fails once the call has ended or was cancelled.
    pub fn check(&self) -> Result<(), OverBudget> {
        if self.0.has_ended.load(Relaxed) { Err(OverBudget) } else { Ok(()) }
    }

    pub fn was_refused(&self) -> bool {
        self.0.state.lock().refused.is_some()
    }

    /// Releases all memory except `bytes`, which the response takes.
    pub fn keep_only(self, bytes: usize) -> Result<Reservation, OverBudget> {
        let budget = &self.0.budget;
        let mut kept = std::mem::replace(&mut self.0.state.lock().reserved, budget.all().reservation());
        kept.shrink_to(bytes);
        budget.grow_reservation(&mut kept, bytes).then_some(kept).ok_or(OverBudget)
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// Waits until the call has reserved `total` bytes, or until its deadline.
    async fn reserve(&self, total: usize) -> Result<(), OverBudget> {
        let (budget, deadline) = (&self.0.budget, self.0.state.lock().deadline);
        let reserved =
            budget.all().until(|| budget.grow_reservation(&mut self.0.state.lock().reserved, total));
        let outcome = timeout_at(deadline, reserved).await.map_err(|_| OverBudget);
        self.0.state.lock().refused = outcome.is_err().then_some(total);
        outcome
    }
}

impl Savepoint {
    pub const START: Self = Self(0);

    pub fn now() -> Self {
        Self(CURRENT.try_with(|call| call.0.state.lock().taken).unwrap_or(0))
    }

    /// Releases what the call has taken since the savepoint.
    pub fn rewind(self) {
        _ = CURRENT.try_with(|call| {
            let mut state = call.0.state.lock();
            state.taken = state.taken.min(self.0);
            state.reserved.shrink_to(self.0);
        });
    }
}

/// Takes memory for the rest of the call, or fails at once.
pub fn take(bytes: usize) -> Result<(), OverBudget> {
    CURRENT.try_with(|call| call.take(bytes)).unwrap_or(Ok(()))
}

/// Fails if the call was cancelled. Long work calls this between its steps.
pub fn check() -> Result<(), OverBudget> {
    CURRENT.try_with(Call::check).unwrap_or(Ok(()))
}

/// See [`Call::wait_for`].
pub async fn wait_for(bytes: usize) -> Result<(), OverBudget> {
    match Call::current() {
        Some(call) => call.wait_for(bytes).await,
        None => Ok(()),
    }
}

/// Reserves memory separately from the call, for a stream that outlives it.
pub async fn borrow(bytes: usize) -> Result<Option<Reservation>, OverBudget> {
    let Some(call) = Call::current() else {
        return Ok(None);
    };
    let separate = Call::new(call.budget());
    separate.0.state.lock().deadline = deadline();
    separate.reserve(bytes).await?;
    separate.keep_only(bytes).map(Some)
}

/// Until when the call may wait.
pub fn deadline() -> Instant {
    CURRENT.try_with(|call| call.0.state.lock().deadline).unwrap_or_else(|_| Instant::now())
}

/// If `attempt` fails for lack of memory, waits for the amount that it needed and runs it again.
pub async fn retry_on_over_budget<T, E, F: Future<Output = Result<T, E>>>(
    attempt: impl Fn() -> F,
) -> Result<T, E> {
    let start = Savepoint::now();
    loop {
        let error = match attempt().await {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let shortage = Call::current().and_then(|call| {
            let wanted = call.0.state.lock().refused?;
            Some((call, wanted))
        });
        let Some((call, wanted)) = shortage else {
            return Err(error);
        };
        start.rewind();
        // Boxed because few calls wait, and an inline wait would enlarge the future of every call.
        if Box::pin(call.reserve(wanted)).await.is_err() {
            return Err(error);
        }
    }
}
