//! The way of each request on one client's connection: admission, its body, its handler and its reply.

use std::fmt::Debug;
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

/// About what a call takes besides its body.
const CALL_BYTES: usize = 8 << 10;
/// A connection may hold this much of replies that its client has not taken, with no reservation and no timer.
const UNMETERED_BYTES: usize = 64 << 10;
/// A body gets one second more for each so many bytes.
const BYTES_PER_SECOND_MIN: usize = 256 << 10;
/// Closing on a client that is still sending would destroy the rejection on its way.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Load balancers send these with no TLS and under any name, and they tell nothing.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];
const PROBE_BYTES: usize = 4 * CALL_BYTES;

/// In each request: whom it comes from, behind the trusted proxies.
#[derive(Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

/// In a response whose body does not know its own size.
#[derive(Clone, Copy)]
pub struct ReplyBytes(pub usize);

/// In the response to a POST that has changed nothing, and so may be refused.
#[derive(Clone, Copy)]
pub struct ReadOnly;

/// A request that is admitted and read.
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

    /// Reads the whole body, and then has it answered.
    pub async fn call<F: Future<Output = Response>>(
        &self,
        request: Request<Incoming>,
        bytes_max: usize,
        answer: impl FnOnce(BufferedRequest) -> F,
    ) -> Response {
        let (head, mut incoming) = request.into_parts();
        // A full budget must not fail a probe, or the node would be restarted for being busy.
        let (call, bytes_max) = match PROBES.contains(&head.uri.path()) {
            true => (Call::new(&self.accepted.gateway.budget.apart(PROBE_BYTES)), 0),
            false => (Call::new(&self.accepted.gateway.budget), bytes_max),
        };
        let taken = async { Ok((self.admit(&head)?, self.read(&call, &mut incoming, bytes_max).await?)) };
        let (address, body) = match taken.await {
            Ok(taken) => taken,
            Err(rejection) => return self.reject(rejection, incoming),
        };
        // A write that has committed must not be reported as rejected. Only over HTTP can its reply be large.
        let may_reject = self.protocol == Protocol::Grpc || head.method.is_safe();
        let work = async {
            budget::wait_for(cost::of_text(body.len()) - body.len()).await?;
            Ok(answer(BufferedRequest { head, address, body: body.into() }).await)
        };
        let response = match call.run(budget::WAIT_MAX, work).await {
            Ok(response) => response,
            Err(rejection) => return self.answer_with(rejection),
        };
        self.accepted.gateway.shed.inc_by(call.was_refused().into());
        let is_read = response.extensions().get::<ReadOnly>().is_some();
        self.meter(call, response, may_reject || is_read)
    }

    /// For a body that is a stream, which its handler must bound.
    pub async fn stream<F: Future<Output = Response>>(
        &self,
        request: Request<Incoming>,
        answer: impl FnOnce(Request) -> F,
    ) -> Response {
        let (mut head, incoming) = request.into_parts();
        match self.admit(&head) {
            Ok(address) => head.extensions.insert(ClientAddress(address)),
            Err(rejection) => return self.reject(rejection, incoming),
        };
        let request = Request::from_parts(head, Body::new(incoming));
        Call::new(&self.accepted.gateway.budget).run(budget::WAIT_MAX, answer(request)).await
    }

    fn reject(&self, rejection: Rejection, unread: Incoming) -> Response {
        if self.protocol == Protocol::Http && rejection != Rejection::TooSlow {
            discard(Body::new(unread));
        }
        self.answer_with(rejection)
    }

    fn answer_with(&self, rejection: Rejection) -> Response {
        let (status, code) = match rejection {
            Rejection::TooManyConnections | Rejection::OverBudget(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::ResourceExhausted)
            }
            Rejection::NeedsTls | Rejection::CrossOrigin | Rejection::UnknownHost => {
                (StatusCode::FORBIDDEN, Code::PermissionDenied)
            }
            Rejection::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, Code::OutOfRange),
            Rejection::TooSlow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Rejection::Broken => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
        };
        self.accepted.gateway.shed.inc_by((code == Code::ResourceExhausted).into());
        // The connection is of no more use, and may hold a place that another could take.
        let close =
            matches!(rejection, Rejection::TooManyConnections | Rejection::NeedsTls | Rejection::TooSlow)
                .then_some([(header::CONNECTION, "close")]);
        match self.protocol {
            Protocol::Http => (status, close, format!("{rejection}\n")).into_response(),
            Protocol::Grpc => Status::new(code, rejection.to_string()).into_http(),
        }
    }

    /// Returns whom the request comes from.
    fn admit(&self, request: &Parts) -> Result<IpAddr, Rejection> {
        let Gateway { settings, requires_login, .. } = &*self.accepted.gateway;
        if !PROBES.contains(&request.uri.path()) {
            self.accepted.rejection.map_or(Ok(()), Err)?;
            browser::check_origin(request, settings, requires_login())?;
            if self.protocol == Protocol::Http && !requires_login() {
                browser::check_host(&request.headers, settings)?;
            }
        }
        Ok(forwarded::client(self.accepted.peer.ip(), &request.headers, &settings.proxies))
    }

    /// Bytes are charged as they arrive, so that announcing a body takes nothing from others.
    async fn read(&self, call: &Call, body: &mut Incoming, bytes_max: usize) -> Result<Vec<u8>, Rejection> {
        let (began, mut bytes, mut reserved) = (Instant::now(), Vec::new(), BodyReservation::of(call));
        call.wait_for(CALL_BYTES).await?;
        loop {
            if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > bytes_max as u64 {
                return Err(Rejection::TooLarge(bytes_max));
            }
            let frame = timeout_at(began + self.time_for(bytes.len()), body.frame())
                .await
                .map_err(|_| Rejection::TooSlow)?;
            let Some(frame) = frame.transpose().map_err(|_| Rejection::Broken)? else {
                return Ok(bytes);
            };
            if let Some(data) = frame.data_ref() {
                reserved.add(data.len()).await?;
                bytes.extend_from_slice(data);
            }
        }
    }

    /// Charges a reply until the client has taken it, and drops a client that does not.
    fn meter(&self, call: Call, response: Response, may_reject: bool) -> Response {
        let stated = response.extensions().get().map(|ReplyBytes(bytes)| *bytes);
        let bytes = stated.unwrap_or(response.body().size_hint().lower() as usize);
        let (is_small, mut allowed) = (bytes <= UNMETERED_BYTES, self.unmetered.reservation());
        if is_small && self.protocol == Protocol::Http {
            // Such a connection has one reply at a time.
            return response;
        } else if is_small && allowed.grow_to(bytes + CALL_BYTES, UNMETERED_BYTES) {
            return hold(response, allowed);
        }
        let reservation = match call.keep_only(bytes + CALL_BYTES).map_err(Rejection::from) {
            // This may answer a write that has committed, so it must not be reported as rejected.
            Err(rejection) if is_small => {
                self.accepted.gateway.shed.inc();
                self.accepted.abort.cancel();
                return Status::unknown(rejection.to_string()).into_http();
            }
            Err(rejection) if may_reject => return self.answer_with(rejection),
            reservation => reservation.ok(),
        };
        let (taken, abort, time) =
            (CancellationToken::new(), self.accepted.abort.clone(), self.time_for(bytes));
        let shed = self.accepted.gateway.shed.clone();
        let in_flight = (reservation, taken.clone().drop_guard());
        tokio::spawn(async move {
            timeout(time, taken.cancelled()).await.map_err(|_| (shed.inc(), abort.cancel()))
        });
        hold(response, in_flight)
    }

    fn time_for(&self, bytes: usize) -> Duration {
        self.accepted.gateway.settings.timeout + Duration::from_secs((bytes / BYTES_PER_SECOND_MIN) as u64)
    }
}

/// Reads the rest of a body that is refused.
pub fn discard(mut body: Body) {
    tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// Keeps `token` until the reply is sent. hyper drops a body once it has queued its bytes, and those
/// only when they have gone out.
fn hold(response: Response, token: impl Send + Sync + 'static) -> Response {
    struct Held<T> {
        bytes: Bytes,
        _token: Arc<T>,
    }

    impl<T> AsRef<[u8]> for Held<T> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    let token = Arc::new(token);
    let attach = move |bytes| Bytes::from_owner(Held { bytes, _token: token.clone() });
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&attach))))
}
