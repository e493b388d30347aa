//! The simulator's engine must behave as RocksDB does. Both get the same random calls and the same power cuts.

use std::fs::File;
use std::sync::Arc;

use base::engine::{Engine, EngineSnapshot, Family, KeyValue, Lineage, Order};
use base::memory_engine::MemoryEngine;
use itertools::{Itertools, iproduct};
use rand::prelude::*;

use super::fixture::newest_wal;
use crate::RocksEngine;

const FAMILIES: [Family; 2] = [Family::Log, Family::State];

/// Keys are short and of few bytes, so that they often meet, and are often prefixes of each other.
fn key(rng: &mut StdRng) -> Vec<u8> {
    (0..rng.random_range(0..4)).map(|_| *[0, 1, 2, 255].choose(rng).unwrap()).collect()
}

fn sorted_keys(rng: &mut StdRng, count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|_| key(rng)).sorted().collect()
}

/// Returns the sequence number after the batch.
fn write_batch(engine: &dyn Engine, seed: u64) -> u64 {
    let (rng, mut batch) = (&mut StdRng::seed_from_u64(seed), engine.batch(0));
    assert!(batch.is_empty());
    for _ in 0..rng.random_range(1..8) {
        let (family, keys) = (*FAMILIES.choose(rng).unwrap(), sorted_keys(rng, 2));
        match rng.random_range(0..20) {
            0 => batch.delete_range(family, keys[0].clone()..keys[1].clone()),
            1..5 => batch.delete(family, &key(rng)),
            // A value of this size spans blocks of the write-ahead log.
            5 => batch.put(family, &key(rng), &vec![rng.random(); 40_000]),
            _ => batch.put(family, &key(rng), &key(rng)),
        }
    }
    assert!(!batch.is_empty());
    batch.write().unwrap();
    engine.last_sequence()
}

/// Returns the results of each kind of read, and then all records.
fn read(snapshot: &dyn EngineSnapshot, seed: u64) -> (Vec<Option<Vec<u8>>>, Vec<Vec<KeyValue>>) {
    let (rng, mut values, mut scans) = (&mut StdRng::seed_from_u64(seed), Vec::new(), Vec::new());
    for (family, order) in iproduct!(FAMILIES, [Order::Ascending, Order::Descending]) {
        let mut cursor = snapshot.cursor(family);
        for key in sorted_keys(rng, 10) {
            values.push(snapshot.get(family, &key).unwrap().map(|value| (*value).as_ref().to_vec()));
            values.push(cursor.get(&key).unwrap().map(Vec::from));
        }
        for range in [key(rng)..key(rng), Vec::new()..vec![255; 4]] {
            scans.push(snapshot.scan(family, range, order).try_collect().unwrap());
        }
    }
    (values, scans)
}

#[test]
fn the_memory_engine_behaves_as_rocksdb_does() {
    let (dir, rng) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(1));
    let (mut memory, mut torn_batches) = (Arc::new(MemoryEngine::default()), 0);
    for round in 0..40 {
        let rocks = RocksEngine::open(dir.path()).unwrap();
        let (wal, engines) = (newest_wal(dir.path()), [rocks as Arc<dyn Engine>, memory.clone()]);
        let snapshot = || engines.clone().map(Engine::snapshot);
        assert_eq!(engines[0].last_sequence(), engines[1].last_sequence(), "round {round}");
        assert_eq!(engines[0].lineage(), engines[1].lineage(), "round {round}");

        let lineage = Lineage { is_copy: rng.random(), epoch: rng.random() };
        engines.iter().for_each(|engine| engine.set_lineage(lineage).unwrap());
        // The first is the length of the write-ahead log at the last sync, and each other that after a batch.
        let (mut wal_ends, mut snapshots) = (vec![0], vec![snapshot()]);
        for _ in 0..20 {
            let seed = rng.random();
            assert_eq!(write_batch(&*engines[0], seed), write_batch(&*engines[1], seed));
            snapshots.push(snapshot());
            if rng.random_bool(0.2) {
                engines.iter().for_each(|engine| engine.sync().unwrap());
                wal_ends.clear();
            }
            wal_ends.push(wal.metadata().unwrap().len());
        }
        for [real, simulated] in snapshots {
            let seed = rng.random();
            assert!(read(&*real, seed) == read(&*simulated, seed), "round {round}");
        }
        assert_eq!(memory.unsynced_batches(), wal_ends.len() - 1);

        drop(engines);
        let cut = rng.random_range(wal_ends[0]..=wal_ends[wal_ends.len() - 1]);
        File::options().write(true).open(wal).unwrap().set_len(cut).unwrap();
        memory = memory.after_crash(wal_ends[1..].iter().filter(|end| **end <= cut).count()).into();
        torn_batches += usize::from(!wal_ends.contains(&cut));
    }
    assert!(torn_batches > 10);
}
