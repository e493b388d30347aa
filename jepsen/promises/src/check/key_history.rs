//! Works out which values of one key a client may see, under any order of the concurrent writes.

use crate::operation::{Answer, ClientId, Operation, Time, Value};

#[derive(Clone, Copy)]
pub struct KeyHistory<'a>(pub &'a [Operation]);

impl<'a> KeyHistory<'a> {
    /// Returns the last invoked of the writes acknowledged by `time`. It has overwritten every write that
    /// took effect before it was invoked.
    pub fn last_acknowledged(self, time: Time) -> Option<&'a Operation> {
        self.0
            .iter()
            .filter(|write| write.answer == Answer::Done && write.end <= time)
            .max_by_key(|write| write.start)
    }

    pub fn write_of(self, value: Value) -> Option<&'a Operation> {
        self.0.iter().find(|write| write.call.result() == Some(Some(value)))
    }

    /// Returns the earliest time at which the key can hold `content`, if `earlier` has taken effect.
    pub fn possible_from(self, content: Option<Value>, earlier: Option<&Operation>) -> Option<Time> {
        if content.is_none() && earlier.is_none() {
            return Some(Time::ZERO);
        }
        let floor = earlier.map_or(Time::ZERO, |write| write.start);
        let writes = self.0.iter().filter(|write| write.call.result() == Some(content));
        writes
            .filter(|write| self.effective_by(write).is_some_and(|by| by >= floor))
            .map(|write| write.start)
            .min()
    }

    /// A publish of unknown outcome has taken effect once anyone has seen it.
    fn effective_by(self, write: &Operation) -> Option<Time> {
        match (write.effective_by()?, write.call.result()?) {
            (Time::MAX, published @ Some(_)) => {
                let first_read = self.0.iter().find(|read| read.answer.seen() == Some(published));
                Some(first_read.map_or(Time::MAX, |read| read.end))
            }
            (by, _) => Some(by),
        }
    }

    /// Whether `read` can have come after `earlier`.
    pub fn can_follow(self, read: &Operation, earlier: Option<&Operation>) -> bool {
        read.answer
            .seen()
            .is_none_or(|content| self.possible_from(content, earlier).is_some_and(|from| from <= read.end))
    }

    /// Returns the acknowledged write that `read` has missed, if any.
    pub fn missed_by(self, read: &Operation) -> Option<&'a Operation> {
        self.last_acknowledged(read.start).filter(|write| !self.can_follow(read, Some(write)))
    }

    /// Returns the successful reads of a listener.
    pub fn fetches(self, listener: usize) -> impl Iterator<Item = &'a Operation> {
        self.0
            .iter()
            .filter(move |read| read.who == ClientId::Listener(listener) && read.answer.seen().is_some())
    }

    /// When the listener first held content as new as all that was acknowledged by `due`.
    pub fn caught_up_at(self, listener: usize, due: Time) -> Option<Time> {
        let fetched = self.fetches(listener).map(|read| (read.end, read.answer.seen().flatten()));
        let held: Vec<_> = std::iter::once((Time::ZERO, None)).chain(fetched).collect();
        let ends = held.iter().skip(1).map(|(from, _)| *from).chain([Time::MAX]);
        let write = self.last_acknowledged(due);
        held.iter().zip(ends).filter(|(_, until)| *until > due).find_map(|(&(from, content), until)| {
            Some(self.possible_from(content, write)?.max(from).max(due)).filter(|time| *time < until)
        })
    }

    pub fn all_caught_up(self, listeners: usize, due: Time) -> bool {
        (0..listeners).all(|listener| self.caught_up_at(listener, due).is_some())
    }
}
