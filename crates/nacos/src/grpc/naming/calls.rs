//! Handles the unary requests of service discovery.

use base::{blocking, budget};
use itertools::Itertools;
use model::FailureKind;
use model::auth::Caller;
use model::naming::ServiceKey;
use serde_json::json;
use service::{QueryResult, ServiceError, Services};

use super::requests::NamingRequest;
use crate::error::RequestError;
use crate::grpc::connection::{Connection, GO_SDK, NamingSession, Session};
use crate::grpc::fuzzy_watch;
use crate::grpc::replies::{self, Reply, ReplyType};
use crate::grpc::requests::{Frame, FuzzyWatch};
use crate::naming::hosts;
use crate::naming::names::{self, NamePage, Window};

const REGISTER: &str = "registerInstance";
const DEREGISTER: &str = "deregisterInstance";
const REGISTER_BATCH: &str = "batchRegisterInstance";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NamingKind {
    Instance,
    Batch,
    Persistent,
    Subscribe,
    Query,
    List,
    Watch,
}

impl NamingKind {
    fn reply_type(self) -> ReplyType {
        ReplyType::Plain(match self {
            Self::Instance | Self::Persistent => "InstanceResponse",
            Self::Batch => "BatchInstanceResponse",
            Self::Subscribe => "SubscribeServiceResponse",
            Self::Query => "QueryServiceResponse",
            Self::List => "ServiceListResponse",
            Self::Watch => "NamingFuzzyWatchResponse",
        })
    }
}

pub struct NamingCall<'a> {
    pub services: &'a Services,
    pub connection: &'a Connection,
    pub session: &'a Session,
    pub caller: Caller,
    pub kind: NamingKind,
}

impl NamingCall<'_> {
    pub async fn handle(&self, request: Frame) -> Reply {
        self.answer(request).await.unwrap_or_else(|failure| self.failure(&failure))
    }

    async fn answer(&self, request: Frame) -> Result<Reply, RequestError> {
        budget::wait_for(budget::cost::of_json_tree(request.len())).await.map_err(ServiceError::from)?;
        match self.kind {
            NamingKind::Instance | NamingKind::Batch => self.change_session(request.parse().await?).await,
            NamingKind::Persistent => self.change_persistent(request.parse().await?).await,
            NamingKind::Subscribe | NamingKind::Query => self.query(request.parse().await?).await,
            NamingKind::List => self.list(request.parse().await?).await,
            NamingKind::Watch => self.watch(request.parse().await?).await,
        }
    }

    async fn change_session(&self, request: NamingRequest) -> Result<Reply, RequestError> {
        let (Self { caller, services, .. }, service) = (self, request.service()?);
        let (instances, session) = (&services.naming.instances, &self.naming_session()?.provider);
        match (self.kind, request.action.as_str()) {
            (NamingKind::Instance, REGISTER) => {
                instances.hold(caller, session, service, vec![request.instance.into_instance(true)?]).await?;
            }
            // The Go SDK fills in little of the instance here, so it is not validated.
            (NamingKind::Instance, DEREGISTER) => {
                instances.release(caller, session, service, request.instance.key().ok()).await?;
            }
            (NamingKind::Batch, REGISTER_BATCH) => {
                let batch =
                    request.instances.0.into_iter().map(|one| one.into_instance(true)).try_collect()?;
                instances.hold(caller, session, service, batch).await?;
            }
            (_, action) => return Err(unknown_action(action)),
        }
        Ok(self.kind.reply_type().success_with(json!({"type": request.action})))
    }

    async fn change_persistent(&self, request: NamingRequest) -> Result<Reply, RequestError> {
        let (instances, service) = (&self.services.naming.instances, request.service()?);
        match request.action.as_str() {
            REGISTER => {
                instances.register(&self.caller, service, request.instance.into_instance(false)?).await?
            }
            DEREGISTER => instances.deregister(&self.caller, service, request.instance.key()?, false).await?,
            action => return Err(unknown_action(action)),
        }
        Ok(self.kind.reply_type().success_with(json!({"type": request.action})))
    }

    async fn query(&self, request: NamingRequest) -> Result<Reply, RequestError> {
        let (discovery, service, filter) =
            (&self.services.naming.discovery, request.service()?, request.filter()?);
        let QueryResult { listing, freshness } = match (self.kind, request.subscribe) {
            (NamingKind::Subscribe, true) => {
                discovery
                    .subscribe(&self.caller, &self.naming_session()?.subscriber, &service, filter)
                    .await?
            }
            (NamingKind::Subscribe, false) => {
                self.naming_session()?.subscriber.unsubscribe(&service);
                discovery.query(&self.caller, &service, &filter).await?
            }
            _ => discovery.query(&self.caller, &service, &filter).await?,
        };
        let (reply, bytes) = (self.kind.reply_type(), listing.bytes());
        let encode = move || reply.success_with_encoded(freshness, "serviceInfo", &hosts::for_grpc(&listing));
        let reply = blocking::sized(bytes, encode).await;
        if self.kind == NamingKind::Subscribe {
            self.naming_session()?.subscriber.replied(&service);
        }
        Ok(reply)
    }

    async fn list(&self, request: NamingRequest) -> Result<Reply, RequestError> {
        let window = Window { number: request.page_no, size: request.page_size };
        let group = [request.namespace.trim(), request.group_name.trim()];
        let NamePage { count, names, freshness } =
            names::list(self.services, &self.caller, group, window).await?;
        Ok(self.kind.reply_type().success_marked(freshness, json!({"count": count, "serviceNames": names})))
    }

    async fn watch(&self, request: FuzzyWatch) -> Result<Reply, RequestError> {
        let (watch, subscriber) =
            (fuzzy_watch::parse(&request.group_key_pattern)?, &self.naming_session()?.subscriber);
        match request.sync_kind() {
            None => subscriber.unwatch(&watch.name),
            Some(kind) => {
                let known = request.received_group_keys.0.iter().filter_map(|key| {
                    let (namespace, grouped_name) = key.split_once(ServiceKey::GROUP_SEPARATOR)?;
                    ServiceKey::with_grouped_name(namespace, "", grouped_name).ok()
                });
                self.services
                    .naming
                    .discovery
                    .watch(&self.caller, subscriber, watch, known.collect(), kind)
                    .await?;
            }
        }
        Ok(self.kind.reply_type().success())
    }

    fn naming_session(&self) -> Result<&NamingSession, RequestError> {
        let cause = "this connection is not for service discovery; set it up with the label module=naming";
        self.session.naming.as_deref().ok_or_else(|| RequestError::Malformed(cause.into()))
    }

    /// Only an `ErrorResponse` makes SDKs try again, and each of these requests is safe to repeat.
    fn failure(&self, failure: &RequestError) -> Reply {
        let is_unknown =
            matches!(failure, RequestError::Service(cause) if cause.kind() == FailureKind::UnknownOutcome);
        let is_registration = matches!(self.kind, NamingKind::Instance | NamingKind::Batch);
        if is_unknown || failure.is_transient() {
            self.connection.call_failed();
            // The Go SDK registers again only after it has reconnected. After an unknown outcome the node goes on.
            if is_registration && !is_unknown && self.session.is_from(GO_SDK) {
                self.connection.disconnect();
            }
        }
        match self.kind.reply_type().failure(failure) {
            _ if is_unknown => replies::error(replies::UNAVAILABLE, &failure.to_string()),
            // The Go SDK turns any typed failure of these into an empty result, on which Higress drops its services.
            reply if !is_registration && self.session.is_from(GO_SDK) => {
                replies::error(reply.error_code, &failure.to_string())
            }
            reply => reply,
        }
    }
}

fn unknown_action(action: &str) -> RequestError {
    RequestError::Malformed(format!("the type {action:.100?} does not go with this request"))
}
