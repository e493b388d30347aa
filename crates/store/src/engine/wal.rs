//! Reads the sequence numbers in RocksDB's write-ahead logs.
//!
//! RocksDB replays all of them that it finds, and does not notice if writes are missing in between. That
//! happens when an older copy is written over a directory, or a manifest is truncated.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use itertools::Itertools;

const BLOCK_BYTES: usize = 32 << 10;
/// A fragment's header has a checksum, a length and a type.
const HEADER_BYTES: usize = 7;
const WHOLE_RECORD: u8 = 1;
const FIRST_FRAGMENT: u8 = 2;
/// A record begins with its sequence number and its number of writes.
const BATCH_HEADER_BYTES: usize = 12;

/// The sequence number with which the logs go on after a gap, if they have one. The tables end at `flushed`,
/// if that is known.
pub fn first_after_gap(database: &Path, flushed: Option<u64>) -> io::Result<Option<u64>> {
    let mut next = flushed.map(|last| last.saturating_add(1));
    for path in logs(database)? {
        match sequences_in(&path)? {
            Some(found) if next.is_some_and(|next| found.start > next) => return Ok(Some(found.start)),
            Some(found) => next = next.max(Some(found.end)),
            None => {}
        }
    }
    Ok(None)
}

/// Returns the write-ahead logs, oldest first.
fn logs(database: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    let numbered = |file: fs::DirEntry| {
        Some((file.file_name().to_str()?.strip_suffix(".log")?.parse::<u64>().ok()?, file.path()))
    };
    let logs: Vec<_> = fs::read_dir(database)?.filter_map_ok(numbered).try_collect()?;
    Ok(logs.into_iter().sorted().map(|(_, path)| path))
}

/// Verifies no checksum, so a torn tail may make the range too long.
fn sequences_in(log: &Path) -> io::Result<Option<Range<u64>>> {
    let (mut file, mut block, mut batch) = (File::open(log)?, Vec::new(), Vec::new());
    let mut found: Option<Range<u64>> = None;
    while (&mut file).take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
        let mut rest = &block[..];
        while let Some(([.., low, high, kind], after)) = rest.split_first_chunk::<HEADER_BYTES>()
            && let Some((fragment, after)) = after.split_at_checked(u16::from_le_bytes([*low, *high]).into())
        {
            if matches!(*kind, WHOLE_RECORD | FIRST_FRAGMENT) {
                batch.clear();
            }
            batch.extend(fragment.iter().take(BATCH_HEADER_BYTES - batch.len()));
            if let Some(Range { start, end }) = sequences_of(&batch) {
                found = Some(found.map_or(start..end, |found| found.start..found.end.max(end)));
            }
            rest = after;
        }
        block.clear();
    }
    Ok(found)
}

fn sequences_of(batch: &[u8]) -> Option<Range<u64>> {
    let (first, count) = batch.split_first_chunk()?;
    let (first, count) = (u64::from_le_bytes(*first), u32::from_le_bytes(*count.first_chunk()?));
    Some(first..first.saturating_add(count.into()))
}

#[cfg(test)]
mod tests {
    use rocksdb::{DB, WriteBatch};

    use super::*;

    #[test]
    fn the_range_is_that_of_rocksdb_wherever_a_block_ends() {
        let dir = tempfile::tempdir().unwrap();
        let rocks = DB::open_default(dir.path()).unwrap();
        let log = logs(dir.path()).unwrap().exactly_one().ok().unwrap();
        // Each round leaves one byte less of a block to the header of its second record.
        for left in (0..30).rev() {
            let used = log.metadata().unwrap().len() as usize % BLOCK_BYTES;
            let filler = BLOCK_BYTES - used - left - (HEADER_BYTES + BATCH_HEADER_BYTES + 6);
            rocks.put("k", vec![7; filler]).unwrap();
            let mut batch = WriteBatch::default();
            (0..3).for_each(|key| batch.put([key], "v"));
            rocks.write(batch).unwrap();
            assert_eq!(sequences_in(&log).unwrap(), Some(1..rocks.latest_sequence_number() + 1));
        }
    }
}
