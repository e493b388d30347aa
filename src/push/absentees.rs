//! A long poll ends when its client is told of a change. Until that client has fetched the content and
//! polls again, nothing else shows that it is behind.

use std::num::NonZeroUsize;
use std::time::Duration;

use lru::LruCache;
use tokio::time::Instant;

use crate::domain::{Caller, ConfigKey, Md5};

/// Far longer than an SDK takes to come back, and shorter than it then holds its next poll.
const LIFE: Duration = Duration::from_secs(10);
const LISTENS_MAX: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

/// By key, address and application.
pub struct Absentees(LruCache<(ConfigKey, String, String), Absentee>);

#[derive(Clone)]
pub struct Absentee {
    pub caller: Caller,
    pub held: Option<Md5>,
    left: Instant,
}

impl Absentees {
    pub fn new() -> Self {
        Self(LruCache::sparse(LISTENS_MAX))
    }

    pub fn add(&mut self, key: ConfigKey, caller: Caller, held: Option<Md5>) {
        self.forget_old();
        let app = caller.label(Caller::APP_LABEL).unwrap_or_default().into();
        self.0.put((key, caller.client_address(), app), Absentee { caller, held, left: Instant::now() });
    }

    pub fn find(&mut self, is_wanted: impl Fn(&ConfigKey) -> bool) -> Vec<(ConfigKey, Absentee)> {
        self.forget_old();
        let wanted = self.0.iter().filter(|((key, ..), _)| is_wanted(key));
        wanted.map(|((key, ..), absentee)| (key.clone(), absentee.clone())).collect()
    }

    fn forget_old(&mut self) {
        while self.0.peek_lru().is_some_and(|(_, oldest)| oldest.left.elapsed() > LIFE) {
            self.0.pop_lru();
        }
    }
}
