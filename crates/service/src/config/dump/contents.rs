//! An LRU cache of config records, so that most reads need neither RocksDB nor a blocking thread.
//!
//! Records are keyed by version, and a version never changes, so the cache needs no invalidation.

use std::sync::Arc;

use lru::LruCache;
use model::Version;
use model::config::{ConfigKey, Record, Rule};
use parking_lot::Mutex;

use crate::config::dump::cache::CacheItem;

const BYTES_MAX: usize = 16 << 20;
/// The approximate size of a record without its long fields.
const OVERHEAD_BYTES: usize = 1 << 10;

pub struct ContentCache(Mutex<Records>);

struct Records {
    by_version: LruCache<Version, Arc<Record>>,
    bytes: usize,
}

impl ContentCache {
    pub fn new() -> Self {
        Self(Mutex::new(Records { by_version: LruCache::unbounded(), bytes: 0 }))
    }

    pub fn get(&self, key: &ConfigKey, item: &CacheItem) -> Option<Arc<Record>> {
        let record = self.0.lock().by_version.get(&item.version)?.clone();
        // After a restore, the same version number may name a record of another cluster.
        (record.key == *key && CacheItem::from(&record.config) == *item).then_some(record)
    }

    /// Betas are not cached, as their address lists may be many times larger than their content.
    pub fn insert(&self, record: Arc<Record>) {
        if matches!(record.rule, Some(Rule::Beta(_))) {
            return;
        }
        let mut records = self.0.lock();
        records.bytes += weight(&record);
        records.bytes -= records.by_version.put(record.config.version, record).map_or(0, |old| weight(&old));
        while records.bytes > BYTES_MAX
            && let Some((_, oldest)) = records.by_version.pop_lru()
        {
            records.bytes -= weight(&oldest);
        }
    }
}

fn weight(Record { config, content, .. }: &Record) -> usize {
    OVERHEAD_BYTES + content.as_bytes().len() + config.details.schema.len() + config.encrypted_data_key.len()
}

#[cfg(test)]
mod tests {
    use model::config::{Operation, Write, WriteTxn};

    use super::*;

    fn publish(write_txn: &mut WriteTxn, data_id: &str, content: &str) -> Arc<Record> {
        write_txn
            .write(Write {
                origin: Default::default(),
                operations: vec![Operation::publish(data_id, content)],
            })
            .unwrap();
        let edit = write_txn.edits.remove(0);
        let (config, content) = (edit.change.after.base().unwrap().clone(), edit.content.unwrap());
        Arc::new(Record { key: edit.change.key, rule: None, config, content })
    }

    fn has(cache: &ContentCache, record: &Record) -> bool {
        cache.get(&record.key, &(&record.config).into()).is_some()
    }

    #[test]
    fn the_same_version_from_another_cluster_is_not_mistaken_for_ours() {
        let cache = ContentCache::new();
        let records = [("a", "1"), ("a", "2"), ("b", "1")]
            .map(|(id, text)| publish(&mut WriteTxn::default(), id, text));
        cache.insert(records[0].clone());
        assert_eq!(records.map(|record| has(&cache, &record)), [true, false, false]);
    }

    #[test]
    fn the_same_publish_at_another_time_is_not_mistaken_for_ours() {
        let (cache, ours) = (ContentCache::new(), publish(&mut WriteTxn::default(), "a", "1"));
        cache.insert(ours.clone());
        assert!(cache.get(&ours.key, &CacheItem { time_ms: 1, ..(&ours.config).into() }).is_none());
    }

    #[test]
    fn the_least_recently_used_record_is_evicted() {
        let (cache, mut write_txn, content) =
            (ContentCache::new(), WriteTxn::default(), "x".repeat(BYTES_MAX / 5 * 2));
        let records = ["a", "b", "c"].map(|data_id| publish(&mut write_txn, data_id, &content));
        [0, 1, 0, 2].into_iter().for_each(|index| cache.insert(records[index].clone()));
        assert_eq!(records.map(|record| has(&cache, &record)), [true, false, true]);
    }
}
