//! Decides how a node on a copied or rolled-back directory returns to its cluster.
//!
//! If the others have a quorum, the node can restart as a new one, which replaces the old member. If all
//! members answer, it can keep its id, because together they know everything that it may have lost.

use std::sync::Arc;
use std::time::Duration;

use base::failpoint::Failpoint;
use openraft::async_runtime::WatchReceiver;
use tokio::time::Instant;

use crate::local::copy_guard::{CopyState, Floor};
use crate::local::node::LocalNode;
use crate::log::position::ProcessPosition;
use crate::membership::known_members::KnownMembers;
use crate::membership::probe::{DiskReport, PeerInfo, ProbeRound};
use crate::membership::view::ClusterView;
use crate::raft_core::RaftCore;
use crate::types::{LogId, NodeId};

/// This leaves time for a few elections.
const OTHERS_SERVE_WITHIN: Duration = Duration::from_secs(5);

/// The node must set its data aside, and start again as a new one.
#[derive(Debug, thiserror::Error)]
#[error("the data directory is a copy or was rolled back, and the other members have a quorum")]
pub struct MustRebuild;

#[derive(Debug, PartialEq, Eq)]
enum Decision {
    Wait,
    Rebuild,
    Resume,
}

/// What one round of probes shows.
#[derive(Debug, Clone, Copy)]
struct Evidence {
    is_older: bool,
    all_members_answer: bool,
    /// Whether the reachable voters with trusted directories are a majority.
    others_are_majority: bool,
    others_serve: bool,
}

impl Evidence {
    /// `answered_for` is how long all members have answered without a break.
    fn decide(self, answered_for: Duration) -> Decision {
        let Self { is_older, all_members_answer, others_are_majority, others_serve } = self;
        // A majority may need this node all the same, under a membership that is not committed yet.
        let may_do_without = others_are_majority && (others_serve || answered_for < OTHERS_SERVE_WITHIN);
        if all_members_answer && !(is_older && may_do_without) {
            Decision::Resume
        } else if others_are_majority && others_serve {
            Decision::Rebuild
        } else {
            Decision::Wait
        }
    }
}

pub struct CopyReview {
    local: Arc<LocalNode>,
    core: RaftCore,
    view: Arc<ClusterView>,
    all_answer_since: Option<Instant>,
}

impl CopyReview {
    pub fn new(local: Arc<LocalNode>, core: RaftCore, view: Arc<ClusterView>) -> Self {
        Self { local, core, view, all_answer_since: None }
    }

    /// Records the peers' sync positions, and acts on the positions that they remember for this node. Fails
    /// with [`MustRebuild`] if the node must restart empty.
    pub async fn review(&mut self, round: &ProbeRound) -> anyhow::Result<()> {
        let (local, membership) = (&self.local, self.view.membership());
        let peers = round.own_peers();
        for (id, report) in peers.iter().filter_map(|peer| Some((peer.id, peer.disk.as_ref()?))) {
            local.peer_positions.note(id, &report.start, report.synced);
            report.remembered.inspect(|remembered| local.copy_guard.compare_with(remembered));
        }

        match local.copy_guard.state() {
            CopyState::Trusted => {}
            CopyState::Fenced { is_known_older } => {
                self.view.update_elections();
                // Persist the fence, because the peer that knows of the rollback may be down at the next
                // start.
                local
                    .with_storage(|storage| {
                        if storage.engine().lineage().is_copy { Ok(()) } else { storage.set_copy(true) }
                    })
                    .await?;
                let all_listed_answer = peers.len() == round.targets.len();
                let members = KnownMembers::newest(&membership, &peers);
                let evidence = self.gather_evidence(&peers, &members, is_known_older, all_listed_answer);
                let since = self.all_answer_since.take().unwrap_or_else(Instant::now);
                self.all_answer_since = evidence.all_members_answer.then_some(since);
                match evidence.decide(since.elapsed()) {
                    Decision::Wait => {}
                    Decision::Rebuild => return Err(MustRebuild.into()),
                    Decision::Resume => {
                        self.all_answer_since = None;
                        self.resume(&peers, &members).await?;
                    }
                }
            }
            CopyState::CatchingUp(floor) => {
                if local.applied.get().last >= floor.last_entry && Some(self.view.own_vote()) >= floor.vote {
                    local.with_storage(|storage| storage.set_copy(false)).await?;
                    local.copy_guard.finish_catching_up();
                    tracing::info!("the copy has caught up, and is this node's own directory from now on");
                }
            }
        }
        self.view.update_elections();
        // This comes after the fence is stored. Each write raises the node's position, and so may hide a rollback.
        if !local.disk.is_too_low_to_follow() {
            local
                .peer_positions
                .save(&local.env, &local.storage, |id| membership.get_node(&id).is_some())
                .await?;
        }
        Ok(())
    }

    fn gather_evidence(
        &self,
        peers: &[&PeerInfo],
        members: &KnownMembers,
        is_known_older: bool,
        all_listed_answer: bool,
    ) -> Evidence {
        let reports = || peers.iter().filter_map(|peer| peer.disk.as_ref());
        // A peer of release 0.1.0 does not say how far its log goes, so it sets no floor.
        let answers = |id: &NodeId| peers.iter().any(|peer| peer.id == *id && peer.disk.is_some());
        let trusted = || peers.iter().filter(|peer| peer.disk.as_ref().is_none_or(|disk| disk.is_trusted));
        let others_serve = trusted().any(|peer| peer.status.serves_fresh);
        Evidence {
            is_older: is_known_older || reports().any(|report| report.acknowledged > self.last_entry()),
            all_members_answer: (members.has_witness(self.local.id) || all_listed_answer)
                && members.all.iter().all(|id| *id == self.local.id || answers(id)),
            // That the others serve is not enough, as their quorum may include a copy that is catching up.
            others_are_majority: members
                .is_quorum(|id| trusted().any(|peer| peer.id == id))
                .unwrap_or(others_serve),
            others_serve,
        }
    }

    async fn resume(&self, peers: &[&PeerInfo], members: &KnownMembers) -> std::io::Result<()> {
        let reports = || peers.iter().filter_map(|peer| Some((peer.id, peer.disk.as_ref()?)));
        let floor = floor_of(reports().filter(|(id, _)| !members.is_learner(*id)).map(|(_, report)| report));
        let known_epoch = reports().filter_map(|(_, report)| Some(report.remembered?.position.epoch)).max();
        let (local, now_ms) = (&self.local, self.local.env.now_ms());
        local.with_storage(move |storage| storage.begin_epoch(known_epoch.unwrap_or(0), now_ms)).await?;
        local.env.failpoint(Failpoint::CopyResuming);
        let start = ProcessPosition { position: local.storage.position(), ..local.copy_guard.start() };
        local.copy_guard.resume(floor, start);
        tracing::info!("the data directory is a copy, and all members answer, so this node goes on with it");
        Ok(())
    }

    fn last_entry(&self) -> Option<LogId> {
        self.core.data_metrics().borrow_watched().last_log
    }
}

/// A learner cannot be elected, so its log must not raise the floor above that of every voter. If the leader has
/// lost the entry that added a learner, only that learner's own report says what it is.
fn floor_of<'a>(reports: impl Iterator<Item = &'a DiskReport> + Clone) -> Floor {
    let of_voters = reports.filter(|report| !report.is_learner);
    Floor {
        vote: of_voters.clone().map(|report| report.vote).filter(|vote| vote.term > 0).max(),
        last_entry: of_voters.filter_map(|report| report.last_entry).max(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::LeaderId;

    #[test]
    fn a_peer_that_calls_itself_a_learner_does_not_raise_the_floor() {
        let report = |is_learner, term| {
            let position = ProcessPosition { process: 1, position: Default::default() };
            let vote = LeaderId { term, node_id: NodeId(1) };
            DiskReport {
                start: position,
                synced: position,
                is_trusted: true,
                is_learner,
                vote,
                last_entry: Some(LogId::new(vote, term)),
                remembered: None,
                acknowledged: None,
            }
        };
        let reports = [report(false, 1), report(false, 2), report(true, 3)];
        let expected = Floor { vote: Some(reports[1].vote), last_entry: reports[1].last_entry };
        assert_eq!(floor_of(reports.iter()), expected);
    }

    #[test]
    fn an_older_copy_goes_on_if_all_answer_and_the_others_still_do_not_serve() {
        let decide = |all_members_answer, others_serve, answered_for| {
            Evidence { is_older: true, others_are_majority: true, all_members_answer, others_serve }
                .decide(answered_for)
        };
        assert_eq!(decide(true, false, Duration::ZERO), Decision::Wait);
        assert_eq!(decide(true, false, OTHERS_SERVE_WITHIN), Decision::Resume);
        assert_eq!(decide(true, true, OTHERS_SERVE_WITHIN), Decision::Rebuild);
        assert_eq!(decide(false, false, OTHERS_SERVE_WITHIN), Decision::Wait);
    }
}
