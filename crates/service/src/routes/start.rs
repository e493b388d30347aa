//! Builds the parts of the name server, and starts its task.

use std::sync::Arc;

use model::routes::{RouteOptions, Routes};
use tokio::task::JoinSet;

use crate::naming::liveness::Liveness;
use crate::routes::access::RouteAccess;
use crate::routes::admin::RouteAdmin;
use crate::routes::brokers::BrokerService;
use crate::routes::cache::RouteCache;
use crate::routes::expiry::BrokerExpirer;
use crate::routes::presence::Presence;
use crate::routes::proposer::RouteProposer;
use crate::routes::reads::RouteReads;
use crate::routes::sessions::RouteSessions;
use crate::shared::Shared;
use crate::wiring::service;

pub struct RouteSettings {
    /// Whether this node has the name server's port. One that lacks it still stores routes, and may lead.
    pub is_served: bool,
    pub access: RouteAccess,
    pub options: RouteOptions,
    /// Whether a registration of several topics is taken to list all of them.
    pub deletes_unlisted: bool,
    pub topics_max: u64,
}

impl Default for RouteSettings {
    fn default() -> Self {
        Self {
            is_served: false,
            access: RouteAccess::default(),
            options: RouteOptions::default(),
            deletes_unlisted: false,
            topics_max: Routes::DEFAULT_TOPICS_MAX,
        }
    }
}

pub struct RouteServices {
    pub sessions: Arc<RouteSessions>,
    pub reads: Arc<RouteReads>,
    pub brokers: Arc<BrokerService>,
    pub admin: Arc<RouteAdmin>,
}

/// The parts that must exist before Raft starts, as apply and other members' queries use them.
#[derive(Clone)]
pub struct RouteParts {
    pub cache: Arc<RouteCache>,
    pub presence: Arc<Presence>,
    liveness: Arc<Liveness>,
}

impl RouteParts {
    pub fn new(liveness: Arc<Liveness>, settings: &RouteSettings) -> Self {
        Self { cache: Arc::default(), presence: Presence::new(settings.is_served).into(), liveness }
    }

    pub fn start(&self, shared: Shared, settings: RouteSettings, tasks: &mut JoinSet<()>) -> RouteServices {
        let Self { cache, presence, liveness } = self;
        let Shared { env, raft, metrics, authorizer, availability, proposer, .. } = shared;
        let RouteSettings { is_served, access, options, deletes_unlisted, topics_max } = settings;
        let proposer = service!(RouteProposer { availability, proposer, cache, topics_max });
        let expirer = service!(BrokerExpirer { env, raft, availability, liveness, cache, proposer, metrics });
        tasks.spawn(async move { expirer.run().await });
        let access_control = shared.access;
        RouteServices {
            sessions: service!(RouteSessions {
                env,
                access: access,
                access_control,
                metrics,
                availability,
                liveness,
                presence
            }),
            reads: service!(RouteReads { authorizer, availability, cache, proposer, options }),
            brokers: service!(BrokerService { cache, presence, proposer, deletes_unlisted }),
            admin: service!(RouteAdmin { authorizer, cache, proposer, is_served }),
        }
    }
}
