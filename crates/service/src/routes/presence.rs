//! What this node has heard of each broker. The leader asks for it, and it never enters the log.

use std::time::Duration;

use lru::LruCache;
use model::routes::{Broker, BrokerKey, DataVersion, Routes, Stamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Brokers that have left are forgotten only when others need the room.
const NOTES_MAX: usize = 2 * Routes::BROKERS_MAX;

/// The brokers that the leader asks about. A stamp means that it is about to remove that registration.
pub type BrokerQuery = Vec<(BrokerKey, Option<Stamp>)>;

#[derive(Debug, Serialize, Deserialize)]
pub struct BrokerReport {
    /// For how long the node has served without a pause or an outage.
    pub uptime: Duration,
    pub heard: Vec<Option<Heard>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Heard {
    pub silence: Duration,
    pub link: Link<Duration>,
}

/// The state of the connection on which the broker was last heard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link<Time> {
    Open,
    ClosedByBroker(Time),
    /// The node has ended it, or has given the broker a reason to.
    Lost,
}

pub struct Presence {
    is_served: bool,
    notes: Mutex<LruCache<BrokerKey, Notes>>,
}

#[derive(Default)]
struct Notes {
    contact: Option<Contact>,
    doubted: Option<Stamp>,
    /// The version of the latest registration, and how many in a row have had it.
    version: Option<(DataVersion, u8)>,
}

struct Contact {
    session: u64,
    at: Instant,
    link: Link<Instant>,
}

impl Presence {
    pub fn new(is_served: bool) -> Self {
        Self { is_served, notes: LruCache::unbounded().into() }
    }

    pub fn hear(&self, broker: &BrokerKey, session: u64) {
        self.note(broker, |notes| {
            notes.contact = Some(Contact { session, at: Instant::now(), link: Link::Open })
        });
    }

    /// It has no effect if the broker has been heard on another connection since.
    pub fn close(&self, broker: &BrokerKey, session: u64, link: Link<Instant>) {
        let mut all = self.notes.lock();
        let contact = all.peek_mut(broker).and_then(|notes| notes.contact.as_mut());
        contact
            .filter(|contact| contact.session == session)
            .into_iter()
            .for_each(|contact| contact.link = link);
    }

    /// Notes the version of a registration, and returns whether this is the second in a row that has it.
    pub fn repeats_version(&self, broker: &BrokerKey, version: DataVersion) -> bool {
        self.note(broker, |notes| {
            let count = notes.version.filter(|(last, _)| *last == version).map_or(0, |(_, count)| count);
            notes.version = Some((version, count.saturating_add(1)));
            count == 1
        })
    }

    /// Whether the leader is about to remove this registration. Only a new stamp can then keep the broker.
    pub fn is_doubted(&self, stored: &Broker) -> bool {
        self.notes.lock().peek(&stored.info.key).is_some_and(|notes| notes.doubted == Some(stored.stamp))
    }

    /// Returns `None` if this node is no name server, as its silence then says nothing.
    pub fn report(&self, query: &BrokerQuery, uptime: Duration) -> Option<BrokerReport> {
        let heard = query.iter().map(|(broker, doubted)| {
            self.note(broker, |notes| {
                notes.doubted = doubted.or(notes.doubted);
                let Contact { at, link, .. } = notes.contact.as_ref()?;
                let link = match link {
                    Link::Open => Link::Open,
                    Link::ClosedByBroker(at) => Link::ClosedByBroker(at.elapsed()),
                    Link::Lost => Link::Lost,
                };
                Some(Heard { silence: at.elapsed(), link })
            })
        });
        self.is_served.then(|| BrokerReport { uptime, heard: heard.collect() })
    }

    fn note<T>(&self, broker: &BrokerKey, edit: impl FnOnce(&mut Notes) -> T) -> T {
        let mut all = self.notes.lock();
        if all.len() > NOTES_MAX {
            all.pop_lru();
        }
        edit(all.get_or_insert_mut_ref(broker, Notes::default))
    }
}
