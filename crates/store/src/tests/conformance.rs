//! The simulator's engine must behave as RocksDB does. Both get the same random calls and the same crashes.

use std::path::Path;
use std::sync::Arc;

use base::engine::{Engine, EngineSnapshot, KeyValue, Lineage, Order};
use base::memory_engine::MemoryEngine;
use itertools::Itertools;
use rand::prelude::*;

use crate::location::make_empty;
use crate::{Format, RocksEngine};

/// Keys are short and of few bytes, so that they often meet, and are often prefixes of each other.
fn key(rng: &mut StdRng) -> Vec<u8> {
    (0..rng.random_range(0..4)).map(|_| *[0, 1, 2, 255].choose(rng).unwrap()).collect()
}

fn sorted_keys(rng: &mut StdRng, count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|_| key(rng)).sorted().collect()
}

fn write_batch(engine: &dyn Engine, seed: u64) {
    let (rng, mut batch) = (&mut StdRng::seed_from_u64(seed), engine.batch(0));
    for _ in 0..rng.random_range(1..8) {
        let keys = sorted_keys(rng, 2);
        match rng.random_range(0..20) {
            0 => batch.delete_range(keys[0].clone()..keys[1].clone()),
            1..5 => batch.delete(&key(rng)),
            // A value of this size spans blocks of a table.
            5 => batch.put(&key(rng), &vec![rng.random(); 40_000]),
            _ => batch.put(&key(rng), &key(rng)),
        }
    }
    batch.write().unwrap();
}

/// Returns the results of each kind of read, and then all records.
fn read(snapshot: &dyn EngineSnapshot, seed: u64) -> (Vec<Option<Vec<u8>>>, Vec<Vec<KeyValue>>) {
    let (rng, mut values, mut scans) = (&mut StdRng::seed_from_u64(seed), Vec::new(), Vec::new());
    for order in [Order::Ascending, Order::Descending] {
        let mut cursor = snapshot.cursor();
        for key in sorted_keys(rng, 10) {
            values.push(snapshot.get(&key).unwrap().map(|value| (*value).as_ref().to_vec()));
            values.push(cursor.get(&key).unwrap().map(Vec::from));
        }
        for range in [key(rng)..key(rng), Vec::new()..vec![255; 4]] {
            scans.push(snapshot.scan(range, order).try_collect().unwrap());
        }
    }
    (values, scans)
}

#[test]
fn the_memory_engine_behaves_as_rocksdb_does() {
    let (dir, rng) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(1));
    let (mut memory, mut lost_batches) = (Arc::new(MemoryEngine::default()), 0);
    let (mut path, format) = (dir.path().join("0"), Format::LATEST);
    std::fs::create_dir(&path).unwrap();
    drop(RocksEngine::create(&path, format).unwrap());
    for round in 1..40 {
        let (_, found) = RocksEngine::inspect(&path, format).unwrap();
        assert!(found.lost_tail.is_none(), "round {round}");
        let engines = [RocksEngine::open(&path, format, &found).unwrap() as Arc<dyn Engine>, memory.clone()];
        let snapshot = || engines.clone().map(Engine::snapshot);
        assert_eq!(engines[0].lineage().epoch, engines[1].lineage().epoch, "round {round}");

        let lineage = Lineage { is_copy: rng.random(), epoch: rng.random() };
        engines.iter().for_each(|engine| engine.set_lineage(lineage).unwrap());
        assert_eq!(engines[0].lineage(), engines[1].lineage(), "round {round}");
        let mut snapshots = vec![snapshot()];
        for _ in 0..20 {
            let (seed, syncs) = (rng.random(), rng.random_bool(0.2));
            engines.iter().for_each(|engine| write_batch(&**engine, seed));
            engines.iter().filter(|_| syncs).for_each(|engine| engine.sync().unwrap());
            snapshots.push(snapshot());
        }
        for [real, simulated] in snapshots {
            let seed = rng.random();
            assert!(read(&*real, seed) == read(&*simulated, seed), "round {round}");
        }

        // RocksDB flushes when it is closed, so a crash is a copy of its files while it is open.
        let crashed = dir.path().join(round.to_string());
        copy_while_open(&path, &crashed);
        lost_batches += memory.unsynced_batches();
        (path, memory) = (crashed, memory.after_crash(0).into());
    }
    assert!(lost_batches > 40);
}

/// A compaction may replace tables meanwhile, so the copy counts only if the same files are there afterwards.
fn copy_while_open(from: &Path, to: &Path) {
    let files = || {
        let files = std::fs::read_dir(from).unwrap().flatten();
        files.filter_map(|file| Some((file.file_name(), file.metadata().ok()?.len()))).sorted().collect_vec()
    };
    loop {
        let before = files();
        make_empty(to).unwrap();
        if RocksEngine::copy(from, to).is_ok() && files() == before {
            return;
        }
    }
}
