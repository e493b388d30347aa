//! Checks a database without changing a byte of it.
//!
//! Opening RocksDB for writes deletes what it does not expect, and so the evidence of any damage and
//! the means to repair it. Therefore this check comes first.

use std::io;
use std::path::Path;

use base::damage::Damage;
use rocksdb::{DB, ErrorKind, ReadOptions};

use crate::engine::manifest::Manifest;
use crate::engine::watermark::Watermark;
use crate::engine::{families, options, wal};
use crate::format::Format;

/// A database that is intact up to some write.
#[derive(Default)]
pub struct Inspection {
    pub watermark: Watermark,
    pub is_copy: bool,
    /// The log had synced this sequence number when the state was last synced.
    pub log_reached: u64,
    /// Why later writes may be lost, if they may.
    pub lost_tail: Option<Damage>,
}

/// Also returns the database, open for reads only.
pub fn inspect(path: &Path, format: Format) -> io::Result<(DB, Inspection)> {
    let manifest = Manifest::open(path).map_err(|error| match is_damage(&error) {
        true => Damage::throughout("db/CURRENT is missing, or names no manifest that exists"),
        false => error,
    })?;
    let found = match Watermark::read(path) {
        Err(error) if is_damage(&error) => None,
        read => Some(read?),
    };
    let watermark = found.unwrap_or_default();
    if !watermark.is_covered_by(&manifest)? {
        return Err(Damage::throughout("its manifest lacks records that were synced"));
    }

    if watermark.is_written_over(path, &manifest)? {
        return Err(Damage::throughout(
            "it has files of two ages, as when an older copy is written over a directory",
        ));
    }

    let existing = DB::list_cf(&options::database(), path).map_err(explain_inspection)?;
    let exists = |name: &str| existing.iter().any(|found| found == name);
    // The families of history are missing until the first start in format 2.
    let is_required = |name| name == families::STATE || format == Format::One;
    let names = options::family_names(format).into_iter().filter(|name| is_required(*name) || exists(name));
    let rocks =
        DB::open_cf_descriptors_read_only(&options::database(), path, options::families(names), false)
            .map_err(explain_inspection)?;
    read_all_tables(&rocks).map_err(explain_inspection)?;
    // A record that RocksDB has not replayed is torn, and its number means nothing.
    if format == Format::One
        && wal::first_after_gap(path, last_flushed(path))?
            .is_some_and(|first| first <= rocks.latest_sequence_number() + 1)
    {
        return Err(Damage::throughout(
            "writes are missing before its last write-ahead log, \
             as when an older copy is written over a directory",
        ));
    }
    let reaches_watermark = rocks.latest_sequence_number() >= watermark.sequence;
    // Just after the format is raised, the watermark is still about RocksDB's own write-ahead log.
    let log_reached = if reaches_watermark && exists(families::LOG) { 0 } else { watermark.sequence };
    let lost_tail = match found {
        None => Some("db/SYNCED is missing or damaged, so nothing shows that it is whole"),
        Some(_) if format == Format::One && !reaches_watermark => Some("it lacks records that were synced"),
        Some(_) => None,
    };
    let is_copy = found.is_some() && watermark.is_of_a_copy(path, &manifest)?;
    Ok((rocks, Inspection { watermark, is_copy, log_reached, lost_tail: lost_tail.map(Damage::at_the_end) }))
}

pub fn explain(error: rocksdb::Error) -> io::Error {
    match error.kind() {
        ErrorKind::Corruption => Damage::throughout(error),
        _ => {
            io::Error::other(format!("{error}; check the disk and its free space, and start the node again"))
        }
    }
}

/// RocksDB calls a missing table an I/O error, and a missing column family an invalid argument.
fn explain_inspection(error: rocksdb::Error) -> io::Error {
    let is_missing = error.as_ref().contains("No such file");
    if is_missing || error.kind() != ErrorKind::IOError { Damage::throughout(error) } else { explain(error) }
}

fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData)
}

/// Returns the last sequence number in the manifest. RocksDB reports it only if it finds no write-ahead log
/// to replay.
///
/// Returns `None` if the manifest lists a log, which RocksDB has then checked itself. Turning that check off
/// would crash RocksDB 11.8.
fn last_flushed(path: &Path) -> Option<u64> {
    let mut options = options::database();
    options.set_wal_dir(path.join(".."));
    let families = options::families(options::family_names(Format::One));
    let rocks = DB::open_cf_descriptors_read_only(&options, path, families, false);
    rocks.ok().map(|rocks| rocks.latest_sequence_number())
}

/// RocksDB checks a block only when it reads it.
fn read_all_tables(rocks: &DB) -> Result<(), rocksdb::Error> {
    for family in families::all().filter_map(|name| rocks.cf_handle(name)) {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        #[expect(deprecated, reason = "a compaction reads deleted ranges too, and no other option does")]
        options.set_ignore_range_deletions(true);
        let mut cursor = rocks.raw_iterator_cf_opt(family, options);
        cursor.seek_to_first();
        while cursor.valid() {
            cursor.next();
        }
        cursor.status()?;
    }
    Ok(())
}
