use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt};
use itertools::{EitherOrBoth, Itertools};
use openraft::storage::{ApplyResponder, EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};

use super::raft_types::{SnapshotMeta, StoredMembership};
use super::records::{LogIdRecord, StoredMembershipRecord, entry_bytes};
use super::state_batch::StateBatch;
use super::{Database, Entry, LogId, Snapshot, SnapshotData, Ticket, Types, View, keys};
use crate::blocking;
use crate::domain::{Change, ChangeSink, Command, Config, ConfigKey, Ledger, Outcome, Revision, Write};
use crate::metrics::METRICS;

/// One RocksDB write ends with the entry that takes it past this.
const BATCH_BYTES_MAX: usize = 1 << 20;

/// Sinks get the difference that a snapshot makes in pieces of this many changes.
const DIFFERENCE_CHANGES_MAX: usize = 1024;

pub struct AppliedBatch {
    pub last: LogId,
    pub revision: Revision,
    pub bytes: usize,
    /// One for each proposal in the batch, in order.
    pub outcomes: Vec<(Ticket, Outcome)>,
}

/// Told how far the state has come, after all sinks have caught up with it.
pub trait ApplyObserver: Send + Sync {
    fn batch_applied(&self, batch: &AppliedBatch);

    /// The state has jumped to `last`, over entries that this node will never see.
    fn snapshot_installed(&self, last: Option<LogId>, revision: Revision);
}

#[derive(Clone)]
pub struct StateMachine {
    database: Database,
    sinks: Arc<[Arc<dyn ChangeSink>]>,
    observer: Arc<dyn ApplyObserver>,
}

impl StateMachine {
    /// Sinks get each change in the order in which they are given.
    pub fn open(
        database: Database,
        sinks: Vec<Arc<dyn ChangeSink>>,
        observer: Arc<dyn ApplyObserver>,
    ) -> io::Result<Self> {
        database.discard_staging()?;
        Ok(Self { database, sinks: sinks.into(), observer })
    }

    /// Applies entries in one RocksDB write, which includes how far they reach.
    fn apply_batch(&self, entries: &[Entry], last: LogId) -> io::Result<AppliedBatch> {
        let view = self.database.view()?;
        let mut batch = StateBatch::new(&self.database, view.generation());
        let mut writes = Vec::new();
        for entry in entries {
            match &entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Membership(membership) => {
                    batch.put(keys::MEMBERSHIP, &StoredMembershipRecord::new(entry.log_id, membership));
                }
                EntryPayload::Normal(proposal) => match proposal.decode()? {
                    (ticket, Command::Write(write)) => writes.push((ticket, write)),
                },
            }
        }

        let mut ledger = open_ledger(&view, writes.iter().map(|(_, write)| write))?;
        let outcomes = writes.into_iter().map(|(ticket, write)| (ticket, ledger.write(write))).collect();
        let (counters, edits) = ledger.close();

        edits.iter().for_each(|edit| batch.edit(edit));
        batch.put(keys::COUNTERS, &counters);
        batch.put(keys::APPLIED, &LogIdRecord::from(last));
        batch.write()?;

        self.tell_sinks(&edits.into_iter().map(|edit| edit.change).collect_vec());
        Ok(AppliedBatch {
            last,
            revision: counters.revision,
            bytes: entries.iter().map(entry_bytes).sum(),
            outcomes,
        })
    }

    fn install(&self, snapshot: SnapshotData) -> io::Result<()> {
        let before = self.database.view()?;
        snapshot.stage_in(&self.database)?.replace(before.generation())?;
        tracing::debug!("switched to the snapshot's state");
        let after = self.database.view()?;

        before.configs().process_results(|before| {
            after.configs().process_results(|after| {
                let changes = before
                    .merge_join_by(after, |(left, _), (right, _)| left.cmp(right))
                    .filter_map(difference);
                for piece in &changes.chunks(DIFFERENCE_CHANGES_MAX) {
                    self.tell_sinks(&piece.collect_vec());
                }
            })
        })??;
        METRICS.snapshots_installed.inc();
        self.observer.snapshot_installed(after.applied()?, after.counters()?.revision);
        Ok(())
    }

    fn tell_sinks(&self, changes: &[Change]) {
        self.sinks.iter().for_each(|sink| sink.accept(changes));
    }

    async fn snapshot_now(&self) -> io::Result<Snapshot> {
        let database = self.database.clone();
        blocking::disk(move || database.view()?.into_snapshot()).await
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = TakenSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let meta = self.snapshot_now().await?.meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut entries = entries.fuse();
        loop {
            let (batch, responders) = next_batch(&mut entries).await?;
            let Some(last) = batch.last().map(|entry| entry.log_id) else {
                return Ok(());
            };
            let this = self.clone();
            let (batch, applied) =
                blocking::disk(move || this.apply_batch(&batch, last).map(|applied| (batch, applied)))
                    .await?;
            self.observer.batch_applied(&applied);

            let mut outcomes = applied.outcomes.into_iter().map(|(_, outcome)| outcome);
            for (entry, responder) in batch.iter().zip(responders) {
                let outcome =
                    matches!(entry.payload, EntryPayload::Normal(_)).then(|| outcomes.next()).flatten();
                if let Some(responder) = responder {
                    responder.send(outcome);
                }
            }
        }
    }

    async fn get_snapshot_builder(&mut self) -> TakenSnapshot {
        TakenSnapshot(Some(self.snapshot_now().await))
    }

    async fn install_snapshot(&mut self, _meta: &SnapshotMeta, snapshot: SnapshotData) -> io::Result<()> {
        let this = self.clone();
        blocking::disk(move || this.install(snapshot)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = self.snapshot_now().await?;
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

/// openraft builds on another task, by when the state may be ahead of what it knows to be applied.
/// So the snapshot is taken with the builder, between two applies.
pub struct TakenSnapshot(Option<io::Result<Snapshot>>);

impl RaftSnapshotBuilder<Types> for TakenSnapshot {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        tracing::debug!("building a snapshot");
        self.0.take().unwrap_or_else(|| Err(io::Error::other("a snapshot builder was used twice")))
    }
}

async fn next_batch(
    entries: &mut (impl Stream<Item = io::Result<EntryResponder<Types>>> + Unpin),
) -> io::Result<(Vec<Entry>, Vec<Option<ApplyResponder<Types>>>)> {
    let (mut batch, mut responders, mut bytes) = (Vec::new(), Vec::new(), 0);
    while bytes < BATCH_BYTES_MAX
        && let Some((entry, responder)) = entries.try_next().await?
    {
        bytes += entry_bytes(&entry);
        batch.push(entry);
        responders.push(responder);
    }
    Ok((batch, responders))
}

fn open_ledger<'a>(view: &View, writes: impl Iterator<Item = &'a Write>) -> io::Result<Ledger> {
    let mut configs = HashMap::new();
    for key in writes.flat_map(|write| &write.operations).map(|operation| &operation.key).unique() {
        configs.extend(view.config(key)?.map(|config| (key.clone(), config)));
    }
    Ok(Ledger::new(view.counters()?, configs))
}

fn difference(pair: EitherOrBoth<(ConfigKey, Config)>) -> Option<Change> {
    let (key, before, after) = match pair {
        EitherOrBoth::Both((key, before), (_, after)) => (key, Some(before), Some(after)),
        EitherOrBoth::Left((key, before)) => (key, Some(before), None),
        EitherOrBoth::Right((key, after)) => (key, None, Some(after)),
    };
    (before != after).then_some(Change { key, before, after })
}
