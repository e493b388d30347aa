//! How the clients of service discovery reach a node.

use std::time::Duration;

use tokio::sync::mpsc;

use crate::history::Recorder;
use crate::naming::calls::{List, NamingCall, Reply};
use crate::operation::NodeIndex;
use crate::record::Outcome;

/// The metadata of an instance that beats. Its timeouts are short, so that they pass within a run.
pub const BEAT_METADATA: [(&str, &str); 3] = [
    ("preserved.heart.beat.interval", "1000"),
    ("preserved.heart.beat.timeout", "5000"),
    ("preserved.ip.delete.timeout", "6000"),
];

pub trait Transport: Send + Sync + 'static {
    /// A connection, which acks pushes and answers probes by itself. Dropping it closes it.
    type Session: Send + Sync;

    fn recorder(&self) -> &Recorder;

    fn any_node(&self) -> NodeIndex;

    fn random_span(&self, max: Duration) -> Duration;

    /// Also returns the lists that are pushed. They end when the node ends the stream.
    fn connect(
        &self,
        node: NodeIndex,
    ) -> impl Future<Output = Option<(Self::Session, mpsc::Receiver<List>)>> + Send;

    /// Without a session, the call is made as over HTTP.
    fn call(
        &self,
        node: NodeIndex,
        session: Option<&Self::Session>,
        call: NamingCall,
    ) -> impl Future<Output = Outcome<Reply>> + Send;

    fn flaw(&self) -> Option<Flaw> {
        None
    }
}

/// A mistake that a negative control plants in the clients, so that they break a promise in the nodes' place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NoRedo,
    UndeadProvider,
    DroppedLists,
}
