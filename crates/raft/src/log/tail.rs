//! The newest entries of the log, in memory.

use std::collections::VecDeque;
use std::ops::Range;

use crate::log::records::entry_bytes;
use crate::types::Entry;

/// Beyond this, entries that are written are dropped from memory.
const TAIL_BYTES_MAX: usize = 8 << 20;

/// Holds all entries that are not yet written to the disk, and enough others that replication and apply
/// seldom read from disk.
#[derive(Default)]
pub struct LogTail {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// The entries before this are purged, though the disk may still have them.
    pub first_kept: u64,
}

impl LogTail {
    pub fn push(&mut self, entry: Entry) {
        let follows = self.entries.back().is_none_or(|last| last.log_id.index < entry.log_id.index);
        assert!(follows, "an append would overwrite an entry that was not truncated");
        self.bytes += entry_bytes(&entry);
        self.entries.push_back(entry);
    }

    pub fn first_index(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.log_id.index)
    }

    pub fn range(&self, range: Range<u64>) -> impl Iterator<Item = &Entry> {
        let start = self.entries.partition_point(|entry| entry.log_id.index < range.start);
        self.entries.range(start..).take_while(move |entry| entry.log_id.index < range.end)
    }

    /// Drops entries beyond the size limit. All entries up to `index` must be written.
    pub fn trim_written(&mut self, index: u64) {
        while self.bytes > TAIL_BYTES_MAX && self.pop_front_up_to(index) {}
    }

    pub fn purge_up_to(&mut self, index: u64) {
        self.first_kept = self.first_kept.max(index + 1);
        while self.pop_front_up_to(index) {}
    }

    pub fn truncate_from(&mut self, index: u64) {
        while let Some(entry) = self.entries.pop_back_if(|entry| entry.log_id.index >= index) {
            self.bytes -= entry_bytes(&entry);
        }
    }

    fn pop_front_up_to(&mut self, index: u64) -> bool {
        let popped = self.entries.pop_front_if(|entry| entry.log_id.index <= index);
        self.bytes -= popped.as_ref().map_or(0, entry_bytes);
        popped.is_some()
    }
}
