use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use prost::Message;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::copy_guard::CopyGuard;
use super::directory::Directory;
use super::peer_positions::PeerPositions;
use super::progress::{Applied, Progress};
use super::space::Space;
use super::wire::{self, pb};
use super::{HostPort, Peers};
use crate::blocking;
use crate::domain::CommandVersion;
use crate::storage::{ClusterId, Database, Identity, LogId, Member, NodeId, Ousting, ProcessPosition};

pub struct NodeSettings {
    pub name: String,
    pub peers: Peers,
    pub client_address: HostPort,
    pub reserve_bytes: u64,
    /// The latest set of commands that this node agrees to.
    pub commands: CommandVersion,
}

/// Who this node is, and whose calls it takes.
pub struct LocalNode {
    pub id: NodeId,
    pub name: String,
    pub peers: Peers,
    pub client_address: HostPort,
    pub(super) commands: CommandVersion,
    pub(super) former_clusters: Vec<ClusterId>,
    pub(super) directory: Directory,
    pub(super) progress: Arc<Progress>,
    pub(super) space: Space,
    pub(super) copy_guard: CopyGuard,
    pub(super) peer_positions: PeerPositions,
    pub(super) database: Database,
    cluster: OnceLock<ClusterId>,
    removed_at: RwLock<Option<LogId>>,
    joining: tokio::sync::Mutex<()>,
}

impl LocalNode {
    /// Reads the identity, or makes one for a new data directory.
    pub fn open(database: Database, settings: NodeSettings) -> io::Result<Self> {
        let NodeSettings { name, peers, client_address, reserve_bytes, commands } = settings;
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
        let view = database.view()?;
        let applied = Applied { last: view.applied()?, revision: view.counters()?.revision, bytes: 0 };
        let start = ProcessPosition { process: rand::random(), position: database.position() };
        let local = Self {
            copy_guard: CopyGuard::new(start, database.is_copy()),
            peer_positions: PeerPositions::load(&database)?,
            id: identity.node,
            name: identity.name,
            peers,
            client_address,
            commands,
            former_clusters: database.former_clusters()?,
            directory: Directory::default(),
            progress: Arc::new(Progress::new(applied, view.standing()?)),
            space: Space::new(database.clone(), reserve_bytes)?,
            cluster: identity.cluster.map(OnceLock::from).unwrap_or_default(),
            removed_at: RwLock::default(),
            joining: Default::default(),
            database,
        };
        local.database.ousting()?.map_or(Ok(()), |ousting| local.heed(ousting))?;
        local.check_commands()?;
        Ok(local)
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

    /// Where it last answered. Before that `--peers` says where to look, in case it has moved.
    pub fn address_of(&self, id: NodeId, member: &Member) -> String {
        let listed = || self.peers.get(&member.name).map(ToString::to_string);
        self.directory.address(id).or_else(listed).unwrap_or_else(|| member.address.clone())
    }

    /// This node as `--peers` lists it. One that it does not list has no address.
    pub fn as_member(&self) -> Member {
        let address = self.peers.get(&self.name).map(ToString::to_string).unwrap_or_default();
        Member { name: self.name.clone(), address }
    }

    /// An entry whose membership lacks this node, if others have told it of one.
    pub fn removed_at(&self) -> Option<LogId> {
        *self.removed_at.read()
    }

    pub fn is_diverged(&self) -> bool {
        self.progress.standing().alarms.diverged.contains(&self.id.0)
    }

    /// Fails if the node must never run on this data again.
    pub async fn oust(&self, ousting: Ousting) -> io::Result<()> {
        let database = self.database.clone();
        blocking::disk(move || database.save_ousting(ousting)).await?;
        self.heed(ousting)
    }

    fn heed(&self, ousting: Ousting) -> io::Result<()> {
        match ousting {
            Ousting::RemovedAt(entry) => *self.removed_at.write() = Some(entry),
            Ousting::SupersededBy(cluster) => {
                return Err(io::Error::other(format!(
                    "a forced recovery has made the cluster {cluster} of another member, and shut this one out; \
                     move its data directory away, start it on an empty one, and run: raftconf cluster add"
                )));
            }
        }
        Ok(())
    }

    pub fn check_commands(&self) -> io::Result<()> {
        let (used, known) = (self.progress.standing().commands, CommandVersion::LATEST);
        if used > known {
            return Err(io::Error::other(format!(
                "the cluster uses command version {used}, and this raftconf knows up to {known}; run a newer release"
            )));
        }
        Ok(())
    }

    /// That of a call to the node `to`. It fails if this node may make none.
    pub fn envelope(&self, to: NodeId) -> Result<pb::Envelope, Status> {
        let cluster = self.cluster().ok_or_else(|| Status::failed_precondition("not in a cluster"))?;
        if self.copy_guard.is_fenced() {
            return Err(Status::failed_precondition("this node's directory is a copy, or was rolled back"));
        }
        Ok(pb::Envelope {
            versions: Some(wire::VERSIONS),
            cluster: cluster.0,
            to: to.0,
            from: self.id.0,
            caller_start: Some(self.copy_guard.start().into()),
            remembered: self.peer_positions.get(to).map(Into::into),
        })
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
        let ours = self.bind_to(theirs).await?;
        if ours != theirs {
            return refuse(format!("it belongs to cluster {ours}, not {theirs}"));
        }

        // Both ends are checked with each call, so that no vote can overtake the news of a rollback.
        wire::optional(envelope.remembered)?.inspect(|remembered| self.copy_guard.compare_with(remembered));
        let caller_start = wire::optional(envelope.caller_start)?;
        if caller_start.is_some_and(|start| self.peer_positions.shows_rollback(NodeId(envelope.from), &start))
        {
            return refuse("the caller's directory was rolled back".into());
        }
        self.copy_guard.check_unfenced()
    }
}
