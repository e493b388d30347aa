//! Turns the commands on configs into records.

use std::collections::HashSet;
use std::io;

use base::codec;
use base::engine::Order;
use itertools::Itertools;
use model::config::{
    Change, Edit, NamespaceEdit, NamespaceId, Operation, Origin, QuotaPatch, Write, WriteTxn,
};
use model::{ApplyError, Outcome, TxnId, Version, WriteChunk};

use crate::batch::StateBatch;
use crate::config::view::ConfigView;
use crate::context::ApplyContext;
use crate::view::StateView;
use crate::{keys, txn};

/// Fails unless the caller may write all the operations.
pub trait Authorize: FnOnce(&[Operation]) -> Result<(), ApplyError> {}

impl<F: FnOnce(&[Operation]) -> Result<(), ApplyError>> Authorize for F {}

pub struct ConfigApplier {
    view: ConfigView,
    /// Carries the effects of each write in the batch over to the next.
    txn: WriteTxn,
    quotas_read: HashSet<NamespaceId>,
}

impl ConfigApplier {
    pub fn new(view: &StateView) -> Self {
        Self { view: ConfigView(view.clone()), txn: WriteTxn::default(), quotas_read: HashSet::new() }
    }

    pub fn write(
        &mut self,
        context: &mut ApplyContext,
        write: Write,
        authorize: impl Authorize,
    ) -> io::Result<Outcome> {
        if let Err(error) = authorize(&write.operations) {
            return Ok(Err(error));
        }
        self.view.load_into(&mut self.txn, &write.operations, &mut self.quotas_read)?;
        self.txn.counters = context.counters;
        let outcome = self.txn.write(write);
        context.counters = self.txn.counters;
        Ok(outcome)
    }

    pub fn commit(
        &mut self,
        context: &mut ApplyContext,
        txn: TxnId,
        chunks: u32,
        origin: Origin,
        authorize: impl Authorize,
    ) -> io::Result<Outcome> {
        let stored = self.view.records_under(&keys::chunks_of(keys::WRITE_CHUNKS, txn), Order::Ascending);
        let stored: Vec<WriteChunk> = stored.map(|record| codec::decode(&record?.value)).try_collect()?;
        if stored.len() != chunks as usize {
            return Ok(Err(ApplyError::TxnExpired));
        }
        let operations = stored.into_iter().flat_map(|chunk| chunk.operations).collect();
        let outcome = self.write(context, Write { origin, operations }, authorize)?;
        if outcome.is_ok() {
            txn::drop_chunks(context, txn)?;
        }
        Ok(outcome)
    }

    pub fn edit_namespace(
        &self,
        context: &mut ApplyContext,
        id: NamespaceId,
        edit: NamespaceEdit,
    ) -> io::Result<Outcome> {
        Ok(edit.apply_to(&id, self.view.namespace(&id)?).and_then(|namespace| {
            context.batch.set(&keys::namespace(&id), namespace.as_ref());
            context.next_revision()
        }))
    }

    pub fn set_quota(
        &self,
        context: &mut ApplyContext,
        id: NamespaceId,
        patch: QuotaPatch,
    ) -> io::Result<Outcome> {
        let quota = patch.apply_to(self.view.quota(&id)?, self.view.count_configs(&id)?);
        context.batch.set(&keys::quota(&id), quota.as_ref());
        Ok(context.next_revision())
    }

    pub fn drop_history(&self, context: &mut ApplyContext, versions: Vec<Version>) -> io::Result<Outcome> {
        let mut compact_revision = self.view.compact_revision()?;
        for version in versions {
            let Some(event) = self.view.event(version)? else {
                continue;
            };
            compact_revision = compact_revision.max(version.revision);
            // Only a cluster at command version 4 drops the last event of a key.
            if event.after.is_none() && self.view.history(&event.key).next().transpose()? == Some(version) {
                context.batch.put(&keys::tombstone(&event.key), &());
            }
            context.batch.delete(&keys::event(version));
            event.intent.inspect(|_| context.batch.delete(&keys::intent(version)));
            context.batch.delete(&keys::history_index(&event.key, version));
            event.before.inspect(|before| context.batch.delete(&keys::content(before.config.version)));
        }
        context.batch.put(keys::COMPACT_REVISION, &compact_revision);
        Ok(context.next_revision())
    }

    /// Adds the records of all writes to `batch`, and returns their changes.
    pub fn finish(self, batch: &mut StateBatch) -> Vec<Change> {
        let WriteTxn { quotas, owners, edits, .. } = self.txn;
        store_edits(batch, &edits);
        quotas.iter().for_each(|(id, quota)| batch.put(&keys::quota(id), quota));
        owners.iter().for_each(|(key, owners)| batch.put(&keys::owners(key), owners));
        edits.into_iter().map(|edit| edit.change).collect()
    }
}

/// Writes one kind of record after another, because RocksDB inserts a key fastest next to the previous one.
fn store_edits(batch: &mut StateBatch, edits: &[Edit]) {
    for Edit { change, event, .. } in edits {
        if event.variant().is_some() {
            let variants = change.after.variants();
            batch.set(&keys::variants(&change.key), (!variants.is_empty()).then_some(&variants));
        } else {
            batch.set(&keys::config(&change.key), change.after.base());
        }
        batch.put(&keys::history_index(&event.key, event.version), &event.index_entry());
    }
    for Edit { event, .. } in edits {
        batch.put(&keys::event(event.version), event);
        event.intent.iter().for_each(|intent| batch.put(&keys::intent(event.version), intent));
    }
    for Edit { event, content, .. } in edits {
        content.iter().for_each(|content| batch.put(&keys::content(event.version), content));
    }
}
