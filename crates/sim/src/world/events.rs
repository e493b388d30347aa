//! Work that is due at a later time.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use promises::operation::Time;

use crate::world::os::now;

type Event = Box<dyn FnOnce() + Send>;

/// Events of the same time run in the order in which they were added.
#[derive(Default)]
pub struct EventQueue(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    events: BTreeMap<(Time, u64), Event>,
    added: u64,
}

impl EventQueue {
    pub fn add(&self, delay: Duration, event: impl FnOnce() + Send + 'static) {
        let Queue { events, added } = &mut *self.0.lock();
        *added += 1;
        events.insert((now() + delay, *added), Box::new(event));
    }

    pub fn due(&self) -> Time {
        self.0.lock().events.first_key_value().map_or(Time::MAX, |((time, _), _)| *time)
    }

    pub fn run_next(&self) {
        let next = self.0.lock().events.pop_first();
        if let Some((_, event)) = next {
            event();
        }
    }

    pub fn clear(&self) {
        // An event may add another as it is dropped, so the lock is released first.
        let events = std::mem::take(&mut self.0.lock().events);
        drop(events);
    }
}
