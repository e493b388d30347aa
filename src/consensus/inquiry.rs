//! Asks all members who listens on them. It needs no quorum.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::{Either, Itertools};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::Status;

use super::Consensus;
use super::links::Lane;
use super::wire::pb;
use crate::blocking;
use crate::budget::{self, OverBudget};
use crate::domain::{ConfigKey, ListenRecord, ListenerQuery, Revision, Uptake};
use crate::storage::{self, Member, NodeId};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// What a caller needs to decode an answer and show it, for each of its bytes.
const MEMORY_PER_BYTE: usize = 16;

/// A turn of their own, so that a node which is busy with a large write does not pass for silent.
static ANSWERS: Semaphore = Semaphore::const_new(2);

/// The listens that all members have reported.
#[derive(Default)]
pub struct ClusterListens {
    pub records: Vec<ListenRecord>,
    /// The members that did not answer, by name.
    pub silent: Vec<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Inquiry {
    Listens,
    Uptake,
    CutOff,
}

/// The answers by member, and then the names of those that gave none.
type Answers<T> = Result<(Vec<(String, T)>, Vec<String>), OverBudget>;

impl Consensus {
    pub async fn find_listens(&self, query: ListenerQuery) -> Result<ClusterListens, OverBudget> {
        let (answers, silent) = self.ask_all(Inquiry::Listens, query, decode::<Vec<_>>).await?;
        Ok(ClusterListens { records: answers.into_iter().flat_map(|(_, records)| records).collect(), silent })
    }

    /// A member that has not reached `revision` gives no answer.
    pub async fn find_uptake(&self, keys: &HashSet<ConfigKey>, revision: Revision) -> Answers<Uptake> {
        self.ask_all(Inquiry::Uptake, (keys, revision), decode_uptake).await
    }

    /// Likewise. See [`ListenerSource::count_cut_off`](crate::domain::ListenerSource::count_cut_off).
    pub async fn count_cut_off(&self, users: &HashSet<String>, revision: Revision) -> Answers<u64> {
        self.ask_all(Inquiry::CutOff, (users, revision), decode).await
    }

    pub(super) async fn answer(
        &self,
        inquiry: Inquiry,
        question: pb::Encoded,
    ) -> Result<pb::ListenerReport, Status> {
        let source = self.listeners.clone();
        Ok(match inquiry {
            Inquiry::Listens => {
                let query = storage::decode(&question.value)?;
                blocking::in_turn(&ANSWERS, move || encode(&source.find(&query))).await
            }
            Inquiry::Uptake => {
                let keys = self.once_reached(question).await?;
                blocking::in_turn(&ANSWERS, move || encode_uptake(&source.uptake(&keys))).await
            }
            Inquiry::CutOff => {
                let users = self.once_reached(question).await?;
                blocking::in_turn(&ANSWERS, move || encode(&source.count_cut_off(&users))).await
            }
        })
    }

    /// Returns what a question is about, once this node has applied the revision that it names.
    async fn once_reached<T: DeserializeOwned + Send + 'static>(
        &self,
        pb::Encoded { value }: pb::Encoded,
    ) -> Result<T, Status> {
        let (subject, revision) = blocking::sized(value.len(), move || storage::decode(&value)).await?;
        let reached = timeout(ANSWER_TIMEOUT, self.reach(revision)).await;
        reached.map(|_| subject).map_err(|_| Status::unavailable("this node is behind"))
    }

    async fn ask_all<T: Send + 'static>(
        &self,
        inquiry: Inquiry,
        question: impl Serialize,
        decode: fn(&pb::ListenerReport) -> io::Result<T>,
    ) -> Answers<T> {
        let (membership, question) = (self.membership(), &pb::Encoded { value: storage::encode(&question) });
        let answers =
            membership.nodes().sorted_by_key(|(_, member)| &member.name).map(async |(id, member)| {
                let Ok(Ok(report)) =
                    timeout(ANSWER_TIMEOUT, self.ask(*id, member, inquiry, question.clone())).await
                else {
                    return Ok(Either::Right(member.name.clone()));
                };
                budget::take(report.value.len() * MEMORY_PER_BYTE)?;
                Ok(match blocking::sized(report.value.len(), move || decode(&report)).await {
                    Ok(answer) => Either::Left((member.name.clone(), answer)),
                    Err(_) => Either::Right(member.name.clone()),
                })
            });
        Ok(try_join_all(answers.collect::<Vec<_>>()).await?.into_iter().partition_map(|answer| answer))
    }

    async fn ask(
        &self,
        id: NodeId,
        member: &Member,
        inquiry: Inquiry,
        question: pb::Encoded,
    ) -> Result<pb::ListenerReport, Status> {
        if id == self.local.id {
            return self.answer(inquiry, question).await;
        }
        let link = self.links.to(id, member);
        link.call(Lane::Inquiries, question, async |mut peer, request| match inquiry {
            Inquiry::Listens => peer.find_listens(request).await,
            Inquiry::Uptake => peer.find_uptake(request).await,
            Inquiry::CutOff => peer.count_cut_off(request).await,
        })
        .await
    }
}

fn encode(value: &impl Serialize) -> pb::ListenerReport {
    pb::ListenerReport { value: storage::encode(value), cut_off: Vec::new() }
}

fn decode<T: DeserializeOwned>(report: &pb::ListenerReport) -> io::Result<T> {
    storage::decode(&report.value)
}

fn encode_uptake(uptake: &Uptake) -> pb::ListenerReport {
    let cut_off = uptake.listed.iter().map(|fetch| fetch.cut_off).collect_vec();
    pb::ListenerReport { cut_off: storage::encode(&cut_off), ..encode(uptake) }
}

fn decode_uptake(report: &pb::ListenerReport) -> io::Result<Uptake> {
    let mut uptake: Uptake = decode(report)?;
    if !report.cut_off.is_empty() {
        let causes: Vec<_> = storage::decode(&report.cut_off)?;
        uptake.listed.iter_mut().zip(causes).for_each(|(fetch, cause)| fetch.cut_off = cause);
    }
    Ok(uptake)
}
