//! Connects the clients of service discovery to a node's services, as the protocol adapters do.

use std::sync::Arc;
use std::time::Duration;

use model::FailureKind;
use model::auth::Caller;
use model::naming::{ClientInfo, Instance, InstanceFilter, InstanceKey, Metadata, ServiceKey};
use promises::history::Recorder;
use promises::naming::calls::{InstanceId, List, NamingCall, Reply};
use promises::naming::transport::{BEAT_METADATA, Transport};
use promises::operation::NodeIndex;
use promises::record::Outcome;
use service::{
    ClientKind, Closing, Freshness, Listing, NamingPush, ProviderSession, QueryResult, ServiceError,
    Services, Subscriber,
};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::workload::connection::Connection;
use crate::workload::target::Target;

const PUSHES_QUEUED_MAX: usize = 8;
/// Changes that come before a push is acked must be pushed too.
const ACK_DELAY_MAX: Duration = Duration::from_millis(300);

pub struct NamingTransport(pub Arc<Target>);

pub struct Session {
    connection: Connection,
    on_node: Arc<NodeSession>,
}

struct NodeSession {
    provider: ProviderSession,
    subscriber: Subscriber,
}

impl Transport for NamingTransport {
    type Session = Session;

    fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }

    fn any_node(&self) -> NodeIndex {
        self.0.any_node()
    }

    fn random_span(&self, max: Duration) -> Duration {
        self.0.world.up_to(max)
    }

    async fn connect(&self, node: NodeIndex) -> Option<(Session, mpsc::Receiver<List>)> {
        let connection = Connection::open(&self.0.cluster, node)?;
        let opened = connection.call(async |services, caller| {
            services.availability.check_serving().ok()?;
            let (client, naming) = (Arc::new(ClientInfo::new(String::new(), &caller)), &services.naming);
            let provider = naming.instances.open_session(client.clone());
            Some(Arc::new(NodeSession { provider, subscriber: naming.discovery.new_subscriber(client) }))
        });
        let (on_node, (outbound, pushes)) = (opened.await.ok()??, mpsc::channel(PUSHES_QUEUED_MAX));
        let port = &connection.port;
        port.calls.spawn_on(run_stream(connection.clone(), on_node.clone(), outbound), &port.runtime);
        Some((Session { connection, on_node }, pushes))
    }

    async fn call(&self, node: NodeIndex, session: Option<&Session>, call: NamingCall) -> Outcome<Reply> {
        let connection = session.map(|session| session.connection.clone());
        let Some(connection) = connection.or_else(|| Connection::open(&self.0.cluster, node)) else {
            return Outcome::Refused("not sent".into());
        };
        let service = ServiceKey::new("", self.0.group, "service").expect("the name is valid");
        let session = session.map(|session| session.on_node.clone());
        let answer = connection.call(async move |services, caller| {
            let result = carry_out(&services, &caller, service, session.as_deref(), call).await;
            session.filter(|_| result.is_err()).inspect(|session| session.provider.call_failed());
            result
        });
        match answer.await {
            Ok(Ok(reply)) => Outcome::Done(reply),
            Ok(Err(error)) if error.kind() == FailureKind::UnknownOutcome => {
                Outcome::Unknown(error.to_string())
            }
            Ok(Err(error)) => Outcome::Refused(error.to_string()),
            Err(cause) => Outcome::Unknown(cause.to_string()),
        }
    }
}

async fn run_stream(connection: Connection, session: Arc<NodeSession>, outbound: mpsc::Sender<List>) {
    let (NodeSession { provider, subscriber }, port) = (&*session, &connection.port);
    let push = async {
        loop {
            tokio::select! {
                NamingPush::List(listing) = subscriber.next_push() => {
                    outbound.send(to_list(&listing, Freshness::Fresh)).await.ok();
                    sleep(port.process.world.up_to(ACK_DELAY_MAX)).await;
                    subscriber.acked(listing.id);
                }
                () = provider.probe_due() => provider.probe_answered(),
            }
        }
    };
    provider.close(tokio::select! {
        biased;
        _ = port.services.availability.disconnect(ClientKind::Stream) => None,
        _ = provider.expired() => None,
        () = outbound.closed() => Some(Closing::ByClient),
        never = push => never,
    });
}

async fn carry_out(
    services: &Services,
    caller: &Caller,
    service: ServiceKey,
    session: Option<&NodeSession>,
    call: NamingCall,
) -> Result<Reply, ServiceError> {
    let (instances, discovery) = (&services.naming.instances, &services.naming.discovery);
    let key = |InstanceId(port)| InstanceKey::new("provider", port, "");
    let listed = |QueryResult { listing, freshness }| Reply::List(to_list(&listing, freshness));
    match (call, session) {
        (NamingCall::Register(id), Some(session)) => {
            instances.hold(caller, &session.provider, service, vec![Instance::new(key(id)?)]).await?;
        }
        (NamingCall::Register(id), None) => {
            let instance = Instance { metadata: Metadata::new(BEAT_METADATA)?, ..Instance::new(key(id)?) };
            instances.register(caller, service, instance).await?;
        }
        (NamingCall::Deregister(id), Some(session)) => {
            instances.release(caller, &session.provider, service, Some(key(id)?)).await?;
        }
        (NamingCall::Deregister(id), None) => instances.deregister(caller, service, key(id)?, true).await?,
        (NamingCall::Beat(id), _) => {
            return Ok(instances
                .beat(caller, &service, &key(id)?)
                .await?
                .map_or(Reply::UnknownInstance, |_| Reply::Ok));
        }
        (NamingCall::Subscribe, Some(session)) => {
            let list =
                discovery.subscribe(caller, &session.subscriber, &service, InstanceFilter::default()).await?;
            session.subscriber.replied(&service);
            return Ok(listed(list));
        }
        _ => return discovery.query(caller, &service, &InstanceFilter::default()).await.map(listed),
    }
    Ok(Reply::Ok)
}

fn to_list(listing: &Listing, freshness: Freshness) -> List {
    let healthy = listing.list().instances.into_iter().filter(|instance| instance.is_healthy);
    let instances = healthy.map(|instance| InstanceId(instance.key.port())).collect();
    List { stamp: listing.stamp_ms, instances, is_stale: freshness == Freshness::Stale }
}
