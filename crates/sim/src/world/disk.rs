//! A machine's disk, and the engine through which one process uses the database on it.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use base::engine::{Batch, Engine, EngineSnapshot, EngineStats, Family, Lineage};
use base::memory_engine::MemoryEngine;
use parking_lot::Mutex;
use promises::operation::Time;
use tokio::sync::SetOnce;

use crate::reach::RarePath;
use crate::world::os::now;
use crate::world::process::{End, Process};
use crate::world::state::World;

pub const RESERVE_BYTES: u64 = 256 << 20;
const AMPLE_BYTES: u64 = 100 << 30;

/// Each fault lasts until its time.
#[derive(Clone, Copy, Default)]
pub struct DiskFaults {
    pub slow_until: Time,
    pub slow_by: Duration,
    pub short_until: Time,
    /// The free space while it is short. With none, every write fails.
    pub short_bytes: u64,
    pub failing_syncs_until: Time,
}

#[derive(Default)]
pub struct Disk {
    /// While a process runs, this is the engine that it writes to.
    pub database: Mutex<Arc<MemoryEngine>>,
    pub faults: Mutex<DiskFaults>,
}

/// It is told of each write and each sync, after it has happened.
pub trait DiskObserver: Send + Sync {
    fn written(&self, database: &Arc<MemoryEngine>);

    fn synced(&self, database: &Arc<MemoryEngine>);
}

pub struct DiskEngine {
    disk: Arc<Disk>,
    database: Arc<MemoryEngine>,
    process: Arc<Process>,
    observer: Arc<dyn DiskObserver>,
    failure: Arc<SetOnce<io::ErrorKind>>,
}

struct DiskBatch<'a> {
    engine: &'a DiskEngine,
    batch: Box<dyn Batch + 'a>,
}

impl Disk {
    /// Returns how long the next blocking job takes.
    pub fn latency(&self, world: &World) -> Duration {
        let faults = *self.faults.lock();
        let max = if now() < faults.slow_until { faults.slow_by } else { world.plan.disk_latency };
        // Most jobs only read from memory, so only some take the time of a sync.
        world.up_to(if world.chance(0.5) { max } else { max / 20 })
    }

    pub fn free_bytes(&self) -> u64 {
        let faults = *self.faults.lock();
        if now() < faults.short_until { faults.short_bytes } else { AMPLE_BYTES }
    }
}

impl DiskEngine {
    pub fn open(disk: Arc<Disk>, process: Arc<Process>, observer: Arc<dyn DiskObserver>) -> Self {
        let (database, failure) = (disk.database.lock().clone(), Arc::<SetOnce<_>>::default());
        observer.written(&database);
        observer.synced(&database);
        let (world, on_disk, has_failed) = (process.world.clone(), disk.clone(), failure.clone());
        process.on_end(move |end| {
            let mut database = on_disk.database.lock();
            // The kernel may drop what it has failed to sync. A batch that is torn counts as lost.
            let (unsynced, may_lose) =
                (database.unsynced_batches(), end == End::PowerCut || has_failed.initialized());
            let kept = if may_lose { world.below(unsynced + 1) } else { unsynced };
            if kept < unsynced {
                world.trace.reach(RarePath::UnsyncedWritesLost);
            }
            *database = database.after_crash(kept).into();
        });
        Self { disk, database, process, observer, failure }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.initialized()
    }

    pub async fn failure(&self) -> io::Error {
        (*self.failure.wait().await).into()
    }

    fn change(&self, is_sync: bool, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if self.disk.free_bytes() == 0 {
            self.failure.set(io::ErrorKind::StorageFull).ok();
        } else if is_sync && now() < self.disk.faults.lock().failing_syncs_until {
            self.failure.set(io::ErrorKind::Other).ok();
        }
        if let Some(&kind) = self.failure.get() {
            return Err(kind.into());
        }
        self.process.may_crash();
        change()?;
        if self.process.is_alive() {
            self.process.world.trace.add((is_sync, self.database.last_sequence()));
            if is_sync { self.observer.synced(&self.database) } else { self.observer.written(&self.database) }
        }
        self.process.may_crash();
        Ok(())
    }
}

impl Engine for DiskEngine {
    fn snapshot(self: Arc<Self>) -> Arc<dyn EngineSnapshot> {
        self.database.clone().snapshot()
    }

    fn batch(&self, bytes: usize) -> Box<dyn Batch + '_> {
        Box::new(DiskBatch { engine: self, batch: self.database.batch(bytes) })
    }

    fn sync(&self) -> io::Result<()> {
        self.change(true, || self.database.sync())
    }

    fn last_sequence(&self) -> u64 {
        self.database.last_sequence()
    }

    fn lineage(&self) -> Lineage {
        self.database.lineage()
    }

    fn set_lineage(&self, lineage: Lineage) -> io::Result<()> {
        self.change(false, || self.database.set_lineage(lineage))
    }

    fn compact(&self) -> io::Result<bool> {
        self.database.compact()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.disk.free_bytes())
    }

    fn stats(&self) -> EngineStats {
        self.database.stats()
    }
}

impl Batch for DiskBatch<'_> {
    fn put(&mut self, family: Family, key: &[u8], value: &[u8]) {
        self.batch.put(family, key, value);
    }

    fn delete(&mut self, family: Family, key: &[u8]) {
        self.batch.delete(family, key);
    }

    fn delete_range(&mut self, family: Family, range: Range<Vec<u8>>) {
        self.batch.delete_range(family, range);
    }

    fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    fn write(self: Box<Self>) -> io::Result<()> {
        self.engine.change(false, || self.batch.write())
    }
}
