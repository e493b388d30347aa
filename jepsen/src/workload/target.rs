//! What all clients of a run share.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use promises::history::Recorder;

use crate::plan::NegativeControl;

const LOSS_CHANCE: f64 = 0.3;

pub struct Target {
    pub addresses: Vec<SocketAddr>,
    pub recorder: Recorder,
    pub control: Option<NegativeControl>,
    loses_answers: AtomicBool,
}

impl Target {
    pub fn new(addresses: Vec<SocketAddr>, control: Option<NegativeControl>) -> Self {
        Self {
            addresses,
            recorder: Recorder::since(std::time::Instant::now()),
            control,
            loses_answers: false.into(),
        }
    }

    /// While this is on, gRPC clients lose the answers to some of their writes.
    pub fn set_losing_answers(&self, is_on: bool) {
        self.loses_answers.store(is_on, Ordering::Relaxed);
    }

    pub(super) fn should_lose_answer(&self) -> bool {
        self.loses_answers.load(Ordering::Relaxed) && rand::random_bool(LOSS_CHANCE)
    }
}
