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

use super::{Doors, Protocol, Refusal, browser, forwarded};
use crate::budget::{self, Arrival, Budget, Call, Pool, cost};
use crate::metrics::METRICS;

/// About what a call takes besides its body.
const CALL_BYTES: usize = 8 << 10;
/// A connection may hold this much of replies that its client has not taken, with no charge and no timer.
const ALLOWANCE_BYTES: usize = 64 << 10;
/// A body gets one second more for each so many bytes.
const BYTES_PER_SECOND_MIN: usize = 256 << 10;
/// Closing on a client that is still sending would destroy the refusal on its way.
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
pub struct OnlyRead;

/// A request that is admitted and read.
pub struct Whole {
    pub head: Parts,
    pub address: IpAddr,
    pub body: Bytes,
}

impl From<Whole> for Request {
    fn from(Whole { mut head, address, body }: Whole) -> Self {
        head.extensions.insert(ClientAddress(address));
        Self::from_parts(head, body.into())
    }
}

pub struct Visit {
    pub doors: Arc<Doors>,
    pub peer: SocketAddr,
    protocol: Protocol,
    /// What every request on this connection gets.
    refusal: Option<Refusal>,
    /// See [`ALLOWANCE_BYTES`].
    allowance: Arc<Pool>,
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
        Self { doors, peer, protocol, refusal, allowance: Arc::default(), cut: CancellationToken::new() }
    }

    /// Reads the whole body, and then has it answered.
    pub async fn call<F: Future<Output = Response>>(
        &self,
        request: Request<Incoming>,
        bytes_max: usize,
        answer: impl FnOnce(Whole) -> F,
    ) -> Response {
        let (head, mut incoming) = request.into_parts();
        // A full budget must not fail a probe, or the node would be restarted for being busy.
        let (call, bytes_max) = match PROBES.contains(&head.uri.path()) {
            true => (Call::new(&Budget::new(PROBE_BYTES)), 0),
            false => (Call::new(self.doors.service.budget()), bytes_max),
        };
        let taken = async { Ok((self.admit(&head)?, self.read(&call, &mut incoming, bytes_max).await?)) };
        let (address, body) = match taken.await {
            Ok(taken) => taken,
            Err(refusal) => return self.refuse(refusal, incoming),
        };
        // Only over HTTP can the reply to a write be large, and a refusal would belie that.
        let may_refuse = self.protocol == Protocol::Grpc || head.method.is_safe();
        let work = async {
            budget::wait_for(cost::of_text(body.len()) - body.len()).await?;
            Ok(answer(Whole { head, address, body: body.into() }).await)
        };
        let response = match call.run(budget::WAIT_MAX, work).await {
            Ok(response) => response,
            Err(refusal) => return Refusal::answer(refusal, self.protocol),
        };
        METRICS.shed.inc_by(call.was_refused().into());
        let is_read = response.extensions().get::<OnlyRead>().is_some();
        self.meter(call, response, may_refuse || is_read)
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
        let request = Request::from_parts(head, Body::new(incoming));
        Call::new(self.doors.service.budget()).run(budget::WAIT_MAX, answer(request)).await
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
            browser::check_origin(request, settings, service.requires_login())?;
            if self.protocol == Protocol::Http && !service.requires_login() {
                browser::check_host(&request.headers, settings)?;
            }
        }
        Ok(forwarded::client(self.peer.ip(), &request.headers, &settings.proxies))
    }

    /// Bytes are charged as they arrive, so that announcing a body takes nothing from others.
    async fn read(&self, call: &Call, body: &mut Incoming, bytes_max: usize) -> Result<Vec<u8>, Refusal> {
        let (began, mut bytes, mut arrival) = (Instant::now(), Vec::new(), Arrival::of(call));
        call.wait_for(CALL_BYTES).await?;
        loop {
            if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > bytes_max as u64 {
                return Err(Refusal::TooLarge(bytes_max));
            }
            let frame = timeout_at(began + self.time_for(bytes.len()), body.frame())
                .await
                .map_err(|_| Refusal::TooSlow)?;
            let Some(frame) = frame.transpose().map_err(|_| Refusal::Broken)? else {
                return Ok(bytes);
            };
            if let Some(data) = frame.data_ref() {
                arrival.add(data.len()).await?;
                bytes.extend_from_slice(data);
            }
        }
    }

    /// Charges a reply until the client has taken it, and drops a client that does not.
    fn meter(&self, call: Call, response: Response, may_refuse: bool) -> Response {
        let stated = response.extensions().get().map(|ReplyBytes(bytes)| *bytes);
        let bytes = stated.unwrap_or(response.body().size_hint().lower() as usize);
        let (is_small, mut allowed) = (bytes <= ALLOWANCE_BYTES, self.allowance.reservation());
        if is_small && self.protocol == Protocol::Http {
            // Such a connection has one reply at a time.
            return response;
        } else if is_small && allowed.grow_to(bytes + CALL_BYTES, ALLOWANCE_BYTES) {
            return hold(response, allowed);
        }
        let charge = match call.keep_only(bytes + CALL_BYTES).map_err(Refusal::from) {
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
