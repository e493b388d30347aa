//! A long poll ends when its client is told of a change. Until that client has fetched the content and
//! polls again, nothing else shows what it listens to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use model::auth::Caller;
use model::config::{ConfigKey, Md5};
use tokio::time::Instant;

/// Far longer than an SDK takes to come back, and shorter than it then holds its next poll.
const TTL: Duration = Duration::from_secs(10);
const BYTES_MAX: usize = 32 << 20;
/// About what a client, and each of its listens, takes besides the names of the keys.
const CLIENT_BYTES: usize = 2 << 10;
const LISTEN_BYTES: usize = 64;

#[derive(Default)]
pub struct RecentPollers {
    /// With when each left, the oldest first.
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
        self.forget_old();
    }

    /// The latest first.
    pub fn list(&mut self) -> Vec<Arc<RecentPoller>> {
        self.forget_old();
        self.all.iter().rev().map(|(_, poller)| poller.clone()).collect()
    }

    fn forget_old(&mut self) {
        while let Some((_, oldest)) =
            self.all.pop_front_if(|(left, _)| self.bytes > BYTES_MAX || left.elapsed() > TTL)
        {
            self.bytes -= oldest.bytes();
        }
    }
}
