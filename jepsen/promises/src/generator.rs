//! Chooses the next call of a client, so that the checkers can decide on the history in little time.

use parking_lot::Mutex;
use rand::prelude::*;

use crate::history::Recorder;
use crate::operation::{Answer, Call, Key, Value};
use crate::release::{Changes, Revision};

const REGISTERS: u64 = 4;

/// A register is replaced when it reaches either bound. Each unknown write can double the search
/// for a linearization.
const CALLS_PER_REGISTER: u32 = 200;
const UNKNOWNS_PER_REGISTER: u32 = 3;

const REMOVAL_CHANCE: f64 = 0.2;

/// The keys that the workers currently use.
pub struct Keys {
    registers: [Mutex<Register>; REGISTERS as usize],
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

impl Default for Keys {
    fn default() -> Self {
        let registers =
            std::array::from_fn(|slot| Register { number: slot as u64, ..Register::default() }.into());
        Self { registers, uniques: Mutex::default() }
    }
}

impl Keys {
    /// The caller must then report the answer to [`Self::observe`].
    pub fn next_call(&self, recorder: &Recorder, rng: &mut impl Rng) -> (Key, Call) {
        match rng.random_range(0..100) {
            0..15 => {
                let value = recorder.new_value();
                (Key::Unique(value.0), Call::Publish(value))
            }
            15..20 => (self.unique_to_read(rng), Call::Read),
            20..23 => (Key::Hot, Call::Publish(recorder.new_value())),
            _ => self.use_register(recorder, rng),
        }
    }

    pub fn observe(&self, key: Key, call: Call, answer: &Answer) {
        match key {
            Key::Unique(_) if *answer == Answer::Done => self.uniques.lock().push(key),
            Key::Register(number) => {
                let mut register = self.registers[(number % REGISTERS) as usize].lock();
                if register.number == number {
                    register.update(call, answer);
                }
            }
            _ => {}
        }
    }

    /// The newest key is the most likely to be missing on a node, and an old one to be read from a table.
    fn unique_to_read(&self, rng: &mut impl Rng) -> Key {
        let chosen = match &self.uniques.lock()[..] {
            [.., newest] if rng.random() => Some(*newest),
            all => all.choose(rng).copied(),
        };
        chosen.unwrap_or(Key::Unique(0))
    }

    fn use_register(&self, recorder: &Recorder, rng: &mut impl Rng) -> (Key, Call) {
        let Register { number, last_seen, .. } =
            *self.registers[rng.random_range(0..REGISTERS as usize)].lock();
        let call = match (rng.random_range(0..100), last_seen) {
            (0..35, _) => Call::Read,
            (35..45, _) => Call::Remove,
            (45..70, Some(expected)) => Call::CompareAndSet { expected, value: recorder.new_value() },
            _ => Call::Publish(recorder.new_value()),
        };
        (Key::Register(number), call)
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
            *self = Self { number: self.number + REGISTERS, ..Self::default() };
        }
    }
}

/// `chunked_chance` is the chance of a release that is too large for one log entry.
pub fn next_release(recorder: &Recorder, rng: &mut impl Rng, chunked_chance: f64) -> Changes {
    let if_revision = match rng.random_range(0..100) {
        0..5 => Some(Revision::ZERO),
        // This condition may hold when the node plans the release, but fail when it is applied.
        5..25 => recorder.history().releases.iter().rev().find_map(|last| last.answer.done().copied()),
        _ => None,
    };
    if rng.random_bool(chunked_chance) {
        Changes { value: recorder.new_value().chunked(), removes: false, if_revision }
    } else {
        Changes { value: recorder.new_value(), removes: rng.random_bool(REMOVAL_CHANCE), if_revision }
    }
}
