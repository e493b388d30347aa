//! An [`Engine`] that keeps its records in memory, for tests and the simulator.
//!
//! It remembers its content after each batch since the last sync, so it can show what any crash would leave.
//! `store` has a test that holds it to the behaviour of RocksDB.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use imbl::OrdMap;
use parking_lot::Mutex;

use crate::engine::{
    Batch, Cursor, Engine, EngineSnapshot, EngineStats, Family, KeyValue, Lineage, Order, Records,
};

/// The map shares its nodes with its clones, so a snapshot copies nothing.
type RecordMap = OrdMap<Arc<[u8]>, Arc<[u8]>>;

#[derive(Default)]
pub struct MemoryEngine(Mutex<Stored>);

#[derive(Default)]
struct Stored {
    synced: Arc<Contents>,
    /// The content after each later batch.
    unsynced: Vec<Arc<Contents>>,
    lineage: Lineage,
}

#[derive(Clone, Default)]
struct Contents {
    families: [RecordMap; 2],
    sequence: u64,
}

struct MemoryBatch<'a> {
    engine: &'a MemoryEngine,
    edits: Vec<(Family, Edit)>,
}

enum Edit {
    Put(Arc<[u8]>, Arc<[u8]>),
    Delete(Range<Vec<u8>>),
}

impl MemoryEngine {
    pub fn unsynced_batches(&self) -> usize {
        self.0.lock().unsynced.len()
    }

    /// Returns what opens after a crash that has kept only the first `kept` of the unsynced batches.
    pub fn after_crash(&self, kept: usize) -> Self {
        let stored = self.0.lock();
        let synced = stored.unsynced.iter().take(kept).next_back().unwrap_or(&stored.synced).clone();
        Self(Mutex::new(Stored { synced, unsynced: Vec::new(), lineage: stored.lineage }))
    }
}

impl Stored {
    fn latest(&self) -> &Arc<Contents> {
        self.unsynced.last().unwrap_or(&self.synced)
    }
}

impl Engine for MemoryEngine {
    fn snapshot(self: Arc<Self>) -> Arc<dyn EngineSnapshot> {
        self.0.lock().latest().clone()
    }

    fn batch(&self, _: usize) -> Box<dyn Batch + '_> {
        Box::new(MemoryBatch { engine: self, edits: Vec::new() })
    }

    fn sync(&self) -> io::Result<()> {
        let mut stored = self.0.lock();
        stored.synced = stored.latest().clone();
        stored.unsynced.clear();
        Ok(())
    }

    fn last_sequence(&self) -> u64 {
        self.0.lock().latest().sequence
    }

    fn lineage(&self) -> Lineage {
        self.0.lock().lineage
    }

    fn set_lineage(&self, lineage: Lineage) -> io::Result<()> {
        self.0.lock().lineage = lineage;
        Ok(())
    }

    fn compact(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(u64::MAX)
    }

    fn stats(&self) -> EngineStats {
        EngineStats::default()
    }
}

impl Batch for MemoryBatch<'_> {
    fn put(&mut self, family: Family, key: &[u8], value: &[u8]) {
        self.edits.push((family, Edit::Put(key.into(), value.into())));
    }

    fn delete(&mut self, family: Family, key: &[u8]) {
        self.delete_range(family, key.into()..[key, &[0]].concat());
    }

    fn delete_range(&mut self, family: Family, range: Range<Vec<u8>>) {
        self.edits.push((family, Edit::Delete(range)));
    }

    fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    fn write(self: Box<Self>) -> io::Result<()> {
        let mut stored = self.engine.0.lock();
        let mut contents = Contents::clone(stored.latest());
        contents.sequence += self.edits.len() as u64;
        for (family, edit) in self.edits {
            let records = &mut contents.families[family as usize];
            match edit {
                Edit::Put(key, value) => _ = records.insert(key, value),
                Edit::Delete(range) => {
                    let keys: Vec<_> = within(records, range).map(|(key, _)| key.clone()).collect();
                    keys.iter().for_each(|key| _ = records.remove(key));
                }
            }
        }
        stored.unsynced.push(contents.into());
        Ok(())
    }
}

impl EngineSnapshot for Contents {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Box<dyn AsRef<[u8]> + '_>>> {
        Ok(self.families[family as usize].get(key).map(|value| Box::new(value) as _))
    }

    fn scan(&self, family: Family, range: Range<Vec<u8>>, order: Order) -> Records<'_> {
        let records = within(&self.families[family as usize], range);
        let records = records.map(|(key, value)| Ok(KeyValue { key: key.to_vec(), value: value.to_vec() }));
        match order {
            Order::Ascending => Box::new(records),
            Order::Descending => Box::new(records.rev()),
        }
    }

    fn cursor(&self, family: Family) -> Box<dyn Cursor + '_> {
        Box::new(MemoryCursor(&self.families[family as usize]))
    }
}

struct MemoryCursor<'a>(&'a RecordMap);

impl Cursor for MemoryCursor<'_> {
    fn get(&mut self, key: &[u8]) -> io::Result<Option<&[u8]>> {
        Ok(self.0.get(key).map(AsRef::as_ref))
    }
}

fn within(
    records: &RecordMap,
    Range { start, end }: Range<Vec<u8>>,
) -> impl DoubleEndedIterator<Item = (&Arc<[u8]>, &Arc<[u8]>)> {
    let (start, end): (Arc<[u8]>, Arc<[u8]>) = (start.into(), end.into());
    records.range::<_, Arc<[u8]>>(start.clone()..end.max(start))
}
