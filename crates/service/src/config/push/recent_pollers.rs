//! Remembers long-poll clients between polls. A poll ends when its client is notified of a change, and
//! nothing else shows that client's listens until it has fetched the content and polls again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use model::auth::Caller;
use model::config::{ConfigKey, Md5};
use tokio::time::Instant;

/// This is far longer than an SDK takes to poll again, and shorter than that poll is then held.
const TTL: Duration = Duration::from_secs(10);
const BYTES_MAX: usize = 32 << 20;
/// The approximate sizes of a client and of a listen, without the keys.
const CLIENT_BYTES: usize = 2 << 10;
const LISTEN_BYTES: usize = 64;

#[derive(Default)]
pub struct RecentPollers {
    /// Each poller with the time at which its poll ended, the oldest first.
    all: VecDeque<(Instant, Arc<RecentPoller>)>,
    bytes: usize,
}

pub struct RecentPoller {
    pub caller: Caller,
    pub held: Vec<(ConfigKey, Option<Md5>)>,
}

impl RecentPoller {
    fn bytes(&self) -> usize {
        CLIENT_BYTES + self.held.iter().map(|(key, _)| LISTEN_BYTES + key.joined().len()).sum::<usize>()
    }
}

impl RecentPollers {
    pub fn add(&mut self, poller: RecentPoller) {
        self.bytes += poller.bytes();
        self.all.push_back((Instant::now(), poller.into()));
        self.evict();
    }

    /// Returns the latest first.
    pub fn list(&mut self) -> Vec<Arc<RecentPoller>> {
        self.evict();
        self.all.iter().rev().map(|(_, poller)| poller.clone()).collect()
    }

    fn evict(&mut self) {
        while let Some((_, oldest)) =
            self.all.pop_front_if(|(ended, _)| self.bytes > BYTES_MAX || ended.elapsed() > TTL)
        {
            self.bytes -= oldest.bytes();
        }
    }
}
