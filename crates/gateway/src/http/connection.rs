//! Handles each request on a client connection: admits it, buffers its body, runs its handler, and counts the
//! reply against the memory budget.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base::budget;
use base::budget::{BodyReservation, Call, Pool, cost};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::gateway::{Accepted, Gateway};
use crate::http::{browser, forwarded};
use crate::rejection::Rejection;

/// The approximate memory that a call uses besides its body.
const CALL_BYTES: usize = 8 << 10;
/// A connection may hold this many bytes of unsent replies without a reservation or a timeout.
const UNMETERED_BYTES: usize = 64 << 10;
/// How long a rejected body is drained. Closing while the client still sends would reset the connection, and
/// the client would lose the rejection.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Health probes skip admission: load balancers send them without TLS and under any host name, and the
/// responses reveal nothing.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];
const PROBE_BYTES: usize = 4 * CALL_BYTES;

/// A request extension: the client's address, resolved through the trusted proxies.
#[derive(Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

/// A response extension: the size of a body that has no size hint.
#[derive(Clone, Copy)]
pub struct ReplyBytes(pub usize);

/// A response extension: this POST changed nothing, so a rejection may replace its reply.
#[derive(Clone, Copy)]
pub struct ReadOnly;

/// An admitted request with its whole body.
pub struct BufferedRequest {
    pub head: Parts,
    pub address: IpAddr,
    pub body: Bytes,
}

impl From<BufferedRequest> for Request {
    fn from(BufferedRequest { mut head, address, body }: BufferedRequest) -> Self {
        head.extensions.insert(ClientAddress(address));
        Self::from_parts(head, body.into())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Grpc,
}

pub struct HttpConnection {
    pub accepted: Accepted,
    protocol: Protocol,
    /// See [`UNMETERED_BYTES`].
    unmetered: Arc<Pool>,
}

impl HttpConnection {
    pub fn new(accepted: Accepted, protocol: Protocol) -> Self {
        Self { accepted, protocol, unmetered: Arc::default() }
    }

    /// Admits the request, buffers a body of at most `bytes_max`, and runs the handler.
    pub async fn call<F: Future<Output = Response>>(
        &self,
        request: Request<Incoming>,
        bytes_max: usize,
        handler: impl FnOnce(BufferedRequest) -> F,
    ) -> Response {
        let (head, mut incoming) = request.into_parts();
        // A full budget must not fail a probe, or the node would be restarted for being busy.
        let (call, bytes_max) = match PROBES.contains(&head.uri.path()) {
            true => (Call::new(&self.accepted.gateway.budget.apart(PROBE_BYTES)), 0),
            false => (Call::new(&self.accepted.gateway.budget), bytes_max),
        };
        let admitted =
            async { Ok((self.admit(&head)?, self.read_body(&call, &mut incoming, bytes_max).await?)) };
        let (address, body) = match admitted.await {
            Ok(admitted) => admitted,
            Err(rejection) => return self.reject(rejection, incoming),
        };
        // A committed write must not be reported as rejected. Over gRPC its reply is small, and `meter`
        // covers that case. Over HTTP it can be large.
        let may_reject = self.protocol == Protocol::Grpc || head.method.is_safe();
        let work = async {
            budget::wait_for(cost::of_text(body.len()) - body.len()).await?;
            Ok(handler(BufferedRequest { head, address, body: body.into() }).await)
        };
        let response = match call.run(budget::WAIT_MAX, work).await {
            Ok(response) => response,
            Err(rejection) => return self.rejection_response(rejection),
        };
        self.accepted.gateway.shed.inc_by(call.was_refused().into());
        let is_read = response.extensions().get::<ReadOnly>().is_some();
        self.meter(call, response, may_reject || is_read)
    }

    /// Admits a request with a streaming body. The handler must limit how much it buffers.
    pub async fn stream<F: Future<Output = Response>>(
        &self,
        request: Request<Incoming>,
        handler: impl FnOnce(Request) -> F,
    ) -> Response {
        let (mut head, incoming) = request.into_parts();
        match self.admit(&head) {
            Ok(address) => head.extensions.insert(ClientAddress(address)),
            Err(rejection) => return self.reject(rejection, incoming),
        };
        let request = Request::from_parts(head, Body::new(incoming));
        Call::new(&self.accepted.gateway.budget).run(budget::WAIT_MAX, handler(request)).await
    }

    fn reject(&self, rejection: Rejection, unread: Incoming) -> Response {
        if self.protocol == Protocol::Http && rejection != Rejection::BodyTimeout {
            discard(Body::new(unread));
        }
        self.rejection_response(rejection)
    }

    fn rejection_response(&self, rejection: Rejection) -> Response {
        let (status, code) = match rejection {
            Rejection::TooManyConnections | Rejection::OverBudget(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::ResourceExhausted)
            }
            Rejection::NeedsTls | Rejection::CrossOrigin | Rejection::UnknownHost => {
                (StatusCode::FORBIDDEN, Code::PermissionDenied)
            }
            Rejection::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, Code::OutOfRange),
            Rejection::BodyTimeout => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Rejection::BodyInterrupted => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
        };
        self.accepted.gateway.shed.inc_by((code == Code::ResourceExhausted).into());
        // After these rejections the connection is useless, and closing it frees its permit.
        let close =
            matches!(rejection, Rejection::TooManyConnections | Rejection::NeedsTls | Rejection::BodyTimeout)
                .then_some([(header::CONNECTION, "close")]);
        match self.protocol {
            Protocol::Http => (status, close, format!("{rejection}\n")).into_response(),
            Protocol::Grpc => Status::new(code, rejection.to_string()).into_http(),
        }
    }

    /// Checks that the request may proceed, and returns the client's address.
    fn admit(&self, request: &Parts) -> Result<IpAddr, Rejection> {
        let Gateway { settings, requires_login, .. } = &*self.accepted.gateway;
        if !PROBES.contains(&request.uri.path()) {
            self.accepted.rejection.map_or(Ok(()), Err)?;
            browser::check_origin(request, settings, requires_login())?;
            if self.protocol == Protocol::Http && !requires_login() {
                browser::check_host(&request.headers, settings)?;
            }
        }
        Ok(forwarded::client_address(self.accepted.peer.ip(), &request.headers, &settings.proxies))
    }

    /// Buffers the body. Memory is reserved as bytes arrive, so a large `Content-Length` alone takes none.
    async fn read_body(
        &self,
        call: &Call,
        body: &mut Incoming,
        bytes_max: usize,
    ) -> Result<Vec<u8>, Rejection> {
        let (started, mut bytes, mut reserved) = (Instant::now(), Vec::new(), BodyReservation::of(call));
        call.wait_for(CALL_BYTES).await?;
        loop {
            if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > bytes_max as u64 {
                return Err(Rejection::TooLarge(bytes_max));
            }
            let frame = timeout_at(started + self.accepted.gateway.body_timeout(bytes.len()), body.frame())
                .await
                .map_err(|_| Rejection::BodyTimeout)?;
            let Some(frame) = frame.transpose().map_err(|_| Rejection::BodyInterrupted)? else {
                return Ok(bytes);
            };
            if let Some(data) = frame.data_ref() {
                reserved.add(data.len()).await?;
                bytes.extend_from_slice(data);
            }
        }
    }

    /// Counts a reply against the budget until it is sent, and disconnects a client that reads too slowly.
    fn meter(&self, call: Call, response: Response, may_reject: bool) -> Response {
        let declared = response.extensions().get().map(|ReplyBytes(bytes)| *bytes);
        let bytes = declared.unwrap_or(response.body().size_hint().lower() as usize);
        let (is_small, mut unmetered) = (bytes <= UNMETERED_BYTES, self.unmetered.reservation());
        if is_small && self.protocol == Protocol::Http {
            // An HTTP/1 connection has only one reply in flight, so this is already bounded.
            return response;
        } else if is_small && unmetered.grow_to(bytes + CALL_BYTES, UNMETERED_BYTES) {
            return hold_until_sent(response, unmetered);
        }
        let reservation = match call.keep_only(bytes + CALL_BYTES).map_err(Rejection::from) {
            // This may answer a write that has committed, so it must not be reported as rejected.
            Err(rejection) if is_small => {
                self.accepted.gateway.shed.inc();
                self.accepted.abort.cancel();
                return Status::unknown(rejection.to_string()).into_http();
            }
            Err(rejection) if may_reject => return self.rejection_response(rejection),
            reservation => reservation.ok(),
        };
        let (sent, abort, time) = (
            CancellationToken::new(),
            self.accepted.abort.clone(),
            self.accepted.gateway.body_timeout(bytes),
        );
        let shed = self.accepted.gateway.shed.clone();
        let in_flight = (reservation, sent.clone().drop_guard());
        tokio::spawn(async move {
            timeout(time, sent.cancelled()).await.map_err(|_| (shed.inc(), abort.cancel()))
        });
        hold_until_sent(response, in_flight)
    }
}

/// Drains the body of a rejected request in the background, so that the client can read the response.
pub fn discard(mut body: Body) {
    tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// Keeps `guard` alive until the reply is sent. The guard is attached to the bytes, because hyper drops the
/// body as soon as they are queued.
fn hold_until_sent(response: Response, guard: impl Send + Sync + 'static) -> Response {
    struct Held<T> {
        bytes: Bytes,
        _guard: Arc<T>,
    }

    impl<T> AsRef<[u8]> for Held<T> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    let guard = Arc::new(guard);
    let attach = move |bytes| Bytes::from_owner(Held { bytes, _guard: guard.clone() });
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&attach))))
}
