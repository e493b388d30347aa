//! The calls between nodes: gRPC by `proto/peer.proto`, over mutual TLS if there is a cluster secret.
//!
//! Each call but the probe carries an envelope, which names the cluster and the very node that it is meant
//! for. So a call never takes effect on whoever else has come to answer at an address. Calls of each
//! class have their own connection, so that bulk never delays a heartbeat.

pub(crate) mod envelope;
pub(crate) mod network;
pub(crate) mod pipeline;
pub(crate) mod pool;
pub(crate) mod query;
pub(crate) mod snapshot;
pub(crate) mod socket;
pub(crate) mod tls;
pub(crate) mod wire;
