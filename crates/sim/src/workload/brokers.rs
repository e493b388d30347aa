//! RocketMQ's brokers, which register with every node, and a client that reads their route.
//!
//! A broker is promised what a provider is, and a route what a list of instances is. So the calls are recorded as
//! those of service discovery, in a history of their own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::join_all;
use model::FailureKind;
use model::routes::{
    BrokerId, BrokerInfo, BrokerKey, DataVersion, Perm, Queues, Registration, Route, RouteOptions,
};
use promises::check::naming::dead;
use promises::history::{History, Recorder};
use promises::naming::calls::{GRACE, InstanceId, List, NamingCall, Reply};
use promises::operation::{ClientId, NodeIndex, Time};
use promises::record::Outcome;
use service::{ClientKind, RouteCaller, RouteSession, ServiceError, Services};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::workload::connection::Connection;
use crate::workload::target::{Target, ended};
use crate::world::os::now;

/// A broker does not register when it reconnects, so nodes can restart and elect a leader between two registrations.
const PERIOD_MAX: Duration = Duration::from_secs(6);
const READ_INTERVAL: Duration = Duration::from_millis(200);
const LIFE_MAX: Duration = Duration::from_secs(8);

/// The clients run until this is dropped.
pub struct Brokers {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

struct Shared {
    target: Arc<Target>,
    recorder: Recorder,
    keep_all_alive: CancellationToken,
}

/// A connection to one node. Dropping it closes it.
struct Channel {
    connection: Connection,
    /// The node holds the session for as long as it keeps the connection.
    session: Weak<RouteSession>,
    _open: oneshot::Sender<()>,
}

impl Brokers {
    /// The first broker lives for the whole run.
    pub fn start(target: &Arc<Target>, count: usize) -> Self {
        let recorder = Recorder::since(Instant::now() - now());
        recorder.history().strict = target.recorder.history().strict;
        let shared =
            Arc::new(Shared { target: target.clone(), recorder, keep_all_alive: CancellationToken::new() });
        let mut tasks: JoinSet<_> = (0..count).map(|number| shared.clone().run_brokers(number)).collect();
        tasks.spawn(shared.clone().poll_route());
        Self { shared, _tasks: tasks }
    }

    /// Call it when all faults are healed. It waits until the dead brokers are gone, or until they are late.
    pub async fn settle(self) -> History {
        let Shared { recorder, keep_all_alive, .. } = &*self.shared;
        keep_all_alive.cancel();
        recorder.history().naming.calm_since = Some(now());
        let deadline = now() + dead::DELAY_MAX + READ_INTERVAL;
        loop {
            let is_late = now() > deadline;
            self.shared.read_route(ClientId::FinalReader).await;
            if is_late || dead::are_all_gone(&recorder.history()) {
                return std::mem::take(&mut recorder.history());
            }
            sleep(READ_INTERVAL).await;
        }
    }
}

impl Shared {
    /// Runs one broker after another. Each ends by unregistering, by closing its connections, or by falling silent.
    async fn run_brokers(self: Arc<Self>, number: usize) {
        let (world, who, mut abandoned) = (&self.target.world, ClientId::Provider(number), Vec::new());
        loop {
            let (id, end, mut channels) =
                (self.recorder.new_instance(), now() + world.up_to(LIFE_MAX), BTreeMap::new());
            while number == 0 || self.keep_all_alive.is_cancelled() || now() < end {
                self.call_all(who, &mut channels, NamingCall::Register(id)).await;
                tokio::join!(self.read_route(who), sleep(world.up_to(PERIOD_MAX)));
            }
            self.record(now(), who, NodeIndex(0), NamingCall::Die(id), Outcome::Done(Reply::Ok));
            match world.below(3) {
                0 => self.call_all(who, &mut channels, NamingCall::Deregister(id)).await,
                1 => abandoned.push(channels),
                _ => {}
            }
        }
    }

    /// A broker that is dropped by mistake is missing only until it registers again.
    async fn poll_route(self: Arc<Self>) {
        loop {
            sleep(self.target.world.up_to(4 * READ_INTERVAL)).await;
            self.read_route(ClientId::Worker(0)).await;
        }
    }

    /// A broker waits for all its name servers. Only all their answers together promise that it has left.
    async fn call_all(
        &self,
        who: ClientId,
        channels: &mut BTreeMap<NodeIndex, Option<Channel>>,
        call: NamingCall,
    ) {
        let (start, nodes) =
            (now(), self.target.cluster.in_service().into_iter().map(|machine| machine.index));
        nodes.for_each(|node| _ = channels.entry(node).or_default());
        let calls = channels.iter_mut().map(async |(node, channel)| {
            let answer = self.call(*node, channel, call).await;
            let is_done = answer.done().is_some();
            if matches!(call, NamingCall::Register(_)) {
                self.record(start, who, *node, call, answer);
            }
            is_done
        });
        if join_all(calls).await.into_iter().all(|is_done| is_done)
            && matches!(call, NamingCall::Deregister(_))
        {
            self.record(start, who, NodeIndex(0), call, Outcome::Done(Reply::Ok));
        }
    }

    async fn read_route(&self, who: ClientId) {
        let (start, node) = (now(), self.target.any_node());
        let answer = self.call(node, &mut None, NamingCall::Query).await;
        self.record(start, who, node, NamingCall::Query, answer);
    }

    /// As the Java client does, it connects when it must, and closes a connection on which a call times out.
    async fn call(&self, node: NodeIndex, channel: &mut Option<Channel>, call: NamingCall) -> Outcome<Reply> {
        channel.take_if(|channel| {
            channel.session.strong_count() == 0 || !channel.connection.port.process.is_alive()
        });
        if channel.is_none() {
            *channel = self.connect(node).await;
        }
        let Some(Channel { connection, session, .. }) = channel else {
            return Outcome::Refused("not sent".into());
        };
        let (session, topic) = (session.clone(), self.target.group);
        let answer = connection.call(async move |services, _| {
            let session = session.upgrade()?;
            Some(
                carry_out(&services, &session.begin_call(Instant::now().into(), None).await, topic, call)
                    .await,
            )
        });
        match answer.await {
            Ok(Some(Ok(reply))) => Outcome::Done(reply),
            // A registration of which only the last check has failed has taken effect.
            Ok(Some(Err(error))) if error.kind() == FailureKind::Invalid => {
                Outcome::Refused(error.to_string())
            }
            Ok(Some(Err(error))) => Outcome::Unknown(error.to_string()),
            Ok(None) | Err(_) => {
                *channel = None;
                Outcome::Unknown("no answer".into())
            }
        }
    }

    async fn connect(&self, node: NodeIndex) -> Option<Channel> {
        let (connection, (open, closed)) =
            (Connection::open(&self.target.cluster, node)?, oneshot::channel());
        let opened = connection.call(async |services, caller| {
            Arc::new(services.routes.sessions.open(caller.address, |_| false))
        });
        let (session, port) = (opened.await.ok()?, connection.port.clone());
        let (weak, services) = (Arc::downgrade(&session), port.services.clone());
        let serve = async move {
            tokio::select! {
                biased;
                _ = services.availability.disconnect(ClientKind::Stream) => {}
                _ = closed => session.closed_by_client(),
            }
        };
        port.calls.spawn_on(serve, &port.runtime);
        Some(Channel { connection, session: weak, _open: open })
    }

    fn record(&self, start: Time, who: ClientId, node: NodeIndex, call: NamingCall, answer: Outcome<Reply>) {
        self.recorder.history().naming.calls.push(ended(start, who, node, call, answer));
    }
}

async fn carry_out(
    services: &Services,
    caller: &RouteCaller<'_>,
    topic: &str,
    call: NamingCall,
) -> Result<Reply, ServiceError> {
    match call {
        NamingCall::Register(id) => {
            _ = services.routes.brokers.register(caller, registration(topic, id)).await?
        }
        NamingCall::Deregister(id) => {
            services.routes.brokers.unregister(caller, registration(topic, id).info.key).await?
        }
        _ => {
            let routes = services.routes.reads.all(caller).await?;
            let shares = Route::of(&routes, topic, None, RouteOptions::default())
                .into_iter()
                .flat_map(|route| route.shares);
            let instances = shares
                .filter_map(|share| share.group.master()?.info.key.address.parse().ok())
                .map(InstanceId);
            return Ok(Reply::List(List {
                stamp: routes.last_stamp.0,
                instances: instances.collect(),
                is_stale: false,
            }));
        }
    }
    Ok(Reply::Ok)
}

/// Each broker is the master of a group of its own, and its address is its number.
fn registration(topic: &str, InstanceId(number): InstanceId) -> Registration {
    let (group, queues) =
        (format!("{topic}-{number}"), Queues { read: 1, write: 1, perm: Perm::READ_WRITE, sys_flag: 0 });
    Registration {
        topics: [topic, &group].map(|name| (name.into(), queues)).into(),
        info: BrokerInfo {
            key: BrokerKey { group: group.into(), address: number.to_string().into() },
            id: BrokerId::MASTER,
            cluster: "cluster".into(),
            ha_address: "".into(),
            zone: None,
            acts_as_master: None,
            timeout: GRACE,
            filter_servers: Vec::new(),
        },
        version: DataVersion::default(),
        mappings: BTreeMap::new(),
    }
}
