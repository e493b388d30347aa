//! How much of the log is kept for nodes that lag. One that needs more gets a snapshot.

use std::sync::Arc;

use openraft::SnapshotPolicy;

use super::Raft;
use super::progress::Progress;

/// The log is cut back when it passes either bound.
#[derive(Debug, Clone, Copy)]
pub struct LogRetention {
    pub entries: u64,
    pub bytes: u64,
}

impl LogRetention {
    /// openraft keeps the bound on entries. It purges only what a snapshot covers.
    pub(super) fn configure(self, config: &mut openraft::Config) {
        config.max_in_snapshot_log_to_keep = self.entries;
        config.snapshot_policy = SnapshotPolicy::LogsSinceLast(self.entries.div_ceil(5));
        config.purge_batch_size = self.entries.div_ceil(10);
    }

    /// Keeps the bound on bytes: each time half of it has been applied, the half before it goes.
    pub(super) async fn bound_bytes(self, raft: Raft, progress: Arc<Progress>) -> anyhow::Result<()> {
        let mut mark = progress.applied();
        loop {
            let now = progress.wait_until(|applied| applied.bytes - mark.bytes >= self.bytes / 2).await;
            if let Some(last) = mark.last {
                raft.trigger().snapshot().await?;
                raft.wait(None).metrics(|metrics| metrics.snapshot >= Some(last), "a snapshot").await?;
                raft.trigger().purge_log(last.index).await?;
            }
            mark = now;
        }
    }
}
