//! The thread that keeps the dump files in step with the state.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::files::{Audit, DumpFiles, Slot};
use crate::domain::{Change, ChangeSink, Revision};
use crate::metrics::{CHANGE_LOG, METRICS};
use crate::storage::Database;

/// Lets changes to one config merge, as files share the file system's journal with the log.
const PAUSE_MIN: Duration = Duration::from_millis(50);
/// A file costs more than the rest of a publish, so the pause after a pass grows with what that took.
const PAUSE_PER_WORK: u32 = 50;
const PAUSE_MAX: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Each with the revision of its last change. A map, so their number is bounded by that of configs.
type Slots = HashMap<Slot, Revision>;

/// Takes note of changed configs.
#[derive(Default)]
pub struct DumpWriter {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    slots: Slots,
    /// Where to report the audits that are asked for.
    audits: Vec<mpsc::Sender<io::Result<usize>>>,
    /// The thread has tried all that it was given.
    idle: bool,
    is_finishing: bool,
    /// Those that the thread has taken and not yet written, or has failed to write.
    in_hand: usize,
}

impl DumpWriter {
    /// The thread first mends what is on disk, and runs until the process ends.
    pub fn spawn(files: DumpFiles, database: Database) -> io::Result<Arc<Self>> {
        let writer = Arc::new(Self::default());
        let worker = Worker { writer: writer.clone(), files, database, failed: Slots::new() };
        std::thread::Builder::new().name("dump-writer".into()).spawn(move || worker.run())?;
        Ok(writer)
    }

    /// Blocks until the backlog has been tried, for at most `limit`. There are no pauses from now on.
    pub fn finish(&self, limit: Duration) {
        let mut backlog = self.backlog.lock();
        backlog.is_finishing = true;
        self.changed.notify_all();
        self.changed.wait_while_for(&mut backlog, |backlog| !backlog.idle, limit);
    }

    /// The files that are yet to be written or removed.
    pub fn backlog(&self) -> usize {
        let backlog = self.backlog.lock();
        backlog.slots.len() + backlog.in_hand
    }

    /// Blocks until the thread has compared the files with the state. Returns how many were wrong.
    pub(super) fn mend(&self) -> io::Result<usize> {
        let (report, reported) = mpsc::channel();
        self.backlog.lock().audits.push(report);
        self.changed.notify_all();
        reported.recv().map_err(io::Error::other)?
    }

    fn add(&self, slots: impl Iterator<Item = (Slot, Revision)>) {
        let mut backlog = self.backlog.lock();
        backlog.slots.extend(slots);
        if backlog.idle && !backlog.slots.is_empty() {
            backlog.idle = false;
            self.changed.notify_all();
        }
    }

    fn rest(&self, pause: Duration) {
        self.changed.wait_while_for(&mut self.backlog.lock(), |backlog| !backlog.is_finishing, pause);
    }

    /// Waits for work, but not past `until`.
    fn take(&self, until: Option<Instant>) -> Slots {
        let mut backlog = self.backlog.lock();
        if backlog.slots.is_empty() && backlog.audits.is_empty() {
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
        self.add(changes.iter().flat_map(|Change { key, before, after, revision, .. }| {
            before.differing(after).into_iter().map(|variant| (Slot { key: key.clone(), variant }, *revision))
        }));
    }
}

struct Worker {
    writer: Arc<DumpWriter>,
    files: DumpFiles,
    database: Database,
    failed: Slots,
}

impl Worker {
    fn run(mut self) {
        if let Err(error) = self.audit() {
            tracing::error!("cannot compare the dump with the state: {error}");
        }
        let mut retry_at = Instant::now();
        loop {
            let was_failing = !self.failed.is_empty();
            let mut slots = self.writer.take(was_failing.then_some(retry_at));
            if Instant::now() >= retry_at {
                slots = self.failed.clone().into_iter().chain(slots).collect();
                retry_at = Instant::now() + RETRY_AFTER;
            }
            let began = Instant::now();
            for (left, (slot, revision)) in (0..slots.len()).rev().zip(slots) {
                self.attempt(slot, revision);
                self.writer.backlog.lock().in_hand = left + self.failed.len();
            }
            let pause = (began.elapsed() * PAUSE_PER_WORK).clamp(PAUSE_MIN, PAUSE_MAX);
            if was_failing && self.failed.is_empty() {
                tracing::info!("dump files are being written again");
            }
            let audits = std::mem::take(&mut self.writer.backlog.lock().audits);
            audits.into_iter().for_each(|report| _ = report.send(self.audit()));
            self.writer.rest(pause);
        }
    }

    fn audit(&self) -> io::Result<usize> {
        let pending = || self.writer.backlog.lock().slots.keys().cloned().collect::<Vec<_>>();
        let (view, pending) =
            self.database.between_applies(|| self.database.view().map(|view| (view, pending())))?;
        let (Audit { wrong, strays }, revision) =
            (self.files.audit(&view, &pending)?, view.counters()?.revision);
        let found = wrong.len() + strays;
        self.writer.add(wrong.into_iter().map(|slot| (slot, revision)));
        Ok(found)
    }

    fn attempt(&mut self, slot: Slot, revision: Revision) {
        let Err(error) = METRICS.nacos.dump_time.time(|| self.dump(&slot)) else {
            tracing::debug!(target: CHANGE_LOG, revision = revision.0, key = %slot.key, "dumped");
            self.failed.remove(&slot);
            return;
        };
        METRICS.dump_failures.inc();
        if self.failed.is_empty() {
            tracing::warn!("cannot update the dump file of {}, and will keep trying: {error}", slot.key);
        }
        self.failed.insert(slot, revision);
    }

    fn dump(&self, slot: &Slot) -> io::Result<()> {
        let view = self.database.view()?;
        let editions = view.editions(&slot.key)?;
        let Some(edition) = editions.get(slot.variant.as_ref()) else {
            return self.files.remove(slot);
        };
        self.files.write(slot, view.content(&edition.config)?.as_bytes())?;
        METRICS.dump_writes.inc();
        Ok(())
    }
}
