//! The thread that keeps the dump files in step with the state.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::files::{DumpFiles, Slot};
use crate::domain::{Change, ChangeSink};
use crate::metrics::METRICS;
use crate::storage::Database;

/// Lets changes to one config merge, as files share the file system's journal with the log.
const PAUSE_BETWEEN_PASSES: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Takes note of changed configs. A set, so the backlog is bounded by their number.
#[derive(Default)]
pub struct DumpWriter {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    slots: HashSet<Slot>,
    /// The thread has tried all that it was given.
    idle: bool,
}

impl DumpWriter {
    /// The thread first mends what is on disk, and runs until the process ends.
    pub fn spawn(files: DumpFiles, database: Database) -> io::Result<Arc<Self>> {
        let writer = Arc::new(Self::default());
        let worker = Worker { writer: writer.clone(), files, database, failed: HashSet::new() };
        std::thread::Builder::new().name("dump-writer".into()).spawn(move || worker.run())?;
        Ok(writer)
    }

    /// Blocks until the backlog has been tried, for at most `limit`.
    pub fn wait_until_idle(&self, limit: Duration) {
        self.changed.wait_while_for(&mut self.backlog.lock(), |backlog| !backlog.idle, limit);
    }

    fn add(&self, slots: impl Iterator<Item = Slot>) {
        let mut backlog = self.backlog.lock();
        backlog.slots.extend(slots);
        if backlog.idle && !backlog.slots.is_empty() {
            backlog.idle = false;
            self.changed.notify_all();
        }
    }

    /// Waits for changed slots, but not past `until`.
    fn take(&self, until: Option<Instant>) -> HashSet<Slot> {
        let mut backlog = self.backlog.lock();
        if backlog.slots.is_empty() {
            backlog.idle = true;
            self.changed.notify_all();
            match until {
                Some(until) => _ = self.changed.wait_until(&mut backlog, until),
                None => self.changed.wait(&mut backlog),
            }
        }
        std::mem::take(&mut backlog.slots)
    }
}

impl ChangeSink for DumpWriter {
    fn accept(&self, changes: &[Change]) {
        self.add(changes.iter().flat_map(|Change { key, before, after }| {
            before.differing(after).into_iter().map(|variant| Slot { key: key.clone(), variant })
        }));
    }
}

struct Worker {
    writer: Arc<DumpWriter>,
    files: DumpFiles,
    database: Database,
    failed: HashSet<Slot>,
}

impl Worker {
    fn run(mut self) {
        match self.database.view().and_then(|view| self.files.audit(&view)) {
            Ok(wrong) => self.writer.add(wrong.into_iter()),
            Err(error) => tracing::error!("cannot compare the dump with the state: {error}"),
        }
        let mut retry_at = Instant::now();
        loop {
            let was_failing = !self.failed.is_empty();
            let mut slots = self.writer.take(was_failing.then_some(retry_at));
            if Instant::now() >= retry_at {
                slots.extend(self.failed.iter().cloned());
                retry_at = Instant::now() + RETRY_AFTER;
            }
            slots.into_iter().for_each(|slot| self.attempt(slot));
            if was_failing && self.failed.is_empty() {
                tracing::info!("dump files are being written again");
            }
            std::thread::sleep(PAUSE_BETWEEN_PASSES);
        }
    }

    fn attempt(&mut self, slot: Slot) {
        let Err(error) = self.dump(&slot) else {
            self.failed.remove(&slot);
            return;
        };
        METRICS.dump_failures.inc();
        if self.failed.is_empty() {
            tracing::warn!("cannot update the dump file of {}, and will keep trying: {error}", slot.key);
        }
        self.failed.insert(slot);
    }

    fn dump(&self, slot: &Slot) -> io::Result<()> {
        let view = self.database.view()?;
        let editions = view.editions(&slot.key)?;
        let Some(edition) = editions.get(slot.variant.as_ref()) else {
            return self.files.remove(slot);
        };
        self.files.write(slot, view.content(&edition.config)?.as_bytes())?;
        METRICS.dump_writes.inc();
        tracing::debug!(key = %slot.key, revision = edition.config.version.revision.0, "dumped");
        Ok(())
    }
}
