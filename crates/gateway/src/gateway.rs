//! The accept loop for client connections of any protocol, with the connection limit and TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base::budget::Budget;
use base::env::Env;
use base::net::accept_tcp;
use base::tls::{CertBundle, Reloadable};
use prometheus_client::metrics::counter::Counter;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::server::ParsedCertificate;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::rejection::Rejection;
use crate::settings::{ClientTls, GatewaySettings};

/// How many connections over the limit are accepted, briefly, so that their clients get an error message.
const REJECTED_MAX: usize = 128;
const REJECTED_TTL: Duration = Duration::from_secs(2);
/// The timeout for a body grows by one second for each this many bytes.
const BYTES_PER_SECOND_MIN: usize = 256 << 10;
/// The first byte of a TLS handshake. No HTTP request and no frame of RocketMQ begins with it.
const TLS_FIRST_BYTE: u8 = 0x16;

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Gateway {
    pub(crate) settings: GatewaySettings,
    pub(crate) budget: Budget,
    /// Counts the connections and requests that are rejected because of overload.
    pub(crate) shed: Counter,
    /// Whether callers must log in. The answer can change while the node runs.
    pub(crate) requires_login: Box<dyn Fn() -> bool + Send + Sync>,
    /// Cancel this token to stop accepting connections. Requests in flight still finish.
    pub closing: CancellationToken,
    tls: Option<Certificates>,
    /// Each has a clone for each connection that it serves.
    runtimes: Vec<Arc<Handle>>,
    connections: Arc<Semaphore>,
    rejected: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct Certificates {
    current: Reloadable<ServerConfig>,
    is_required: bool,
}

/// A new connection, as passed to a protocol's handler.
pub struct Accepted {
    pub gateway: Arc<Gateway>,
    pub peer: SocketAddr,
    /// If set, the handler must answer every request with this rejection, in its own protocol.
    pub rejection: Option<Rejection>,
    /// Cancel this token to drop the connection.
    pub abort: CancellationToken,
}

impl Accepted {
    /// Whether the connection comes from a trusted proxy.
    pub fn is_proxied(&self) -> bool {
        self.gateway.settings.proxies.iter().any(|proxy| proxy.contains(&self.peer.ip().to_canonical()))
    }
}

impl Certificates {
    pub async fn load(env: &Env, tls: Option<ClientTls>) -> anyhow::Result<Option<Self>> {
        let Some(ClientTls { files, is_required, is_client_certificate_optional }) = tls else {
            return Ok(None);
        };
        let build = if is_client_certificate_optional {
            CertBundle::server_for_any_client
        } else {
            CertBundle::server
        };
        Ok(Some(Self { current: files.watch(env.clone(), build).await?, is_required }))
    }
}

impl Gateway {
    pub fn new(
        settings: GatewaySettings,
        tls: Option<Certificates>,
        runtimes: &[Handle],
        budget: Budget,
        shed: Counter,
        requires_login: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            closing: CancellationToken::new(),
            connections: Semaphore::new(settings.connections_max).into(),
            rejected: Semaphore::new(REJECTED_MAX).into(),
            requires_login: Box::new(requires_login),
            runtimes: runtimes.iter().cloned().map(Arc::new).collect(),
            settings,
            budget,
            shed,
            tls,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    /// Returns how long a client may take to send or to receive this much.
    pub fn body_timeout(&self, bytes: usize) -> Duration {
        self.settings.timeout + Duration::from_secs((bytes / BYTES_PER_SECOND_MIN) as u64)
    }

    /// Passes each connection to `serve` until the gateway closes, and returns when all connections have
    /// ended. `alpn` is the protocol's name in the TLS handshake.
    pub async fn accept<F: Future<Output = ()> + Send>(
        self: Arc<Self>,
        listener: TcpListener,
        alpn: &'static str,
        serve: impl Fn(Socket, Accepted) -> F + Clone + Send + 'static,
    ) {
        let tls = self.tls.clone();
        self.accept_with(listener, tls, alpn, serve).await;
    }

    /// As [`Self::accept`], for a port whose TLS differs from that of the others.
    pub async fn accept_with<F: Future<Output = ()> + Send>(
        self: Arc<Self>,
        listener: TcpListener,
        tls: Option<Certificates>,
        alpn: &'static str,
        serve: impl Fn(Socket, Accepted) -> F + Clone + Send + 'static,
    ) {
        let connections = TaskTracker::new();
        while let Some((socket, peer)) = self.closing.run_until_cancelled(accept_tcp(&listener)).await {
            let permit = self.connections.clone().try_acquire_owned();
            let is_full = permit.is_err();
            let Ok(permit) = permit.or_else(|_| self.rejected.clone().try_acquire_owned()) else {
                self.shed.inc();
                continue;
            };
            // A socket is polled by the runtime that has registered it, so it moves with its task.
            let (gateway, tls, serve, socket) = (self.clone(), tls.clone(), serve.clone(), socket.into_std());
            let connection = async move {
                let socket = socket.and_then(TcpStream::from_std).ok()?;
                let socket = gateway
                    .closing
                    .run_until_cancelled(gateway.handshake(socket, tls.as_ref(), alpn))
                    .await
                    .flatten()?;
                let lacks_tls = tls.is_some_and(|tls| tls.is_required) && matches!(socket, Either::Left(_));
                let rejection = is_full
                    .then_some(Rejection::TooManyConnections)
                    .or(lacks_tls.then_some(Rejection::NeedsTls));
                let abort = CancellationToken::new();
                abort
                    .clone()
                    .run_until_cancelled(serve(socket, Accepted { gateway, peer, rejection, abort }))
                    .await
            };
            let runtime = self.least_busy_runtime();
            // Boxed because the task would otherwise hold two copies of this large future.
            let (connection, held) = (Box::pin(connection), (permit, runtime.clone()));
            let served = async move {
                let _held = held;
                tokio::time::timeout(if is_full { REJECTED_TTL } else { Duration::MAX }, connection)
                    .await
                    .ok();
            };
            connections.spawn_on(served, &runtime);
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    fn least_busy_runtime(&self) -> Arc<Handle> {
        let found = self.runtimes.iter().min_by_key(|runtime| Arc::strong_count(runtime));
        found.cloned().unwrap_or_else(|| Handle::current().into())
    }

    async fn handshake(&self, socket: TcpStream, tls: Option<&Certificates>, alpn: &str) -> Option<Socket> {
        let Some(Certificates { current, .. }) = tls else {
            return Some(Either::Left(socket));
        };
        let opened = async {
            let mut first = [0];
            socket.peek(&mut first).await?;
            if first != [TLS_FIRST_BYTE] {
                return Ok(Either::Left(socket));
            }
            let mut config = Arc::new(current.borrow().clone());
            Arc::make_mut(&mut config).alpn_protocols = vec![alpn.into()];
            let acceptor = TlsAcceptor::from(config);
            Box::pin(acceptor.accept(socket)).await.map(|socket| Either::Right(socket.into()))
        };
        let opened = tokio::time::timeout(self.settings.timeout, opened).await.ok()?;
        opened.inspect_err(|error| tracing::debug!("a client's TLS handshake failed: {error}")).ok()
    }
}

/// Whether the client has shown a valid certificate that has `name` among its subject alternative names.
pub fn is_certified(socket: &Socket, name: &str) -> bool {
    let Either::Right(stream) = socket else {
        return false;
    };
    let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let shown = shown.and_then(|certificate| ParsedCertificate::try_from(certificate).ok());
    shown.zip(name.try_into().ok()).is_some_and(|(shown, name)| verify_server_name(&shown, &name).is_ok())
}
