//! Answers the calls of other nodes.

use std::io;
use std::sync::Arc;

use base::codec;
use base::net::Acceptor;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;

use crate::forwarded::ForwardedCalls;
use crate::local::node::LocalNode;
use crate::membership::bootstrap::BootstrapGuard;
use crate::membership::change::MembershipChanger;
use crate::membership::failure_detector::LeaderFailureDetector;
use crate::membership::view::ClusterView;
use crate::propose::batcher::Origin;
use crate::propose::limiter::PERMITS_MAX;
use crate::raft_core::{RaftCore, current_leader, stopped};
use crate::read::read_index;
use crate::transport::pool::{PING_INTERVAL, PING_TIMEOUT};
use crate::transport::query::{METHOD_PREFIX, QueryHandler, RawCodec};
use crate::transport::snapshot::SnapshotReceiver;
use crate::transport::socket::PeerSocket;
use crate::transport::stream::APPENDS_IN_FLIGHT_MAX;
use crate::transport::stream::follower::FollowerEnds;
use crate::transport::tls::PeerTls;
use crate::transport::wire::pb::peer_server::{self, Peer};
use crate::transport::wire::{pb, required};
use crate::transport::{envelope, wire};
use crate::types::{ClusterId, Types};

type HttpRequest = tonic::codegen::http::Request<tonic::body::Body>;
type HttpResponse = tonic::codegen::http::Response<tonic::body::Body>;
type Reply<T> = Result<Response<T>, Status>;

pub struct PeerServer {
    pub local: Arc<LocalNode>,
    pub core: RaftCore,
    pub view: Arc<ClusterView>,
    pub changer: Arc<MembershipChanger>,
    pub guard: Arc<BootstrapGuard>,
    pub detector: Arc<LeaderFailureDetector>,
    pub streams: Arc<FollowerEnds>,
    pub forwarded: Arc<ForwardedCalls>,
    pub snapshots: SnapshotReceiver,
    pub queries: Arc<dyn QueryHandler>,
}

impl PeerServer {
    pub async fn serve(
        self,
        acceptor: Box<dyn Acceptor>,
        tls: Option<PeerTls>,
    ) -> Result<(), tonic::transport::Error> {
        let connections = match tls {
            Some(tls) => tls.accept_all(acceptor, self.local.metrics.peer_refusals.clone()).boxed(),
            None => futures::stream::unfold(acceptor, async |mut acceptor| {
                Some((acceptor.next_connection().await, acceptor))
            })
            .boxed(),
        };
        let server = Arc::new(self);
        let raft_calls = peer_server::PeerServer::from_arc(server.clone())
            .max_decoding_message_size(wire::MESSAGE_BYTES_MAX);
        let route = tower::service_fn(move |request: HttpRequest| {
            let method = request
                .uri()
                .path()
                .strip_prefix(METHOD_PREFIX)
                .filter(|method| server.queries.serves(method));
            match method.map(String::from) {
                Some(method) => server.clone().answer_query(method, request).map(Ok).boxed(),
                None => raft_calls.clone().oneshot(request).boxed(),
            }
        });
        tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            // Forwarded proposals may take a stream each, and their sender bounds how many it has.
            .max_concurrent_streams(PERMITS_MAX as u32)
            // A burst of calls that time out must not close the connection.
            .http2_max_pending_accept_reset_streams(Some(PERMITS_MAX))
            .serve_with_incoming(route, connections.map(|socket| io::Result::Ok(PeerSocket(socket))))
            .await
    }

    async fn answer_query(self: Arc<Self>, method: String, request: HttpRequest) -> HttpResponse {
        let answer = tower::service_fn(move |request| {
            let (server, method) = (self.clone(), method.clone());
            async move {
                let request = server.admit(request).await?;
                server.queries.answer(&method, request, &server.local.applied).await.map(Response::new)
            }
        });
        tonic::server::Grpc::new(RawCodec)
            .max_decoding_message_size(wire::MESSAGE_BYTES_MAX)
            .unary(answer, request)
            .await
    }

    async fn admit<T>(&self, request: Request<T>) -> Result<T, Status> {
        envelope::unwrap(&self.local, request).await.map(|(_, message)| message)
    }

    async fn admit_candidate(&self, request: Request<pb::VoteRequest>) -> Result<VoteRequest<Types>, Status> {
        let request = self.admit(request).await?;
        let (is_transfer, mut request) = (request.leadership_transfer, VoteRequest::try_from(request)?);
        // The protocol does not name the leader that asked for the transfer. Only lease reads depend on that,
        // and there are none, so assume the leader that this node follows.
        if is_transfer {
            request.leadership_transfer_from =
                Some(self.core.with_raft_state(|state| *state.vote_ref()).await.map_err(stopped)?);
        }
        self.local.check_candidate(request.last_log_id)?;
        Ok(request)
    }
}

#[tonic::async_trait]
impl Peer for PeerServer {
    type ReplicateStream = BoxStream<'static, Result<pb::FollowerMessage, Status>>;
    type AppendStream = BoxStream<'static, Result<pb::AppendReply, Status>>;

    async fn hello(&self, request: Request<pb::ProbeRequest>) -> Reply<pb::ProbeResponse> {
        request.into_inner().cluster.inspect(|&cluster| self.guard.record_probe(ClusterId(cluster)));
        Ok(self.view.probe_response().into())
    }

    async fn pre_vote(&self, request: Request<pb::VoteRequest>) -> Reply<pb::VoteReply> {
        let request = self.admit_candidate(request).await?;
        if current_leader(&self.core).is_some_and(|leader| self.detector.was_mistaken_about(leader.id)) {
            return Err(Status::unavailable("this node still gets heartbeats from its leader"));
        }
        Ok(Response::new(self.core.pre_vote(request).await.map_err(stopped)?.into()))
    }

    async fn request_vote(&self, request: Request<pb::VoteRequest>) -> Reply<pb::VoteReply> {
        let request = self.admit_candidate(request).await?;
        Ok(Response::new(self.core.vote(request).await.map_err(stopped)?.into()))
    }

    async fn heartbeat(&self, request: Request<pb::AppendRequest>) -> Reply<pb::AppendReply> {
        let request: AppendEntriesRequest<Types> = self.admit(request).await?.try_into()?;
        // A leader that is only refused would never campaign again, though it may be the one node that can win.
        if let Some(vote) = self.local.copy_guard.vote_above(request.vote.leader_id) {
            return Ok(Response::new(Err(AppendError::HigherVote(vote)).into()));
        }
        self.local.copy_guard.check_leader(request.vote.leader_id)?;
        self.detector.note_heartbeat();
        Ok(Response::new(self.core.append_entries(request).await.map_err(stopped)?.into()))
    }

    async fn replicate(
        &self,
        request: Request<Streaming<pb::LeaderMessage>>,
    ) -> Reply<Self::ReplicateStream> {
        let (leader, incoming) = envelope::unwrap(&self.local, request).await?;
        Ok(Response::new(self.streams.clone().accept(leader, incoming).map(Ok).boxed()))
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
        let accepted = self.core.handle_transfer_leader(request).await.map_err(stopped)?;
        accepted.map_err(|error| Status::aborted(error.to_string()))?;
        Ok(pb::Empty {}.into())
    }

    async fn change_members(&self, request: Request<pb::Encoded>) -> Reply<pb::Encoded> {
        let request = codec::decode(&self.admit(request).await?.value)?;
        Ok(pb::Encoded {
            value: codec::encode(&self.changer.change_members_as_leader(&request).await).into(),
        }
        .into())
    }

    async fn append(&self, request: Request<Streaming<pb::AppendRequest>>) -> Reply<Self::AppendStream> {
        let streams = self.streams.clone();
        let replies = self.admit(request).await?.map_ok(move |request| {
            let streams = streams.clone();
            async move { Ok(streams.append(request).await) }
        });
        Ok(Response::new(replies.try_buffered(APPENDS_IN_FLIGHT_MAX).boxed()))
    }

    async fn read_index(&self, request: Request<pb::ReadIndexRequest>) -> Reply<pb::LogId> {
        Ok(Response::new(read_index::answer(&self.core, self.admit(request).await?).await?.into()))
    }

    async fn propose(&self, request: Request<pb::ProposeRequest>) -> Reply<pb::ProposeReply> {
        let (caller, pb::ProposeRequest { leader, proposals }) =
            envelope::unwrap(&self.local, request).await?;
        if self.core.server_metrics().borrow_watched().membership_config.get_node(&caller).is_none() {
            return Err(Status::failed_precondition(
                "the caller is no member, and would never learn the result",
            ));
        }
        let leader = required(leader)?;
        let results = proposals.into_iter().map(async |proposal| {
            let (refusal, refused) = oneshot::channel();
            self.forwarded.propose(leader, proposal, Origin::Call(refusal)).await?;
            io::Result::Ok(pb::ProposalResult { not_appended: refused.await.ok().map(|()| pb::Empty {}) })
        });
        Ok(pb::ProposeReply { results: try_join_all(results).await? }.into())
    }
}
