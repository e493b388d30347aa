//! The application's [`StateMachine`] as openraft uses it.

use std::io;
use std::sync::Arc;

use base::blocking::is_large;
use base::env::Env;
use base::failpoint::Failpoint;
use futures::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use tokio::time::Instant;

use crate::apply::tracker::ApplyTracker;
use crate::log::reader::{LogReader, lacks_proposal, take_bounded};
use crate::log::records::entry_bytes;
use crate::metrics::Metrics;
use crate::state_machine::{ApplyResult, SnapshotReader, StagedSnapshot, StateMachine};
use crate::types::{Entry, LeaderId, LogId, Membership, Payload, SnapshotMeta, StoredMembership, Types};

pub type Snapshot = openraft::Snapshot<LeaderId, Membership, SnapshotData>;

pub enum SnapshotData {
    /// A node's own state, to be read.
    Reader(Box<dyn SnapshotReader>),
    /// Another node's state, which is already on this node's disk.
    Staged(Arc<dyn StagedSnapshot>),
}

#[derive(Clone)]
pub struct Applier {
    env: Env,
    log: LogReader,
    state: Arc<dyn StateMachine>,
    tracker: Arc<ApplyTracker>,
    metrics: Arc<Metrics>,
}

impl Applier {
    /// This may block on the disk.
    pub fn open(
        env: Env,
        log: LogReader,
        state: Arc<dyn StateMachine>,
        tracker: Arc<ApplyTracker>,
        metrics: Arc<Metrics>,
    ) -> io::Result<Self> {
        state.discard_staging()?;
        let stored = state.snapshot()?;
        tracker.jump_to(stored.meta()?.last_log_id, stored.revision()?);
        Ok(Self { env, log, state, tracker, metrics })
    }

    /// Returns the first of `entries`, about 1 MiB of them, with their proposals.
    async fn next_batch(&self, entries: &[Entry]) -> io::Result<Vec<Entry>> {
        let Some(first) = entries.first().filter(|_| entries.iter().any(lacks_proposal)) else {
            return take_bounded(entries.iter().cloned().map(Ok));
        };
        let start = first.log_id.index;
        let batch = self.log.read_some(start..start + entries.len() as u64).await?;
        let is_same = !batch.is_empty() && batch.iter().zip(entries).all(|(a, b)| a.log_id == b.log_id);
        assert!(is_same, "the log has lost committed entries before they were applied");
        Ok(batch)
    }

    /// Small entries whose records are in memory cost less to apply than to hand to another thread.
    async fn apply_batch(&self, entries: Arc<[Entry]>, last: LogId) -> io::Result<ApplyResult> {
        let (began, bytes) = (Instant::now(), entries.iter().map(entry_bytes).sum());
        let applied = if is_large(bytes) { None } else { self.state.try_apply(&entries)? };
        let proposals = entries.iter().filter(|entry| is_proposal(entry)).count();
        let result = match applied {
            Some(result) => result,
            None => {
                let state = self.state.clone();
                self.env.blocking(move || state.apply(&entries)).await?
            }
        };
        assert_eq!(result.responses.len(), proposals, "a proposal would get the response to another");
        self.metrics.apply_seconds.observe(began.elapsed());
        self.tracker.entries_applied(last, bytes, &result);
        Ok(result)
    }

    fn install(&self, meta: &SnapshotMeta, data: SnapshotData) -> io::Result<()> {
        let staged = match data {
            SnapshotData::Staged(staged) => staged,
            // Only openraft's storage suite hands a snapshot over without a transfer.
            SnapshotData::Reader(mut reader) => {
                let staged = self.state.begin_staging()?;
                while let chunk = reader.next_chunk()?
                    && !chunk.is_empty()
                {
                    staged.add(&chunk)?;
                }
                staged
            }
        };
        let revision = staged.install(meta)?;
        self.metrics.snapshots_installed.inc();
        self.tracker.jump_to(meta.last_log_id, revision);
        Ok(())
    }

    async fn snapshot_now(&self) -> io::Result<Snapshot> {
        let state = self.state.clone();
        let take = move || {
            let reader = state.snapshot()?;
            Ok(Snapshot { meta: reader.meta()?, snapshot: SnapshotData::Reader(reader) })
        };
        self.env.blocking(take).await
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let meta = self.snapshot_now().await?.meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries.try_collect().await?;
        let (mut entries, mut responders) = (entries.as_slice(), responders.into_iter());
        loop {
            let batch: Arc<[Entry]> = self.next_batch(entries).await?.into();
            let Some(last) = batch.last().map(|entry| entry.log_id) else {
                return Ok(());
            };
            entries = &entries[batch.len()..];
            let result = self.apply_batch(batch.clone(), last).await?;
            let mut responses = result.responses.into_iter().map(|(_, response)| response);
            for (entry, responder) in batch.iter().zip(&mut responders) {
                let response = is_proposal(entry).then(|| responses.next()).flatten();
                if let Some(responder) = responder {
                    responder.send(response);
                }
            }
        }
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder { env: self.env.clone(), taken: Some(self.snapshot_now().await) }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, data: SnapshotData) -> io::Result<()> {
        let (this, meta) = (self.clone(), meta.clone());
        self.env.blocking(move || this.install(&meta, data)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = self.snapshot_now().await?;
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

/// openraft builds a snapshot on another task, by when the state may be ahead of what it knows to be applied.
/// So the snapshot is taken when the builder is created, between two applies.
pub struct SnapshotBuilder {
    env: Env,
    taken: Option<io::Result<Snapshot>>,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.env.failpoint(Failpoint::SnapshotBuilding);
        self.taken.take().unwrap_or_else(|| Err(io::Error::other("a snapshot builder was used twice")))
    }
}

fn is_proposal(entry: &Entry) -> bool {
    matches!(entry.payload, Payload::Normal(_))
}
