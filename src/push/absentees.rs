//! A long poll ends when its client is told of a change. Until that client has fetched the content and
//! polls again, nothing else shows what it listens to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::domain::{Caller, ConfigKey, Md5};

/// Far longer than an SDK takes to come back, and shorter than it then holds its next poll.
const LIFE: Duration = Duration::from_secs(10);
const LISTENS_MAX: usize = 1_000_000;
/// A client takes about as much memory as this many of its listens.
const CLIENT_WEIGHT: usize = 20;

#[derive(Default)]
pub struct Absentees {
    /// With when each left, the oldest first.
    all: VecDeque<(Instant, Arc<Absentee>)>,
    weight: usize,
}

pub struct Absentee {
    pub caller: Caller,
    pub held: Vec<(ConfigKey, Option<Md5>)>,
}

impl Absentees {
    pub fn add(&mut self, absentee: Absentee) {
        self.weight += CLIENT_WEIGHT + absentee.held.len();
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
            self.all.pop_front_if(|(left, _)| self.weight > LISTENS_MAX || left.elapsed() > LIFE)
        {
            self.weight -= CLIENT_WEIGHT + oldest.held.len();
        }
    }
}
