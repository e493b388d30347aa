//! Monitors free disk space, so that a node refuses writes before a full disk would stop it.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use base::env::Env;

use crate::log::storage::LocalStorage;

const MEASURE_INTERVAL: Duration = Duration::from_millis(100);

pub struct DiskMonitor {
    storage: LocalStorage,
    reserve: u64,
    free: AtomicU64,
    majority_has_space: AtomicBool,
}

impl DiskMonitor {
    pub fn new(storage: LocalStorage, reserve: u64) -> io::Result<Self> {
        let free = storage.engine().free_bytes()?.into();
        Ok(Self { storage, reserve, free, majority_has_space: true.into() })
    }

    pub fn free_bytes(&self) -> u64 {
        self.free.load(Ordering::Relaxed)
    }

    pub fn spare_bytes(&self) -> u64 {
        self.free_bytes().saturating_sub(self.reserve)
    }

    /// Below the reserve a node proposes no writes. It still follows the leader, and so serves up-to-date
    /// reads.
    pub fn is_low(&self) -> bool {
        self.free_bytes() < self.reserve
    }

    /// The last half of the reserve is for votes and for RocksDB's own work.
    pub fn is_too_low_to_follow(&self) -> bool {
        self.free_bytes() < self.reserve / 2
    }

    pub fn takes_writes(&self) -> bool {
        !self.is_low() && self.majority_has_space.load(Ordering::Relaxed)
    }

    /// Records how many voters are low on space, and returns whether a majority has enough.
    pub fn count_voters(&self, voters: usize, low: usize) -> bool {
        let has_space = 2 * low < voters.max(1);
        self.majority_has_space.store(has_space, Ordering::Relaxed);
        has_space
    }

    pub async fn run(&self, env: &Env) -> anyhow::Result<()> {
        let mut was_low = false;
        loop {
            match (std::mem::replace(&mut was_low, self.is_low()), was_low) {
                (false, true) => tracing::warn!(
                    "under {} MiB of disk space are free: refusing writes; free some, or lower --reserve-mib",
                    self.reserve >> 20
                ),
                (true, false) => tracing::info!("there is enough disk space again"),
                _ => {}
            }
            tokio::time::sleep(MEASURE_INTERVAL).await;
            let storage = self.storage.clone();
            let free = env
                .blocking(move || storage.engine().free_bytes())
                .await
                .context("cannot measure the disk")?;
            self.free.store(free, Ordering::Relaxed);
        }
    }
}
