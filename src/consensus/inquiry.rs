//! Asks all members who listens on them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;
use tonic::Status;

use super::Consensus;
use super::links::Lane;
use super::wire::pb;
use crate::blocking;
use crate::domain::{ListenRecord, ListenerQuery, ListenerSource};
use crate::storage::{self, Member, NodeId};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// The listens that all members have reported.
#[derive(Default)]
pub struct ClusterListens {
    pub records: Vec<ListenRecord>,
    /// The members that did not answer, by name.
    pub silent: Vec<String>,
}

impl Consensus {
    /// Needs no quorum.
    pub async fn find_listens(&self, query: ListenerQuery) -> ClusterListens {
        let membership = self.membership();
        let query = &query;
        let answers = membership.nodes().map(async |(id, member)| {
            (member.name.clone(), timeout(ANSWER_TIMEOUT, self.ask(*id, member, query)).await)
        });
        let mut found = ClusterListens::default();
        for (name, answer) in join_all(answers.collect::<Vec<_>>()).await {
            match answer {
                Ok(Ok(records)) => found.records.extend(records),
                Ok(Err(_)) | Err(_) => found.silent.push(name),
            }
        }
        found.silent.sort();
        found
    }

    async fn ask(
        &self,
        id: NodeId,
        member: &Member,
        query: &ListenerQuery,
    ) -> Result<Vec<ListenRecord>, Status> {
        let question = pb::Encoded { value: storage::encode(query) };
        let pb::Encoded { value } = if id == self.local.id {
            answer(self.listeners.clone(), question).await?
        } else {
            let link = self.links.to(id, member);
            link.call(Lane::Inquiries, question, async |mut peer, r| peer.find_listens(r).await).await?
        };
        Ok(blocking::sized(value.len(), move || storage::decode(&value)).await?)
    }
}

pub async fn answer(source: Arc<dyn ListenerSource>, question: pb::Encoded) -> Result<pb::Encoded, Status> {
    let query = storage::decode(&question.value)?;
    Ok(pb::Encoded { value: blocking::long(move || storage::encode(&source.find(&query))).await })
}
