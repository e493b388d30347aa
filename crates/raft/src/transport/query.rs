//! The application's own calls between nodes. They share the peer port, its TLS and its envelope, and they
//! need no quorum. Their methods are those of the service `Peer` that `peer.proto` does not define.

use bytes::{Buf, BufMut, Bytes};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::apply::tracker::ApplyTracker;
use crate::transport::pool::{ConnectionClass, PeerClient};
use crate::transport::wire;

pub const METHOD_PREFIX: &str = "/raftconf.peer.Peer/";

/// Answers the queries of other nodes on behalf of the application.
#[tonic::async_trait]
pub trait QueryHandler: Send + Sync {
    /// Each probe asks for this, so it must be quick.
    fn clients(&self) -> ClientCounts;

    fn serves(&self, method: &str) -> bool;

    /// With `applied`, the handler can wait until this node has caught up with the caller.
    async fn answer(&self, method: &str, request: Bytes, applied: &ApplyTracker) -> Result<Bytes, Status>;
}

/// The clients of one node.
#[derive(Debug, Clone, Copy, Default)]
pub struct ClientCounts {
    pub streams: u64,
    pub polls: u64,
}

pub async fn send_query(peer: &PeerClient, method: &str, request: Bytes) -> Result<Bytes, Status> {
    let path = format!("{METHOD_PREFIX}{method}")
        .parse()
        .map_err(|_| Status::internal("no method has this name"))?;
    let call = async |channel, request| {
        let mut grpc = tonic::client::Grpc::new(channel).max_decoding_message_size(wire::MESSAGE_BYTES_MAX);
        grpc.ready().await.map_err(|error| Status::from_error(Box::new(error)))?;
        grpc.unary(request, path, RawCodec).await
    };
    peer.call_on_channel(ConnectionClass::Queries, request, call).await
}

/// A gRPC codec that passes bytes through unchanged.
pub struct RawCodec;

impl Codec for RawCodec {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }
}

impl Decoder for RawCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
