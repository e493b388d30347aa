//! Applies the commands of service discovery, and has their observer.

use std::io;

use model::config::KeyPattern;
use model::naming::{self, NamingCommand, Registry};
use model::{CommandVersion, Outcome};

use crate::batch::StateBatch;
use crate::cluster::read_settings;
use crate::context::ApplyContext;
use crate::keys;
use crate::naming::records::store_difference;

pub trait NamingObserver: Send + Sync {
    /// Called when the registry may have changed. It must not block on a disk or a socket.
    fn registry_changed(&self, registry: &Registry);
}

pub(crate) struct NamingApplier<'a> {
    before: &'a Registry,
    changed: Option<Registry>,
}

impl<'a> NamingApplier<'a> {
    pub fn new(before: &'a Registry) -> Self {
        Self { before, changed: None }
    }

    /// No command takes a revision, or the churn of instances would wake every change feed.
    pub fn apply(&mut self, context: &mut ApplyContext, command: NamingCommand) -> Outcome {
        let (result, events) = naming::apply(self.registry(), command);
        for event in &events {
            context.batch.put(&keys::instance_event(event.number), event);
        }
        result?;
        context.same_revision()
    }

    /// Makes subscribers take each list that a restore has changed.
    pub fn restamp_restored(&mut self, context: &ApplyContext, time_ms: u64) -> io::Result<()> {
        if let Some(stamp_ms) = self.next_stamp(context, time_ms)? {
            let counters = &mut self.registry().counters;
            (counters.restored_stamp_ms, counters.absent_stamp_ms) = (stamp_ms, stamp_ms);
        }
        Ok(())
    }

    /// Makes subscribers take each list after a forced recovery, which may have lost changes that they have seen.
    pub fn restamp_recovered(&mut self, context: &ApplyContext, time_ms: u64) -> io::Result<()> {
        if let Some(stamp_ms) = self.next_stamp(context, time_ms)? {
            let (before, registry) = (self.before, self.registry());
            before.services(&KeyPattern::ANY).for_each(|(key, _)| registry.raise_stamp(key, stamp_ms));
            registry.counters.absent_stamp_ms = stamp_ms;
        }
        Ok(())
    }

    /// Adds the records that have changed to the batch, and returns the new registry if there is one.
    pub fn finish(self, batch: &mut StateBatch) -> Option<Registry> {
        self.changed.inspect(|after| store_difference(batch, self.before, after))
    }

    /// Returns a stamp above all others, or `None` while a member may lack service discovery and would store none.
    fn next_stamp(&self, context: &ApplyContext, time_ms: u64) -> io::Result<Option<u64>> {
        let stamps = self.before.services(&KeyPattern::ANY).map(|(_, service)| service.stamp_ms);
        let latest = stamps.fold(self.before.counters.absent_stamp_ms, u64::max);
        let has_naming = read_settings(context.view)?.commands >= CommandVersion::NAMING;
        Ok(has_naming.then(|| time_ms.max(latest.saturating_add(1))))
    }

    fn registry(&mut self) -> &mut Registry {
        self.changed.get_or_insert_with(|| self.before.clone())
    }
}
