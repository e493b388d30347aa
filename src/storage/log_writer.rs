//! The thread that writes and syncs the log. What queues during one sync shares the next.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use openraft::storage::IOFlushed;
use parking_lot::Mutex;
use rocksdb::WriteBatch;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::log_tail::LogTail;
use super::records::{LogIdRecord, VoteRecord, encode_entry, entry_bytes};
use super::{Database, Entry, LogId, Types, Vote, codec, keys};
use crate::metrics::METRICS;

/// Beyond this, an append waits for the disk. It also bounds a batch.
const QUEUE_BYTES_MAX: usize = 64 << 20;

/// Apply does not sync, so an idle node's last writes would otherwise stay in the page cache.
const IDLE_SYNC_AFTER: Duration = Duration::from_secs(1);

pub enum LogEdit {
    Append(Vec<Entry>),
    SaveVote(Vote),
    TruncateFrom(u64),
    Purge { from: u64, last: LogId },
}

struct Job {
    edit: LogEdit,
    synced: IOFlushed<Types>,
    room: OwnedSemaphorePermit,
}

pub struct LogWriter {
    jobs: mpsc::Sender<Job>,
    room: Arc<Semaphore>,
    /// After `jobs`, whose drop is what ends the thread.
    _thread: JoinOnDrop,
}

/// So that the database is free to be opened again once its log store is gone.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl LogWriter {
    /// The thread ends when this value is dropped.
    pub fn spawn(database: Database, tail: Arc<Mutex<LogTail>>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let worker = Worker { synced_sequence: database.rocks().latest_sequence_number(), database, tail };
        let thread = thread::Builder::new().name("log-writer".into()).spawn(move || worker.run(&queue))?;
        Ok(Self { jobs, room: Arc::new(Semaphore::new(QUEUE_BYTES_MAX)), _thread: JoinOnDrop(Some(thread)) })
    }

    /// Edits are made in the order of the calls, and `synced` is told once this one is durable.
    pub async fn submit(&self, edit: LogEdit, synced: IOFlushed<Types>) -> io::Result<()> {
        let bytes = match &edit {
            LogEdit::Append(entries) => entries.iter().map(entry_bytes).sum(),
            _ => 1,
        };
        let room = self.room.clone().acquire_many_owned(bytes.min(QUEUE_BYTES_MAX) as u32);
        let room = room.await.map_err(io::Error::other)?;
        self.jobs.send(Job { edit, synced, room }).map_err(|_| io::Error::other("the log writer has stopped"))
    }
}

struct Worker {
    database: Database,
    tail: Arc<Mutex<LogTail>>,
    synced_sequence: u64,
}

impl Worker {
    fn run(mut self, queue: &mpsc::Receiver<Job>) {
        loop {
            let jobs: Vec<Job> = match queue.recv_timeout(IDLE_SYNC_AFTER) {
                Ok(first) => std::iter::once(first).chain(queue.try_iter()).collect(),
                Err(RecvTimeoutError::Timeout) => Vec::new(),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let committed = self.commit(&jobs).map_err(|error| error.to_string());
            for job in jobs {
                job.synced.io_completed(committed.clone().map_err(io::Error::other));
            }
        }
    }

    fn commit(&mut self, jobs: &[Job]) -> io::Result<()> {
        let mut batch = WriteBatch::with_capacity_bytes(jobs.iter().map(|job| job.room.num_permits()).sum());
        let mut last_appended = None;
        for job in jobs {
            job.edit.add_to(&mut batch, &self.database);
            if let LogEdit::Append(entries) = &job.edit {
                METRICS.log_entries.inc_by(entries.len() as u64);
                last_appended = entries.last().map(|entry| entry.log_id.index).or(last_appended);
            }
        }
        // A write that syncs by itself would keep apply out of RocksDB for as long as the sync.
        let has_edits = !batch.is_empty();
        if has_edits {
            self.database.write(batch)?;
        }
        if let Some(index) = last_appended {
            self.tail.lock().trim_written(index);
        }

        let sequence = self.database.rocks().latest_sequence_number();
        if sequence != self.synced_sequence {
            METRICS.sync_seconds.time(|| self.database.sync())?;
            self.synced_sequence = sequence;
            METRICS.log_syncs.inc();
        }
        // Peers store the position. If an idle sync moved it, they would keep each other writing.
        if has_edits {
            self.database.advance_position(sequence);
        }
        Ok(())
    }
}

impl LogEdit {
    pub fn add_to(&self, batch: &mut WriteBatch, database: &Database) {
        let family = database.log_family();
        match self {
            LogEdit::Append(entries) => {
                for entry in entries {
                    batch.put_cf(family, keys::entry(entry.log_id.index), encode_entry(entry));
                }
            }
            LogEdit::SaveVote(vote) => {
                batch.put_cf(family, keys::VOTE, codec::encode(&VoteRecord::from(*vote)))
            }
            LogEdit::TruncateFrom(index) => {
                batch.delete_range_cf(family, keys::entry(*index), keys::entry(u64::MAX))
            }
            LogEdit::Purge { from, last } => {
                batch.put_cf(family, keys::PURGED, codec::encode(&LogIdRecord::from(*last)));
                batch.delete_range_cf(family, keys::entry(*from), keys::entry(last.index + 1));
            }
        }
    }
}
