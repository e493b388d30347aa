use std::io;
use std::sync::OnceLock;

use prost::Message;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::directory::Directory;
use super::space::Space;
use super::wire::{self, pb};
use super::{HostPort, Peers};
use crate::blocking;
use crate::storage::{ClusterId, Database, Identity, Member, NodeId};

/// Who this node is, and whose calls it takes.
pub struct LocalNode {
    pub id: NodeId,
    pub name: String,
    pub peers: Peers,
    pub client_address: HostPort,
    pub(super) directory: Directory,
    pub(super) space: Space,
    cluster: OnceLock<ClusterId>,
    joining: tokio::sync::Mutex<()>,
    database: Database,
}

impl LocalNode {
    /// Reads the identity, or makes one for a new data directory.
    pub fn open(
        database: Database,
        name: String,
        peers: Peers,
        client_address: HostPort,
        reserve_bytes: u64,
    ) -> io::Result<Self> {
        let identity = match database.identity()? {
            Some(stored) if stored.name == name => stored,
            Some(Identity { name: owner, .. }) => {
                return Err(io::Error::other(format!(
                    "it belongs to the node {owner}, not {name}; pass --name {owner}, or another --data-dir"
                )));
            }
            None => {
                let identity = Identity { node: NodeId(rand::random()), name, cluster: None };
                database.save_identity(&identity)?;
                identity
            }
        };
        Ok(Self {
            id: identity.node,
            name: identity.name,
            peers,
            client_address,
            directory: Directory::default(),
            space: Space::new(database.clone(), reserve_bytes)?,
            cluster: identity.cluster.map(OnceLock::from).unwrap_or_default(),
            joining: Default::default(),
            database,
        })
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.cluster.get().copied()
    }

    /// Binds the data directory to `cluster` for good, unless it is bound already. Returns the
    /// cluster that it is bound to.
    pub async fn bind_to(&self, cluster: ClusterId) -> io::Result<ClusterId> {
        if let Some(bound) = self.cluster() {
            return Ok(bound);
        }
        let _alone = self.joining.lock().await;
        if self.cluster().is_none() {
            let identity = Identity { node: self.id, name: self.name.clone(), cluster: Some(cluster) };
            let database = self.database.clone();
            blocking::disk(move || database.save_identity(&identity)).await?;
        }
        Ok(*self.cluster.get_or_init(|| cluster))
    }

    /// `--peers` says where to look, so that a member is found after it has moved.
    pub fn address_of(&self, member: &Member) -> String {
        self.peers.get(&member.name).map_or_else(|| member.address.clone(), ToString::to_string)
    }

    /// This node as `--peers` lists it. A single node has no address.
    pub fn as_member(&self) -> Member {
        let address = self.peers.get(&self.name).map(ToString::to_string).unwrap_or_default();
        Member { name: self.name.clone(), address }
    }

    pub fn introduction(&self) -> pb::Introduction {
        pb::Introduction {
            versions: Some(wire::VERSIONS),
            name: self.name.clone(),
            node: self.id.0,
            cluster: self.cluster().map(|cluster| cluster.0),
            peer_names: self.peers.names(),
            short_of_space: self.space.is_low(),
            client_address: self.client_address.to_string(),
        }
    }

    /// Lets a call through if it is from our cluster and meant for this very node. A node with no
    /// cluster joins that of its first caller, who can only know its id from having listed it.
    pub async fn admit(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let bytes = metadata.get_bin(wire::ENVELOPE_KEY).and_then(|value| value.to_bytes().ok());
        let envelope =
            bytes.and_then(|bytes| pb::Envelope::decode(bytes).ok()).ok_or_else(wire::incomplete)?;
        let refuse =
            |cause| Err(Status::failed_precondition(format!("{} refuses the call: {cause}", self.name)));

        if envelope.versions != Some(wire::VERSIONS) {
            return refuse(format!("it speaks {:?}, not {:?}", wire::VERSIONS, envelope.versions));
        }
        if NodeId(envelope.to) != self.id {
            return refuse(format!("it is node {}, not {}", self.id, NodeId(envelope.to)));
        }
        let theirs = ClusterId(envelope.cluster);
        match self.bind_to(theirs).await? {
            ours if ours == theirs => Ok(()),
            ours => refuse(format!("it belongs to cluster {ours}, not {theirs}")),
        }
    }
}
