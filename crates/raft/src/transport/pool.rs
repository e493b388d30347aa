//! This node's connections to the others.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};

use crate::local::node::LocalNode;
use crate::transport::tls::{HandshakeError, PeerTls};
use crate::transport::wire::pb;
use crate::transport::{envelope, wire};
use crate::types::{ClusterId, Member, NodeId};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
pub const PING_INTERVAL: Duration = Duration::from_secs(1);
pub const PING_TIMEOUT: Duration = Duration::from_secs(3);

/// Each class has its own TCP connection, so that bulk transfers never delay a heartbeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ConnectionClass {
    Control,
    Replication,
    Snapshot,
    Queries,
}

pub type Stub = pb::peer_client::PeerClient<Channel>;

pub struct ConnectionPool {
    local: Arc<LocalNode>,
    tls: Option<PeerTls>,
    channels: Mutex<HashMap<(String, ConnectionClass), Channel>>,
    /// Where each node has last answered a probe.
    addresses: Mutex<BTreeMap<NodeId, String>>,
}

/// Makes calls to one member.
#[derive(Clone)]
pub struct PeerClient {
    pool: Arc<ConnectionPool>,
    to: NodeId,
    member: Member,
}

impl ConnectionPool {
    pub fn new(local: Arc<LocalNode>, tls: Option<PeerTls>) -> Self {
        Self { local, tls, channels: Mutex::default(), addresses: Mutex::default() }
    }

    pub fn client(self: &Arc<Self>, id: NodeId, member: &Member) -> PeerClient {
        PeerClient { pool: self.clone(), to: id, member: member.clone() }
    }

    /// Asks the node at `address` for its identity and status. `sought_by` is the caller's cluster, if the
    /// caller is a member. An empty node that gets such a probe does not bootstrap another cluster.
    pub async fn probe(
        &self,
        address: &str,
        sought_by: Option<ClusterId>,
    ) -> Result<pb::ProbeResponse, Status> {
        let mut stub = stub(self.channel(address, ConnectionClass::Control)?);
        let reply = timeout(
            PROBE_TIMEOUT,
            stub.hello(pb::ProbeRequest { cluster: sought_by.map(|cluster| cluster.0) }),
        );
        Ok(reply.await.map_err(|_| Status::deadline_exceeded("no answer"))??.into_inner())
    }

    pub fn set_addresses(&self, addresses: BTreeMap<NodeId, String>) {
        *self.addresses.lock() = addresses;
    }

    /// Makes the next call resolve `address` again, as it may now lead to another host.
    pub fn forget(&self, address: &str) {
        self.channels.lock().retain(|(known, _), _| known != address);
    }

    fn channel(&self, address: &str, class: ConnectionClass) -> Result<Channel, Status> {
        let mut channels = self.channels.lock();
        let key = (address.to_owned(), class);
        Ok(match channels.get(&key) {
            Some(channel) => channel.clone(),
            None => channels.entry(key).insert_entry(self.connect_lazily(address)?).get().clone(),
        })
    }

    fn connect_lazily(&self, address: &str) -> Result<Channel, Status> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|_| {
                Status::failed_precondition(format!("{address:?} is no address; list the node in --peers"))
            })?
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true);
        let (env, tls, address) = (self.local.env.clone(), self.tls.clone(), address.to_owned());
        Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: tonic::transport::Uri| {
            let (socket, tls) = (env.network().connect(address.clone()), tls.clone());
            let connect = async move {
                match tls {
                    Some(tls) => tls.connect(uri.host().unwrap_or_default(), socket.await?).await,
                    None => socket.await,
                }
            };
            async { timeout(CONNECT_TIMEOUT, connect).await?.map(TokioIo::new) }
        })))
    }
}

impl PeerClient {
    /// Calls a method of `peer.proto`.
    pub async fn call<M, R, F>(
        &self,
        class: ConnectionClass,
        message: M,
        method: impl FnOnce(Stub, tonic::Request<M>) -> F,
    ) -> Result<R, Status>
    where
        F: Future<Output = Result<tonic::Response<R>, Status>>,
    {
        self.call_on_channel(class, message, |channel, request| method(stub(channel), request)).await
    }

    pub async fn call_on_channel<M, R, F>(
        &self,
        class: ConnectionClass,
        message: M,
        call: impl FnOnce(Channel, tonic::Request<M>) -> F,
    ) -> Result<R, Status>
    where
        F: Future<Output = Result<tonic::Response<R>, Status>>,
    {
        let (request, address) = (envelope::wrap(&self.pool.local, self.to, message)?, self.address());
        let reply = call(self.pool.channel(&address, class)?, request).await;
        if reply.as_ref().is_err_and(|status| status.code() == tonic::Code::FailedPrecondition) {
            self.pool.forget(&address);
        }
        reply.map(tonic::Response::into_inner)
    }

    /// Fails unless the member itself answers at its address.
    pub async fn probe(&self) -> Result<pb::ProbeResponse, Status> {
        let answer = self.pool.probe(&self.address(), None).await?;
        let is_ours = answer.cluster.is_none_or(|id| Some(ClusterId(id)) == self.pool.local.cluster());
        (answer.node == self.to.0 && is_ours)
            .then_some(answer)
            .ok_or_else(|| Status::unavailable("another node answers"))
    }

    /// Returns the address at which the member last answered. Until it has, `--peers` takes precedence over
    /// the membership, as the member may have moved.
    fn address(&self) -> String {
        let listed = || self.pool.local.settings.peers.get(&self.member.name).map(ToString::to_string);
        self.pool
            .addresses
            .lock()
            .get(&self.to)
            .cloned()
            .or_else(listed)
            .unwrap_or_else(|| self.member.address.clone())
    }
}

fn stub(channel: Channel) -> Stub {
    Stub::new(channel).max_decoding_message_size(wire::MESSAGE_BYTES_MAX)
}

/// Whether a failed call is certain to have had no effect on the member.
pub fn never_arrived(status: &Status) -> bool {
    status.code() == tonic::Code::FailedPrecondition
        || causes(status).any(|cause| cause.is::<tonic::ConnectError>())
}

/// Whether the member's host refused the connection, so that nothing listens at the address.
pub fn is_refused(status: &Status) -> bool {
    let mut errors = causes(status).filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    errors.any(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

pub fn handshake_error(status: &Status) -> Option<&HandshakeError> {
    causes(status).find_map(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref())
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&cause| cause.source())
}
