//! Reads, publishes, compares and removes registers, and makes unique writes, on one node.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::prelude::*;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::target::Target;
use crate::operation::{Answer, Call, Key, Value};

const REGISTERS: usize = 4;

/// A register is replaced when it reaches either bound. Each unknown write can double the search
/// for a linearization.
const CALLS_PER_REGISTER: u32 = 200;
const UNKNOWNS_PER_REGISTER: u32 = 3;

/// The workers leave some CPU to the nodes, so that only the faults disturb them.
const INTERVAL_MS_MAX: u64 = 20;
const FAILURE_BACKOFF: Duration = Duration::from_millis(100);

/// The keys that the workers currently use.
pub struct Keys {
    target: Arc<Target>,
    registers: [Mutex<Register>; REGISTERS],
    /// The unique keys, in the order of their acknowledgements.
    uniques: Mutex<Vec<Key>>,
}

#[derive(Clone, Copy, Default)]
struct Register {
    number: u64,
    calls: u32,
    unknowns: u32,
    last_seen: Option<Value>,
}

impl Keys {
    pub fn new(target: Arc<Target>) -> Self {
        let registers =
            std::array::from_fn(|slot| Register { number: slot as u64, ..Register::default() }.into());
        Self { target, registers, uniques: Mutex::default() }
    }
}

impl Register {
    fn update(&mut self, call: Call, answer: &Answer) {
        self.calls += 1;
        self.unknowns += u32::from(matches!(answer, Answer::Unknown(_)) && call != Call::Read);
        if let Some(value) = answer.seen().or(call.result().filter(|_| *answer == Answer::Done)).flatten() {
            self.last_seen = Some(value);
        }
        if self.calls >= CALLS_PER_REGISTER || self.unknowns >= UNKNOWNS_PER_REGISTER {
            *self = Self { number: self.number + REGISTERS as u64, ..Self::default() };
        }
    }
}

pub struct Worker {
    pub client: Client,
    pub keys: Arc<Keys>,
    pub rng: StdRng,
}

impl Worker {
    pub async fn run(mut self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let answer = match self.rng.random_range(0..100) {
                0..15 => self.publish_unique().await,
                15..20 => self.read_unique().await,
                20..23 => {
                    self.client.call(Key::Hot, Call::Publish(self.keys.target.recorder.new_value())).await
                }
                _ => self.use_register().await,
            };
            let interval = Duration::from_millis(self.rng.random_range(0..=INTERVAL_MS_MAX));
            sleep(if answer.is_failure() { FAILURE_BACKOFF } else { interval }).await;
        }
    }

    async fn publish_unique(&mut self) -> Answer {
        let (key, answer) = self.client.publish_unique().await;
        if answer == Answer::Done {
            self.keys.uniques.lock().push(key);
        }
        answer
    }

    /// The newest key is the most likely to be missing on a node, and an old one to be read from a table.
    async fn read_unique(&mut self) -> Answer {
        let chosen = match &self.keys.uniques.lock()[..] {
            [.., newest] if self.rng.random() => Some(*newest),
            all => all.choose(&mut self.rng).copied(),
        };
        self.client.call(chosen.unwrap_or(Key::Unique(0)), Call::Read).await
    }

    async fn use_register(&mut self) -> Answer {
        let slot = &self.keys.registers[self.rng.random_range(0..REGISTERS)];
        let Register { number, last_seen, .. } = *slot.lock();
        let new_value = || self.keys.target.recorder.new_value();
        let call = match (self.rng.random_range(0..100), last_seen) {
            (0..35, _) => Call::Read,
            (35..45, _) => Call::Remove,
            (45..70, Some(expected)) => Call::CompareAndSet { expected, value: new_value() },
            _ => Call::Publish(new_value()),
        };
        let answer = self.client.call(Key::Register(number), call).await;
        let mut register = slot.lock();
        if register.number == number {
            register.update(call, &answer);
        }
        answer
    }
}
