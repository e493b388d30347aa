//! A shared byte counter, and reservations against it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

#[derive(Default)]
pub struct Pool {
    used: AtomicUsize,
    /// While this is zero, releasing bytes takes no lock.
    waiters: AtomicUsize,
    freed: Notify,
}

/// Bytes that are reserved in a pool. They are released on drop.
pub struct Reservation {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Pool {
    /// Returns an empty reservation.
    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0 }
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    /// Calls `attempt` each time that bytes are released, until it succeeds.
    pub(crate) async fn until(&self, mut attempt: impl FnMut() -> bool) {
        self.waiters.fetch_add(1, SeqCst);
        scopeguard::defer! { self.waiters.fetch_sub(1, SeqCst); }
        loop {
            let freed = self.freed.notified();
            if attempt() {
                return;
            }
            freed.await;
        }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false, and changes nothing, if that would take the whole pool over `limit`.
    pub fn grow_to(&mut self, bytes: usize, limit: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let grown = |used: usize| used.checked_add(more).filter(|used| *used <= limit);
        let fits = more == 0 || self.pool.used.fetch_update(SeqCst, SeqCst, grown).is_ok();
        if fits {
            self.bytes += more;
        }
        fits
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.pool.used.fetch_sub(std::mem::replace(&mut self.bytes, bytes) - bytes, SeqCst);
            if self.pool.waiters.load(SeqCst) > 0 {
                self.pool.freed.notify_waiters();
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
