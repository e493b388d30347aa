//! Dispatches the unary requests.

use std::net::IpAddr;
use std::time::Instant;

use model::auth::{Caller, Credentials};
use service::{RetryStamp, Services};
use tonic::Status;

use super::config::calls::{ConfigCall, ConfigKind};
use super::connection::{Connection, Session};
use super::naming::calls::{NamingCall, NamingKind};
use super::pb::Payload;
use super::replies::{self, Reply, ReplyType};
use super::requests::Frame;
use crate::parameters::TAG_HEADER;

/// A timestamp that identifies retries: the SDKs that send it keep the same value for each retry of a call.
const STAMP_HEADER: &str = "Client-RequestTS";
const TAG_LABEL: &str = "app_Vipserver-Tag";

#[derive(Clone, Copy)]
enum Kind {
    Config(ConfigKind),
    Naming(NamingKind),
    HealthCheck,
    /// This request alone needs no session.
    ServerCheck,
}

const REQUEST_TYPES: [(&str, Kind); 14] = [
    ("ConfigQueryRequest", Kind::Config(ConfigKind::Query)),
    ("ConfigPublishRequest", Kind::Config(ConfigKind::Publish)),
    ("ConfigRemoveRequest", Kind::Config(ConfigKind::Remove)),
    ("ConfigBatchListenRequest", Kind::Config(ConfigKind::Listen)),
    ("ConfigFuzzyWatchRequest", Kind::Config(ConfigKind::Watch)),
    ("InstanceRequest", Kind::Naming(NamingKind::Instance)),
    ("BatchInstanceRequest", Kind::Naming(NamingKind::Batch)),
    ("PersistentInstanceRequest", Kind::Naming(NamingKind::Persistent)),
    ("SubscribeServiceRequest", Kind::Naming(NamingKind::Subscribe)),
    ("ServiceQueryRequest", Kind::Naming(NamingKind::Query)),
    ("ServiceListRequest", Kind::Naming(NamingKind::List)),
    ("NamingFuzzyWatchRequest", Kind::Naming(NamingKind::Watch)),
    ("HealthCheckRequest", Kind::HealthCheck),
    ("ServerCheckRequest", Kind::ServerCheck),
];

pub async fn handle_unary(
    services: &Services,
    connection: &Connection,
    address: IpAddr,
    request: Frame,
) -> Result<Payload, Status> {
    let started = Instant::now();
    let Some(&(name, kind)) = REQUEST_TYPES.iter().find(|(name, _)| *name == request.kind()) else {
        return Ok(replies::not_served(request.kind()).payload);
    };
    let reply = match kind {
        Kind::ServerCheck => {
            // The Go SDK treats an `ErrorResponse` here as success, so the error must be a gRPC status.
            services.availability.check_serving().map_err(|cause| Status::unavailable(cause.to_string()))?;
            replies::server_check(&connection.id)
        }
        _ => handle_in_session(services, connection, address, kind, request).await,
    };
    let module = match kind {
        Kind::Config(_) => "config",
        Kind::Naming(_) => "naming",
        Kind::HealthCheck | Kind::ServerCheck => "internal",
    };
    services.metrics.nacos.count_grpc(module, name, reply.error_code, started.elapsed());
    Ok(reply.payload)
}

async fn handle_in_session(
    services: &Services,
    connection: &Connection,
    address: IpAddr,
    kind: Kind,
    request: Frame,
) -> Reply {
    let if_serving = |reply: fn() -> Reply| {
        services.availability.check_serving().map_or_else(replies::unavailable, |()| reply())
    };
    let Some(session) = connection.session().await else {
        // The Go and Python SDKs treat "not set up" as healthy, so report unavailability first.
        return if_serving(replies::not_set_up);
    };
    let (caller, session) = (caller(&session, address, &request), &*session);
    match kind {
        Kind::Config(kind) => {
            let time_ms = request.header(STAMP_HEADER).and_then(|time| time.parse().ok());
            let stamp = time_ms.map(|time_ms| RetryStamp { time_ms, connection: connection.number });
            ConfigCall { services, connection, session, caller, stamp }.handle(kind, request).await
        }
        // Boxed, so that it does not enlarge the future of every call for a config.
        Kind::Naming(kind) => {
            Box::pin(NamingCall { services, connection, session, caller, kind }.handle(request)).await
        }
        Kind::HealthCheck | Kind::ServerCheck => {
            if_serving(|| ReplyType::Plain("HealthCheckResponse").success())
        }
    }
}

fn caller(session: &Session, address: IpAddr, request: &Frame) -> Caller {
    let tags = [request.header(TAG_HEADER), session.labels.get(TAG_LABEL).map(String::as_str)];
    Caller {
        address,
        labels: session.labels.clone(),
        tag: tags.into_iter().flatten().find(|tag| !tag.is_empty()).map(Into::into),
        credentials: request
            .header("accessToken")
            .filter(|token| !token.is_empty())
            .map_or(Credentials::None, |token| Credentials::Token(token.into())),
    }
}
