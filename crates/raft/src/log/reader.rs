//! Reads the log for replication and for apply, from memory where it can.

use std::convert::identity;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use base::env::Env;
use futures::{Stream, TryStreamExt, stream};
use openraft::RaftLogReader;
use parking_lot::Mutex;

use crate::log::records::entry_bytes;
use crate::log::stored::{READ_BYTES_MAX, StoredLog};
use crate::log::tail::LogTail;
use crate::proposal::Proposal;
use crate::types::{Entry, Payload, Types, Vote};

#[derive(Clone)]
pub struct LogReader {
    env: Env,
    stored: Arc<StoredLog>,
    tail: Arc<Mutex<LogTail>>,
    vote: Arc<Mutex<Option<Vote>>>,
}

impl LogReader {
    pub fn new(
        env: Env,
        stored: Arc<StoredLog>,
        tail: Arc<Mutex<LogTail>>,
        vote: Arc<Mutex<Option<Vote>>>,
    ) -> Self {
        Self { env, stored, tail, vote }
    }

    /// Returns the first entries of `range`, all from memory or all from the disk.
    pub async fn read_some(&self, mut range: Range<u64>) -> io::Result<Vec<Entry>> {
        let tail_start = {
            let tail = self.tail.lock();
            let tail_start = tail.first_index().unwrap_or(u64::MAX);
            range.start = range.start.max(tail.first_kept);
            if range.is_empty() || range.start >= tail_start {
                return take_bounded(tail.range(range).cloned().map(Ok));
            }
            tail_start
        };
        let (stored, before_tail) = (self.stored.clone(), range.start..range.end.min(tail_start));
        let entries = self.env.blocking(move || stored.read_some(before_tail)).await?;
        if entries.is_empty() {
            // The log begins within the tail.
            return Box::pin(self.read_some(tail_start..range.end)).await;
        }
        Ok(entries)
    }

    async fn read_all(&self, mut range: Range<u64>, keep: fn(Entry) -> Entry) -> io::Result<Vec<Entry>> {
        let mut all = Vec::new();
        while let entries = self.read_some(range.clone()).await?
            && let Some(last) = entries.last()
        {
            range.start = last.log_id.index + 1;
            all.extend(entries.into_iter().map(keep));
        }
        Ok(all)
    }
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read_all(half_open(&range), identity).await
    }

    /// Only apply calls this method. openraft holds all that it returns in memory, however large, so each
    /// proposal is left empty. The applier reads it with [`Self::read_some`] when its turn comes.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let entries = self.read_all(half_open(&range), without_proposal).await;
        stream::iter([entries.map(|entries| stream::iter(entries.into_iter().map(Ok)))]).try_flatten()
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start..end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(*self.vote.lock())
    }
}

fn without_proposal(mut entry: Entry) -> Entry {
    if let Payload::Normal(proposal) = &mut entry.payload {
        *proposal = Proposal::default();
    }
    entry
}

/// Whether the entry's proposal was left in the log by [`LogReader::entries_stream`].
pub fn lacks_proposal(entry: &Entry) -> bool {
    matches!(&entry.payload, Payload::Normal(proposal) if proposal.bytes().is_empty())
}

/// Returns the first entries, up to the size of one read.
pub fn take_bounded(entries: impl Iterator<Item = io::Result<Entry>>) -> io::Result<Vec<Entry>> {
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
