//! A node's access to the world outside its own memory.
//!
//! The binary builds one [`Env`] from [`Parts::system`], and passes a clone to each type that needs it.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tokio::sync::oneshot;

use crate::failpoint::{Failpoint, FailpointHandler};
use crate::files::{FileSystem, LocalFiles};
use crate::net::{Network, Tcp};

#[derive(Clone)]
pub struct Env(Arc<Parts>);

pub struct Parts {
    pub clock: Box<dyn WallClock>,
    pub random: Box<dyn Random>,
    pub network: Box<dyn Network>,
    pub files: Box<dyn FileSystem>,
    pub executor: Box<dyn Executor>,
    /// `None` outside tests.
    pub failpoints: Option<Box<dyn FailpointHandler>>,
}

pub trait WallClock: Send + Sync {
    /// Returns Unix time. It may jump in either direction, so nothing may be ordered by it.
    fn now_ms(&self) -> u64;
}

pub trait Random: Send + Sync {
    /// Keys are made from these bytes, so outside tests they must be unpredictable.
    fn fill(&self, bytes: &mut [u8]);
}

pub trait Executor: Send + Sync {
    /// Runs `job` on a thread where it may block. It must not run the job inline.
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>);
}

impl Parts {
    pub fn system() -> Self {
        Self {
            clock: Box::new(System),
            random: Box::new(System),
            network: Box::new(Tcp),
            files: Box::new(LocalFiles),
            executor: Box::new(System),
            failpoints: None,
        }
    }
}

impl Env {
    pub fn new(parts: Parts) -> Self {
        Self(parts.into())
    }

    pub fn system() -> Self {
        Self::new(Parts::system())
    }

    /// Returns Unix time by this node's own clock.
    pub fn now_ms(&self) -> u64 {
        self.0.clock.now_ms()
    }

    pub fn now(&self) -> jiff::Timestamp {
        let ms = i64::try_from(self.now_ms()).unwrap_or(i64::MAX);
        jiff::Timestamp::from_millisecond(ms).unwrap_or(jiff::Timestamp::MAX)
    }

    pub fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.random.fill(&mut bytes);
        bytes
    }

    pub fn random_u64(&self) -> u64 {
        u64::from_le_bytes(self.random_bytes())
    }

    /// Returns a random time from zero to `max`.
    pub fn jitter(&self, max: Duration) -> Duration {
        max.mul_f64(self.random_u64() as f64 / u64::MAX as f64)
    }

    pub fn network(&self) -> &dyn Network {
        &*self.0.network
    }

    pub fn files(&self) -> &dyn FileSystem {
        &*self.0.files
    }

    /// Runs work that may wait for the disk or keep a core busy. The work goes on if the caller gives up.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (done, result) = oneshot::channel();
        self.spawn_blocking(move || {
            _ = done.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)))
        });
        match result.await {
            Ok(result) => result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(_) => std::future::pending().await,
        }
    }

    /// Starts blocking work, and does not wait for it.
    pub fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
        self.0.executor.spawn_blocking(Box::new(work));
    }

    /// Lets a test act at this point of the code.
    pub fn failpoint(&self, point: Failpoint) {
        if let Some(handler) = &self.0.failpoints {
            handler.reached(point);
        }
    }
}

struct System;

impl WallClock for System {
    fn now_ms(&self) -> u64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }
}

impl Random for System {
    fn fill(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}

impl Executor for System {
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(job);
    }
}
