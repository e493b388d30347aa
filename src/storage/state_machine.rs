use std::io;
use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use openraft::storage::{ApplyResponder, EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;

use super::apply::{Aftermath, Round};
use super::raft_types::{SnapshotMeta, StoredMembership};
use super::records::{LogIdRecord, StoredMembershipRecord, entry_bytes};
use super::snapshot::Staging;
use super::state_batch::StateBatch;
use super::{Database, Entry, LogId, Snapshot, SnapshotData, Ticket, Types, View, keys, queries};
use crate::blocking;
use crate::domain::{Accounts, Change, ChangeSink, CheckpointId, Command, Outcome, Revision, Standing};
use crate::metrics::{CHANGE_LOG, METRICS};

/// One RocksDB write ends with the entry that takes it past this.
const BATCH_BYTES_MAX: usize = 1 << 20;

/// Sinks get the difference that a snapshot makes in pieces of this many changes.
const DIFFERENCE_CHANGES_MAX: usize = 1024;

/// An entry, and its proposal if it is one.
type Step<'a> = (&'a Entry, Option<(Ticket, Command)>);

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

    fn standing_changed(&self, standing: Standing);

    fn checkpoint_reached(&self, id: CheckpointId, state: View);
}

#[derive(Clone)]
pub struct StateMachine {
    database: Database,
    sinks: Arc<[Arc<dyn ChangeSink>]>,
    observer: Arc<dyn ApplyObserver>,
    /// As they are stored. Reading them all for each command would take as long as they are many.
    accounts: Arc<Mutex<Arc<Accounts>>>,
}

impl StateMachine {
    /// Sinks get each change in the order in which they are given.
    pub fn open(
        database: Database,
        sinks: Vec<Arc<dyn ChangeSink>>,
        observer: Arc<dyn ApplyObserver>,
    ) -> io::Result<Self> {
        database.discard_staging()?;
        let accounts = Arc::new(Mutex::new(database.view()?.accounts()?.into()));
        Ok(Self { database, sinks: sinks.into(), observer, accounts })
    }

    fn apply_batch(&self, entries: &[Entry], last: LogId) -> io::Result<AppliedBatch> {
        let decoded = entries.iter().map(|entry| match &entry.payload {
            EntryPayload::Normal(proposal) => Ok((entry, Some(proposal.decode()?))),
            EntryPayload::Blank | EntryPayload::Membership(_) => io::Result::Ok((entry, None)),
        });
        let mut steps = decoded.collect::<io::Result<Vec<Step>>>()?.into_iter().peekable();
        let may_share = |(_, step): &Step| step.as_ref().is_none_or(|(_, command)| Round::may_share(command));

        let bytes = entries.iter().map(entry_bytes).sum();
        let mut applied = AppliedBatch { last, revision: Revision::default(), bytes, outcomes: Vec::new() };
        while let Some(first) = steps.next() {
            let shared = may_share(&first);
            let rest = steps.peeking_take_while(|step| shared && may_share(step));
            self.database
                .between_applies(|| self.apply_round(std::iter::once(first).chain(rest), &mut applied))?;
        }
        Ok(applied)
    }

    /// Applies entries in one RocksDB write, which includes how far they reach.
    fn apply_round<'a>(
        &self,
        steps: impl Iterator<Item = Step<'a>>,
        applied: &mut AppliedBatch,
    ) -> io::Result<()> {
        let view = self.database.view()?;
        let accounts = self.accounts.lock().clone();
        let mut round = Round::new(&view, &accounts, StateBatch::new(&self.database, view.generation()))?;
        let mut last = None;
        for (entry, proposed) in steps {
            if let EntryPayload::Membership(membership) = &entry.payload {
                round.batch.put(keys::MEMBERSHIP, &StoredMembershipRecord::new(entry.log_id, membership));
            }
            if let Some((ticket, command)) = proposed {
                applied.outcomes.push((ticket, round.apply(command)?));
            }
            last = Some(LogIdRecord::from(entry.log_id));
        }
        round.batch.set(keys::APPLIED, last.as_ref());
        let aftermath = round.aftermath.take();
        let (revision, changes) = round.close()?;
        match aftermath {
            Some(Aftermath::NewAccounts(accounts)) => self.tell_of_accounts(accounts),
            Some(Aftermath::NewStanding) => self.observer.standing_changed(self.database.view()?.standing()?),
            Some(Aftermath::Checkpoint(id)) => self.observer.checkpoint_reached(id, self.database.view()?),
            Some(Aftermath::Restored) => self.tell_of_difference(&view, &self.database.view()?)?,
            None => {}
        }
        applied.revision = revision;
        self.tell_sinks(&changes);
        Ok(())
    }

    fn install(&self, meta: &SnapshotMeta, staging: Staging) -> io::Result<()> {
        let before = self.database.view()?;
        staging.replace(before.generation(), meta)?;
        tracing::debug!("switched to the snapshot's state");
        let after = self.database.view()?;
        self.tell_of_difference(&before, &after)?;
        METRICS.snapshots_installed.inc();
        self.observer.snapshot_installed(after.applied()?, after.counters()?.revision);
        Ok(())
    }

    fn tell_of_difference(&self, before: &View, after: &View) -> io::Result<()> {
        let revision = after.counters()?.revision;
        self.observer.standing_changed(after.standing()?);
        // First, so that no one hears of a change that came after a revocation.
        self.tell_of_accounts(after.accounts()?);

        let changes = queries::join(before.all_editions(), after.all_editions())
            .filter_ok(|(_, before, after)| before != after)
            .map_ok(|(key, before, after)| Change {
                key,
                before: before.unwrap_or_default(),
                after: after.unwrap_or_default(),
                revision,
                published_ms: None,
            });
        for piece in &changes.chunks(DIFFERENCE_CHANGES_MAX) {
            self.tell_sinks(&piece.collect::<io::Result<Vec<_>>>()?);
        }
        Ok(())
    }

    fn tell_sinks(&self, changes: &[Change]) {
        for Change { key, revision, .. } in changes {
            tracing::debug!(target: CHANGE_LOG, revision = revision.0, %key, "applied");
        }
        self.sinks.iter().for_each(|sink| sink.accept(changes));
    }

    fn tell_of_accounts(&self, accounts: Accounts) {
        let accounts = Arc::new(accounts);
        *self.accounts.lock() = accounts.clone();
        self.sinks.iter().for_each(|sink| sink.accept_accounts(&accounts));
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
            let (batch, applied) = blocking::disk(move || {
                let applied = METRICS.apply_seconds.time(|| this.apply_batch(&batch, last))?;
                // From this thread, so that a waiting write is one wake-up away from its answer.
                this.observer.batch_applied(&applied);
                io::Result::Ok((batch, applied))
            })
            .await?;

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

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, snapshot: SnapshotData) -> io::Result<()> {
        let (this, meta) = (self.clone(), meta.clone());
        blocking::disk(move || {
            let staging = snapshot.stage_in(&this.database)?;
            this.database.between_applies(|| this.install(&meta, staging))
        })
        .await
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
