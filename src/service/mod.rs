//! The operations. Every front door calls these, and nothing below them.

mod accounts;
mod availability;
mod bulk;
mod error;
mod gate;
mod history;
mod listens;
mod namespaces;
mod reads;
mod search;
mod upkeep;
mod writes;

use std::sync::Arc;
use std::time::Duration;

pub use self::accounts::Founding;
pub use self::availability::{Freshness, ReadMode};
pub use self::bulk::{Destination, Incoming, Original, Policy, Report};
pub use self::error::{ServiceError, Unavailable};
pub use self::gate::Rates;
pub use self::history::Revealed;
pub use self::listens::{Compared, Listener};
pub use self::namespaces::NamespaceStatus;
pub use self::reads::{Found, Record};
pub use self::search::{Bulk, Selection};
pub use self::writes::WriteRequest;
pub use crate::access::{Denied, Session};
pub use crate::consensus::{ClusterListens, ClusterStatus, HostPort, MemberStatus};
pub use crate::push::{
    ClientKind, Difference, Listen, News, Notice, Occasion, Presence, TooManyListens, Watch, WatchLimit,
};

use self::availability::Availability;
use crate::access::Access;
use crate::consensus::Consensus;
use crate::dump::Cache;
use crate::push::Registry;
use crate::storage::Database;

pub struct Service {
    consensus: Arc<Consensus>,
    database: Database,
    cache: Arc<Cache>,
    registry: Arc<Registry>,
    access: Arc<Access>,
    availability: Availability,
    rates: Rates,
    history_life: Duration,
}

pub struct Settings {
    pub read_mode: ReadMode,
    pub history_life: Duration,
    pub rates: Rates,
}

impl Service {
    pub fn new(
        consensus: Arc<Consensus>,
        database: Database,
        cache: Arc<Cache>,
        registry: Arc<Registry>,
        access: Arc<Access>,
        Settings { read_mode, history_life, rates }: Settings,
    ) -> Self {
        let availability = Availability::new(consensus.clone(), read_mode);
        Self { consensus, database, cache, registry, access, availability, rates, history_life }
    }

    /// Reacts to the loss and return of the quorum, for as long as the node runs.
    pub async fn watch_quorum(&self) {
        self.availability.watch(|| self.registry.verify_listens()).await;
    }

    /// How long this node keeps history when it leads.
    pub fn history_life(&self) -> Duration {
        self.history_life
    }

    pub fn cluster_status(&self) -> ClusterStatus {
        self.consensus.status()
    }

    /// Whether a load balancer should send clients here: the node can vouch for its answers.
    pub fn check_ready(&self) -> Result<(), Unavailable> {
        self.availability.check_ready()?;
        if self.access.awaits_admin() { Err(Unavailable::Joining) } else { Ok(()) }
    }

    /// Whether a client should connect or stay here: the node can answer, if only with stale copies.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        self.availability.check_serving()
    }

    /// Returns when a connected client should be sent to look for another node.
    pub async fn dismissal(&self) -> Unavailable {
        self.availability.dismissal().await
    }

    /// Turns new clients away and dismisses the connected ones. Calls under way still finish.
    pub fn begin_drain(&self) {
        self.availability.begin_drain();
    }
}
