//! Remembers the recent writes of SDKs, so that a retried write takes effect once.
//!
//! Writes are stored in numbered segments. A write goes into the newest, a retry is looked up in the newest
//! two, and older segments are dropped whole. So expiry needs no clock.

use std::collections::HashMap;
use std::io;

use model::{Attempt, FirstAttempt, Outcome};

use crate::batch::StateBatch;
use crate::keys;
use crate::view::StateView;

/// A write is remembered for at least this many later ones, and at most twice as many.
pub(crate) const SEGMENT_WRITES: u64 = 100_000;

/// The remembered writes: those in a view, and those that the current batch has added.
pub(crate) struct RetryLog<'a> {
    view: &'a StateView,
    /// How many writes have ever been remembered.
    count: u64,
    /// The writes of the current batch, each with its segment.
    added: HashMap<[u8; 16], (u64, FirstAttempt)>,
}

impl<'a> RetryLog<'a> {
    pub fn new(view: &'a StateView) -> io::Result<Self> {
        Ok(Self { view, count: view.record(keys::ATTEMPT_COUNT)?.unwrap_or_default(), added: HashMap::new() })
    }

    /// Returns the outcome to repeat if `attempt` is a retry, and otherwise `None`.
    pub fn answer(&self, attempt: &Attempt) -> io::Result<Option<Outcome>> {
        let newest = self.count / SEGMENT_WRITES;
        for segment in (newest.saturating_sub(1)..=newest).rev() {
            let first = match self.added.get(&attempt.digest) {
                Some((added_to, first)) if *added_to == segment => Some(first.clone()),
                _ => self.view.record(&keys::attempt(segment, &attempt.digest))?,
            };
            if let Some(first) = first {
                return Ok(attempt.as_retry_of(&first));
            }
        }
        Ok(None)
    }

    pub fn remember(&mut self, batch: &mut StateBatch, attempt: &Attempt, outcome: Outcome) {
        let (segment, first) =
            (self.count / SEGMENT_WRITES, FirstAttempt { connection: attempt.connection, outcome });
        batch.put(&keys::attempt(segment, &attempt.digest), &first);
        self.added.insert(attempt.digest, (segment, first));
        self.count += 1;
        if self.count.is_multiple_of(SEGMENT_WRITES) {
            batch.delete_range(keys::ATTEMPTS, &keys::attempt(segment, &[]));
        }
    }

    pub fn close(self, batch: &mut StateBatch) {
        batch.put(keys::ATTEMPT_COUNT, &self.count);
    }
}
