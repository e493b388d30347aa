//! Reads the log for replication and for apply, from memory where it can.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use base::env::Env;
use futures::{Stream, TryStreamExt, stream};
use openraft::{LogIdOptionExt, RaftLogReader};
use parking_lot::Mutex;

use crate::apply::tracker::ApplyTracker;
use crate::log::records::entry_bytes;
use crate::log::storage::LocalStorage;
use crate::log::tail::LogTail;
use crate::types::{Entry, Types, Vote};

/// A read for replication or apply ends with the entry that takes it past this size.
const READ_BYTES_MAX: usize = 1 << 20;

/// openraft reads ahead of apply by a number of entries, whatever their size. This bounds their bytes.
const READ_AHEAD_BYTES_MAX: usize = 32 << 20;

#[derive(Clone)]
pub struct LogReader {
    env: Env,
    storage: LocalStorage,
    tail: Arc<Mutex<LogTail>>,
    vote: Arc<Mutex<Option<Vote>>>,
    applied: Arc<ApplyTracker>,
    /// The last index and the size of each read for apply that may not be applied yet.
    read_ahead: VecDeque<(u64, usize)>,
}

impl LogReader {
    pub fn new(
        env: Env,
        storage: LocalStorage,
        tail: Arc<Mutex<LogTail>>,
        vote: Arc<Mutex<Option<Vote>>>,
        applied: Arc<ApplyTracker>,
    ) -> Self {
        Self { env, storage, tail, vote, applied, read_ahead: VecDeque::new() }
    }

    /// Returns the first entries of `range`, all from memory or all from the disk.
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
        let storage = self.storage.clone();
        let before_tail = range.start..range.end.min(tail_start);
        let entries = self
            .env
            .blocking(move || storage.read_entries(before_tail, |entries| take_bounded(entries)))
            .await?;
        if entries.is_empty() {
            // The log begins within the tail.
            return Box::pin(self.read_some(tail_start..range.end)).await;
        }
        Ok(entries)
    }

    async fn read_all(&self, mut range: Range<u64>) -> io::Result<Vec<Entry>> {
        let mut all = Vec::new();
        while let entries = self.read_some(range.clone()).await?
            && let Some(last) = entries.last()
        {
            range.start = last.log_id.index + 1;
            all.extend(entries);
        }
        Ok(all)
    }

    async fn read_for_apply(&mut self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        while let Some(&(oldest, _)) = self.read_ahead.front() {
            if self.read_ahead.iter().map(|(_, bytes)| bytes).sum::<usize>() > READ_AHEAD_BYTES_MAX {
                self.applied.wait_until(|applied| applied.last.next_index() > oldest).await;
            } else if self.applied.get().last.next_index() <= oldest {
                break;
            }
            self.read_ahead.pop_front();
        }
        let entries = self.read_all(range).await?;
        let bytes = entries.iter().map(entry_bytes).sum();
        self.read_ahead.extend(entries.last().map(|last| (last.log_id.index, bytes)));
        Ok(entries)
    }
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read_all(half_open(&range)).await
    }

    /// Only apply calls this method.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let entries = self.read_for_apply(half_open(&range)).await;
        stream::iter([entries.map(|entries| stream::iter(entries.into_iter().map(Ok)))]).try_flatten()
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start..end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(*self.vote.lock())
    }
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

#[cfg(test)]
mod tests;
