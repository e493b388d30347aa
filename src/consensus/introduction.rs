//! What a node says about itself to any peer that asks.

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;

use super::wire::{self, pb};
use super::{Consensus, Contact, HostPort};
use crate::clock::ClockReading;
use crate::domain::{Clients, CommandVersion, Revision};

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone, Default)]
pub struct Vitals {
    /// Where clients reach it.
    pub client_address: Option<HostPort>,
    pub release: String,
    pub commands: CommandVersion,
    /// Drawn anew at each start.
    pub process: u64,
    pub revision: Revision,
    pub entries_applied: u64,
    /// Of the snapshot that it is receiving.
    pub snapshot_bytes: u64,
    pub clients: Clients,
    pub serves_fresh: bool,
    pub is_short_of_space: bool,
    /// Free disk space above its reserve.
    pub spare_bytes: u64,
    /// Its directory is a copy or was rolled back, so it takes no part in Raft.
    pub is_fenced: bool,
    /// `None` for a node of release 0.1.0.
    pub clock: Option<ClockReading>,
}

impl Consensus {
    pub(super) fn vitals(&self) -> Vitals {
        let (local, applied) = (&self.local, self.local.progress.applied());
        Vitals {
            client_address: Some(local.client_address.clone()),
            release: RELEASE.into(),
            commands: local.commands,
            process: self.proposer.process,
            revision: applied.revision,
            entries_applied: applied.last.next_index(),
            snapshot_bytes: self.snapshots.bytes_received(),
            clients: self.listeners.clients(),
            serves_fresh: *self.contact().borrow() == Contact::Held && self.exclusion().is_none(),
            is_short_of_space: local.space.is_low(),
            spare_bytes: local.space.spare_bytes(),
            is_fenced: local.copy_guard.is_fenced(),
            clock: Some(ClockReading::own()),
        }
    }

    pub(super) fn introduction(&self) -> pb::Introduction {
        let (local, vitals) = (&self.local, self.vitals());
        let members = self.raft.metrics().borrow_watched().committed_membership_config.clone();
        pb::Introduction {
            versions: Some(wire::VERSIONS),
            name: local.name.clone(),
            node: local.id.0,
            cluster: local.cluster().map(|cluster| cluster.0),
            peer_names: local.peers.names(),
            short_of_space: vitals.is_short_of_space,
            spare_bytes: vitals.spare_bytes,
            disk: Some(self.disk_report()),
            time_ms: vitals.clock.map(|clock| clock.now_ms()),
            client_address: local.client_address.to_string(),
            release: vitals.release,
            command_version: vitals.commands.0,
            process: vitals.process,
            revision: vitals.revision.0,
            entries_applied: vitals.entries_applied,
            snapshot_bytes: vitals.snapshot_bytes,
            streams: vitals.clients.streams,
            polls: vitals.clients.polls,
            serves_fresh: vitals.serves_fresh,
            members: members.nodes().map(|(id, _)| id.0).collect(),
            members_entry: members.log_id().map(Into::into),
            former_clusters: local.former_clusters.iter().map(|cluster| cluster.0).collect(),
        }
    }
}

impl From<&pb::Introduction> for Vitals {
    fn from(said: &pb::Introduction) -> Self {
        Self {
            client_address: said.client_address.parse().ok(),
            release: said.release.clone(),
            commands: CommandVersion(said.command_version).max(CommandVersion::FIRST),
            process: said.process,
            revision: Revision(said.revision),
            entries_applied: said.entries_applied,
            snapshot_bytes: said.snapshot_bytes,
            clients: Clients { streams: said.streams, polls: said.polls },
            serves_fresh: said.serves_fresh,
            is_short_of_space: said.short_of_space,
            spare_bytes: said.spare_bytes,
            is_fenced: said.disk.as_ref().is_some_and(|disk| disk.is_fenced),
            clock: said.time_ms.map(ClockReading::new),
        }
    }
}
