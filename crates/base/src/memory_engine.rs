//! An [`Engine`] that keeps its records in memory, for tests.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::{
    Batch, Cursor, Engine, EngineSnapshot, EngineStats, Family, KeyValue, Lineage, Order, Records,
};

type Families = [BTreeMap<Vec<u8>, Vec<u8>>; 2];

#[derive(Default)]
pub struct MemoryEngine(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    families: Arc<Families>,
    sequence: u64,
    lineage: Lineage,
}

struct MemoryBatch<'a> {
    engine: &'a MemoryEngine,
    edits: Vec<(Family, Edit)>,
}

enum Edit {
    Put(Vec<u8>, Vec<u8>),
    Delete(Range<Vec<u8>>),
}

impl Engine for MemoryEngine {
    fn snapshot(self: Arc<Self>) -> Arc<dyn EngineSnapshot> {
        self.0.lock().families.clone()
    }

    fn batch(&self, _: usize) -> Box<dyn Batch + '_> {
        Box::new(MemoryBatch { engine: self, edits: Vec::new() })
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn last_sequence(&self) -> u64 {
        self.0.lock().sequence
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
        let mut contents = self.engine.0.lock();
        contents.sequence += self.edits.len() as u64;
        for (family, edit) in self.edits {
            let records = &mut Arc::make_mut(&mut contents.families)[family as usize];
            match edit {
                Edit::Put(key, value) => _ = records.insert(key, value),
                Edit::Delete(range) => records.extract_if(range, |_, _| true).for_each(drop),
            }
        }
        Ok(())
    }
}

impl EngineSnapshot for Families {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Box<dyn AsRef<[u8]> + '_>>> {
        Ok(self[family as usize].get(key).map(|value| Box::new(value) as _))
    }

    fn scan(&self, family: Family, range: Range<Vec<u8>>, order: Order) -> Records<'_> {
        let records = self[family as usize].range(range.start.clone()..range.end.max(range.start));
        let records = records.map(|(key, value)| Ok(KeyValue { key: key.clone(), value: value.clone() }));
        match order {
            Order::Ascending => Box::new(records),
            Order::Descending => Box::new(records.rev()),
        }
    }

    fn cursor(&self, family: Family) -> Box<dyn Cursor + '_> {
        Box::new(MemoryCursor(&self[family as usize]))
    }
}

struct MemoryCursor<'a>(&'a BTreeMap<Vec<u8>, Vec<u8>>);

impl Cursor for MemoryCursor<'_> {
    fn get(&mut self, key: &[u8]) -> io::Result<Option<&[u8]>> {
        Ok(self.0.get(key).map(Vec::as_slice))
    }
}
