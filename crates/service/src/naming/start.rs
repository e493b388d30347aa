//! Builds the parts of service discovery, and starts their tasks.

use std::sync::Arc;
use std::time::Duration;

use base::blocking::WorkQueue;
use model::naming::RegistryLimits;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::metrics::node::NodeMetrics;
use crate::naming::cache::RegistryCache;
use crate::naming::catalog::CatalogService;
use crate::naming::discovery::DiscoveryService;
use crate::naming::dispatcher::Dispatcher;
use crate::naming::edits::EditService;
use crate::naming::expiry::Expirer;
use crate::naming::groups::GroupCache;
use crate::naming::hub::SubscriberHub;
use crate::naming::instances::InstanceService;
use crate::naming::listing::ListingCache;
use crate::naming::liveness::Liveness;
use crate::naming::probes::{ProbeNetworks, Prober};
use crate::naming::proposer::NamingProposer;
use crate::naming::registrar::Registrar;
use crate::naming::resolver::Resolver;
use crate::naming::sessions::Sessions;
use crate::push::quota::ListenQuota;
use crate::shared::Shared;
use crate::wiring::service;

#[derive(Debug, Clone)]
pub struct NamingSettings {
    /// How long instances stay after their node has lost them through no fault of theirs.
    pub grace: Duration,
    pub limits: RegistryLimits,
    pub probe_networks: ProbeNetworks,
}

pub struct NamingServices {
    pub instances: Arc<InstanceService>,
    pub discovery: Arc<DiscoveryService>,
    pub catalog: Arc<CatalogService>,
    pub edits: Arc<EditService>,
}

/// The parts that must exist before Raft starts, as apply and other members' queries use them.
#[derive(Clone)]
pub struct NamingParts {
    pub cache: Arc<RegistryCache>,
    pub hub: Arc<SubscriberHub>,
    pub liveness: Arc<Liveness>,
}

impl NamingParts {
    pub fn new(quota: ListenQuota, metrics: &NodeMetrics) -> Self {
        let listings = ListingCache::new(metrics.naming.lists_encoded.clone());
        Self {
            cache: Arc::default(),
            hub: SubscriberHub::new(listings, quota).into(),
            liveness: Liveness::new().into(),
        }
    }

    /// The `tasks` must run on while the node drains, so that the last deregistrations are committed.
    pub fn start(&self, shared: Shared, settings: NamingSettings, tasks: &mut JoinSet<()>) -> NamingServices {
        let (Self { cache, hub, liveness }, NamingSettings { grace, limits, probe_networks: networks }) =
            (self, settings);
        let Shared { env, raft, clock, metrics, access, authorizer, availability, state, proposer } = shared;
        let proposer = service!(NamingProposer { proposer, limits });
        let registrar = service!(Registrar {
            env,
            node: raft.cluster().status().node,
            grace,
            clock,
            cache,
            liveness,
            availability,
            proposer,
            state: Mutex::default(),
            wake: Notify::new(),
        });
        let sessions = service!(Sessions {
            env,
            grace,
            liveness,
            availability,
            registrar,
            open: Mutex::default(),
            in_grace: Mutex::default()
        });
        let dispatcher = service!(Dispatcher { cache, hub, liveness, sessions, metrics });
        let expirer = service!(Expirer {
            grace,
            raft,
            availability,
            cache,
            liveness,
            proposer,
            metrics,
            work: WorkQueue::new(env, 1)
        });
        let prober =
            service!(Prober { env, networks, raft, cache, proposer, metrics, resolver: Resolver::new(env) });

        let (writer, timer, monitored) =
            (registrar.clone(), sessions.clone(), (liveness.clone(), availability.clone()));
        tasks.spawn(async move { writer.run().await });
        tasks.spawn(async move { timer.run_grace_timer().await });
        tasks.spawn(async move { monitored.0.run(&monitored.1).await });
        tasks.spawn(async move { dispatcher.run().await });
        tasks.spawn(async move { expirer.run().await });
        if !networks.0.is_empty() {
            tasks.spawn(async move { prober.run().await });
        }

        NamingServices {
            instances: service!(InstanceService {
                raft,
                access,
                authorizer,
                availability,
                cache,
                liveness,
                proposer,
                registrar,
                sessions
            }),
            discovery: service!(DiscoveryService {
                access,
                authorizer,
                availability,
                cache,
                hub,
                proposer,
                metrics
            }),
            catalog: service!(CatalogService {
                raft,
                clock,
                access,
                authorizer,
                state,
                cache,
                proposer,
                groups: GroupCache::new()
            }),
            edits: service!(EditService { raft, authorizer, cache, proposer, networks }),
        }
    }
}
