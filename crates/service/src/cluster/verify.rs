//! The consistency check: compares the members' states at one log entry, and raises or clears alarms.
//!
//! Each member keeps a view of its state at that entry, and hashes it off the apply path. The result goes
//! into the log, so a diverged node stays fenced after a restart.

use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use itertools::Itertools;
use model::{Alarms, Command, CommandVersion, ConsistencyCheckId, Revision, VerificationResult};
use prost::Message;
use raft::{MemberStatus, NodeId, Raft};
use tokio::time::sleep;

use crate::cluster::cache::ClusterCache;
use crate::cluster::queries::{HASH_STATE, HashRequest, HashResponse};
use crate::error::ServiceError;
use crate::proposer::CommandProposer;

/// The timeout is long because a member reads its whole state, and then its dump.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Verification {
    pub revision: Revision,
    pub members: Vec<CheckResult>,
}

pub struct CheckResult {
    pub id: NodeId,
    pub name: String,
    pub verdict: Verdict,
    pub hash: Option<Vec<u8>>,
    /// The number of cache entries and dump files that the member found wrong and repairs.
    pub dump_faults: Option<u64>,
    /// The number of configs and variants whose content does not match their md5.
    pub content_faults: Option<u64>,
}

impl CheckResult {
    pub fn is_clean(&self) -> bool {
        self.verdict == Verdict::Agrees && [self.dump_faults, self.content_faults] == [Some(0); 2]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The member's hash is that of a majority of the voters.
    Agrees,
    Differs,
    /// No majority has one hash.
    Undecided,
    Unreachable,
}

pub struct Verifier {
    pub(crate) env: Env,
    pub(crate) raft: Arc<Raft>,
    pub(crate) proposer: Arc<CommandProposer>,
    pub(crate) cluster: Arc<ClusterCache>,
}

impl Verifier {
    pub async fn verify(&self, repairs_dumps: bool) -> Result<Verification, ServiceError> {
        let check = self.env.random_u64();
        let revision = self.proposer.propose(Command::ConsistencyCheck(ConsistencyCheckId(check))).await?;
        let request = HashRequest { check, repairs_dump: repairs_dumps }.encode_to_vec();
        let answers = self.raft.query_all(HASH_STATE, request.into(), ANSWER_TIMEOUT).await.into_iter();
        let (members, answers): (Vec<_>, Vec<_>) = answers
            .map(|(member, answer)| (member, answer.and_then(|bytes| HashResponse::decode(bytes).ok())))
            .unzip();
        let check_index = answers.iter().flatten().map(|answer| answer.check_index).max();
        let results = compare(members, answers);
        let before = self.cluster.settings().clone();
        let result = summarize(&before.alarms, &results, revision, check_index.unwrap_or(0));
        let alarms = before.alarms.clone().updated(&result, 0);
        for CheckResult { name, .. } in results.iter().filter(|result| result.verdict == Verdict::Differs) {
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
        if before.commands >= CommandVersion::REQUESTS {
            // Record the result even if it changes nothing, as an older check may be about to clear an alarm
            // that this one confirms.
            if [&before.alarms, &alarms] != [&Alarms::default(); 2] {
                self.proposer.propose(Command::RecordVerification(result)).await?;
            }
        } else {
            // Results are not ordered until all members are upgraded, so none may clear a member's alarm.
            let alarms = Alarms { diverged: &before.alarms.diverged | &alarms.diverged, ..alarms };
            if alarms != before.alarms {
                self.proposer.propose(Command::SetAlarms(alarms)).await?;
            }
        }
        Ok(Verification { revision, members: results })
    }

    /// Runs a check after each `interval` if this node is the leader. It never returns.
    pub(crate) async fn run(&self, interval: Duration) {
        loop {
            sleep(interval).await;
            if self.raft.cluster().is_leader()
                && let Err(cause) = self.verify(false).await
            {
                tracing::debug!("the consistency check is postponed: {cause:?}");
            }
        }
    }
}

fn compare(members: Vec<MemberStatus>, answers: Vec<Option<HashResponse>>) -> Vec<CheckResult> {
    let voters = members.iter().filter(|member| member.voter).count();
    let of_voters = members.iter().zip(&answers).filter(|(member, _)| member.voter);
    let counts = of_voters.filter_map(|(_, answer)| Some(answer.as_ref()?.hash.clone())).counts();
    let majority_hash = counts.into_iter().find(|(_, count)| 2 * count > voters).map(|(hash, _)| hash);
    let results = members.into_iter().zip(answers).map(|(MemberStatus { id, name, .. }, answer)| {
        let (hash, dump_faults, content_faults) = answer.map_or((None, None, None), |answer| {
            (Some(answer.hash), answer.dump_faults, answer.content_faults)
        });
        let verdict = match (&hash, &majority_hash) {
            (None, _) => Verdict::Unreachable,
            (_, None) => Verdict::Undecided,
            _ if hash == majority_hash => Verdict::Agrees,
            _ => Verdict::Differs,
        };
        CheckResult { id, name, verdict, hash, dump_faults, content_faults }
    });
    results.collect()
}

fn summarize(
    before: &Alarms,
    results: &[CheckResult],
    revision: Revision,
    check_index: u64,
) -> VerificationResult {
    let with = |verdict| results.iter().filter(move |one| one.verdict == verdict).map(|one| one.id.0);
    let trusted = results.iter().filter(|result| !before.diverged.contains(&result.id.0));
    let is_undecided =
        with(Verdict::Agrees).next().is_none() && !trusted.filter_map(|one| one.hash.as_ref()).all_equal();
    VerificationResult {
        check_index,
        agreeing: with(Verdict::Agrees).collect(),
        differing: with(Verdict::Differs).collect(),
        undecided_at: is_undecided.then_some(revision),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `hashes` has one letter per member. A capital is a learner, and `-` is an unreachable voter.
    fn alarms_after(before: &Alarms, hashes: &str) -> Alarms {
        let members = (0..).zip(hashes.chars()).map(|(id, hash)| MemberStatus {
            id: NodeId(id),
            voter: !hash.is_uppercase(),
            ..Default::default()
        });
        let answers = hashes.bytes().map(|hash| {
            (hash != b'-')
                .then(|| HashResponse { hash: vec![hash.to_ascii_lowercase()], ..Default::default() })
        });
        let results = compare(members.collect(), answers.collect());
        before.clone().updated(&summarize(before, &results, Revision(7), 0), 0)
    }

    fn diverged(id: u64) -> Alarms {
        Alarms { diverged: [id].into(), undecided_at: None }
    }

    #[test]
    fn only_a_majority_of_the_voters_can_mark_a_member_diverged() {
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
    fn an_alarm_clears_when_the_member_agrees_but_not_when_it_is_unreachable_or_removed() {
        for (hashes, remains) in [("aa-", true), ("a-b", true), ("aaa", false), ("aa", true)] {
            assert_eq!(
                alarms_after(&diverged(2), hashes),
                if remains { diverged(2) } else { Alarms::default() },
                "{hashes}"
            );
        }
    }
}
