//! Makes calls on one node and records them. It never sends a call twice.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use harness::{Http, Message, Reply, md5};
use tokio::time::timeout;

use crate::history::Recorder;
use crate::operation::{Answer, Call, Key, NodeIndex, Operation, Value, Who};

/// The SDKs' own.
pub const TIMEOUT: Duration = Duration::from_secs(3);

const CAS_FAILED: &str = "Cas publish fail";

/// What all clients of a run share.
pub struct Target {
    pub addresses: Vec<SocketAddr>,
    pub recorder: Recorder,
    pub ignores_stale_mark: bool,
}

pub struct Client {
    who: Who,
    node: NodeIndex,
    target: Arc<Target>,
    transport: Transport,
}

enum Transport {
    Http(Http),
    Grpc(Option<Box<harness::Client>>),
}

impl Target {
    pub fn http(self: &Arc<Self>, who: Who, node: NodeIndex) -> Client {
        Client {
            who,
            node,
            target: self.clone(),
            transport: Transport::Http(Http::new(self.addresses[node.0])),
        }
    }

    pub fn grpc(self: &Arc<Self>, who: Who, node: NodeIndex) -> Client {
        Client { who, node, target: self.clone(), transport: Transport::Grpc(None) }
    }
}

impl Client {
    pub async fn connect(&mut self) -> Result<()> {
        if let Transport::Grpc(session @ None) = &mut self.transport {
            let connecting = harness::Client::connect(self.target.addresses[self.node.0]);
            *session = Some(Box::new(timeout(TIMEOUT, connecting).await??));
        }
        Ok(())
    }

    /// The gRPC connection, for as long as it works.
    pub fn session(&mut self) -> Result<&mut harness::Client> {
        match &mut self.transport {
            Transport::Grpc(session) => session.as_deref_mut(),
            Transport::Http(_) => None,
        }
        .context("there is no connection")
    }

    /// A call for which there is no connection is refused here, and is no part of the history.
    pub async fn call(&mut self, key: Key, call: Call) -> Answer {
        if let Err(error) = self.connect().await {
            return Answer::Refused(format!("not sent: {error}"));
        }
        let start = self.target.recorder.now();
        let exchange = timeout(TIMEOUT, self.exchange(&key.to_string(), call)).await;
        let answer = match exchange.context("no answer in time").flatten() {
            Ok(Answer::Stale(value)) if self.target.ignores_stale_mark => Answer::Found(value),
            Ok(answer) => answer,
            Err(error) if error.downcast_ref().is_some_and(reqwest::Error::is_connect) => {
                return Answer::Refused(format!("not sent: {error}"));
            }
            Err(error) => {
                self.hang_up();
                Answer::Unknown(error.to_string())
            }
        };
        let mut history = self.target.recorder.history();
        let end = self.target.recorder.now();
        history.add(Operation {
            start,
            end,
            who: self.who,
            node: self.node,
            key,
            call,
            answer: answer.clone(),
        });
        answer
    }

    /// Publishes a config that no one else writes.
    pub async fn publish_unique(&mut self) -> (Key, Answer) {
        let value = self.target.recorder.new_value();
        let key = Key::Unique(value.0);
        (key, self.call(key, Call::Publish(value)).await)
    }

    async fn exchange(&mut self, data_id: &str, call: Call) -> Result<Answer> {
        if let Transport::Http(http) = &self.transport {
            return Ok(http_answer(call, over_http(http, data_id, call).await?));
        }
        let reply = over_grpc(self.session()?, data_id, call).await?;
        if reply.error_code() == 301 {
            self.hang_up();
        }
        Ok(grpc_answer(call, &reply))
    }

    fn hang_up(&mut self) {
        if let Transport::Grpc(session) = &mut self.transport {
            *session = None;
        }
    }
}

async fn over_http(http: &Http, data_id: &str, call: Call) -> Result<Reply> {
    match call {
        Call::Read => http.query(data_id).await,
        Call::Publish(value) => http.publish(data_id, &value.content()).await,
        Call::CompareAndSet { expected, value } => {
            let request = http.config("POST", data_id).header("casMd5", md5(&expected.content()));
            Reply::to(request.form(&[("content", value.content())])).await
        }
        Call::Remove => Reply::to(http.config("DELETE", data_id)).await,
    }
}

fn http_answer(call: Call, reply: Reply) -> Answer {
    match (call, reply.status) {
        (Call::Read, 200) => {
            found(&reply.body, reply.header("content-md5").unwrap_or_default(), reply.is_stale())
        }
        (Call::Read, 404) => Answer::Absent,
        (_, 200) if reply.body == "true" => Answer::Done,
        (Call::CompareAndSet { .. }, 500) if reply.body.contains(CAS_FAILED) => Answer::Mismatch,
        (_, 503) => Answer::Refused(reply.body),
        (_, 504) => Answer::Unknown(reply.body),
        (_, status) => Answer::Garbled(format!("HTTP {status}: {}", reply.body)),
    }
}

async fn over_grpc(session: &harness::Client, data_id: &str, call: Call) -> Result<Message> {
    match call {
        Call::Read => session.query(data_id).await,
        Call::Publish(value) => session.publish(data_id, &value.content()).await,
        Call::CompareAndSet { expected, value } => {
            session.compare_and_set(data_id, &md5(&expected.content()), &value.content()).await
        }
        Call::Remove => session.remove(data_id).await,
    }
}

fn grpc_answer(call: Call, reply: &Message) -> Answer {
    let message = reply.text("message");
    match (call, reply.error_code()) {
        (_, 301 | 503) if reply.kind == "ErrorResponse" => Answer::Refused(message.into()),
        (Call::Read, 0) => found(reply.text("content"), reply.text("md5"), reply.is_stale()),
        (Call::Read, 300) => Answer::Absent,
        (_, 0) => Answer::Done,
        (Call::CompareAndSet { .. }, 500) if message.contains(CAS_FAILED) => Answer::Mismatch,
        (_, 500) if message.contains("may still take effect") => Answer::Unknown(message.into()),
        _ => Answer::Garbled(format!("{} {}", reply.kind, reply.body)),
    }
}

fn found(content: &str, claimed_md5: &str, stale: bool) -> Answer {
    match Value::of(content).filter(|_| md5(content) == claimed_md5) {
        Some(value) if stale => Answer::Stale(value),
        Some(value) => Answer::Found(value),
        None => Answer::Garbled(format!("the content {content:.40?} with the md5 {claimed_md5}")),
    }
}
