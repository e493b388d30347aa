//! How RocksDB is set up.

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType, DBRecoveryMode, LogLevel, Options,
};

use crate::format::Format;

/// Only format 1 has this column family.
pub const LOG_FAMILY: &str = "log";
pub const STATE_FAMILY: &str = "state";

const BLOCK_CACHE_BYTES: usize = 32 << 20;
const MEMTABLE_BYTES: usize = 16 << 20;
/// These give room for a slow flush. They also bound what a start must apply again after a crash.
const MEMTABLES_MAX: i32 = 4;
const FIRST_LEVEL_BYTES: u64 = 32 << 20;
const TABLE_BYTES: u64 = 16 << 20;
/// A compaction needs about this much free space, which must fit in the reserve.
const COMPACTION_BYTES_MAX: u64 = 64 << 20;
const TABLE_WRITE_BYTES: u64 = 1 << 20;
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

pub fn family_names(format: Format) -> &'static [&'static str] {
    if format == Format::One { &[LOG_FAMILY, STATE_FAMILY] } else { &[STATE_FAMILY] }
}

pub fn families(format: Format) -> impl Iterator<Item = ColumnFamilyDescriptor> {
    let cache = Cache::new_lru_cache(BLOCK_CACHE_BYTES);
    family_names(format).iter().map(move |&name| {
        let options = if name == STATE_FAMILY { state_options(&cache) } else { family_options(&cache) };
        ColumnFamilyDescriptor::new(name, options)
    })
}

fn family_options(cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(MEMTABLES_MAX);
    options
}

fn state_options(cache: &Cache) -> Options {
    let mut options = family_options(cache);
    // What a flush writes is soon rewritten, and compressed then.
    options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
    // Each compaction of flushed tables rewrites all of the first level. Below it, tables of content
    // and history move down as they are, since their keys only grow.
    options.set_max_bytes_for_level_base(FIRST_LEVEL_BYTES);
    options.set_target_file_size_base(TABLE_BYTES);
    options.set_max_compaction_bytes(COMPACTION_BYTES_MAX);
    // Most configs have no variants, and most namespaces no quota.
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.01);
    options
}
