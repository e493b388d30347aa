//! The calls of each provider's life.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use crate::naming::calls::{GRACE, InstanceId, NamingCall, NamingHistory, NamingRecord, Reply};
use crate::operation::Time;
use crate::record::Outcome;

/// A lease is renewed only once a second, and a node may answer for a moment after its last renewal.
const RENEWAL_LAG_MAX: Duration = Duration::from_secs(4);
const CALLS_SHOWN: usize = 8;

#[derive(Default)]
pub struct Life<'a>(Vec<&'a NamingRecord>);

pub fn lives(history: &NamingHistory) -> BTreeMap<InstanceId, Life<'_>> {
    let mut lives = BTreeMap::<_, Life>::new();
    for (id, record) in history.calls.iter().filter_map(|record| Some((record.call.instance()?, record))) {
        lives.entry(id).or_default().0.push(record);
    }
    lives
}

impl<'a> Life<'a> {
    pub fn registrations(&self) -> impl DoubleEndedIterator<Item = &'a NamingRecord> {
        self.0
            .iter()
            .copied()
            .filter(|one| matches!(one.call, NamingCall::Register(_)) && one.answer.done().is_some())
    }

    pub fn last_calls_before(&self, read: &NamingRecord) -> impl Iterator<Item = &'a NamingRecord> {
        self.0.iter().copied().filter(|one| one.start < read.end).tail(CALLS_SHOWN)
    }

    /// Returns the first call by which the provider gives its instance up.
    pub fn end(&self) -> Option<&'a NamingRecord> {
        self.0.iter().copied().find(|one| matches!(one.call, NamingCall::Deregister(_) | NamingCall::Die(_)))
    }

    /// Returns the acknowledged deregistration, unless a registration of unknown outcome may take effect after it.
    pub fn final_deregistration(&self) -> Option<&'a NamingRecord> {
        let may_be_late = |one: &&NamingRecord| {
            matches!((one.call, &one.answer), (NamingCall::Register(_), Outcome::Unknown(_)))
        };
        let is_done = |one: &&NamingRecord| {
            matches!(one.call, NamingCall::Deregister(_)) && one.answer.done().is_some()
        };
        self.0.iter().copied().find(is_done).filter(|_| !self.0.iter().any(may_be_late))
    }

    /// Whether the provider may have been out of touch for a whole grace period, between its last registration
    /// before `read` and the end of that.
    pub fn may_have_expired_by(&self, read: &NamingRecord) -> bool {
        let since =
            self.registrations().rfind(|one| one.end <= read.start).map_or(Time::ZERO, |one| one.start);
        let is_contact =
            |one: &&&NamingRecord| one.answer.done().is_some_and(|reply| *reply != Reply::UnknownInstance);
        let contacts =
            self.0.iter().filter(is_contact).filter(|one| one.start >= since && one.end <= read.end);
        let spans = contacts.map(|one| (one.start, one.end)).chain([(read.end, read.end)]);
        spans.tuple_windows().any(|((start, _), (_, end))| end - start >= GRACE - RENEWAL_LAG_MAX)
    }
}
