//! A long poll ends when its client is told of a change. Until that client has fetched the content and
//! polls again, nothing else shows what it listens to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::{Caller, ConfigKey, Md5};

/// Far longer than an SDK takes to come back, and shorter than it then holds its next poll.
const LIFE: Duration = Duration::from_secs(10);
const BYTES_MAX: usize = 32 << 20;
/// About what a client, and each of its listens, takes besides the names of the keys.
const CLIENT_BYTES: usize = 2 << 10;
const LISTEN_BYTES: usize = 64;

#[derive(Default)]
pub struct Absentees {
    /// With when each left, the oldest first.
    all: VecDeque<(Instant, Arc<Absentee>)>,
    bytes: usize,
}

pub struct Absentee {
    pub caller: Caller,
    pub held: Vec<(ConfigKey, Option<Md5>)>,
}

impl Absentee {
    fn bytes(&self) -> usize {
        CLIENT_BYTES + self.held.iter().map(|(key, _)| LISTEN_BYTES + key.joined().len()).sum::<usize>()
    }
}

impl Absentees {
    pub fn add(&mut self, absentee: Absentee) {
        self.bytes += absentee.bytes();
        self.all.push_back((Instant::now(), absentee.into()));
        self.forget_old();
    }

    /// The latest first.
    pub fn list(&mut self) -> Vec<Arc<Absentee>> {
        self.forget_old();
        self.all.iter().rev().map(|(_, absentee)| absentee.clone()).collect()
    }

    fn forget_old(&mut self) {
        while let Some((_, oldest)) =
            self.all.pop_front_if(|(left, _)| self.bytes > BYTES_MAX || left.elapsed() > LIFE)
        {
            self.bytes -= oldest.bytes();
        }
    }
}
