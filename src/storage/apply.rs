//! Turns commands into records.

use std::collections::{BTreeMap, HashSet};
use std::io;

use itertools::Itertools;
use rocksdb::IteratorMode::Start;
use serde::Serialize;

use super::attempts::Attempts;
use super::state_batch::StateBatch;
use super::{View, codec, keys, restore};
use crate::domain::{
    AccountEdit, Accounts, Action, Change, CheckpointId, Chunk, Command, Counters, Edit, Ledger, NamespaceId,
    Operation, Origin, Outcome, Principal, Refusal, RequestHeader, Revision, StageId, Version, Write,
};

/// Commands whose records are written together. They read the state as it was before the first, and
/// only the ledger and the attempts carry anything from one to the next: see [`Round::may_share`].
pub struct Round<'a> {
    view: &'a View,
    accounts: &'a Accounts,
    pub batch: StateBatch<'a>,
    ledger: Ledger,
    quotas_read: HashSet<NamespaceId>,
    attempts: Option<Attempts<'a>>,
    /// That of the request which is being applied.
    principal: Option<Principal>,
    pub aftermath: Option<Aftermath>,
}

/// What others must be told of a round, besides its changes to configs.
pub enum Aftermath {
    NewAccounts(Accounts),
    NewStanding,
    Checkpoint(CheckpointId),
    Restored,
}

impl<'a> Round<'a> {
    pub fn new(view: &'a View, accounts: &'a Accounts, batch: StateBatch<'a>) -> io::Result<Self> {
        Ok(Self {
            view,
            accounts,
            attempts: None,
            principal: None,
            batch,
            ledger: Ledger { counters: view.counters()?, ..Ledger::default() },
            quotas_read: HashSet::new(),
            aftermath: None,
        })
    }

    /// Any other command needs a round of its own.
    pub fn may_share(command: &Command) -> bool {
        matches!(command.inner(), Command::Write(_))
    }

    pub fn apply(&mut self, command: Command) -> io::Result<Outcome> {
        match command {
            Command::Request(header, command) => return self.request(header, *command),
            Command::Write(write) => return self.write(write),
            Command::Commit { stage, chunks, origin } => return self.commit(stage, chunks, origin),
            Command::Stage { stage, index, chunk } => {
                self.batch.put(&keys::part(keys::CHUNKS, stage, index), &chunk)
            }
            Command::StageBackup { stage, index, parcel } => {
                self.batch.put(&keys::part(keys::PARCELS, stage, index), &parcel)
            }
            Command::Restore { stage, parcels, time_ms } => return self.restore(stage, parcels, time_ms),
            Command::BeginEpoch { time_ms } => {
                self.ledger.counters = Counters::of_new_epoch(self.ledger.counters.highest(), time_ms);
            }
            Command::RaiseVersion(version) => {
                self.batch.put(keys::COMMAND_VERSION, &version.max(self.view.standing()?.commands));
                return Ok(self.end_unseen(Aftermath::NewStanding));
            }
            Command::SetAlarms(alarms) => {
                self.batch.put(keys::ALARMS, &alarms);
                return Ok(self.end_unseen(Aftermath::NewStanding));
            }
            Command::RecordVerification(result) => {
                let latest: u64 = self.view.record(keys::LAST_VERIFIED)?.unwrap_or(0);
                self.batch.put(keys::ALARMS, &self.view.standing()?.alarms.updated(&result, latest));
                self.batch.put(keys::LAST_VERIFIED, &latest.max(result.checkpoint_index));
                return Ok(self.end_unseen(Aftermath::NewStanding));
            }
            Command::Checkpoint(id) => return Ok(self.end_unseen(Aftermath::Checkpoint(id))),
            Command::Unstage(stage) => self.unstage(stage)?,
            Command::EditNamespace(id, edit) => match edit.over(&id, self.view.namespace(&id)?) {
                Ok(namespace) => self.batch.set(&keys::namespace(&id), namespace.as_ref()),
                Err(refusal) => return Ok(Err(refusal)),
            },
            Command::SetQuota(id, patch) => {
                let quota = patch.over(self.view.quota(&id)?, self.view.count_configs(&id)?);
                self.batch.set(&keys::quota(&id), quota.as_ref());
            }
            Command::SetValidation(id, is_on) => {
                self.batch.set(&keys::named(keys::VALIDATED, id.as_str()), is_on.then_some(&()));
                self.aftermath = Some(Aftermath::NewStanding);
            }
            Command::DropHistory(versions) => self.drop_events(versions)?,
            Command::EditAccounts(edit) => return Ok(self.edit_accounts(edit)),
        }
        Ok(Ok(self.ledger.counters.next_revision()))
    }

    /// Writes the batch, and returns the revision that it leads to and the changes that it makes.
    pub fn close(mut self) -> io::Result<(Revision, Vec<Change>)> {
        let Ledger { counters, quotas, owners, edits, .. } = self.ledger;
        store(&mut self.batch, &edits);
        quotas.iter().for_each(|(id, quota)| self.batch.put(&keys::quota(id), quota));
        owners.iter().for_each(|(key, owners)| self.batch.put(&keys::owners(key), owners));
        self.batch.put(keys::COUNTERS, &counters);
        if let Some(attempts) = self.attempts {
            attempts.close(&mut self.batch);
        }
        self.batch.write()?;
        Ok((counters.revision, edits.into_iter().map(|edit| edit.change).collect()))
    }

    /// A command that changes nothing that users see takes no revision.
    fn end_unseen(&mut self, aftermath: Aftermath) -> Outcome {
        self.aftermath = Some(aftermath);
        Ok(self.ledger.counters.revision)
    }

    fn request(&mut self, header: RequestHeader, command: Command) -> io::Result<Outcome> {
        let Some(attempt) = header.attempt else {
            return self.apply_as(header.principal, command);
        };
        let mut attempts = self.attempts.take().map_or_else(|| Attempts::new(self.view), Ok)?;
        let outcome = match attempts.answer(&attempt)? {
            Some(outcome) => outcome,
            None => {
                let outcome = self.apply_as(header.principal, command)?;
                attempts.remember(&mut self.batch, &attempt, outcome.clone());
                outcome
            }
        };
        self.attempts = Some(attempts);
        Ok(outcome)
    }

    fn apply_as(&mut self, principal: Option<Principal>, command: Command) -> io::Result<Outcome> {
        self.principal = principal;
        let outcome =
            self.check_rights(&[]).map_or_else(|refusal| Ok(Err(refusal)), |()| self.apply(command));
        self.principal = None;
        outcome
    }

    fn check_rights(&self, operations: &[Operation]) -> Result<(), Refusal> {
        self.principal.as_ref().map_or(Ok(()), |principal| principal.check(self.accounts, operations))
    }

    fn edit_accounts(&mut self, edit: AccountEdit) -> Outcome {
        let is_seen = !matches!(edit, AccountEdit::SetTokenSecret { .. });
        let (before, after) = (self.accounts, self.accounts.clone().edited(edit).map_err(Refusal::Account)?);
        store_difference(&mut self.batch, keys::USERS, &before.users, &after.users);
        store_difference(&mut self.batch, keys::ROLES, &before.roles, &after.roles);
        store_difference(&mut self.batch, keys::LOGOUTS, &before.logouts, &after.logouts);
        if before.token_secrets != after.token_secrets {
            self.batch.put(keys::TOKEN_SECRETS, &after.token_secrets);
        }
        let outcome = self.end_unseen(Aftermath::NewAccounts(after));
        if is_seen { Ok(self.ledger.counters.next_revision()) } else { outcome }
    }

    fn write(&mut self, write: Write) -> io::Result<Outcome> {
        if let Err(refusal) = self.check_rights(&write.operations) {
            return Ok(Err(refusal));
        }
        self.view.prepare(&mut self.ledger, &write.operations, &mut self.quotas_read)?;
        Ok(self.ledger.write(write))
    }

    fn commit(&mut self, stage: StageId, chunks: u32, origin: Origin) -> io::Result<Outcome> {
        let stored = self.view.records_under(&keys::parts_of(keys::CHUNKS, stage), Start);
        let stored: Vec<Chunk> = stored.map(|record| codec::decode(&record?.value)).try_collect()?;
        if stored.len() != chunks as usize {
            return Ok(Err(Refusal::StageExpired));
        }
        let operations = stored.into_iter().flat_map(|chunk| chunk.operations).collect();
        let outcome = self.write(Write { origin, operations })?;
        if outcome.is_ok() {
            self.unstage(stage)?;
        }
        Ok(outcome)
    }

    fn restore(&mut self, stage: StageId, parcels: u32, time_ms: u64) -> io::Result<Outcome> {
        if self.view.holds_data()? {
            return Ok(Err(Refusal::HoldsData));
        } else if self.view.count(&keys::parts_of(keys::PARCELS, stage))? != u64::from(parcels) {
            return Ok(Err(Refusal::StageExpired));
        }
        let restored = restore::unpack(self.view, stage, &mut self.batch)?;
        self.ledger.counters =
            Counters::of_new_epoch(restored.highest().max(self.ledger.counters.highest()), time_ms);
        self.aftermath = Some(Aftermath::Restored);
        Ok(Ok(self.ledger.counters.next_revision()))
    }

    fn unstage(&mut self, stage: StageId) -> io::Result<()> {
        for kind in [keys::CHUNKS, keys::PARCELS] {
            for record in self.view.records_under(&keys::parts_of(kind, stage), Start) {
                self.batch.delete(&record?.key);
            }
        }
        Ok(())
    }

    fn drop_events(&mut self, versions: Vec<Version>) -> io::Result<()> {
        let mut last_forgotten = self.view.last_forgotten()?;
        for version in versions {
            let Some(event) = self.view.event(version)? else {
                continue;
            };
            last_forgotten = last_forgotten.max(version.revision);
            // Only a cluster at command version 4 drops the last event of a key.
            if event.after.is_none() && self.view.history(&event.key).next().transpose()? == Some(version) {
                self.batch.put(&keys::tombstone(&event.key), &());
            }
            self.batch.delete(&keys::event(version));
            event.intent.inspect(|_| self.batch.delete(&keys::intent(version)));
            self.batch.delete(&keys::mark(&event.key, version));
            event.before.inspect(|before| self.batch.delete(&keys::content(before.config.version)));
        }
        self.batch.put(keys::LAST_FORGOTTEN, &last_forgotten);
        Ok(())
    }
}

impl View {
    /// Gives `ledger` what it lacks to judge these operations.
    pub fn prepare(
        &self,
        ledger: &mut Ledger,
        operations: &[Operation],
        quotas_read: &mut HashSet<NamespaceId>,
    ) -> io::Result<()> {
        let named = operations.iter().map(|operation| &operation.key);
        for key in named.clone() {
            if !ledger.configs.contains_key(key) {
                ledger.configs.insert(key.clone(), self.editions(key)?);
            }
        }
        for Operation { key, action, .. } in operations {
            if matches!(action, Action::Claim(_)) && !ledger.owners.contains_key(key) {
                ledger.owners.insert(key.clone(), self.owners(key)?);
            }
        }
        for id in named.map(|key| key.namespace_id()).dedup() {
            if quotas_read.insert(id.clone()) {
                ledger.quotas.extend(self.quota(&id)?.map(|quota| (id, quota)));
            }
        }
        Ok(())
    }
}

fn store_difference<T: PartialEq + Serialize>(
    batch: &mut StateBatch,
    kind: &[u8],
    before: &BTreeMap<String, T>,
    after: &BTreeMap<String, T>,
) {
    for name in before.keys().merge(after.keys()).dedup().filter(|name| before.get(*name) != after.get(*name))
    {
        batch.set(&keys::named(kind, name), after.get(name));
    }
}

/// One kind of record after the other: RocksDB needs no search to insert a key next to the last one.
fn store(batch: &mut StateBatch, edits: &[Edit]) {
    for Edit { change, event, .. } in edits {
        if event.variant().is_some() {
            let variants = change.after.variants();
            batch.set(&keys::variants(&change.key), (!variants.is_empty()).then_some(&variants));
        } else {
            batch.set(&keys::config(&change.key), change.after.formal());
        }
        batch.put(&keys::mark(&event.key, event.version), &event.mark());
    }
    for Edit { event, .. } in edits {
        batch.put(&keys::event(event.version), event);
        event.intent.iter().for_each(|intent| batch.put(&keys::intent(event.version), intent));
    }
    for Edit { event, content, .. } in edits {
        content.iter().for_each(|content| batch.put(&keys::content(event.version), content));
    }
}
