//! Reads and writes one config, as an SDK does.
//!
//! When the connection of a write breaks, the client retries it as the Java SDK does: with the same stamp, on a
//! new connection. All tries are recorded as one call.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::config::{Action, Condition, Expected, Operation as WriteOperation, PublishPatch};
use model::{ApplyError, FailureKind, Revision};
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex, Operation, Value};
use service::{Freshness, Listener, ReadResult, RetryStamp, ServiceError, WriteRequest};

use crate::fault::Fault;
use crate::reach::RarePath;
use crate::workload::connection::{Connection, NoAnswer};
use crate::workload::target::{Target, content_of, md5_of};
use crate::world::os::now;

const RETRIES: usize = 3;

#[derive(Clone)]
pub struct Client {
    pub target: Arc<Target>,
    pub who: ClientId,
    /// The first acknowledgement of each write is lost, even while there are no other faults.
    pub always_retries: bool,
}

impl Client {
    pub fn new(target: &Arc<Target>, who: ClientId) -> Self {
        Self { target: target.clone(), who, always_retries: false }
    }

    /// If no connection can be made, the call is refused and is not recorded.
    pub async fn call(&self, node: NodeIndex, key: Key, call: Call) -> Answer {
        match Connection::open(&self.target.cluster, node) {
            Some(connection) if call == Call::Read => self.read(&connection, key, None).await,
            Some(connection) => self.write(connection, key, call).await,
            None => Answer::Refused("not sent".into()),
        }
    }

    /// Publishes a config that no one else writes.
    pub async fn publish_unique(&self, node: NodeIndex) -> (Key, Answer) {
        let value = self.target.recorder.new_value();
        (Key::Unique(value.0), self.call(node, Key::Unique(value.0), Call::Publish(value)).await)
    }

    /// `listener` is that of the connection, if it has one.
    pub async fn read(&self, connection: &Connection, key: Key, listener: Option<Arc<Listener>>) -> Answer {
        let (start, config) = (now(), self.target.config_key(key));
        let read = connection.call(async move |services, caller| {
            let found = services.reads.read(&caller, &config, None).await?;
            listener.inspect(|listener| listener.served(&config, found.as_ref()));
            Ok(found.map_or(Answer::Absent, answer_to_read))
        });
        let answer = match read.await {
            Ok(result) => result.unwrap_or_else(answer_to_error),
            Err(cause) => Answer::Unknown(cause.to_string()),
        };
        if matches!(answer, Answer::Stale(_)) {
            self.target.world.trace.reach(RarePath::StaleRead);
        }
        let (end, who, node) = (now(), self.who, connection.node);
        self.record(Operation { start, end, retried: None, who, node, key, call: Call::Read, answer })
    }

    async fn write(&self, connection: Connection, key: Key, call: Call) -> Answer {
        let Target { world, cluster, recorder, .. } = &*self.target;
        let (start, stamp, mut node, mut retried) = (now(), recorder.new_stamp(), connection.node, None);
        let mut revisions = BTreeSet::new();
        let mut sent = self.send(&connection, key, call, stamp, &mut revisions).await;
        let is_retry_due = self.always_retries && sent == Ok(Answer::Done);
        if is_retry_due || (sent.is_ok() && world.fault_by_chance(world.plan.lost_answer_chance)) {
            world.trace.fault(Fault::LostAnswer, format_args!("of {node}, to {call} on {key}"));
            sent = Err(NoAnswer::Broken);
        }
        // An SDK does not repeat a call that has timed out.
        for _ in 0..RETRIES {
            if sent == Err(NoAnswer::Broken)
                && let Some(connection) = Connection::open(cluster, self.target.any_node())
            {
                (node, retried) = (connection.node, Some(now()));
                world.trace.reach(RarePath::WriteRetried);
                // The refusal of a retry says nothing of the first try.
                sent = match self.send(&connection, key, call, stamp, &mut revisions).await {
                    Ok(Answer::Refused(_)) => Err(NoAnswer::Broken),
                    other => other,
                };
            }
        }
        // The history lacks the answers that were lost, so its checkers would miss most of these.
        if revisions.len() > 1 {
            world.trace.violation(format_args!("once: {call} on {key} took effect at each of {revisions:?}"));
        }
        let answer = sent.unwrap_or_else(|cause| Answer::Unknown(cause.to_string()));
        self.record(Operation { start, end: now(), retried, who: self.who, node, key, call, answer })
    }

    /// Adds the revision of an acknowledged try to `revisions`.
    async fn send(
        &self,
        connection: &Connection,
        key: Key,
        call: Call,
        stamp: u64,
        revisions: &mut BTreeSet<Revision>,
    ) -> Result<Answer, NoAnswer> {
        let key = self.target.config_key(key);
        let publish =
            |value| Action::Publish(PublishPatch::new(content_of(value), None).apply_to(&key, None));
        let condition = match call {
            Call::CompareAndSet { expected, .. } => {
                Condition::OneOf(vec![Expected::Absent, Expected::Md5(md5_of(expected))])
            }
            _ => Condition::Always,
        };
        let action = call.result().flatten().map_or(Action::Remove, publish);
        let request = WriteRequest {
            author: String::new(),
            message: String::new(),
            operations: vec![WriteOperation { key, condition, action }],
            stamp: Some(RetryStamp { time_ms: stamp, connection: self.target.recorder.new_stamp() }),
        };
        let written =
            connection.call(async move |services, caller| services.writes.write(&caller, request).await);
        let written = written.await?.inspect(|revision| _ = revisions.insert(*revision));
        Ok(written.map_or_else(answer_to_error, |_| Answer::Done))
    }

    fn record(&self, operation: Operation) -> Answer {
        let answer = operation.answer.clone();
        self.target.world.trace.add((operation.key, answer.seen(), std::mem::discriminant(&answer)));
        self.target.recorder.history().add(operation);
        answer
    }
}

fn answer_to_read(ReadResult { record, freshness }: ReadResult) -> Answer {
    match (Value::of(record.content.as_str()), freshness) {
        (None, _) => Answer::Malformed("no one wrote this content".into()),
        (Some(value), Freshness::Fresh) => Answer::Found(value),
        (Some(value), Freshness::Stale) => Answer::Stale(value),
    }
}

fn answer_to_error(error: ServiceError) -> Answer {
    match error.kind() {
        _ if matches!(error, ServiceError::Refused(ApplyError::ConditionFailed { .. })) => Answer::Mismatch,
        FailureKind::Unavailable => Answer::Refused(error.to_string()),
        FailureKind::UnknownOutcome => Answer::Unknown(error.to_string()),
        _ => Answer::Malformed(error.to_string()),
    }
}
