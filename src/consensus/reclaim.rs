//! Wins disk space back while the node is below its reserve.
//!
//! The log is normally cut, and RocksDB normally compacts, as more is written. A node that refuses
//! writes would therefore never free what has been deleted.

use std::sync::Arc;
use std::time::Duration;

use openraft::LogIdOptionExt;
use tokio::time::{Instant, sleep};

use super::retention::{self, Pins};
use super::{Consensus, MemberStatus};
use crate::blocking;

const PAUSE_MIN: Duration = Duration::from_secs(2);
/// A compaction may rewrite much of the state, so the pause after it grows with what it took.
const PAUSE_PER_WORK: u32 = 4;
const PURGE_TIMEOUT: Duration = Duration::from_secs(2);

impl Consensus {
    /// Returns only if Raft stops.
    pub(super) async fn run_reclaim(self: Arc<Self>, pins: Pins) -> anyhow::Result<()> {
        let (mut pause, mut last_done) = (PAUSE_MIN, None);
        loop {
            sleep(std::mem::replace(&mut pause, PAUSE_MIN)).await;
            if !self.local.space.is_low() {
                continue;
            }
            // A member that answers keeps what it lacks, as it may have no room for a snapshot.
            let (applied, status) = (self.local.progress.applied().last.next_index(), self.status());
            let others =
                status.members.iter().filter_map(MemberStatus::live).map(|vitals| vitals.entries_applied);
            let first_kept = others.fold(applied.min(pins.lowest()), u64::min);
            if last_done.replace((applied, first_kept)) == Some((applied, first_kept)) {
                continue;
            }

            let began = Instant::now();
            if let Some(last_dropped) = first_kept.checked_sub(1) {
                retention::purge(&self.raft, last_dropped).await?;
                let wait = self.raft.wait(Some(PURGE_TIMEOUT));
                if wait.metrics(|metrics| metrics.purged.next_index() >= first_kept, "a purge").await.is_err()
                {
                    last_done = None;
                }
            }
            let database = self.local.database.clone();
            match blocking::disk(move || database.compact()).await {
                Ok(true) => {}
                Ok(false) => last_done = None,
                Err(error) => tracing::warn!("cannot compact the database: {error}"),
            }
            pause = PAUSE_MIN.max(began.elapsed() * PAUSE_PER_WORK);
        }
    }
}
