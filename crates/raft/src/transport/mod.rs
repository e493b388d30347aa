//! The calls between nodes: gRPC by `proto/peer.proto`, over mutual TLS if there is a cluster secret.
//!
//! Each call except the probe carries an envelope with the cluster id and the recipient's node id. So a call
//! never takes effect on another node that has taken over the address. Each class of calls has its own
//! connection, so that bulk transfers never delay a heartbeat.

pub(crate) mod envelope;
pub(crate) mod leader_client;
pub(crate) mod network;
pub(crate) mod pipeline;
pub(crate) mod pool;
pub(crate) mod query;
pub(crate) mod snapshot;
pub(crate) mod socket;
pub(crate) mod stream;
pub(crate) mod tls;
pub(crate) mod wire;
