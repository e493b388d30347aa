//! Connections to other nodes.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use prost::Message;
use tokio::net::TcpStream;
use tonic::metadata::MetadataValue;
use tonic::transport::{Channel, Endpoint, Uri};
use tonic::{Code, Request, Response, Status};

use super::Vitals;
use super::local::LocalNode;
use super::seal::{Distrust, Seal};
use super::wire::pb::peer_client::PeerClient;
use super::wire::{self, pb};
use crate::storage::{ClusterId, Member, NodeId};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const HELLO_TIMEOUT: Duration = Duration::from_secs(1);
pub const PING_INTERVAL: Duration = Duration::from_secs(1);
pub const PING_TIMEOUT: Duration = Duration::from_secs(3);

/// Each has a TCP connection of its own, so that bulk never delays a heartbeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    Control,
    Replication,
    Proposals,
    Snapshot,
    Inquiries,
}

#[derive(Clone)]
pub struct Links {
    pub local: Arc<LocalNode>,
    seal: Option<Seal>,
    channels: Arc<Mutex<HashMap<(String, Lane), Channel>>>,
}

/// The way to one member.
#[derive(Clone)]
pub struct Link {
    links: Links,
    to: NodeId,
    member: Member,
}

impl Links {
    pub fn new(local: Arc<LocalNode>, seal: Option<Seal>) -> Self {
        Self { local, seal, channels: Arc::default() }
    }

    pub fn to(&self, id: NodeId, member: &Member) -> Link {
        Link { links: self.clone(), to: id, member: member.clone() }
    }

    /// Asks whoever is at `address` who they are. An empty node that is `sought_by` a cluster founds none.
    pub async fn hello(
        &self,
        address: &str,
        sought_by: Option<ClusterId>,
    ) -> Result<pb::Introduction, Status> {
        let mut client = self.client(address, Lane::Control)?;
        let greeting = pb::Greeting { cluster: sought_by.map(|cluster| cluster.0) };
        let reply = tokio::time::timeout(HELLO_TIMEOUT, client.hello(greeting)).await;
        Ok(reply.map_err(|_| Status::deadline_exceeded("no answer"))??.into_inner())
    }

    /// Makes the next call resolve `address` again, as it may now lead to another host.
    pub fn forget(&self, address: &str) {
        self.channels.lock().retain(|(known, _), _| known != address);
    }

    fn client(&self, address: &str, lane: Lane) -> Result<PeerClient<Channel>, Status> {
        let mut channels = self.channels.lock();
        let key = (address.to_owned(), lane);
        let channel = match channels.get(&key) {
            Some(channel) => channel.clone(),
            None => channels.entry(key).insert_entry(connect(address, self.seal.clone())?).get().clone(),
        };
        Ok(PeerClient::new(channel).max_decoding_message_size(wire::MESSAGE_BYTES_MAX))
    }
}

impl Link {
    /// Makes a call with this node's envelope on it.
    pub async fn call<M, R, F>(
        &self,
        lane: Lane,
        message: M,
        method: impl FnOnce(PeerClient<Channel>, Request<M>) -> F,
    ) -> Result<R, Status>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let envelope = self.links.local.envelope(self.to)?;
        let mut request = Request::new(message);
        request
            .metadata_mut()
            .insert_bin(wire::ENVELOPE_KEY, MetadataValue::from_bytes(&envelope.encode_to_vec()));

        let address = self.address();
        let reply = method(self.links.client(&address, lane)?, request).await;
        if reply.as_ref().is_err_and(|status| status.code() == Code::FailedPrecondition) {
            self.links.forget(&address);
        }
        reply.map(Response::into_inner)
    }

    pub fn address(&self) -> String {
        self.links.local.address_of(self.to, &self.member)
    }

    /// `None` unless the member itself answers at its address.
    pub async fn vitals(&self) -> Option<Vitals> {
        let said = self.links.hello(&self.address(), None).await.ok()?;
        (said.node == self.to.0
            && said.cluster.is_none_or(|id| Some(ClusterId(id)) == self.links.local.cluster()))
        .then(|| Vitals::from(&said))
    }
}

/// Whether a failed call is certain to have had no effect on the member.
pub fn never_arrived(status: &Status) -> bool {
    status.code() == Code::FailedPrecondition || causes(status).any(|cause| cause.is::<tonic::ConnectError>())
}

/// Whether the member's machine has said that nothing listens at the address.
pub fn is_refused(status: &Status) -> bool {
    let mut errors = causes(status).filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    errors.any(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

pub fn distrust(status: &Status) -> Option<&Distrust> {
    causes(status).find_map(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref())
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&cause| cause.source())
}

fn connect(address: &str, seal: Option<Seal>) -> Result<Channel, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).map_err(|_| {
        Status::failed_precondition(format!("{address:?} is no address; list the node in --peers"))
    })?;
    let endpoint = endpoint
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true);
    let Some(seal) = seal else {
        return Ok(endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy());
    };
    let address = address.to_owned();
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: Uri| {
        let (seal, address) = (seal.clone(), address.clone());
        let dial = async move {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            seal.dial(uri.host().unwrap_or_default(), socket).await.map(TokioIo::new)
        };
        async { tokio::time::timeout(CONNECT_TIMEOUT, dial).await? }
    })))
}
