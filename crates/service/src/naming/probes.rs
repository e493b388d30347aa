//! The leader probes persistent instances, and commits each change of their health.
//!
//! Whoever may register an instance chooses its address, so a probe goes only to the networks that the operator
//! has listed.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::net::ByteStream;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::Empty;
use hyper::header::{CONNECTION, HOST};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use model::Principal;
use model::config::KeyPattern;
use model::naming::{
    Action, Cluster, HealthCheck, InstanceKey, Metadata, Observation, Owner, Registration, Registry, Service,
    ServiceKey,
};
use raft::Raft;
use tokio::time::{Instant, sleep, timeout};

use crate::metrics::node::NodeMetrics;
use crate::naming::cache::RegistryCache;
use crate::naming::expiry::OBSERVATIONS_PER_ENTRY_MAX;
use crate::naming::proposer::NamingProposer;
use crate::naming::resolver::{Lookup, Resolver};

const INTERVAL: Duration = Duration::from_secs(2);
/// This applies to the connection, and again to the response.
const STEP_TIMEOUT: Duration = Duration::from_millis(500);
const CONCURRENT_MAX: usize = 256;
/// This many results in a row change an instance's health, as in Nacos.
const STREAK: u8 = 3;

/// The networks that probes may reach.
#[derive(Debug, Clone, Default)]
pub struct ProbeNetworks(pub Arc<[IpNet]>);

impl ProbeNetworks {
    /// Whether the instance is certain to be probed, which one with a host name is not.
    pub(crate) fn is_probed(&self, service: &Service, instance: &InstanceKey) -> bool {
        instance.address().parse::<SocketAddr>().is_ok() && self.may_probe(service, instance)
    }

    /// A host name counts as reachable. It is checked at each probe, once it is resolved.
    fn may_probe(&self, service: &Service, instance: &InstanceKey) -> bool {
        let is_persistent =
            service.entry(instance).is_some_and(|entry| entry.of(Owner::Persistent).is_some());
        let is_listed = match instance.address().parse::<SocketAddr>() {
            Ok(address) => self.contains(address.ip()),
            Err(_) => !self.0.is_empty(),
        };
        is_persistent && is_listed && service.cluster(instance.cluster()).check != HealthCheck::None
    }

    /// A connection to the unspecified address would reach this host.
    fn contains(&self, ip: IpAddr) -> bool {
        let ip = ip.to_canonical();
        !ip.is_unspecified() && self.0.iter().any(|network| network.contains(&ip))
    }
}

pub struct Prober {
    pub(crate) env: Env,
    pub(crate) networks: ProbeNetworks,
    pub(crate) raft: Arc<Raft>,
    pub(crate) cache: Arc<RegistryCache>,
    pub(crate) proposer: Arc<NamingProposer>,
    pub(crate) metrics: Arc<NodeMetrics>,
    pub(crate) resolver: Resolver,
}

struct Target {
    service: ServiceKey,
    registration: Registration,
    cluster: Cluster,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ProbeResult {
    Passed,
    /// The failure may be a passing one.
    Failed,
    /// The instance has answered that it does not serve.
    Refused,
}

/// For each instance that was probed in a round, how many results in a row have contradicted its health.
type Streaks = BTreeMap<(ServiceKey, InstanceKey), u8>;

impl Prober {
    /// It never returns.
    pub async fn run(&self) {
        let mut streaks = Streaks::new();
        loop {
            sleep(INTERVAL).await;
            streaks =
                if self.raft.cluster().is_leader() { self.probe_all(&streaks).await } else { Streaks::new() };
        }
    }

    async fn probe_all(&self, earlier: &Streaks) -> Streaks {
        let (registry, networks) = (self.cache.committed(), self.networks.clone());
        let targets = self.env.blocking(move || targets(&registry, &networks)).await;
        let probes = stream::iter(targets).map(|target| async move {
            let key = (target.service.clone(), target.registration.instance.key.clone());
            (self.probe(&target, earlier.contains_key(&key)).await, key, target.registration)
        });
        let (mut results, mut streaks) = (probes.buffer_unordered(CONCURRENT_MAX), Streaks::new());
        let mut observations = Vec::new();
        while let Some((result, key, Registration { instance, registered_ms, .. })) = results.next().await {
            let Some(result) = result else { continue };
            let is_healthy = result == ProbeResult::Passed;
            let mut streak =
                if is_healthy == instance.is_healthy { 0 } else { earlier.get(&key).unwrap_or(&0) + 1 };
            if streak >= STREAK || (streak > 0 && result == ProbeResult::Refused) {
                let (service, instance) = key.clone();
                observations.push(Observation::Probed { service, instance, registered_ms, is_healthy });
                streak = 0;
            }
            streaks.insert(key, streak);
        }
        // Nothing is committed while probes are in flight, as the wait would count against their timeouts.
        for some in
            observations.chunks(OBSERVATIONS_PER_ENTRY_MAX).take_while(|_| self.raft.cluster().is_leader())
        {
            self.proposer
                .propose(Principal::Trusted, Action::Observe(some.into()), Instant::now())
                .await
                .ok();
        }
        streaks
    }

    /// Returns `None` if the instance's name is not known to lead into the listed networks. A failed lookup counts
    /// only if it `was_probed`, as no probe would ever make another instance healthy again.
    async fn probe(
        &self,
        Target { registration, cluster, .. }: &Target,
        was_probed: bool,
    ) -> Option<ProbeResult> {
        let key = &registration.instance.key;
        // The connection goes to the address that was checked, as a second lookup could give another.
        let ip = match self.resolver.look_up(key.address()).await {
            Lookup::Found(addresses) => addresses.into_iter().find(|ip| self.networks.contains(*ip))?,
            Lookup::Failed => return was_probed.then_some(ProbeResult::Failed),
            Lookup::TimedOut => return None,
        };
        let address = SocketAddr::new(ip, cluster.check_port.unwrap_or(key.port()));
        self.metrics.naming.count_probe(&cluster.check);
        Some(
            match (
                timeout(STEP_TIMEOUT, self.env.network().connect(address.to_string())).await,
                &cluster.check,
            ) {
                (Ok(Ok(socket)), HealthCheck::Http { path, headers }) => {
                    match timeout(STEP_TIMEOUT, get(socket, &key.address(), path, headers)).await {
                        Ok(Ok(StatusCode::OK)) => ProbeResult::Passed,
                        Ok(Ok(StatusCode::SERVICE_UNAVAILABLE | StatusCode::FOUND) | Err(_)) | Err(_) => {
                            ProbeResult::Failed
                        }
                        Ok(Ok(_)) => ProbeResult::Refused,
                    }
                }
                (Ok(Ok(_)), _) => ProbeResult::Passed,
                (Ok(Err(error)), _) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    ProbeResult::Refused
                }
                _ => ProbeResult::Failed,
            },
        )
    }
}

fn targets(registry: &Registry, networks: &ProbeNetworks) -> Vec<Target> {
    let mut targets = Vec::new();
    for (key, service) in registry.services(&KeyPattern::ANY).filter(|(_, one)| one.counts().persistent > 0) {
        let probed = service.entries().filter(|(instance, _)| networks.may_probe(service, instance));
        targets.extend(probed.filter_map(|(instance, entry)| {
            let registration = entry.of(Owner::Persistent)?.clone();
            Some(Target { service: key.clone(), registration, cluster: service.cluster(instance.cluster()) })
        }));
    }
    targets
}

/// Returns the status of the response. It follows no redirect, and reads no body.
async fn get(
    socket: Box<dyn ByteStream>,
    host: &str,
    path: &str,
    headers: &Metadata,
) -> anyhow::Result<StatusCode> {
    let mut request = Request::get(path).header(CONNECTION, "close");
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(HOST.as_str())) {
        request = request.header(HOST, host);
    }
    let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let response = sender.send_request(request.body(Empty::<Bytes>::new())?);
    let drive = async {
        connection.await.ok();
        std::future::pending().await
    };
    tokio::select! {
        response = response => Ok(response?.status()),
        never = drive => never,
    }
}
