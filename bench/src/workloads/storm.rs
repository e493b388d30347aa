//! Providers that all connect and register at once.
//!
//! They have a thread of their own. On the driver's thread, a call that is timed meanwhile would wait for all of them.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::workloads::fleet::Fleet;

/// The providers stay connected until this is dropped.
pub struct Storm {
    took: oneshot::Receiver<Result<Duration>>,
    _end: oneshot::Sender<()>,
}

impl Storm {
    pub fn start(cluster: &Cluster, services: usize, providers: usize) -> Self {
        let (nodes, (report, took), (end, ended)) =
            (cluster.addresses(), oneshot::channel(), oneshot::channel());
        thread::spawn(move || {
            runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
                runtime.block_on(async {
                    let began = Instant::now();
                    let (_fleet, outcome) = match Fleet::register(nodes, services, providers, providers).await
                    {
                        Ok(fleet) => (Some(fleet), Ok(began.elapsed())),
                        Err(error) => (None, Err(error)),
                    };
                    report.send(outcome).ok();
                    ended.await.ok();
                })
            })
        });
        Self { took, _end: end }
    }

    /// Returns how long it took until all had registered.
    pub async fn registered(&mut self) -> Result<Duration> {
        (&mut self.took).await.context("the providers' thread has ended")?
    }
}
