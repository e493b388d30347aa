use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use rocksdb::properties::LIVE_SST_FILES_SIZE;
use rocksdb::{IteratorMode, ReadOptions};

use super::log_tail::LogTail;
use super::log_writer::{LogEdit, LogWriter};
use super::records::{LogIdRecord, VoteRecord, decode_entry, entry_bytes};
use super::{Database, Entry, LogId, Types, Vote, keys};
use crate::blocking;

/// A read for replication or apply ends with the entry that takes it past this.
const READ_BYTES_MAX: usize = 1 << 20;

pub struct LogStore {
    reader: LogReader,
    writer: LogWriter,
    bytes_when_opened: u64,
    /// Where the next purge begins. RocksDB's work on deleted ranges that overlap grows with their square.
    purged_before: u64,
}

#[derive(Clone)]
pub struct LogReader {
    database: Database,
    tail: Arc<Mutex<LogTail>>,
    vote: Arc<Mutex<Option<Vote>>>,
}

impl LogStore {
    pub fn open(database: Database) -> io::Result<Self> {
        let vote = database.log_record::<VoteRecord>(keys::VOTE)?.map(Vote::from);
        let tail = Arc::<Mutex<LogTail>>::default();
        // Opening has moved all of the write-ahead log into tables.
        let tables = database.rocks().property_int_value_cf(database.log_family(), LIVE_SST_FILES_SIZE);
        Ok(Self {
            bytes_when_opened: tables.map_err(|error| database.read_error(error))?.unwrap_or(0),
            purged_before: 0,
            writer: LogWriter::spawn(database.clone(), tail.clone())?,
            reader: LogReader { database, tail, vote: Arc::new(Mutex::new(vote)) },
        })
    }

    /// On disk, with purged entries that RocksDB has not yet dropped.
    pub fn bytes_when_opened(&self) -> u64 {
        self.bytes_when_opened
    }

    async fn edit_and_sync(&self, edit: LogEdit) -> io::Result<()> {
        let (synced, wait) = Types::oneshot();
        self.writer.submit(edit, IOFlushed::signal(synced)).await?;
        wait.await.map_err(io::Error::other)?
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        // An empty append returns once those before it have reached RocksDB.
        self.edit_and_sync(LogEdit::Append(Vec::new())).await?;
        let database = self.reader.database.clone();
        blocking::disk(move || {
            let purged = database.log_record::<LogIdRecord>(keys::PURGED)?.map(LogId::from);
            let last = stored(&database, 0..u64::MAX, IteratorMode::End).next().transpose()?;
            Ok(LogState {
                last_purged_log_id: purged,
                last_log_id: last.map(|entry| entry.log_id).or(purged),
            })
        })
        .await
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.reader.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.edit_and_sync(LogEdit::SaveVote(*vote)).await?;
        *self.reader.vote.lock() = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, synced: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        {
            let mut tail = self.reader.tail.lock();
            entries.iter().cloned().for_each(|entry| tail.push(entry));
        }
        self.writer.submit(LogEdit::Append(entries), synced).await
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let first_dropped = last_kept.next_index();
        self.edit_and_sync(LogEdit::TruncateFrom(first_dropped)).await?;
        self.reader.tail.lock().truncate_from(first_dropped);
        Ok(())
    }

    async fn purge(&mut self, last_dropped: LogId) -> io::Result<()> {
        let from = self.purged_before.min(last_dropped.index);
        self.edit_and_sync(LogEdit::Purge { from, last: last_dropped }).await?;
        self.purged_before = last_dropped.index + 1;
        self.reader.tail.lock().purge_up_to(last_dropped.index);
        tracing::debug!(last_dropped = last_dropped.index, "cut the log back");
        Ok(())
    }
}

impl LogReader {
    /// The first entries of `range`, all from memory or all from RocksDB.
    async fn read_some(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let tail_start = {
            let tail = self.tail.lock();
            let tail_start = tail.first_index().unwrap_or(u64::MAX);
            if range.start >= tail_start {
                return take_bounded(tail.range(range).cloned().map(Ok));
            }
            tail_start
        };
        let database = self.database.clone();
        let before_tail = range.start..range.end.min(tail_start);
        let entries =
            blocking::disk(move || take_bounded(stored(&database, before_tail, IteratorMode::Start))).await?;
        if entries.is_empty() {
            // The log begins within the tail.
            return Box::pin(self.read_some(tail_start..range.end)).await;
        }
        Ok(entries)
    }
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.entries_stream(range).await.try_collect().await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let reader = &*self;
        stream::try_unfold(half_open(&range), move |rest| async move {
            let entries = reader.read_some(rest.clone()).await?;
            let next = entries.last().map(|last| last.log_id.index + 1);
            io::Result::Ok(next.map(|next| (stream::iter(entries.into_iter().map(Ok)), next..rest.end)))
        })
        .try_flatten()
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start..end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(*self.vote.lock())
    }
}

pub(super) fn stored<'a>(
    database: &'a Database,
    range: Range<u64>,
    from: IteratorMode<'static>,
) -> impl Iterator<Item = io::Result<Entry>> + 'a {
    let mut options = ReadOptions::default();
    options.set_iterate_range(keys::entry(range.start)..keys::entry(range.end));
    options.fill_cache(false);
    let records = database.rocks().iterator_cf_opt(database.log_family(), options, from);
    records.map(|record| decode_entry(&record.map_err(|error| database.read_error(error))?.1))
}

fn take_bounded(entries: impl Iterator<Item = io::Result<Entry>>) -> io::Result<Vec<Entry>> {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    for entry in entries {
        let entry = entry?;
        bytes += entry_bytes(&entry);
        taken.push(entry);
        if bytes >= READ_BYTES_MAX {
            break;
        }
    }
    Ok(taken)
}

fn half_open(range: &impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => u64::MAX,
    };
    start..end
}
