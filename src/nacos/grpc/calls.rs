//! The unary requests.

use itertools::Itertools;
use tonic::Status;

use super::connection::{Connection, Session};
use super::pb::Payload;
use super::replies::{self, Typed};
use super::requests::{BatchListen, ConfigRequest};
use crate::domain::{Caller, Invalid, Md5};
use crate::nacos::Failure;
use crate::nacos::writes::{self, Parameters};
use crate::service::{Freshness, Listen, Service};

pub async fn answer(service: &Service, connection: &Connection, request: Payload) -> Result<Payload, Status> {
    let typed = match request.kind() {
        // The Go SDK takes an `ErrorResponse` here for success, so a refusal is a gRPC status.
        "ServerCheckRequest" => {
            service.check_serving().map_err(|cause| Status::unavailable(cause.to_string()))?;
            return Ok(replies::server_check(&connection.id));
        }
        "HealthCheckRequest" => Typed::Health,
        "ConfigQueryRequest" => Typed::Query,
        "ConfigPublishRequest" => Typed::Publish,
        "ConfigRemoveRequest" => Typed::Remove,
        "ConfigBatchListenRequest" => Typed::Listen,
        other => return Ok(replies::not_served(other)),
    };
    let Some(session) = connection.session().await else {
        // Go and Python count "not set up" as healthy, so unavailability comes first.
        return Ok(service.check_serving().map_or_else(replies::unavailable, |()| replies::not_set_up()));
    };

    let caller = Caller {
        address: connection.peer.ip(),
        labels: session.labels.clone(),
        token: request.header("accessToken").map(Into::into),
    };
    let call = Call { service, session: &session, caller };
    let reply = match typed {
        Typed::Health => Ok(service.check_serving().map_or_else(replies::unavailable, |()| typed.done())),
        Typed::Query => call.query(request).await,
        Typed::Publish => call.publish(request).await,
        Typed::Remove => call.remove(request).await,
        Typed::Listen => call.batch_listen(request).await,
    };
    Ok(reply.unwrap_or_else(|failure| typed.failure(&failure)))
}

struct Call<'a> {
    service: &'a Service,
    session: &'a Session,
    caller: Caller,
}

impl Call<'_> {
    async fn query(&self, request: Payload) -> Result<Payload, Failure> {
        let request: ConfigRequest = request.parse().await?;
        let (spelled, tag) = (request.key()?, request.given("tag"));
        let found = self.service.read(&self.caller, spelled.key(), tag).await?;
        if tag.is_none() {
            self.session.listener.served(spelled.key(), found.as_ref());
        }
        Ok(replies::config(found).await)
    }

    async fn publish(&self, payload: Payload) -> Result<Payload, Failure> {
        let mut request: ConfigRequest = payload.parse().await?;
        drop(payload);
        let content = std::mem::take(&mut request.content);
        let write = writes::publish(request.key()?.key().clone(), content, &request)?;
        self.service.write(&self.caller, write).await?;
        Ok(Typed::Publish.done())
    }

    async fn remove(&self, request: Payload) -> Result<Payload, Failure> {
        let request: ConfigRequest = request.parse().await?;
        let write = writes::remove(request.key()?.key().clone(), &request)?;
        self.service.write(&self.caller, write).await?;
        Ok(Typed::Remove.done())
    }

    async fn batch_listen(&self, request: Payload) -> Result<Payload, Failure> {
        let request: BatchListen = request.parse().await?;
        let entries = request.config_listen_contexts.0.iter();
        let (listens, invalid): (Vec<_>, Vec<Invalid>) = entries
            .map(|entry| entry.key().map(|key| Listen { key, held: Md5::claimed(&entry.md5) }))
            .partition_result();

        // SDKs put all of an application's keys in one batch, and one bad name must not silence the rest.
        let remark = match invalid.first() {
            Some(first) if listens.is_empty() => return Err(first.clone().into()),
            Some(first) => Some(format!("skipped {} of the keys: {first}", invalid.len())),
            None => None,
        };
        let (changed, freshness) = if request.listen.unwrap_or(true) {
            self.service.listen(&self.caller, &self.session.listener, listens).await?
        } else {
            self.session.listener.unlisten(listens.into_iter().map(|listen| listen.key));
            (Vec::new(), Freshness::Fresh)
        };
        Ok(replies::changed_configs(&changed, freshness, remark.as_deref()))
    }
}
