//! Asks all members who listens on them. It needs no quorum.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;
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
use crate::domain::{ConfigKey, ListenRecord, ListenerQuery, Revision, Uptake};
use crate::storage::{self, Member, NodeId};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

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
}

impl Consensus {
    pub async fn find_listens(&self, query: ListenerQuery) -> ClusterListens {
        let (answers, silent) = self.ask_all::<Vec<_>>(Inquiry::Listens, query).await;
        ClusterListens { records: answers.into_iter().flat_map(|(_, records)| records).collect(), silent }
    }

    /// By member, and then the names of those that did not answer, or have not reached `revision`.
    pub async fn find_uptake(
        &self,
        keys: &HashSet<ConfigKey>,
        revision: Revision,
    ) -> (Vec<(String, Uptake)>, Vec<String>) {
        self.ask_all(Inquiry::Uptake, (keys, revision)).await
    }

    pub(super) async fn answer(
        &self,
        inquiry: Inquiry,
        question: pb::Encoded,
    ) -> Result<pb::Encoded, Status> {
        let (source, pb::Encoded { value }) = (self.listeners.clone(), question);
        let value = match inquiry {
            Inquiry::Listens => {
                let query = storage::decode(&value)?;
                blocking::in_turn(&ANSWERS, move || storage::encode(&source.find(&query))).await
            }
            Inquiry::Uptake => {
                let (keys, revision) = blocking::sized(value.len(), move || storage::decode(&value)).await?;
                let reached = timeout(ANSWER_TIMEOUT, self.reach(revision)).await;
                reached.map_err(|_| Status::unavailable("this node is behind"))?;
                blocking::in_turn(&ANSWERS, move || storage::encode(&source.uptake(&keys))).await
            }
        };
        Ok(pb::Encoded { value })
    }

    async fn ask_all<T: DeserializeOwned + Send + 'static>(
        &self,
        inquiry: Inquiry,
        question: impl Serialize,
    ) -> (Vec<(String, T)>, Vec<String>) {
        let (membership, question) = (self.membership(), &pb::Encoded { value: storage::encode(&question) });
        let answers =
            membership.nodes().sorted_by_key(|(_, member)| &member.name).map(async |(id, member)| {
                match timeout(ANSWER_TIMEOUT, self.ask(*id, member, inquiry, question.clone())).await {
                    Ok(Ok(answer)) => Either::Left((member.name.clone(), answer)),
                    Ok(Err(_)) | Err(_) => Either::Right(member.name.clone()),
                }
            });
        join_all(answers.collect::<Vec<_>>()).await.into_iter().partition_map(|answer| answer)
    }

    async fn ask<T: DeserializeOwned + Send + 'static>(
        &self,
        id: NodeId,
        member: &Member,
        inquiry: Inquiry,
        question: pb::Encoded,
    ) -> Result<T, Status> {
        let pb::Encoded { value } = if id == self.local.id {
            self.answer(inquiry, question).await?
        } else {
            let link = self.links.to(id, member);
            link.call(Lane::Inquiries, question, async |mut peer, request| match inquiry {
                Inquiry::Listens => peer.find_listens(request).await,
                Inquiry::Uptake => peer.find_uptake(request).await,
            })
            .await?
        };
        Ok(blocking::sized(value.len(), move || storage::decode(&value)).await?)
    }
}
