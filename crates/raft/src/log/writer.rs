//! Writes and syncs the log. All edits that queue during one sync share the next.
//!
//! The writer has no thread of its own. The first edit that finds it idle starts a blocking job, which
//! repeats [`Shared::step`] until the queue is empty.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::failpoint::Failpoint;
use base::planted::Bug;
use itertools::Itertools;
use openraft::storage::IOFlushed;
use openraft::type_config::TypeConfigExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use crate::log::hard_state::LogEdit;
use crate::log::records::entry_bytes;
use crate::log::storage::{LocalStorage, Synced};
use crate::log::tail::LogTail;
use crate::metrics::Metrics;
use crate::types::{LogId, Types};

/// Beyond this, an append waits for the disk. It also bounds a batch.
const QUEUE_BYTES_MAX: usize = 64 << 20;
/// The watermark and the positions of peers are written without a sync, and would otherwise stay in the page cache.
const IDLE_SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// A note of a commit waits this long for an edit to go with, as waking the writer costs more than the note.
const COMMIT_NOTE_DELAY: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct LogWriter(Arc<Shared>);

struct Shared {
    env: Env,
    storage: LocalStorage,
    tail: Arc<Mutex<LogTail>>,
    metrics: Arc<Metrics>,
    free_bytes: Arc<Semaphore>,
    queue: Mutex<Queue>,
    commit_noted: Notify,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    committed: Option<LogId>,
    is_commit_due: bool,
    is_running: bool,
}

struct Job {
    edit: LogEdit,
    synced: IOFlushed<Types>,
    _bytes: OwnedSemaphorePermit,
}

impl LogWriter {
    pub fn new(env: Env, storage: LocalStorage, tail: Arc<Mutex<LogTail>>, metrics: Arc<Metrics>) -> Self {
        let free_bytes = Semaphore::new(QUEUE_BYTES_MAX).into();
        Self(
            Shared {
                env,
                storage,
                tail,
                metrics,
                free_bytes,
                queue: Mutex::default(),
                commit_noted: Notify::new(),
            }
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
        let job = Job { edit, synced, _bytes: bytes.await.map_err(io::Error::other)? };
        self.enqueue(|queue| queue.jobs.push(job));
        Ok(())
    }

    /// Has the log note that an entry, which was submitted before, is committed. No one waits for that.
    pub fn note_commit(&self, committed: LogId) {
        self.0.queue.lock().committed = Some(committed);
        self.0.commit_noted.notify_one();
    }

    /// Returns once this edit and all before it are durable.
    pub async fn write(&self, edit: LogEdit) -> io::Result<()> {
        let (synced, wait) = Types::oneshot();
        self.submit(edit, IOFlushed::signal(synced)).await?;
        wait.await.map_err(io::Error::other)?
    }

    /// Returns once all earlier edits are durable.
    pub async fn flush(&self) -> io::Result<()> {
        self.write(LogEdit::Append(Vec::new())).await
    }

    /// Writes the notes of commits that no edit has followed. It never returns.
    pub async fn run_commit_notes(self) {
        loop {
            self.0.commit_noted.notified().await;
            sleep(COMMIT_NOTE_DELAY).await;
            if self.0.queue.lock().committed.is_some() {
                self.enqueue(|queue| queue.is_commit_due = true);
            }
        }
    }

    /// Returns only if a sync fails.
    pub async fn run_idle_sync(self) -> anyhow::Result<()> {
        loop {
            sleep(IDLE_SYNC_INTERVAL).await;
            self.flush().await?;
            let storage = self.0.storage.clone();
            self.0.env.blocking(move || storage.sync_watermark()).await?;
        }
    }

    fn enqueue(&self, add: impl FnOnce(&mut Queue)) {
        let was_running = {
            let mut queue = self.0.queue.lock();
            add(&mut queue);
            std::mem::replace(&mut queue.is_running, true)
        };
        if !was_running {
            let shared = self.0.clone();
            self.0.env.spawn_blocking(move || while shared.step() {});
        }
    }
}

impl Shared {
    /// Makes all queued edits durable, with one write and one sync. Returns false if nothing was queued.
    fn step(&self) -> bool {
        let (jobs, committed) = {
            let mut queue = self.queue.lock();
            queue.is_running = std::mem::take(&mut queue.is_commit_due) || !queue.jobs.is_empty();
            if !queue.is_running {
                return false;
            }
            (std::mem::take(&mut queue.jobs), queue.committed.take())
        };
        let edits = jobs.iter().map(|job| &job.edit).collect_vec();
        // The storage keeps a failure, so the next edit reports one that no job here is told of.
        let result = self.write_and_sync(&edits, committed).map_err(|error| error.to_string());
        for Job { synced, .. } in jobs {
            synced.io_completed(result.clone().map_err(io::Error::other));
        }
        true
    }

    fn write_and_sync(&self, edits: &[&LogEdit], committed: Option<LogId>) -> io::Result<()> {
        let has_written = self.storage.write(edits)?;
        let mut last_appended = None;
        for edit in edits {
            if let LogEdit::Append(entries) = edit {
                self.metrics.log_entries.inc_by(entries.len() as u64);
                last_appended = entries.last().map(|entry| entry.log_id.index).or(last_appended);
            }
        }
        if let Some(index) = last_appended {
            self.tail.lock().trim_written(index);
        }
        if Bug::AckBeforeSync.is_planted() && (last_appended.is_some() || edits.is_empty()) {
            return Ok(());
        }

        let began = Instant::now();
        let Synced { sequence, was_needed } = self.storage.sync(committed)?;
        if was_needed {
            self.metrics.sync_seconds.observe(began.elapsed());
            self.metrics.log_syncs.inc();
        }
        // Peers store the position. If an idle sync advanced it, idle nodes would keep causing writes on each
        // other.
        if has_written {
            self.storage.advance_position(sequence);
        }
        if edits.iter().any(|edit| matches!(edit, LogEdit::PurgeUpTo(_))) {
            self.env.failpoint(Failpoint::LogPurged);
        }
        Ok(())
    }
}
