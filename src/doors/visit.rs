//! One client's connection, and the way of each request on it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::budget::{Budget, SMALL_BYTES_MAX};
use super::{Charge, Doors, Protocol, Refusal, browser, forwarded};
use crate::metrics::METRICS;

/// About what a call takes besides its body.
const CALL_BYTES: usize = 8 << 10;
/// A body gets one second more for each so many bytes.
const BYTES_PER_SECOND_MIN: usize = 256 << 10;
/// Closing on a client that is still sending would destroy the refusal on its way.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Load balancers send these with no TLS and under any name, and they tell nothing.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];

/// In each request: whom it comes from, behind the trusted proxies.
#[derive(Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

/// In a response whose body does not know its own size.
#[derive(Clone, Copy)]
pub struct ReplyBytes(pub usize);

/// In the response to a POST that has changed nothing, and so may be refused.
#[derive(Clone, Copy)]
pub struct OnlyRead;

/// A request that is admitted and read.
pub struct Whole {
    pub head: Parts,
    pub address: IpAddr,
    pub body: Bytes,
    /// Keep it for as long as the body, or what is made of it.
    pub charge: Charge,
}

/// It holds its [`Charge`] in an `Arc`.
impl From<Whole> for Request {
    fn from(Whole { mut head, address, body, charge }: Whole) -> Self {
        head.extensions.insert(ClientAddress(address));
        head.extensions.insert(Arc::new(charge));
        Self::from_parts(head, body.into())
    }
}

pub struct Visit {
    pub doors: Arc<Doors>,
    pub peer: SocketAddr,
    protocol: Protocol,
    /// What every request on this connection gets.
    refusal: Option<Refusal>,
    /// For the replies that it has not taken. What exceeds it is charged to the node, and timed.
    allowance: Budget,
    /// Drops the connection.
    pub(super) cut: CancellationToken,
}

impl Visit {
    pub(super) fn new(
        doors: Arc<Doors>,
        protocol: Protocol,
        peer: SocketAddr,
        refusal: Option<Refusal>,
    ) -> Self {
        Self {
            doors,
            peer,
            protocol,
            refusal,
            allowance: Budget::new(SMALL_BYTES_MAX),
            cut: CancellationToken::new(),
        }
    }

    /// Reads the whole body, and then has it answered.
    pub async fn call<F: Future<Output = Response>>(
        &self,
        request: Request<Incoming>,
        bytes_max: usize,
        answer: impl FnOnce(Whole) -> F,
    ) -> Response {
        let (head, mut incoming) = request.into_parts();
        let taken = async { Ok((self.admit(&head)?, self.read(&mut incoming, bytes_max).await?)) };
        let (address, (body, charge)) = match taken.await {
            Ok(taken) => taken,
            Err(refusal) => return self.refuse(refusal, incoming),
        };
        // Only over HTTP can the reply to a write be large, and a refusal would belie that.
        let may_refuse = self.protocol == Protocol::Grpc || head.method.is_safe();
        let response = answer(Whole { head, address, body: body.into(), charge }).await;
        let is_read = response.extensions().get::<OnlyRead>().is_some();
        self.meter(response, may_refuse || is_read)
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
            Err(refusal) => return self.refuse(refusal, incoming),
        };
        answer(Request::from_parts(head, Body::new(incoming))).await
    }

    fn refuse(&self, refusal: Refusal, unread: Incoming) -> Response {
        if self.protocol == Protocol::Http && refusal != Refusal::TooSlow {
            discard(Body::new(unread));
        }
        refusal.answer(self.protocol)
    }

    /// Returns whom the request comes from.
    fn admit(&self, request: &Parts) -> Result<IpAddr, Refusal> {
        let Doors { settings, service, .. } = &*self.doors;
        if !PROBES.contains(&request.uri.path()) {
            self.refusal.map_or(Ok(()), Err)?;
            browser::check_origin(request)?;
            if self.protocol == Protocol::Http && !service.requires_login() {
                browser::check_host(&request.headers, settings)?;
            }
        }
        Ok(forwarded::client(self.peer.ip(), &request.headers, &settings.proxies))
    }

    /// Bytes are charged as they arrive, so that announcing a body takes nothing from others.
    async fn read(&self, body: &mut Incoming, bytes_max: usize) -> Result<(Vec<u8>, Charge), Refusal> {
        let (began, mut bytes, mut charge) =
            (Instant::now(), Vec::new(), self.doors.requests.charge(CALL_BYTES)?);
        loop {
            if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > bytes_max as u64 {
                return Err(Refusal::TooLarge(bytes_max));
            }
            let frame = timeout_at(began + self.time_for(bytes.len()), body.frame())
                .await
                .map_err(|_| Refusal::TooSlow)?;
            let Some(frame) = frame.transpose().map_err(|_| Refusal::Broken)? else {
                return Ok((bytes, charge));
            };
            if let Some(data) = frame.data_ref() {
                charge.add(data.len())?;
                bytes.extend_from_slice(data);
            }
        }
    }

    /// Charges a reply until the client has taken it, and drops a client that does not.
    fn meter(&self, response: Response, may_refuse: bool) -> Response {
        let stated = response.extensions().get().map(|ReplyBytes(bytes)| *bytes);
        let bytes = stated.unwrap_or(response.body().size_hint().lower() as usize);
        let is_small = bytes <= SMALL_BYTES_MAX;
        if is_small && self.protocol == Protocol::Http {
            // Such a connection has one reply at a time.
            return response;
        } else if is_small && let Ok(charge) = self.allowance.charge(bytes + CALL_BYTES) {
            return hold(response, charge);
        }
        let charge = match self.doors.replies.charge(bytes + CALL_BYTES) {
            // It may be that of a write, which a refusal would belie.
            Err(refusal) if is_small => {
                shed(&self.cut);
                return Status::unknown(refusal.to_string()).into_http();
            }
            Err(refusal) if may_refuse => return refusal.answer(self.protocol),
            charge => charge.ok(),
        };
        let (taken, cut, time) = (CancellationToken::new(), self.cut.clone(), self.time_for(bytes));
        let in_flight = (charge, taken.clone().drop_guard());
        tokio::spawn(async move { timeout(time, taken.cancelled()).await.map_err(|_| shed(&cut)) });
        hold(response, in_flight)
    }

    fn time_for(&self, bytes: usize) -> Duration {
        self.doors.settings.timeout + Duration::from_secs((bytes / BYTES_PER_SECOND_MIN) as u64)
    }
}

/// Reads the rest of a body that is refused.
pub fn discard(mut body: Body) {
    tokio::spawn(timeout(DISCARD_TIMEOUT, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

fn shed(connection: &CancellationToken) {
    METRICS.shed.inc();
    connection.cancel();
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
