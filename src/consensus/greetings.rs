//! Whether an existing cluster is looking for a node at this address.
//!
//! `--peers` may lack the nodes that hold the data: a member without a vote, or one that was added
//! later. But they keep calling, and so an empty node can tell that it must not found a cluster.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::storage::ClusterId;

/// Surveys that wait for a silent node come 1.5 s apart.
const FIRST_CALL_WITHIN: Duration = Duration::from_secs(2);
const NEXT_CALL_WITHIN: Duration = Duration::from_secs(3);

pub struct Greetings {
    listening_since: Instant,
    last: Mutex<Option<(ClusterId, Instant)>>,
}

impl Greetings {
    pub fn new() -> Self {
        Self { listening_since: Instant::now(), last: Mutex::default() }
    }

    pub fn note(&self, cluster: ClusterId) {
        *self.last.lock() = Some((cluster, Instant::now()));
    }

    pub fn calling_cluster(&self) -> Option<ClusterId> {
        self.last.lock().filter(|(_, at)| at.elapsed() < NEXT_CALL_WITHIN).map(|(cluster, _)| cluster)
    }

    pub fn is_quiet(&self) -> bool {
        self.listening_since.elapsed() >= FIRST_CALL_WITHIN && self.calling_cluster().is_none()
    }
}
