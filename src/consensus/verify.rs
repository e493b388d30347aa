//! Compares the members' states at one entry of the log, and raises the alarms that follow.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::links::Lane;
use super::wire::pb;
use super::{Consensus, MemberStatus, WriteFailure};
use crate::blocking;
use crate::domain::{
    Alarms, CheckpointId, Command, CommandVersion, Edition, Md5, Revision, VerificationResult,
};
use crate::metrics::METRICS;
use crate::storage::{NodeId, View};

const APPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// A member reads its whole state, and then its dump.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1800);

static EXAMINATIONS: Semaphore = Semaphore::const_new(1);

pub struct Verification {
    pub revision: Revision,
    pub members: Vec<Finding>,
}

pub struct Finding {
    pub id: NodeId,
    pub name: String,
    pub verdict: Verdict,
    pub hash: Option<Vec<u8>>,
    /// The CacheItems and files that it has found wrong, and mends.
    pub dump_faults: Option<u64>,
    /// The configs and variants whose content does not have their md5.
    pub content_faults: Option<u64>,
}

impl Finding {
    pub fn is_clean(&self) -> bool {
        self.verdict == Verdict::Agrees && [self.dump_faults, self.content_faults] == [Some(0); 2]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// With a majority of the voters.
    Agrees,
    Differs,
    /// No majority has one hash.
    Undecided,
    Silent,
}

impl Consensus {
    pub async fn verify(&self, mends_dumps: bool) -> Result<Verification, WriteFailure> {
        let checkpoint = CheckpointId(rand::random());
        let revision = self.propose_own(Command::Checkpoint(checkpoint)).await?;
        let (members, request) =
            (self.status().members, pb::ExamineRequest { checkpoint: checkpoint.0, mends_dump: mends_dumps });
        let answers = members.iter().map(async |member| {
            timeout(ANSWER_TIMEOUT, self.have_examined(member, request)).await.ok()?.ok()
        });
        let answers = join_all(answers.collect::<Vec<_>>()).await;

        let checkpoint_index = answers.iter().flatten().map(|answer| answer.checkpoint_index).max();
        let findings = judge(members, answers);
        let before = self.local.progress.standing().clone();
        let result = summarize(&before.alarms, &findings, revision, checkpoint_index.unwrap_or(0));
        let alarms = before.alarms.clone().updated(&result, 0);
        for Finding { name, .. } in findings.iter().filter(|finding| finding.verdict == Verdict::Differs) {
            tracing::error!(
                revision = revision.0,
                "the state of {name} differs from that of a majority; rebuild {name}"
            );
        }
        if alarms.undecided_at == Some(revision) {
            tracing::error!(
                revision = revision.0,
                "the members' states differ, and no majority shows which is right"
            );
        }
        if before.commands >= CommandVersion::SAFE_DEFAULTS {
            // Also when it changes nothing: an older comparison may be about to clear what this one confirms.
            if [&before.alarms, &alarms] != [&Alarms::default(); 2] {
                self.propose_own(Command::RecordVerification(result)).await?;
            }
        } else {
            // Until all members are upgraded nothing orders the results, so none clears a member's alarm.
            let alarms = Alarms { diverged: &before.alarms.diverged | &alarms.diverged, ..alarms };
            if alarms != before.alarms {
                self.propose_own(Command::SetAlarms(alarms)).await?;
            }
        }
        Ok(Verification { revision, members: findings })
    }

    /// The leader compares the states after each `pause`, for as long as the node runs.
    pub(super) async fn keep_verifying(self: Arc<Self>, pause: Duration) {
        loop {
            sleep(pause).await;
            if self.is_leader()
                && let Err(cause) = self.verify(false).await
            {
                tracing::debug!("the comparison of states is put off: {cause:?}");
            }
        }
    }

    pub(super) async fn examine(&self, request: pb::ExamineRequest) -> Result<pb::Findings, Status> {
        let state =
            self.local.progress.checkpoints.take(CheckpointId(request.checkpoint), APPLY_TIMEOUT).await;
        let (state, dump) = (
            state.ok_or_else(|| Status::unavailable("it has not applied the checkpoint"))?,
            self.dump.clone(),
        );
        let examine = move || {
            let (hash, checkpoint_index) = (state.digest()?, state.applied()?.map_or(0, |entry| entry.index));
            // A state that is too wrong to be read must not lose the hash that shows it.
            let told = |error: &io::Error| tracing::error!("cannot check the content and the dump: {error}");
            let content_faults =
                request.mends_dump.then(|| count_content_faults(&state).inspect_err(told).ok());
            drop(state);
            let dump_faults = request.mends_dump.then(|| dump.mend().inspect_err(told).ok());
            let (content_faults, dump_faults) = (content_faults.flatten(), dump_faults.flatten());
            io::Result::Ok(pb::Findings { hash, dump_faults, content_faults, checkpoint_index })
        };
        let findings = blocking::in_turn(&EXAMINATIONS, examine)
            .await
            .inspect_err(|error| tracing::error!("cannot hash the state: {error}"))?;
        METRICS.verifications.inc();
        if let Some(faults @ 1..) = findings.dump_faults {
            tracing::warn!("mending {faults} CacheItems and files that differ from the state");
        }
        Ok(findings)
    }

    async fn have_examined(
        &self,
        member: &MemberStatus,
        request: pb::ExamineRequest,
    ) -> Result<pb::Findings, Status> {
        if member.id == self.local.id {
            return self.examine(request).await;
        }
        self.links
            .to(member.id, &member.member())
            .call(Lane::Inquiries, request, async |mut peer, r| peer.examine(r).await)
            .await
    }

    /// For a command that apply never refuses.
    async fn propose_own(&self, command: Command) -> Result<Revision, WriteFailure> {
        self.propose(command, 0, Instant::now()).await?.map_err(|_| WriteFailure::Unknown)
    }
}

fn count_content_faults(state: &View) -> io::Result<u64> {
    let mut faults = 0;
    for found in state.all_editions() {
        let (key, editions) = found?;
        for Edition { config, .. } in editions.iter() {
            if !state.content(config).is_ok_and(|content| Md5::of(content.as_bytes()) == config.md5) {
                tracing::error!("the stored content of {key} does not have its md5");
                faults += 1;
            }
        }
    }
    Ok(faults)
}

fn judge(members: Vec<MemberStatus>, answers: Vec<Option<pb::Findings>>) -> Vec<Finding> {
    let voters = members.iter().filter(|member| member.voter).count();
    let of_voters = members.iter().zip(&answers).filter(|(member, _)| member.voter);
    let counts = of_voters.filter_map(|(_, answer)| Some(answer.as_ref()?.hash.clone())).counts();
    let right = counts.into_iter().find(|(_, count)| 2 * count > voters).map(|(hash, _)| hash);
    let findings = members.into_iter().zip(answers).map(|(MemberStatus { id, name, .. }, answer)| {
        let (hash, dump_faults, content_faults) = answer.map_or((None, None, None), |answer| {
            (Some(answer.hash), answer.dump_faults, answer.content_faults)
        });
        let verdict = match (&hash, &right) {
            (None, _) => Verdict::Silent,
            (_, None) => Verdict::Undecided,
            _ if hash == right => Verdict::Agrees,
            _ => Verdict::Differs,
        };
        Finding { id, name, verdict, hash, dump_faults, content_faults }
    });
    findings.collect()
}

fn summarize(
    before: &Alarms,
    findings: &[Finding],
    revision: Revision,
    checkpoint_index: u64,
) -> VerificationResult {
    let with = |verdict| findings.iter().filter(move |one| one.verdict == verdict).map(|one| one.id.0);
    let trusted = findings.iter().filter(|finding| !before.diverged.contains(&finding.id.0));
    let is_undecided =
        with(Verdict::Agrees).next().is_none() && !trusted.filter_map(|one| one.hash.as_ref()).all_equal();
    VerificationResult {
        checkpoint_index,
        agreeing: with(Verdict::Agrees).collect(),
        differing: with(Verdict::Differs).collect(),
        undecided_at: is_undecided.then_some(revision),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter a member for its hash, in capitals if it has no vote, or `-` for a silent voter.
    fn alarms_after(before: &Alarms, hashes: &str) -> Alarms {
        let members = (0..).zip(hashes.chars()).map(|(id, hash)| MemberStatus {
            id: NodeId(id),
            voter: !hash.is_uppercase(),
            ..Default::default()
        });
        let answers = hashes.bytes().map(|hash| {
            (hash != b'-')
                .then(|| pb::Findings { hash: vec![hash.to_ascii_lowercase()], ..Default::default() })
        });
        let findings = judge(members.collect(), answers.collect());
        before.clone().updated(&summarize(before, &findings, Revision(7), 0), 0)
    }

    fn diverged(id: u64) -> Alarms {
        Alarms { diverged: [id].into(), undecided_at: None }
    }

    #[test]
    fn only_a_majority_of_the_voters_can_put_a_member_in_the_wrong() {
        let (none, undecided) =
            (Alarms::default(), Alarms { undecided_at: Some(Revision(7)), ..Alarms::default() });
        for (hashes, expected) in [
            ("aaa", &none),
            ("a--", &none),
            ("baa", &diverged(0)),
            ("aB", &diverged(1)),
            ("ab-", &undecided),
            ("ab-AA", &undecided),
        ] {
            assert_eq!(alarms_after(&none, hashes), *expected, "{hashes}");
        }
        assert_eq!(alarms_after(&undecided, "aab"), diverged(2));
    }

    #[test]
    fn an_alarm_ends_when_the_member_agrees_and_not_when_it_is_silent_or_gone() {
        for (hashes, stands) in [("aa-", true), ("a-b", true), ("aaa", false), ("aa", true)] {
            assert_eq!(
                alarms_after(&diverged(2), hashes),
                if stands { diverged(2) } else { Alarms::default() },
                "{hashes}"
            );
        }
    }
}
