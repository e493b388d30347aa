//! The log as openraft uses it.

use std::io;
use std::sync::Arc;

use base::env::Env;
use base::failpoint::Failpoint;
use base::planted::Bug;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState};
use parking_lot::Mutex;

use crate::log::hard_state::LogEdit;
use crate::log::reader::LogReader;
use crate::log::storage::LocalStorage;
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
}

impl LogStore {
    pub fn new(env: Env, storage: LocalStorage, metrics: Arc<Metrics>) -> Self {
        let (tail, vote) =
            (Arc::<Mutex<LogTail>>::default(), Arc::new(Mutex::new(storage.log().hard_state().vote)));
        Self {
            reader: LogReader::new(env.clone(), storage.log().clone(), tail.clone(), vote.clone()),
            writer: LogWriter::new(env.clone(), storage.clone(), tail.clone(), metrics),
            env,
            storage,
            tail,
            vote,
        }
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
        let (log, purged) = (self.storage.log(), self.storage.log().hard_state().last_purged);
        Ok(LogState { last_purged_log_id: purged, last_log_id: log.last_log_id().or(purged) })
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

    /// openraft never reads this back, as a start replays the committed entries before openraft runs.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        committed.inspect(|id| self.writer.note_commit(*id));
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

    /// This does not wait for the disk, because openraft sends no heartbeat meanwhile.
    async fn purge(&mut self, last_dropped: LogId) -> io::Result<()> {
        self.tail.lock().purge_up_to(last_dropped.index);
        self.writer.submit(LogEdit::PurgeUpTo(last_dropped), IOFlushed::noop()).await
    }
}
