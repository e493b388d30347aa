//! Dispatches and handles the unary requests.

use std::net::IpAddr;
use std::time::Instant;

use base::blocking;
use model::FailureKind;
use model::auth::{Caller, Credentials};
use service::{
    Freshness, ListenResult, RetryStamp, ServiceError, Services, SyncKind, TooManyListens, WriteRequest,
};
use tonic::Status;

use super::connection::{Connection, Session};
use super::pb::Payload;
use super::replies::{Reply, ReplyType};
use super::requests::{BatchListen, ConfigRequest, Frame, FuzzyWatch, ListenEntry};
use super::{fuzzy_watch, replies};
use crate::error::RequestError;
use crate::listens::partition_valid;
use crate::parameters::{Parameters, TAG_HEADER};
use crate::{group_key, writes};

/// A timestamp that identifies retries: the SDKs that send it keep the same value for each retry of a call.
const STAMP_HEADER: &str = "Client-RequestTS";
const TAG_LABEL: &str = "app_Vipserver-Tag";

/// Each request type with its reply type, or `None` if the request needs no session.
const REQUEST_TYPES: [(&str, Option<ReplyType>); 7] = [
    ("ConfigQueryRequest", Some(ReplyType::Query)),
    ("ConfigPublishRequest", Some(ReplyType::Publish)),
    ("ConfigRemoveRequest", Some(ReplyType::Remove)),
    ("ConfigBatchListenRequest", Some(ReplyType::Listen)),
    ("ConfigFuzzyWatchRequest", Some(ReplyType::Watch)),
    ("HealthCheckRequest", Some(ReplyType::Health)),
    ("ServerCheckRequest", None),
];

pub async fn handle_unary(
    services: &Services,
    connection: &Connection,
    address: IpAddr,
    request: Frame,
) -> Result<Payload, Status> {
    let started = Instant::now();
    let Some(&(kind, reply_type)) = REQUEST_TYPES.iter().find(|(kind, _)| *kind == request.kind()) else {
        return Ok(replies::not_served(request.kind()).payload);
    };
    let reply = match reply_type {
        Some(reply_type) => handle_in_session(services, connection, address, reply_type, request).await,
        None => {
            // The Go SDK treats an `ErrorResponse` here as success, so the error must be a gRPC status.
            services.availability.check_serving().map_err(|cause| Status::unavailable(cause.to_string()))?;
            replies::server_check(&connection.id)
        }
    };
    services.metrics.nacos.count_grpc(kind, reply.error_code, started.elapsed());
    Ok(reply.payload)
}

async fn handle_in_session(
    services: &Services,
    connection: &Connection,
    address: IpAddr,
    reply_type: ReplyType,
    request: Frame,
) -> Reply {
    let Some(session) = connection.session().await else {
        // The Go and Python SDKs treat "not set up" as healthy, so report unavailability first.
        return services
            .availability
            .check_serving()
            .map_or_else(replies::unavailable, |()| replies::not_set_up());
    };

    let tags = [request.header(TAG_HEADER), session.labels.get(TAG_LABEL).map(String::as_str)];
    let caller = Caller {
        address,
        labels: session.labels.clone(),
        tag: tags.into_iter().flatten().find(|tag| !tag.is_empty()).map(Into::into),
        credentials: request
            .header("accessToken")
            .filter(|token| !token.is_empty())
            .map_or(Credentials::None, |token| Credentials::Token(token.into())),
    };
    let time_ms = request.header(STAMP_HEADER).and_then(|time| time.parse().ok());
    let stamp = time_ms.map(|time_ms| RetryStamp { time_ms, connection: connection.number });
    let call = SessionCall { services, session: &session, caller, stamp };
    let reply = match reply_type {
        ReplyType::Health => Ok(services
            .availability
            .check_serving()
            .map_or_else(replies::unavailable, |()| reply_type.success())),
        ReplyType::Query => call.query(request).await,
        ReplyType::Publish => call.publish(request).await,
        ReplyType::Remove => call.remove(request).await,
        ReplyType::Listen => call.batch_listen(request).await.inspect_err(|failure| {
            // The C# SDK repeats a failed listen only after it reconnects. The others retry on their own.
            if session.is_csharp() && is_transient(failure) {
                connection.disconnect();
            }
        }),
        ReplyType::Watch => call.fuzzy_watch(request).await,
    };
    reply.unwrap_or_else(|failure| reply_type.failure(&failure))
}

/// Whether the same call may succeed later, or on another node.
fn is_transient(failure: &RequestError) -> bool {
    let kinds = [FailureKind::Unavailable, FailureKind::TooFast];
    match failure {
        RequestError::Service(ServiceError::TooManyListens(
            TooManyListens::OnNode | TooManyListens::OverBudget(_),
        )) => true,
        RequestError::Service(error) => kinds.contains(&error.kind()),
        RequestError::Malformed(_) | RequestError::CompareFailed => false,
    }
}

struct SessionCall<'a> {
    services: &'a Services,
    session: &'a Session,
    caller: Caller,
    stamp: Option<RetryStamp>,
}

impl SessionCall<'_> {
    async fn query(&self, request: Frame) -> Result<Reply, RequestError> {
        let _timer = self.services.metrics.nacos.grpc_read_time.start();
        let request: ConfigRequest = request.parse().await?;
        let (raw_key, tag) = (request.key()?, request.non_blank("tag"));
        // Use the tag with which the client listens to this key. Otherwise the md5 of the query and that of
        // the listen would never match.
        let own_tag = self.session.listener.tag_for(raw_key.key()).or_else(|| self.caller.tag.clone());
        let caller = Caller { tag: own_tag, ..self.caller.clone() };
        let found = self.services.reads.read(&caller, raw_key.key(), tag).await?;
        if tag.is_none() {
            self.session.listener.served(raw_key.key(), found.as_ref());
        }
        Ok(replies::config(found).await)
    }

    async fn publish(&self, payload: Frame) -> Result<Reply, RequestError> {
        let _timer = self.services.metrics.nacos.grpc_write_time.start();
        let mut request: ConfigRequest = payload.parse().await?;
        drop(payload);
        let content = std::mem::take(&mut request.content);
        let write = writes::publish(request.key()?.key().clone(), content, &request)?;
        writes::submit(self.services, &self.caller, WriteRequest { stamp: self.stamp, ..write }).await?;
        Ok(ReplyType::Publish.success())
    }

    async fn remove(&self, request: Frame) -> Result<Reply, RequestError> {
        let request: ConfigRequest = request.parse().await?;
        let write = writes::remove(request.key()?.key().clone(), &request)?;
        writes::submit(self.services, &self.caller, WriteRequest { stamp: self.stamp, ..write }).await?;
        Ok(ReplyType::Remove.success())
    }

    async fn batch_listen(&self, request: Frame) -> Result<Reply, RequestError> {
        let request: BatchListen = request.parse().await?;
        let entries = request.config_listen_contexts.0.iter();
        let (listens, invalid) = partition_valid(entries.map(ListenEntry::listen))?;
        let ListenResult { changed, freshness, denials } = if request.listen.unwrap_or(true) {
            self.services.listens.listen(&self.caller, &self.session.listener, listens).await?
        } else {
            self.session.listener.unlisten(listens.into_iter().map(|listen| listen.key));
            ListenResult { changed: Vec::new(), freshness: Freshness::Fresh, denials: Vec::new() }
        };
        let cause = invalid.first().map(ToString::to_string).or(denials.first().map(ToString::to_string));
        let warning =
            cause.map(|cause| format!("skipped {} of the keys: {cause}", invalid.len() + denials.len()));
        Ok(replies::changed_configs(&changed, freshness, warning.as_deref()))
    }

    async fn fuzzy_watch(&self, request: Frame) -> Result<Reply, RequestError> {
        let FuzzyWatch { group_key_pattern, watch_type, received_group_keys, initializing } =
            request.parse().await?;
        let watch = fuzzy_watch::parse(&group_key_pattern)?;
        if watch_type == "CANCEL_WATCH" {
            self.session.listener.unwatch(&watch.name);
        } else {
            let received = received_group_keys.0;
            let bytes = received.iter().map(String::len).sum();
            let known = blocking::sized(bytes, move || {
                received.iter().filter_map(|key| group_key::parse(key)).collect()
            });
            let kind = if initializing { SyncKind::Start } else { SyncKind::Renewal };
            self.services
                .listens
                .watch(&self.caller, &self.session.listener, watch, known.await, kind)
                .await?;
        }
        Ok(ReplyType::Watch.success())
    }
}
