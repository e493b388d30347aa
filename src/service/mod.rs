//! The operations. Every front door calls these, and nothing below them.

mod abilities;
mod accounts;
mod availability;
mod backup;
mod balance;
mod bulk;
mod canaries;
mod compare;
mod error;
mod feed;
mod figures;
mod folders;
mod forecast;
mod gate;
mod history;
mod listens;
mod namespaces;
mod operations;
mod outage;
mod reads;
mod releases;
mod rollback;
mod rollout;
mod search;
mod upkeep;
mod writes;

use std::sync::Arc;
use std::time::Duration;

pub use self::abilities::Abilities;
pub use self::accounts::{AccountsChange, CutOffClients, Founding, Roster};
pub use self::availability::{Freshness, ReadMode};
pub use self::backup::Restored;
pub use self::bulk::{Destination, Incoming, Original, Policy, Report};
pub use self::canaries::{CanaryOutcome, CanaryStep};
pub use self::compare::{Comparison, Mismatch};
pub use self::error::{FailureKind, Missing, Obstacle, ServiceError, Unavailable};
pub use self::feed::{Feed, FeedFilter, FeedStart};
pub use self::folders::{
    ApplyOptions, FolderFile, FolderPlan, FolderRequest, NoticeKind, PlanNotice, PlannedChange,
};
pub use self::forecast::{Forecast, Prospect};
pub use self::gate::Rates;
pub use self::history::Revealed;
pub use self::listens::{Compared, Listener, LocalListeners};
pub use self::namespaces::{NamespaceChoice, NamespaceStatus};
pub use self::operations::OperationError;
pub use self::outage::StaleServing;
pub use self::reads::Found;
pub use self::releases::{Holding, Note, Reading, ReleaseRequest, Running, Step};
pub use self::rollback::{Undo, Undone};
pub use self::rollout::{CanaryReach, Follower, Rollout, Subject};
pub use self::search::{Bulk, Selection};
pub use self::writes::{Stamp, Validation, WriteRequest};
pub use crate::access::{Denied, Session};
pub use crate::consensus::{
    ClusterListens, ClusterStatus, Finding, Health, HostPort, MemberChange, MemberRequest, MemberStatus,
    Objection, Plan, Verdict, Verification, parse_node_name,
};
pub use crate::domain::Record;
pub use crate::push::{
    ClientKind, Difference, Listen, News, Notice, Occasion, Presence, TooManyListens, Watch, WatchLimit,
};
pub use crate::storage::{Label, Member};

use self::availability::Availability;
use crate::access::Access;
use crate::budget::Budget;
use crate::consensus::Consensus;
use crate::dump::Dump;
use crate::metrics::ChangeCounts;
use crate::push::Registry;
use crate::storage::Database;

pub struct Service {
    consensus: Arc<Consensus>,
    database: Database,
    dump: Arc<Dump>,
    registry: Arc<Registry>,
    access: Arc<Access>,
    change_counts: Arc<ChangeCounts>,
    availability: Availability,
    rates: Rates,
    history_life: Duration,
    top_changes: usize,
    budget: Budget,
}

pub struct Parts {
    pub budget: Budget,
    pub consensus: Arc<Consensus>,
    pub database: Database,
    pub dump: Arc<Dump>,
    pub registry: Arc<Registry>,
    pub access: Arc<Access>,
    pub change_counts: Arc<ChangeCounts>,
}

pub struct Settings {
    pub read_mode: ReadMode,
    pub history_life: Duration,
    pub rates: Rates,
    /// How many of the most changed configs the metrics show.
    pub top_changes: usize,
}

impl Service {
    pub fn new(parts: Parts, Settings { read_mode, history_life, rates, top_changes }: Settings) -> Self {
        let Parts { budget, consensus, database, dump, registry, access, change_counts } = parts;
        let availability = Availability::new(consensus.clone(), read_mode);
        Self {
            consensus,
            database,
            dump,
            registry,
            access,
            change_counts,
            availability,
            rates,
            history_life,
            top_changes,
            budget,
        }
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Reacts to the loss and return of the quorum, for as long as the node runs.
    pub async fn watch_quorum(&self) {
        tokio::join!(
            self.availability.watch(async || self.verify_listens().await),
            self.watch_stale_span(),
            self.availability.watch_exclusion()
        );
    }

    /// How long this node keeps history when it leads.
    pub fn history_life(&self) -> Duration {
        self.history_life
    }

    pub fn cluster_status(&self) -> ClusterStatus {
        self.consensus.status()
    }

    /// Whether a load balancer should send clients here: the node can vouch for its answers, or the admin has
    /// told it to serve without.
    pub fn check_ready(&self) -> Result<(), Unavailable> {
        self.availability.check_ready()?;
        if self.access.awaits_admin() { Err(Unavailable::Joining) } else { Ok(()) }
    }

    /// Whether a client should connect or stay here: the node can answer, if only with stale copies.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        self.availability.check_serving()
    }

    /// Returns when a connected client should be sent to look for another node.
    pub async fn dismissal(&self, kind: ClientKind) -> Unavailable {
        self.availability.dismissal(kind).await
    }

    /// Turns new clients away and dismisses the connected ones. Calls under way still finish.
    pub fn begin_drain(&self) {
        self.availability.begin_drain();
    }
}
