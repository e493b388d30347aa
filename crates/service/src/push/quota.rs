//! Limits the number and the memory of the keys that are listened to, subscribed to or watched on a node.

use std::sync::Arc;

use base::budget::{Budget, ListenMemory, OverBudget, Pool, Reservation};
use model::config::Key;

/// The approximate size of a listen without its key.
const LISTEN_BYTES: usize = 352;

#[derive(Clone)]
pub struct ListenQuota {
    keys: Arc<Pool>,
    keys_max: usize,
    budget: Budget,
}

/// The share of the quota that a client's listens, or one watch, hold. Dropping it releases the share.
pub struct ListenPermit {
    keys: Reservation,
    keys_max: usize,
    memory: ListenMemory,
}

impl ListenQuota {
    pub fn new(keys_max: usize, budget: Budget) -> Self {
        Self { keys: Arc::default(), keys_max, budget }
    }

    pub fn empty_permit(&self) -> ListenPermit {
        ListenPermit {
            keys: self.keys.reservation(),
            keys_max: self.keys_max,
            memory: self.budget.for_listens(),
        }
    }
}

impl ListenPermit {
    pub fn len(&self) -> usize {
        self.keys.bytes()
    }

    /// Reserves quota for all of these names, or for none.
    pub fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<(), TooManyListens> {
        let (count, bytes) = names
            .into_iter()
            .fold((0, 0), |(count, bytes), name| (count + 1, bytes + LISTEN_BYTES + name.len()));
        let before = self.len();
        if !self.keys.grow_to(before + count, self.keys_max) {
            return Err(TooManyListens::OnNode);
        }
        Ok(self.memory.add(bytes).inspect_err(|_| self.keys.shrink_to(before))?)
    }

    pub fn remove(&mut self, key: &impl Key) {
        self.keys.shrink_to(self.len().saturating_sub(1));
        self.memory.remove(LISTEN_BYTES + key.joined().len());
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TooManyListens {
    #[error("one connection can listen to at most {} configs or services; use several clients", Self::LIMIT)]
    OnConnection,
    #[error("this node has as many listens as its --max-listens allows; use another node")]
    OnNode,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

impl TooManyListens {
    /// Most SDKs open another connection after 3,000 keys. The Rust SDK keeps all on one.
    pub const LIMIT: usize = 50_000;
}
