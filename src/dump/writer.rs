//! The thread that keeps the dump files in step with the state.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::DumpFiles;
use crate::domain::{Change, ChangeSink, ConfigKey};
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
    keys: HashSet<ConfigKey>,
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

    fn add(&self, keys: impl Iterator<Item = ConfigKey>) {
        let mut backlog = self.backlog.lock();
        backlog.keys.extend(keys);
        if backlog.idle && !backlog.keys.is_empty() {
            backlog.idle = false;
            self.changed.notify_all();
        }
    }

    /// Waits for changed keys, but not past `until`.
    fn take(&self, until: Option<Instant>) -> HashSet<ConfigKey> {
        let mut backlog = self.backlog.lock();
        if backlog.keys.is_empty() {
            backlog.idle = true;
            self.changed.notify_all();
            match until {
                Some(until) => _ = self.changed.wait_until(&mut backlog, until),
                None => self.changed.wait(&mut backlog),
            }
        }
        std::mem::take(&mut backlog.keys)
    }
}

impl ChangeSink for DumpWriter {
    fn accept(&self, changes: &[Change]) {
        self.add(changes.iter().filter(|change| change.alters_content()).map(|change| change.key.clone()));
    }
}

struct Worker {
    writer: Arc<DumpWriter>,
    files: DumpFiles,
    database: Database,
    failed: HashSet<ConfigKey>,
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
            let mut keys = self.writer.take(was_failing.then_some(retry_at));
            if Instant::now() >= retry_at {
                keys.extend(self.failed.iter().cloned());
                retry_at = Instant::now() + RETRY_AFTER;
            }
            keys.into_iter().for_each(|key| self.attempt(key));
            if was_failing && self.failed.is_empty() {
                tracing::info!("dump files are being written again");
            }
            std::thread::sleep(PAUSE_BETWEEN_PASSES);
        }
    }

    fn attempt(&mut self, key: ConfigKey) {
        let Err(error) = self.dump(&key) else {
            self.failed.remove(&key);
            return;
        };
        METRICS.dump_failures.inc();
        if self.failed.is_empty() {
            tracing::warn!("cannot update the dump file of {key}, and will keep trying: {error}");
        }
        self.failed.insert(key);
    }

    fn dump(&self, key: &ConfigKey) -> io::Result<()> {
        let Some((config, content)) = self.database.view()?.config_with_content(key)? else {
            return self.files.remove(key);
        };
        self.files.write(key, content.as_bytes())?;
        METRICS.dump_writes.inc();
        tracing::debug!(%key, revision = config.version.revision.0, "dumped");
        Ok(())
    }
}
