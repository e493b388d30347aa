//! What all parts of a simulation share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use crate::plan::Plan;
use crate::world::events::EventQueue;
use crate::world::trace::Trace;

pub struct World {
    pub plan: Plan,
    pub trace: Trace,
    /// The events of the network, which go on while a process is paused.
    pub events: EventQueue,
    rng: Mutex<Xoshiro256PlusPlus>,
    has_faults: AtomicBool,
}

impl World {
    pub fn new(seed: u64, trace: Trace) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let plan = Plan::draw(&mut rng);
        Self { plan, trace, events: EventQueue::default(), rng: rng.into(), has_faults: false.into() }
    }

    /// `draw` must not use the world.
    pub fn with_rng<T>(&self, draw: impl FnOnce(&mut Xoshiro256PlusPlus) -> T) -> T {
        draw(&mut self.rng.lock())
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.rng.lock().random_bool(probability)
    }

    pub fn below(&self, bound: usize) -> usize {
        self.rng.lock().random_range(0..bound)
    }

    pub fn up_to(&self, max: Duration) -> Duration {
        max.mul_f64(self.rng.lock().random())
    }

    pub fn choose<T: Clone>(&self, options: &[T]) -> Option<T> {
        options.choose(&mut self.rng.lock()).cloned()
    }

    /// Turns on or off the faults that a node meets by chance, at a failpoint, a write or an answer.
    pub fn allow_faults(&self, has_faults: bool) {
        self.has_faults.store(has_faults, Ordering::Relaxed);
    }

    pub fn fault_by_chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.has_faults.load(Ordering::Relaxed) && self.chance(probability)
    }
}
