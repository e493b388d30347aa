//! Takes the calls of other nodes.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use openraft::EntryPayload;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use super::courier::LeaderReply;
use super::inquiry::Inquiry;
use super::leader::{self, Leader};
use super::links::{PING_INTERVAL, PING_TIMEOUT};
use super::wire::pb::peer_server::{Peer, PeerServer};
use super::wire::{self, pb, required};
use super::{Consensus, Seal, read_index, stopped, window};
use crate::blocking;
use crate::storage::{self, ClusterId, LeaderId, Member, Proposal, Types};

type Reply<T> = Result<Response<T>, Status>;

pub async fn serve(
    listener: TcpListener,
    seal: Option<Seal>,
    consensus: Arc<Consensus>,
) -> Result<(), tonic::transport::Error> {
    let server = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        // Forwarded writes may take a stream each, and their origin bounds how many it has.
        .max_concurrent_streams(window::PLACES_MAX as u32)
        // A burst of timed-out heartbeats or writes must not cost the connection.
        .http2_max_pending_accept_reset_streams(Some(window::PLACES_MAX))
        .add_service(PeerServer::from_arc(consensus).max_decoding_message_size(wire::MESSAGE_BYTES_MAX));
    match seal {
        Some(seal) => server.serve_with_incoming(seal.guard(listener)).await,
        None => server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await,
    }
}

impl Consensus {
    async fn admit<T>(&self, request: Request<T>) -> Result<T, Status> {
        let (metadata, _, message) = request.into_parts();
        self.local.admit(&metadata).await?;
        Ok(message)
    }

    async fn admit_candidate(&self, request: Request<pb::VoteRequest>) -> Result<VoteRequest<Types>, Status> {
        let request: VoteRequest<Types> = self.admit(request).await?.try_into()?;
        self.local.copy_guard.check_candidate(request.last_log_id)?;
        Ok(request)
    }
}

#[tonic::async_trait]
impl Peer for Consensus {
    type AppendStream = BoxStream<'static, Result<pb::AppendReply, Status>>;

    async fn hello(&self, request: Request<pb::Greeting>) -> Reply<pb::Introduction> {
        request.into_inner().cluster.inspect(|&cluster| self.greetings.note(ClusterId(cluster)));
        Ok(self.introduction().into())
    }

    async fn pre_vote(&self, request: Request<pb::VoteRequest>) -> Reply<pb::VoteReply> {
        let request = self.admit_candidate(request).await?;
        if leader::current(&self.raft).is_some_and(|leader| self.vigil.was_mistaken_about(leader.id)) {
            return Err(Status::unavailable("this node hears its leader"));
        }
        Ok(Response::new(self.raft.pre_vote(request).await.map_err(stopped)?.into()))
    }

    async fn request_vote(&self, request: Request<pb::VoteRequest>) -> Reply<pb::VoteReply> {
        let request = self.admit_candidate(request).await?;
        Ok(Response::new(self.raft.vote(request).await.map_err(stopped)?.into()))
    }

    async fn heartbeat(&self, request: Request<pb::AppendRequest>) -> Reply<pb::AppendReply> {
        let request: AppendEntriesRequest<Types> = self.admit(request).await?.try_into()?;
        self.local.copy_guard.check_leader(request.vote.leader_id)?;
        self.vigil.note_heartbeat();
        let previous = request.prev_log_id;
        let reply = self.raft.append_entries(request).await.map_err(stopped)?;
        Ok(Response::new(reply.into_stream_result(previous, previous).into()))
    }

    async fn append(&self, request: Request<Streaming<pb::AppendRequest>>) -> Reply<Self::AppendStream> {
        let (local, metrics) = (self.local.clone(), self.raft.metrics());
        let requests = tokio_stream::StreamExt::map_while(self.admit(request).await?, move |request| {
            let decoded = AppendEntriesRequest::try_from(request.ok()?);
            let decoded =
                decoded.inspect_err(|status| tracing::error!("cannot read an append: {}", status.message()));
            let append =
                decoded.ok().filter(|append| local.copy_guard.check_leader(append.vote.leader_id).is_ok());
            // A new leader's blank entry is still taken, as no read passes before it is committed.
            append.filter(|append| {
                !(local.space.is_too_low_to_follow()
                    && takes_space(append, metrics.borrow_watched().last_log_index))
            })
        });
        let replies = self.raft.stream_append(requests).map(|result| result.map(Into::into).map_err(stopped));
        Ok(Response::new(replies.boxed()))
    }

    async fn install_snapshot(&self, request: Request<Streaming<pb::SnapshotPart>>) -> Reply<pb::Vote> {
        let parts = self.admit(request).await?;
        Ok(Response::new(self.snapshots.receive(parts).await?.into()))
    }

    async fn transfer_leader(&self, request: Request<pb::TransferRequest>) -> Reply<pb::Empty> {
        let request: TransferLeaderRequest<Types> = self.admit(request).await?.try_into()?;
        if *request.to_node_id() == self.local.id {
            tracing::info!("the leader asks this node to take over");
        }
        let accepted = self.raft.handle_transfer_leader(request).await.map_err(stopped)?;
        accepted.map_err(|refusal| Status::aborted(refusal.to_string()))?;
        Ok(pb::Empty {}.into())
    }

    async fn read_index(&self, request: Request<pb::ReadIndexRequest>) -> Reply<pb::LogId> {
        Ok(Response::new(read_index::answer(&self.raft, self.admit(request).await?).await?.into()))
    }

    async fn propose(&self, request: Request<pb::ProposeRequest>) -> Reply<pb::ProposeReply> {
        let pb::ProposeRequest { leader, proposals } = self.admit(request).await?;
        let (id, bytes): (LeaderId, _) = (required(leader)?, proposals.iter().map(Bytes::len).sum());
        let decode = || proposals.into_iter().map(Proposal::from_bytes).collect::<Result<Vec<_>, _>>();
        let results = blocking::sized(bytes, decode).await?.into_iter().map(async |proposal| {
            let lacks_space = self.local.space.is_low() && !proposal.frees_space();
            if id.node_id != self.local.id || lacks_space || self.local.is_diverged() {
                return LeaderReply::NOT_APPENDED.into();
            }
            self.proposer.courier.deliver(Leader { id, member: Member::default() }, proposal).await.into()
        });
        Ok(pb::ProposeReply { results: join_all(results).await }.into())
    }

    async fn count_cut_off(&self, request: Request<pb::Encoded>) -> Reply<pb::ListenerReport> {
        Ok(self.answer(Inquiry::CutOff, self.admit(request).await?).await?.into())
    }

    async fn find_listens(&self, request: Request<pb::Encoded>) -> Reply<pb::ListenerReport> {
        Ok(self.answer(Inquiry::Listens, self.admit(request).await?).await?.into())
    }

    async fn find_uptake(&self, request: Request<pb::Encoded>) -> Reply<pb::ListenerReport> {
        Ok(self.answer(Inquiry::Uptake, self.admit(request).await?).await?.into())
    }

    async fn change_members(&self, request: Request<pb::Encoded>) -> Reply<pb::Encoded> {
        let request = storage::decode(&self.admit(request).await?.value)?;
        Ok(pb::Encoded { value: storage::encode(&self.change_members_as_leader(&request).await) }.into())
    }

    async fn examine(&self, request: Request<pb::ExamineRequest>) -> Reply<pb::Findings> {
        Ok(Consensus::examine(self, self.admit(request).await?).await?.into())
    }
}

/// A new leader also sends entries that the node holds, while it looks for where their logs part.
fn takes_space(append: &AppendEntriesRequest<Types>, last_index: Option<u64>) -> bool {
    let mut new = append.entries.iter().filter(|entry| Some(entry.log_id.index) > last_index);
    new.any(|entry| matches!(&entry.payload, EntryPayload::Normal(proposal) if !proposal.frees_space()))
}
