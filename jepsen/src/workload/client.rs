//! A Nacos client that calls one node and records each call in the history.
//!
//! Only a gRPC write is ever sent twice. When its connection breaks, it is retried as the Java SDK does: with
//! the same stamp, on a new connection to another node. All tries are recorded as one call.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use harness::Http;
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex, Operation, Time};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use super::protocol::{grpc_answer, http_answer, over_grpc, over_http};
use super::target::Target;
use crate::plan::NegativeControl;

/// This is the request timeout of the Nacos SDKs.
pub const TIMEOUT: Duration = Duration::from_secs(3);
/// The Java SDK retries a write this many times.
const RETRIES: usize = 3;

pub struct Client {
    /// The client IP that it reports in gRPC metadata.
    pub claimed_ip: &'static str,
    who: ClientId,
    node: NodeIndex,
    target: Arc<Target>,
    transport: Transport,
}

enum Transport {
    Http(Http),
    Grpc(Option<Box<harness::Client>>),
}

/// A call that has been sent, and is not in the history yet.
#[must_use]
pub struct PendingCall {
    key: Key,
    pub call: Call,
    stamp: u64,
    start: Time,
    retried: Option<Time>,
    node: NodeIndex,
}

impl Client {
    pub fn http(target: &Arc<Target>, who: ClientId, node: NodeIndex) -> Self {
        let transport = Transport::Http(Http::new(target.addresses[node.0]));
        Self { transport, ..Self::grpc(target, who, node) }
    }

    pub fn grpc(target: &Arc<Target>, who: ClientId, node: NodeIndex) -> Self {
        Self { claimed_ip: "127.0.0.1", who, node, target: target.clone(), transport: Transport::Grpc(None) }
    }

    pub async fn connect(&mut self) -> Result<()> {
        if let Transport::Grpc(session @ None) = &mut self.transport {
            let address = self.target.addresses[self.node.0];
            let connecting = harness::Client::connect_as(address, self.claimed_ip, json!({}));
            *session = Some(Box::new(timeout(TIMEOUT, connecting).await??));
        }
        Ok(())
    }

    /// Returns the gRPC connection, or an error if it has been closed.
    pub fn session(&mut self) -> Result<&mut harness::Client> {
        match &mut self.transport {
            Transport::Grpc(session) => session.as_deref_mut(),
            Transport::Http(_) => None,
        }
        .context("there is no connection")
    }

    /// If no connection can be made, the call is refused and is not recorded.
    pub async fn call(&mut self, key: Key, call: Call) -> Answer {
        self.call_stamped(key, call, self.target.recorder.new_stamp()).await
    }

    pub async fn call_stamped(&mut self, key: Key, call: Call, stamp: u64) -> Answer {
        if let Err(error) = self.connect().await {
            return Answer::Refused(format!("not sent: {error}"));
        }
        let pending = self.pending(key, call, stamp);
        let send = timeout(TIMEOUT, self.send(&pending)).await;
        // An SDK does not repeat a call that has timed out.
        let is_lost = send.as_ref().is_ok_and(|ended| ended.is_err() || self.target.should_lose_answer());
        if is_lost && call != Call::Read && matches!(self.transport, Transport::Grpc(_)) {
            self.disconnect();
            return self.retry(pending).await;
        }
        let ignores_stale_mark = self.target.control.is_some_and(NegativeControl::reads_locally);
        let answer = match send.context("no answer in time").flatten() {
            Ok(Answer::Stale(value)) if ignores_stale_mark => Answer::Found(value),
            Ok(answer) => answer,
            Err(error) if error.downcast_ref().is_some_and(reqwest::Error::is_connect) => {
                return Answer::Refused(format!("not sent: {error}"));
            }
            Err(error) => {
                self.disconnect();
                Answer::Unknown(error.to_string())
            }
        };
        self.record(pending, answer)
    }

    /// Publishes a config that no one else writes.
    pub async fn publish_unique(&mut self) -> (Key, Answer) {
        let value = self.target.recorder.new_value();
        let key = Key::Unique(value.0);
        (key, self.call(key, Call::Publish(value)).await)
    }

    /// Sends a write, discards the answer and disconnects. Returns `None` if it could not connect.
    pub async fn lose_answer(&mut self, key: Key, call: Call) -> Option<PendingCall> {
        self.connect().await.ok()?;
        let pending = self.pending(key, call, self.target.recorder.new_stamp());
        timeout(TIMEOUT, self.send(&pending)).await.ok();
        self.disconnect();
        Some(pending)
    }

    /// The refusal of a retry says nothing of the first try, so it leaves the outcome unknown.
    pub async fn retry(&self, mut pending: PendingCall) -> Answer {
        let (recorder, deadline) = (&self.target.recorder, Instant::now() + TIMEOUT);
        let nodes = (0..self.target.addresses.len()).cycle().skip(self.node.0 + 1);
        for node in nodes.take(RETRIES).map(NodeIndex) {
            let mut client =
                Client { claimed_ip: self.claimed_ip, ..Client::grpc(&self.target, self.who, node) };
            if self.target.control == Some(NegativeControl::RestampedRetry) {
                pending.stamp = recorder.new_stamp();
            }
            let send = async {
                client.connect().await?;
                (pending.retried, pending.node) = (Some(recorder.now()), node);
                client.send(&pending).await
            };
            match timeout_at(deadline, send).await {
                Ok(Ok(Answer::Refused(_)) | Err(_)) => {}
                Ok(Ok(answer)) => return self.record(pending, answer),
                Err(_) => break,
            }
        }
        self.record(pending, Answer::Unknown("the answer was lost, and no retry got through".into()))
    }

    fn pending(&self, key: Key, call: Call, stamp: u64) -> PendingCall {
        PendingCall { key, call, stamp, start: self.target.recorder.now(), retried: None, node: self.node }
    }

    fn record(&self, pending: PendingCall, answer: Answer) -> Answer {
        let PendingCall { key, call, start, retried, node, .. } = pending;
        let mut history = self.target.recorder.history();
        let (end, who) = (self.target.recorder.now(), self.who);
        history.add(Operation { start, end, retried, who, node, key, call, answer: answer.clone() });
        answer
    }

    async fn send(&mut self, &PendingCall { key, call, stamp, .. }: &PendingCall) -> Result<Answer> {
        let data_id = key.to_string();
        if let Transport::Http(http) = &self.transport {
            return Ok(http_answer(call, over_http(http, &data_id, call).await?));
        }
        let session = self.session()?;
        session.connection.stamp = Some(stamp);
        let reply = over_grpc(session, &data_id, call).await?;
        if reply.error_code() == 301 {
            self.disconnect();
        }
        Ok(grpc_answer(call, &reply))
    }

    fn disconnect(&mut self) {
        if let Transport::Grpc(session) = &mut self.transport {
            *session = None;
        }
    }
}
