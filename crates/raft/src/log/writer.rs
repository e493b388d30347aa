//! Writes and syncs the log. All edits that queue during one sync share the next.
//!
//! The writer has no thread of its own. The first edit that finds it idle starts a blocking job, which
//! repeats [`Shared::step`] until the queue is empty.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base::env::Env;
use base::planted::Bug;
use openraft::storage::IOFlushed;
use openraft::type_config::TypeConfigExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use crate::log::records::entry_bytes;
use crate::log::storage::{LocalStorage, LogEdit};
use crate::log::tail::LogTail;
use crate::metrics::Metrics;
use crate::types::Types;

/// Beyond this, an append waits for the disk. It also bounds a batch.
const QUEUE_BYTES_MAX: usize = 64 << 20;
/// Apply does not sync, so an idle node's last writes would otherwise stay in the page cache.
const IDLE_SYNC_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct LogWriter(Arc<Shared>);

struct Shared {
    env: Env,
    storage: LocalStorage,
    tail: Arc<Mutex<LogTail>>,
    metrics: Arc<Metrics>,
    free_bytes: Arc<Semaphore>,
    queue: Mutex<Queue>,
    synced_sequence: AtomicU64,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    is_running: bool,
}

struct Job {
    edit: LogEdit,
    synced: IOFlushed<Types>,
    bytes: OwnedSemaphorePermit,
}

impl LogWriter {
    pub fn new(env: Env, storage: LocalStorage, tail: Arc<Mutex<LogTail>>, metrics: Arc<Metrics>) -> Self {
        let synced_sequence = storage.engine().last_sequence().into();
        let free_bytes = Semaphore::new(QUEUE_BYTES_MAX).into();
        Self(
            Shared { env, storage, tail, metrics, free_bytes, queue: Mutex::default(), synced_sequence }
                .into(),
        )
    }

    /// Queues an edit. Edits are written in call order, and `synced` is notified once this one is durable.
    pub async fn submit(&self, edit: LogEdit, synced: IOFlushed<Types>) -> io::Result<()> {
        let bytes = match &edit {
            LogEdit::Append(entries) => entries.iter().map(entry_bytes).sum(),
            _ => 1,
        };
        let bytes = self.0.free_bytes.clone().acquire_many_owned(bytes.min(QUEUE_BYTES_MAX) as u32);
        let job = Job { edit, synced, bytes: bytes.await.map_err(io::Error::other)? };
        let was_running = {
            let mut queue = self.0.queue.lock();
            queue.jobs.push(job);
            std::mem::replace(&mut queue.is_running, true)
        };
        if !was_running {
            let shared = self.0.clone();
            self.0.env.spawn_blocking(move || while shared.step() {});
        }
        Ok(())
    }

    /// Returns once this edit and all before it are durable.
    pub async fn write(&self, edit: LogEdit) -> io::Result<()> {
        let (synced, wait) = Types::oneshot();
        self.submit(edit, IOFlushed::signal(synced)).await?;
        wait.await.map_err(io::Error::other)?
    }

    /// Returns once all earlier writes to the engine are durable.
    pub async fn flush(&self) -> io::Result<()> {
        self.write(LogEdit::Append(Vec::new())).await
    }

    /// Returns only if a sync fails.
    pub async fn run_idle_sync(self) -> anyhow::Result<()> {
        loop {
            sleep(IDLE_SYNC_INTERVAL).await;
            self.flush().await?;
        }
    }
}

impl Shared {
    /// Makes all queued edits durable, with one write and one sync. Returns false if there were none.
    fn step(&self) -> bool {
        let jobs = {
            let mut queue = self.queue.lock();
            queue.is_running = !queue.jobs.is_empty();
            std::mem::take(&mut queue.jobs)
        };
        if jobs.is_empty() {
            return false;
        }
        let result = self.write_and_sync(&jobs).map_err(|error| error.to_string());
        for job in jobs {
            job.synced.io_completed(result.clone().map_err(io::Error::other));
        }
        true
    }

    fn write_and_sync(&self, jobs: &[Job]) -> io::Result<()> {
        // The write and the sync are separate, because a synchronous write would block apply's writes to
        // RocksDB.
        let bytes = jobs.iter().map(|job| job.bytes.num_permits()).sum();
        let has_written = self.storage.write(jobs.iter().map(|job| &job.edit), bytes)?;
        let mut last_appended = None;
        for job in jobs {
            if let LogEdit::Append(entries) = &job.edit {
                self.metrics.log_entries.inc_by(entries.len() as u64);
                last_appended = entries.last().map(|entry| entry.log_id.index).or(last_appended);
            }
        }
        if let Some(index) = last_appended {
            self.tail.lock().trim_written(index);
        }

        let engine = self.storage.engine();
        let sequence = engine.last_sequence();
        let skips_sync = Bug::AckBeforeSync.is_planted() && last_appended.is_some();
        if sequence != self.synced_sequence.load(Ordering::Relaxed) && !skips_sync {
            self.metrics.sync_seconds.time(|| engine.sync())?;
            self.synced_sequence.store(sequence, Ordering::Relaxed);
            self.metrics.log_syncs.inc();
        }
        // Peers store the position. If an idle sync advanced it, idle nodes would keep causing writes on each
        // other.
        if has_written {
            self.storage.advance_position(sequence);
        }
        Ok(())
    }
}
