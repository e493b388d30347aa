//! The state as it was at the last checkpoints, until someone asks for its hash.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::domain::CheckpointId;
use crate::storage::View;

/// A view pins old data in RocksDB.
const KEPT_MAX: usize = 4;
const LIFE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Checkpoints(watch::Sender<VecDeque<(CheckpointId, View)>>);

impl Checkpoints {
    pub fn keep(&self, id: CheckpointId, state: View) {
        self.0.send_modify(|kept| {
            kept.push_front((id, state));
            kept.truncate(KEPT_MAX);
        });
    }

    /// `None` if it is not applied within `patience`, as when a snapshot has jumped over it.
    pub async fn take(&self, wanted: CheckpointId, patience: Duration) -> Option<View> {
        let mut kept = self.0.subscribe();
        timeout(patience, kept.wait_for(|kept| kept.iter().any(|(id, _)| *id == wanted))).await.ok()?.ok()?;
        self.remove(wanted)
    }

    /// Drops those that no one has asked for, for as long as the node runs.
    pub async fn keep_clearing(&self) {
        loop {
            let old: Vec<_> = self.0.borrow().iter().map(|(id, _)| *id).collect();
            sleep(LIFE).await;
            old.into_iter().for_each(|id| _ = self.remove(id));
        }
    }

    fn remove(&self, wanted: CheckpointId) -> Option<View> {
        let mut removed = None;
        self.0.send_modify(|kept| {
            removed = kept.iter().position(|(id, _)| *id == wanted).and_then(|at| kept.remove(at))
        });
        removed.map(|(_, state)| state)
    }
}
