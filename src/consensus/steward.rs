//! Surveys the other nodes twice a second, and does what follows from their answers.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::rejoin::Rejoiner;
use super::survey::Survey;
use super::{ClusterStatus, Consensus, Exclusion, MemberStatus, handover};
use crate::domain::{Command, CommandVersion};

const SURVEY_PAUSE_WHILE_FORMING: Duration = Duration::from_millis(100);
const SURVEY_PAUSE: Duration = Duration::from_millis(500);
/// Until then, a node that sees a cluster may simply be one of its founders.
const FOUNDER_CALLS_WITHIN: Duration = Duration::from_secs(1);

pub struct Steward {
    consensus: Arc<Consensus>,
    survey: Survey,
    /// What the founders know, until it is proposed. One of them may be gone by the next survey.
    founders_know: Option<CommandVersion>,
    first_saw_cluster: Option<Instant>,
    told_of_wait: bool,
    told_of: Option<Exclusion>,
    /// Until then it replays memberships that lack it.
    has_belonged: bool,
}

impl Steward {
    pub fn new(consensus: Arc<Consensus>) -> Self {
        Self {
            has_belonged: consensus.has_state(),
            consensus,
            survey: Survey::default(),
            founders_know: None,
            first_saw_cluster: None,
            told_of_wait: false,
            told_of: None,
        }
    }

    /// Returns only when the node must stop.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut rejoiner = Rejoiner::new(self.consensus.clone());
        loop {
            let founders_know = self.founders_know.take();
            self.raise_version(founders_know).await;
            let forming = !self.consensus.has_state();
            tokio::time::sleep(if forming { SURVEY_PAUSE_WHILE_FORMING } else { SURVEY_PAUSE }).await;
            self.look_around().await?;
            if self.consensus.is_leader()
                && let Ok(_alone) = self.consensus.changing_members.try_lock()
            {
                let members = self.consensus.status().members;
                self.raise_version(
                    members.iter().map(|member| Some(member.live()?.commands)).min().flatten(),
                )
                .await;
                rejoiner.step(&self.survey).await;
            }
            self.mind_fitness(&self.consensus.status()).await;
        }
    }

    pub async fn look_around(&mut self) -> anyhow::Result<()> {
        let (consensus, survey) = (&self.consensus, Survey::take(&self.consensus).await);
        survey.log_changes_since(&self.survey);
        // A node that has left is no longer asked.
        for gone in self
            .survey
            .places()
            .filter(|old| survey.places().all(|new| new.member.address != old.member.address))
        {
            consensus.links.forget(&gone.member.address);
        }
        self.survey = survey;

        consensus.local.check_commands()?;
        consensus.check_belonging(&self.survey).await?;
        consensus.review_copy(&self.survey).await?;
        if let Some(time_ms) = consensus.status().majority_time_ms() {
            consensus.clock.set(time_ms);
        }
        if !consensus.raft.is_initialized().await? && !consensus.local.copy_guard.is_fenced() {
            self.founders_know = consensus.found_if_first(&self.survey).await?;
            let listed = self.survey.nodes().find_map(|(_, node)| node.cluster);
            if let Some(cluster) = listed.or(consensus.greetings.calling_cluster())
                && self.first_saw_cluster.get_or_insert_with(Instant::now).elapsed() >= FOUNDER_CALLS_WITHIN
                && !std::mem::replace(&mut self.told_of_wait, true)
            {
                tracing::info!(%cluster, "waiting to be taken in, which needs a quorum and, for a new name: raftconf cluster add");
            }
        }
        self.tell_of_exclusion();
        Ok(())
    }

    fn tell_of_exclusion(&mut self) {
        self.has_belonged |= self.consensus.is_member();
        let exclusion = self.consensus.exclusion().filter(|_| self.has_belonged);
        match (std::mem::replace(&mut self.told_of, exclusion), exclusion) {
            (before, now) if before == now => {}
            (_, Some(cause @ Exclusion::Diverged)) => tracing::error!("{cause}: refusing all clients"),
            (_, Some(cause @ Exclusion::NoMember)) => tracing::warn!("{cause}: refusing all clients"),
            (_, Some(cause @ Exclusion::Copied)) => tracing::warn!(
                "{cause}: refusing all clients; start the other members, or, if they are lost, stop this node and run: raftconf cluster accept-copy"
            ),
            (_, None) => tracing::info!("this node serves again"),
        }
    }

    async fn raise_version(&self, known_to_all: Option<CommandVersion>) {
        let Some(version) =
            known_to_all.filter(|known| *known > self.consensus.local.progress.standing().commands)
        else {
            return;
        };
        if self.consensus.proposer.propose(Command::RaiseVersion(version), 0, Instant::now()).await.is_ok() {
            tracing::info!("all members know command version {version}, which is now in use");
        }
    }

    /// A leader that takes no writes would keep a majority that does from writing.
    async fn mind_fitness(&self, status: &ClusterStatus) {
        let Consensus { raft, local, .. } = &*self.consensus;
        let voters = || status.members.iter().filter(|member| member.voter);
        let low = voters().filter_map(MemberStatus::live).filter(|vitals| vitals.is_short_of_space);
        let majority_has_room = local.space.count_voters(voters().count(), low.count());
        if local.is_diverged() || (local.space.is_low() && majority_has_room) {
            handover::hand_over(raft, Duration::ZERO, |id| {
                voters().any(|voter| voter.id == id && voter.is_fit())
            })
            .await;
        }
    }
}
