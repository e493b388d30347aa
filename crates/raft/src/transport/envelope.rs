//! The envelope names the sender and the recipient of a call. It is checked before the call has any effect.

use prost::Message;
use tonic::Status;
use tonic::metadata::{MetadataMap, MetadataValue};

use crate::local::node::LocalNode;
use crate::transport::wire;
use crate::transport::wire::pb;
use crate::types::{ClusterId, NodeId};

/// Wraps a message to the node `to`. It fails if this node may make no calls.
pub fn wrap<M>(local: &LocalNode, to: NodeId, message: M) -> Result<tonic::Request<M>, Status> {
    let cluster = local.cluster().ok_or_else(|| Status::failed_precondition("not in a cluster"))?;
    if local.copy_guard.is_fenced() {
        return Err(Status::failed_precondition("this node's directory is a copy, or was rolled back"));
    }
    let envelope = pb::Envelope {
        versions: Some(wire::VERSIONS),
        cluster: cluster.0,
        to: to.0,
        from: local.id.0,
        caller_start: Some(local.copy_guard.start().into()),
        remembered: local.peer_positions.get(to).map(Into::into),
    };
    let mut request = tonic::Request::new(message);
    request
        .metadata_mut()
        .insert_bin(wire::ENVELOPE_KEY, MetadataValue::from_bytes(&envelope.encode_to_vec()));
    Ok(request)
}

/// Returns the caller and the message if the call is from this node's cluster and addressed to this node's id. A node with
/// no cluster joins that of its first caller, which can know the id only from a probe.
pub async fn unwrap<M>(local: &LocalNode, request: tonic::Request<M>) -> Result<(NodeId, M), Status> {
    let (metadata, _, message) = request.into_parts();
    check(local, &metadata).await.map(|caller| (caller, message))
}

async fn check(local: &LocalNode, metadata: &MetadataMap) -> Result<NodeId, Status> {
    let bytes = metadata.get_bin(wire::ENVELOPE_KEY).and_then(|value| value.to_bytes().ok());
    let envelope = bytes.and_then(|bytes| pb::Envelope::decode(bytes).ok()).ok_or_else(wire::incomplete)?;
    let refuse =
        |cause| Err(Status::failed_precondition(format!("{} refuses the call: {cause}", local.name)));

    if !wire::is_compatible(envelope.versions) {
        return refuse(format!("it speaks {:?}, not {:?}", wire::VERSIONS, envelope.versions));
    }
    if NodeId(envelope.to) != local.id {
        return refuse(format!("it is node {}, not {}", local.id, NodeId(envelope.to)));
    }
    let theirs = ClusterId(envelope.cluster);
    let ours = local.bind_to(theirs).await?;
    if ours != theirs {
        return refuse(format!("it belongs to cluster {ours}, not {theirs}"));
    }

    // Check both ends on every call, so that no vote is processed before a rollback is detected.
    wire::optional(envelope.remembered)?.inspect(|remembered| local.copy_guard.compare_with(remembered));
    let caller_start = wire::optional(envelope.caller_start)?;
    if caller_start.is_some_and(|start| local.peer_positions.shows_rollback(NodeId(envelope.from), &start)) {
        return refuse("the caller's directory was rolled back".into());
    }
    local.copy_guard.check_unfenced().map(|()| NodeId(envelope.from))
}
