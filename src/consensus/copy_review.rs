//! Decides how a node on a copied or rolled-back directory comes back.
//!
//! While the others have a quorum, it can start again as a new node, which they take in like a wiped
//! one. While all members answer, it can keep its id, as they know all that it may have forgotten.

use std::collections::BTreeSet;

use openraft::async_runtime::WatchReceiver;
use tonic::Status;

use super::Consensus;
use super::copy_guard::{CopyState, Floor};
use super::survey::{Found, Survey};
use super::wire::{optional, pb, required};
use crate::blocking;
use crate::storage::{LeaderId, LogId, NodeId, ProcessPosition, StoredMembership};

/// The node must set its data aside, and start again as a new one.
#[derive(Debug, thiserror::Error)]
#[error("the data directory is a copy or was rolled back, and the other members have a quorum")]
pub struct MustRebuild;

/// What a peer says about its own disk, and about this node's.
pub struct DiskReport {
    start: ProcessPosition,
    synced: ProcessPosition,
    is_trusted: bool,
    vote: LeaderId,
    last_entry: Option<LogId>,
    remembered: Option<ProcessPosition>,
    /// The last entry that this node has acknowledged to it, if it leads.
    acknowledged: Option<LogId>,
}

#[derive(Debug, PartialEq, Eq)]
enum Decision {
    Wait,
    Rebuild,
    Resume,
}

/// What the answers of one round show.
#[derive(Debug, Clone, Copy)]
struct Evidence {
    is_older: bool,
    all_members_answer: bool,
    /// The voters that answer on directories of their own are a majority.
    others_suffice: bool,
    others_serve: bool,
}

impl Evidence {
    fn decide(self) -> Decision {
        let Self { is_older, all_members_answer, others_suffice, others_serve } = self;
        if all_members_answer && !(is_older && others_suffice) {
            Decision::Resume
        } else if others_suffice && others_serve {
            Decision::Rebuild
        } else {
            Decision::Wait
        }
    }
}

impl DiskReport {
    pub fn read(said: &pb::DiskReport, own_id: NodeId) -> Result<Self, Status> {
        let about_us = said.members.iter().find(|member| member.node == own_id.0);
        Ok(Self {
            start: required(said.start)?,
            synced: required(said.synced)?,
            is_trusted: said.is_trusted,
            vote: required(said.vote)?,
            last_entry: optional(said.last_log_id)?,
            remembered: optional(about_us.and_then(|member| member.synced))?,
            acknowledged: optional(about_us.and_then(|member| member.acknowledged))?,
        })
    }
}

impl Consensus {
    pub(super) fn disk_report(&self) -> pb::DiskReport {
        let (local, start) = (&self.local, self.local.copy_guard.start());
        let metrics = self.raft.data_metrics().borrow_watched().clone();
        let membership = self.membership();
        let members = membership.nodes().map(|(id, _)| pb::disk_report::Member {
            node: id.0,
            synced: local.peer_positions.get(*id).map(Into::into),
            acknowledged: metrics.replication.as_ref().and_then(|all| *all.get(id)?).map(Into::into),
        });
        pb::DiskReport {
            start: Some(start.into()),
            synced: Some(ProcessPosition { position: local.database.position(), ..start }.into()),
            is_trusted: local.copy_guard.state() == CopyState::Trusted,
            is_fenced: local.copy_guard.is_fenced(),
            vote: Some(self.own_vote().into()),
            last_log_id: metrics.last_log.map(Into::into),
            members: members.collect(),
        }
    }

    /// Takes note of the peers' positions, and acts on what they say of this node's. It fails with
    /// [`MustRebuild`] if the node is to start anew.
    pub(super) async fn review_copy(&self, survey: &Survey) -> anyhow::Result<()> {
        let (local, membership) = (&self.local, self.membership());
        let peers: Vec<_> =
            survey.nodes().map(|(_, node)| node).filter(|node| !node.is_foreign(local)).collect();
        for (id, report) in peers.iter().filter_map(|peer| Some((peer.id, peer.disk.as_ref()?))) {
            local.peer_positions.note(id, &report.start, report.synced);
            report.remembered.inspect(|remembered| local.copy_guard.compare_with(remembered));
        }
        if !local.space.is_too_low_to_follow() {
            local.peer_positions.save(&local.database, |id| membership.get_node(&id).is_some()).await?;
        }

        let database = local.database.clone();
        match local.copy_guard.state() {
            CopyState::Trusted => {}
            CopyState::Fenced { is_known_older } => {
                self.raft.runtime_config().elect(false);
                // The peer that knows of the rollback may be down at the next start.
                blocking::disk(move || if database.is_copy() { Ok(()) } else { database.set_copy(true) })
                    .await?;
                let all_listed_answer = peers.len() == survey.places().count();
                match self.weigh(&peers, &membership, is_known_older, all_listed_answer).decide() {
                    Decision::Wait => {}
                    Decision::Rebuild => return Err(MustRebuild.into()),
                    Decision::Resume => self.resume(&peers, &membership).await?,
                }
            }
            CopyState::CatchingUp(floor) => {
                if local.progress.applied().last >= floor.last_entry && Some(self.own_vote()) >= floor.vote {
                    blocking::disk(move || database.set_copy(false)).await?;
                    local.copy_guard.finish_catching_up();
                    tracing::info!("the copy has caught up, and is this node's own directory from now on");
                }
            }
        }
        Ok(())
    }

    fn weigh(
        &self,
        peers: &[&Found],
        membership: &StoredMembership,
        is_known_older: bool,
        all_listed_answer: bool,
    ) -> Evidence {
        let reports = || peers.iter().filter_map(|peer| peer.disk.as_ref());
        // An older directory may not know the present members.
        let newer = peers.iter().filter(|peer| peer.members_entry > *membership.log_id());
        let newest = newer.max_by_key(|peer| peer.members_entry);
        let members: BTreeSet<_> = match newest {
            Some(peer) => peer.members.iter().copied().collect(),
            None => membership.nodes().map(|(id, _)| *id).collect(),
        };
        // A peer of release 0.1.0 does not say how far its log goes, so it sets no floor.
        let answers = |id: &NodeId| peers.iter().any(|peer| peer.id == *id && peer.disk.is_some());
        let trusted = || peers.iter().filter(|peer| peer.disk.as_ref().is_none_or(|disk| disk.is_trusted));
        let is_majority = |voters: &BTreeSet<NodeId>| {
            2 * voters.iter().filter(|id| trusted().any(|peer| peer.id == **id)).count() > voters.len()
        };
        let others_serve = trusted().any(|peer| peer.vitals.serves_fresh);
        let voter_sets = membership.membership().get_joint_config();
        Evidence {
            is_older: is_known_older || reports().any(|report| report.acknowledged > self.last_entry()),
            all_members_answer: (!members.is_empty() || all_listed_answer)
                && members.iter().all(|id| *id == self.local.id || answers(id)),
            others_suffice: match newest {
                Some(_) => others_serve,
                None => !voter_sets.is_empty() && voter_sets.iter().all(is_majority),
            },
            others_serve,
        }
    }

    async fn resume(&self, peers: &[&Found], membership: &StoredMembership) -> std::io::Result<()> {
        // A member without a vote cannot be elected, so its log must not be the only one above the floor.
        let is_learner = |id| membership.membership().learner_ids().any(|learner| learner == id);
        let reports = || peers.iter().filter_map(|peer| Some((peer.id, peer.disk.as_ref()?)));
        let of_voters = || reports().filter(|(id, _)| !is_learner(*id)).map(|(_, report)| report);
        let floor = Floor {
            vote: of_voters().map(|report| report.vote).filter(|vote| vote.term > 0).max(),
            last_entry: of_voters().filter_map(|report| report.last_entry).max(),
        };
        let known_epoch = reports().filter_map(|(_, report)| Some(report.remembered?.position.epoch)).max();
        let (local, database) = (&self.local, self.local.database.clone());
        blocking::disk(move || database.begin_position_epoch(known_epoch.unwrap_or(0))).await?;
        let start = ProcessPosition { position: local.database.position(), ..local.copy_guard.start() };
        local.copy_guard.resume(floor, start);
        self.raft.runtime_config().elect(true);
        tracing::info!("the data directory is a copy, and all members answer, so this node goes on with it");
        Ok(())
    }

    fn own_vote(&self) -> LeaderId {
        self.server_metrics.borrow_watched().vote.leader_id
    }

    fn last_entry(&self) -> Option<LogId> {
        self.raft.data_metrics().borrow_watched().last_log
    }
}
