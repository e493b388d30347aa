//! Sends the calls of service discovery over gRPC and HTTP.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use harness::{Connection, Http, InstanceList, NamingCalls, NamingClient};
use promises::history::Recorder;
use promises::naming::calls::{InstanceId, List, NamingCall, Reply};
use promises::naming::transport::{BEAT_METADATA, Flaw, Transport};
use promises::operation::NodeIndex;
use promises::record::Outcome;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::client::TIMEOUT;
use super::target::Target;
use crate::plan::NegativeControl;

const SERVICE: &str = "service";
const PUSHES_QUEUED_MAX: usize = 64;
const UNKNOWN_INSTANCE: u64 = 20404;

pub struct NamingTransport {
    target: Arc<Target>,
    http: Vec<Http>,
}

pub struct Session {
    connection: Connection,
    _stream: AbortOnDropHandle<Result<()>>,
}

impl NamingTransport {
    pub fn new(target: &Arc<Target>) -> Self {
        Self { target: target.clone(), http: target.addresses.iter().copied().map(Http::new).collect() }
    }
}

impl Transport for NamingTransport {
    type Session = Session;

    fn recorder(&self) -> &Recorder {
        &self.target.recorder
    }

    fn any_node(&self) -> NodeIndex {
        NodeIndex(rand::random_range(0..self.http.len()))
    }

    fn random_span(&self, max: Duration) -> Duration {
        max.mul_f64(rand::random())
    }

    async fn connect(&self, node: NodeIndex) -> Option<(Session, mpsc::Receiver<List>)> {
        let mut client =
            timeout(TIMEOUT, NamingClient::connect(self.target.addresses[node.0])).await.ok()?.ok()?;
        let (connection, (received, pushes)) = (client.connection.clone(), mpsc::channel(PUSHES_QUEUED_MAX));
        let stream = tokio::spawn(async move {
            while let Some(push) = client.receive().await {
                // The control that keeps a dead provider's connection open reads nothing from it.
                received.send(to_list(&push.instance_list()?, false)).await.ok();
            }
            Ok(())
        });
        Some((Session { connection, _stream: AbortOnDropHandle::new(stream) }, pushes))
    }

    /// Nodes report an unknown outcome of a registration as they do a refusal, so that SDKs try again.
    async fn call(&self, node: NodeIndex, session: Option<&Session>, call: NamingCall) -> Outcome<Reply> {
        let answer = match session {
            Some(session) => timeout(TIMEOUT, over_grpc(NamingCalls(&session.connection), call)).await,
            None => timeout(TIMEOUT, over_http(&self.http[node.0], call)).await,
        };
        answer
            .map_err(anyhow::Error::from)
            .flatten()
            .map_or_else(|error| Outcome::Unknown(format!("{error:#}")), Outcome::Done)
    }

    fn flaw(&self) -> Option<Flaw> {
        match self.target.control? {
            NegativeControl::NoRedo => Some(Flaw::NoRedo),
            NegativeControl::UndeadProvider => Some(Flaw::UndeadProvider),
            NegativeControl::DroppedLists => Some(Flaw::DroppedLists),
            _ => None,
        }
    }
}

async fn over_grpc(calls: NamingCalls<'_>, call: NamingCall) -> Result<Reply> {
    let reply = match call {
        NamingCall::Register(id) => return calls.register(SERVICE, id.0).await?.ok().map(|_| Reply::Ok),
        NamingCall::Deregister(id) => return calls.deregister(SERVICE, id.0).await?.ok().map(|_| Reply::Ok),
        NamingCall::Subscribe => calls.subscribe(SERVICE).await?.ok()?,
        _ => calls.query(SERVICE).await?.ok()?,
    };
    Ok(Reply::List(to_list(&reply.instance_list()?, reply.is_stale())))
}

async fn over_http(http: &Http, call: NamingCall) -> Result<Reply> {
    match call {
        NamingCall::Register(id) => {
            let metadata = [("metadata", json!(std::collections::BTreeMap::from(BEAT_METADATA)).to_string())];
            harness::Reply::to(http.instance("POST", "", SERVICE, id.0).form(&metadata)).await?.ok()?;
        }
        NamingCall::Deregister(id) => {
            _ = harness::Reply::to(http.instance("DELETE", "", SERVICE, id.0)).await?.ok()?
        }
        NamingCall::Beat(id) => {
            let reply: Value = serde_json::from_str(&http.beat(SERVICE, id.0).await?.ok()?)?;
            return Ok(if reply["code"] == UNKNOWN_INSTANCE { Reply::UnknownInstance } else { Reply::Ok });
        }
        _ => {
            let reply = http.query_instances(SERVICE).await?;
            let is_stale = reply.is_stale();
            return Ok(Reply::List(to_list(&serde_json::from_str(&reply.ok()?)?, is_stale)));
        }
    }
    Ok(Reply::Ok)
}

fn to_list(list: &InstanceList, is_stale: bool) -> List {
    List {
        stamp: list.last_ref_time,
        instances: list.healthy_ports().into_iter().map(InstanceId).collect(),
        is_stale,
    }
}
