//! The unary requests.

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
use super::replies::{Reply, Typed};
use super::requests::{BatchListen, ConfigRequest, Frame, FuzzyWatch, ListenEntry};
use super::{fuzzy_watch, replies};
use crate::listens::keep_valid;
use crate::parameters::Parameters;
use crate::{Failure, TAG_HEADER, group_key, writes};

/// The SDKs that send it set it once for a call, and keep it for each retry.
const STAMP_HEADER: &str = "Client-RequestTS";
const TAG_LABEL: &str = "app_Vipserver-Tag";

/// `None` for the one that needs no session.
const KINDS: [(&str, Option<Typed>); 7] = [
    ("ConfigQueryRequest", Some(Typed::Query)),
    ("ConfigPublishRequest", Some(Typed::Publish)),
    ("ConfigRemoveRequest", Some(Typed::Remove)),
    ("ConfigBatchListenRequest", Some(Typed::Listen)),
    ("ConfigFuzzyWatchRequest", Some(Typed::Watch)),
    ("HealthCheckRequest", Some(Typed::Health)),
    ("ServerCheckRequest", None),
];

pub async fn answer(
    services: &Services,
    connection: &Connection,
    address: IpAddr,
    request: Frame,
) -> Result<Payload, Status> {
    let since = Instant::now();
    let Some(&(kind, typed)) = KINDS.iter().find(|(kind, _)| *kind == request.kind()) else {
        return Ok(replies::not_served(request.kind()).payload);
    };
    let reply = match typed {
        Some(typed) => answer_in_session(services, connection, address, typed, request).await,
        None => {
            // The Go SDK takes an `ErrorResponse` here for success, so a refusal is a gRPC status.
            services.availability.check_serving().map_err(|cause| Status::unavailable(cause.to_string()))?;
            replies::server_check(&connection.id)
        }
    };
    services.metrics.nacos.count_grpc(kind, reply.error_code, since.elapsed());
    Ok(reply.payload)
}

async fn answer_in_session(
    services: &Services,
    connection: &Connection,
    address: IpAddr,
    typed: Typed,
    request: Frame,
) -> Reply {
    let Some(session) = connection.session().await else {
        // Go and Python count "not set up" as healthy, so unavailability comes first.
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
    let call = Call { services, session: &session, caller, stamp };
    let reply = match typed {
        Typed::Health => {
            Ok(services.availability.check_serving().map_or_else(replies::unavailable, |()| typed.done()))
        }
        Typed::Query => call.query(request).await,
        Typed::Publish => call.publish(request).await,
        Typed::Remove => call.remove(request).await,
        Typed::Listen => call.batch_listen(request).await.inspect_err(|failure| {
            // The other SDKs send a listen again when it is refused.
            if session.is_csharp() && is_passing(failure) {
                connection.dismiss();
            }
        }),
        Typed::Watch => call.fuzzy_watch(request).await,
    };
    reply.unwrap_or_else(|failure| typed.failure(&failure))
}

/// Whether the same call may succeed later, or on another node.
fn is_passing(failure: &Failure) -> bool {
    let kinds = [FailureKind::Unavailable, FailureKind::TooFast];
    match failure {
        Failure::Service(ServiceError::TooManyListens(
            TooManyListens::OnNode | TooManyListens::OverBudget(_),
        )) => true,
        Failure::Service(error) => kinds.contains(&error.kind()),
        Failure::Malformed(_) | Failure::CompareFailed => false,
    }
}

struct Call<'a> {
    services: &'a Services,
    session: &'a Session,
    caller: Caller,
    stamp: Option<RetryStamp>,
}

impl Call<'_> {
    async fn query(&self, request: Frame) -> Result<Reply, Failure> {
        let _running = self.services.metrics.nacos.grpc_read_time.start();
        let request: ConfigRequest = request.parse().await?;
        let (spelled, tag) = (request.key()?, request.given("tag"));
        // A tag in the header of a listen holds for the query that follows, or the two would never agree.
        let own_tag = self.session.listener.tag_for(spelled.key()).or_else(|| self.caller.tag.clone());
        let caller = Caller { tag: own_tag, ..self.caller.clone() };
        let found = self.services.reads.read(&caller, spelled.key(), tag).await?;
        if tag.is_none() {
            self.session.listener.served(spelled.key(), found.as_ref());
        }
        Ok(replies::config(found).await)
    }

    async fn publish(&self, payload: Frame) -> Result<Reply, Failure> {
        let _running = self.services.metrics.nacos.grpc_write_time.start();
        let mut request: ConfigRequest = payload.parse().await?;
        drop(payload);
        let content = std::mem::take(&mut request.content);
        let write = writes::publish(request.key()?.key().clone(), content, &request)?;
        writes::carry_out(self.services, &self.caller, WriteRequest { stamp: self.stamp, ..write }).await?;
        Ok(Typed::Publish.done())
    }

    async fn remove(&self, request: Frame) -> Result<Reply, Failure> {
        let request: ConfigRequest = request.parse().await?;
        let write = writes::remove(request.key()?.key().clone(), &request)?;
        writes::carry_out(self.services, &self.caller, WriteRequest { stamp: self.stamp, ..write }).await?;
        Ok(Typed::Remove.done())
    }

    async fn batch_listen(&self, request: Frame) -> Result<Reply, Failure> {
        let request: BatchListen = request.parse().await?;
        let entries = request.config_listen_contexts.0.iter();
        let (listens, invalid) = keep_valid(entries.map(ListenEntry::listen))?;
        let ListenResult { changed, freshness, denials } = if request.listen.unwrap_or(true) {
            self.services.listens.listen(&self.caller, &self.session.listener, listens).await?
        } else {
            self.session.listener.unlisten(listens.into_iter().map(|listen| listen.key));
            ListenResult { changed: Vec::new(), freshness: Freshness::Fresh, denials: Vec::new() }
        };
        let cause = invalid.first().map(ToString::to_string).or(denials.first().map(ToString::to_string));
        let remark =
            cause.map(|cause| format!("skipped {} of the keys: {cause}", invalid.len() + denials.len()));
        Ok(replies::changed_configs(&changed, freshness, remark.as_deref()))
    }

    async fn fuzzy_watch(&self, request: Frame) -> Result<Reply, Failure> {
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
        Ok(Typed::Watch.done())
    }
}
