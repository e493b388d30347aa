//! What stands before both client protocols: TLS, the bound on connections, each call's memory,
//! and the guard against web pages.

mod browser;
mod credentials;
mod forwarded;
mod refusal;
mod status;
#[cfg(test)]
mod tests;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::browser::{ChecksForms, is_own_origin};
pub use self::credentials::credentials;
pub use self::refusal::Refusal;
pub use self::status::status_of;
pub use self::visit::{ClientAddress, OnlyRead, ReplyBytes, Visit, Whole, discard};
use crate::metrics::METRICS;
use crate::service::Service;
use crate::tls::{self, Current};

/// Connections over the limit that are kept for long enough to be told so.
const TURNED_AWAY_MAX: usize = 128;
const TURNED_AWAY_LIFE: Duration = Duration::from_secs(2);

/// Begins a TLS handshake, and no HTTP request.
const TLS_FIRST_BYTE: u8 = 0x16;

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Settings {
    pub tls: Option<Tls>,
    pub connections_max: usize,
    /// For a handshake, the head of a request, and the body of one or of a reply.
    pub timeout: Duration,
    pub proxies: Vec<IpNet>,
    /// The names that the node goes by, besides `localhost`.
    pub host_names: Vec<String>,
    pub is_on_loopback: bool,
}

#[derive(Clone)]
pub struct Tls {
    pub files: tls::Files,
    pub is_required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Grpc,
}

pub struct Doors {
    pub service: Arc<Service>,
    /// Ends the accepting. Calls under way still finish.
    pub closing: CancellationToken,
    settings: Settings,
    tls: Option<Certificates>,
    connections: Arc<Semaphore>,
    turned_away: Arc<Semaphore>,
}

/// For each [`Protocol`].
pub struct Certificates(Current<[Arc<ServerConfig>; 2]>);

impl Settings {
    pub async fn load_certificates(&self) -> anyhow::Result<Option<Certificates>> {
        let Some(Tls { files, .. }) = self.tls.clone() else {
            return Ok(None);
        };
        Ok(Some(Certificates(
            files.watch(|material| Ok([material.server("http/1.1")?, material.server("h2")?])).await?,
        )))
    }
}

impl Doors {
    pub fn new(service: Arc<Service>, settings: Settings, tls: Option<Certificates>) -> Self {
        Self {
            service,
            closing: CancellationToken::new(),
            connections: Semaphore::new(settings.connections_max).into(),
            turned_away: Semaphore::new(TURNED_AWAY_MAX).into(),
            settings,
            tls,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    /// Gives each connection to `serve` until the doors close, and returns when all have ended.
    pub async fn accept<F: Future<Output = ()> + Send>(
        self: Arc<Self>,
        mut listener: TcpListener,
        protocol: Protocol,
        serve: impl Fn(Socket, Arc<Visit>) -> F + Clone + Send + 'static,
    ) {
        let visits = TaskTracker::new();
        // axum's accept outlasts passing failures, such as running out of file descriptors.
        while let Some((socket, peer)) =
            self.closing.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
        {
            let place = self.connections.clone().try_acquire_owned();
            let is_full = place.is_err();
            let Ok(place) = place.or_else(|_| self.turned_away.clone().try_acquire_owned()) else {
                METRICS.shed.inc();
                continue;
            };
            let (doors, serve) = (self.clone(), serve.clone());
            let visit = async move {
                let socket =
                    doors.closing.run_until_cancelled(doors.open(socket, protocol)).await.flatten()?;
                let lacks_tls = doors.settings.tls.as_ref().is_some_and(|tls| tls.is_required)
                    && matches!(socket, Either::Left(_));
                let refusal =
                    is_full.then_some(Refusal::TooManyConnections).or(lacks_tls.then_some(Refusal::NeedsTls));
                let visit = Arc::new(Visit::new(doors, protocol, peer, refusal));
                visit.cut.clone().run_until_cancelled(serve(socket, visit)).await
            };
            visits.spawn(async move {
                let _place = place;
                tokio::time::timeout(if is_full { TURNED_AWAY_LIFE } else { Duration::MAX }, visit)
                    .await
                    .ok();
            });
        }
        drop(listener);
        visits.close();
        visits.wait().await;
    }

    async fn open(&self, socket: TcpStream, protocol: Protocol) -> Option<Socket> {
        socket.set_nodelay(true).ok();
        let Some(Certificates(current)) = &self.tls else {
            return Some(Either::Left(socket));
        };
        let opened = async {
            let mut first = [0];
            socket.peek(&mut first).await?;
            if first != [TLS_FIRST_BYTE] {
                return Ok(Either::Left(socket));
            }
            let acceptor = TlsAcceptor::from(current.borrow()[protocol as usize].clone());
            Box::pin(acceptor.accept(socket)).await.map(|socket| Either::Right(socket.into()))
        };
        let opened = tokio::time::timeout(self.settings.timeout, opened).await.ok()?;
        opened.inspect_err(|error| tracing::debug!("a client's TLS handshake failed: {error}")).ok()
    }
}
