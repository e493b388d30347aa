//! The log as openraft uses it.

use std::io;
use std::sync::Arc;

use base::env::Env;
use base::failpoint::Failpoint;
use base::planted::Bug;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState};
use parking_lot::Mutex;

use crate::log::reader::LogReader;
use crate::log::storage::{LocalStorage, LogEdit};
use crate::log::tail::LogTail;
use crate::log::writer::LogWriter;
use crate::metrics::Metrics;
use crate::types::{Entry, LogId, Types, Vote};

pub struct LogStore {
    env: Env,
    storage: LocalStorage,
    tail: Arc<Mutex<LogTail>>,
    vote: Arc<Mutex<Option<Vote>>>,
    reader: LogReader,
    writer: LogWriter,
    /// Where the next purge begins. Overlapping range deletions would cost RocksDB quadratic time.
    purged_before: u64,
}

impl LogStore {
    /// This may block on the disk.
    pub fn open(env: Env, storage: LocalStorage, metrics: Arc<Metrics>) -> io::Result<Self> {
        let (tail, vote) = (Arc::<Mutex<LogTail>>::default(), Arc::new(Mutex::new(storage.vote()?)));
        Ok(Self {
            reader: LogReader::new(env.clone(), storage.clone(), tail.clone(), vote.clone()),
            writer: LogWriter::new(env.clone(), storage.clone(), tail.clone(), metrics),
            purged_before: 0,
            env,
            storage,
            tail,
            vote,
        })
    }

    pub(crate) fn reader(&self) -> LogReader {
        self.reader.clone()
    }

    pub(crate) fn writer(&self) -> LogWriter {
        self.writer.clone()
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        self.writer.flush().await?;
        let storage = self.storage.clone();
        let read = move || {
            let purged = storage.last_purged()?;
            Ok(LogState { last_purged_log_id: purged, last_log_id: storage.last_log_id()?.or(purged) })
        };
        self.env.blocking(read).await
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.reader()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        if !Bug::UnsavedVote.is_planted() {
            self.writer.write(LogEdit::SaveVote(*vote)).await?;
        }
        *self.vote.lock() = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, synced: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        {
            let mut tail = self.tail.lock();
            entries.iter().cloned().for_each(|entry| tail.push(entry));
        }
        self.writer.submit(LogEdit::Append(entries), synced).await
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let first_dropped = last_kept.next_index();
        self.writer.write(LogEdit::TruncateFrom(first_dropped)).await?;
        self.tail.lock().truncate_from(first_dropped);
        self.env.failpoint(Failpoint::LogTruncated);
        Ok(())
    }

    async fn purge(&mut self, last_dropped: LogId) -> io::Result<()> {
        let from = self.purged_before.min(last_dropped.index);
        self.writer.write(LogEdit::Purge { from, last: last_dropped }).await?;
        self.purged_before = last_dropped.index + 1;
        self.tail.lock().purge_up_to(last_dropped.index);
        self.env.failpoint(Failpoint::LogPurged);
        Ok(())
    }
}
