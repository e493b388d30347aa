//! How RocksDB is set up.

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType, DBRecoveryMode, LogLevel, Options,
};

use crate::engine::families::{HISTORY, LOG, STATE};
use crate::format::Format;

const BLOCK_CACHE_BYTES: usize = 32 << 20;
/// All families are flushed when one has reached this size.
const MEMTABLE_BYTES: usize = 12 << 20;
/// These give room for a slow flush. They also bound what a start must apply again after a crash.
const MEMTABLES_MAX: i32 = 4;
const FIRST_LEVEL_BYTES: u64 = 8 << 20;
const TABLE_BYTES: u64 = 16 << 20;
/// A compaction needs about this much free space, which must fit in the reserve.
const COMPACTION_BYTES_MAX: u64 = 64 << 20;
const TABLE_WRITE_BYTES: u64 = 1 << 20;
const REWRITE_DELAY_SECONDS: u32 = 24 * 60 * 60;
const WAL_BYTES_MAX: u64 = 128 << 20;
const OPEN_FILES_MAX: i32 = 512;
const INFO_LOGS_MAX: usize = 4;
const INFO_LOG_BYTES_MAX: usize = 8 << 20;

pub fn database() -> Options {
    let mut options = Options::default();
    // This drops everything after an error in the write-ahead log. The watermark shows whether that was
    // synced.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    // Without this, the records of a later write-ahead log hide the loss of an earlier one.
    options.set_track_and_verify_wals_in_manifest(true);
    // A whole table that goes to the disk at once holds up the syncs of the log.
    options.set_bytes_per_sync(TABLE_WRITE_BYTES);
    options.set_max_total_wal_size(WAL_BYTES_MAX);
    options.set_max_open_files(OPEN_FILES_MAX);
    // RocksDB logs its lesser events on the thread that writes, which may be Raft's and must not wait for the disk.
    options.set_log_level(LogLevel::Error);
    options.set_keep_log_file_num(INFO_LOGS_MAX);
    options.set_max_log_file_size(INFO_LOG_BYTES_MAX);
    // Adaptive yield spins, which on a small machine takes the core from the writer that it waits for.
    options.set_enable_write_thread_adaptive_yield(false);
    options
}

pub fn family_names(format: Format) -> Vec<&'static str> {
    match format {
        Format::One => vec![LOG, STATE],
        Format::Two => HISTORY.iter().map(|(name, _)| *name).chain([STATE]).collect(),
    }
}

pub fn families(
    names: impl IntoIterator<Item = &'static str>,
) -> impl Iterator<Item = ColumnFamilyDescriptor> {
    let cache = Cache::new_lru_cache(BLOCK_CACHE_BYTES);
    names.into_iter().map(move |name| ColumnFamilyDescriptor::new(name, family_options(name, &cache)))
}

fn family_options(name: &str, cache: &Cache) -> Options {
    let (mut options, mut table) = (Options::default(), BlockBasedOptions::default());
    table.set_block_cache(cache);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(MEMTABLES_MAX);
    options.set_target_file_size_base(TABLE_BYTES);
    options.set_max_compaction_bytes(COMPACTION_BYTES_MAX);
    match name {
        LOG => options.set_compression_type(DBCompressionType::None),
        STATE => {
            // What a flush writes is soon rewritten, and compressed then.
            options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
            // Each compaction of flushed tables rewrites all of the first level.
            options.set_max_bytes_for_level_base(FIRST_LEVEL_BYTES);
            // Most configs have no variants, and most namespaces no quota.
            table.set_bloom_filter(10.0, false);
            options.set_memtable_whole_key_filtering(true);
            options.set_memtable_prefix_bloom_ratio(0.01);
        }
        _ => {
            // A table moves down as it is only if all levels have the same compression.
            options.set_compression_type(DBCompressionType::Lz4);
            // RocksDB would rewrite each table at once, only to clear its sequence numbers.
            let delay = format!("bottommost_file_compaction_delay={REWRITE_DELAY_SECONDS}");
            options = options.get_options_from_string(delay).expect("RocksDB has this option");
        }
    }
    options.set_block_based_table_factory(&table);
    options
}
