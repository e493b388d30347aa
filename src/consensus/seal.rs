//! Keeps strangers off the peer port. Connections are mutual TLS, and nothing is decoded before the
//! caller has shown that it knows the cluster's secret.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};
use tokio_stream::wrappers::ReceiverStream;

use crate::blocking;
use crate::metrics::METRICS;
use crate::tls::{self, Current, DERIVED_NAME, Derived, Material};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKES_MAX: usize = 256;

#[derive(Clone)]
pub struct Seal {
    configs: Current<(Arc<ClientConfig>, Arc<ServerConfig>)>,
    /// Whether the certificates are an operator's, which name their hosts.
    names_hosts: bool,
    proof: [u8; 32],
}

/// The other side is there, and the two do not trust each other.
#[derive(Debug, thiserror::Error)]
#[error(
    "fails the handshake ({0}); give all nodes the same cluster secret, and peer certificates from one authority or none"
)]
pub struct Distrust(String);

impl Seal {
    /// `None` if there is nothing to make one of.
    pub async fn new(secret: Option<Derived>, files: Option<tls::Files>) -> anyhow::Result<Option<Self>> {
        if secret.is_none() && files.is_none() {
            return Ok(None);
        }
        let derived = blocking::long(move || secret.map_or_else(|| Derived::from_secret(""), Ok)).await?;
        let build = |material: &Material| Ok((material.client()?, material.server("h2")?));
        let (names_hosts, configs) = match files {
            Some(files) => (true, files.watch(build).await?),
            None => (false, watch::channel(build(&derived.material()?)?).1),
        };
        Ok(Some(Self { configs, names_hosts, proof: derived.proof }))
    }

    pub(super) async fn dial(
        &self,
        host: &str,
        socket: TcpStream,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        let name = if self.names_hosts { host.trim_matches(['[', ']']) } else { DERIVED_NAME };
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(self.configs.borrow().0.clone());
        let handshake = async {
            let mut socket = connector.connect(name, socket).await?;
            socket.write_all(&self.proof).await?;
            socket.flush().await?;
            let is_accepted = socket.read_u8().await? == 1;
            is_accepted
                .then_some(socket)
                .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it has another secret"))
        };
        handshake.await.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => io::Error::other(Distrust(error.to_string())),
            _ => error,
        })
    }

    /// The connections that pass. The oldest handshake makes way for a new one, as a peer's is quick.
    pub(super) fn guard(
        self,
        mut listener: TcpListener,
    ) -> impl Stream<Item = io::Result<server::TlsStream<TcpStream>>> {
        let (passed, connections) = mpsc::channel(1);
        tokio::spawn(async move {
            let mut latest = VecDeque::new();
            while !passed.is_closed() {
                let (socket, _) = axum::serve::Listener::accept(&mut listener).await;
                let (seal, passed) = (self.clone(), passed.clone());
                latest.retain(|handshake: &JoinHandle<_>| !handshake.is_finished());
                if latest.len() == HANDSHAKES_MAX
                    && let Some(oldest) = latest.pop_front()
                {
                    METRICS.peer_refusals.inc();
                    oldest.abort();
                }
                latest.push_back(tokio::spawn(async move {
                    match tokio::time::timeout(HANDSHAKE_TIMEOUT, seal.accept(socket)).await {
                        Ok(Ok(socket)) => _ = passed.send(Ok(socket)).await,
                        _ => _ = METRICS.peer_refusals.inc(),
                    }
                }));
            }
        });
        ReceiverStream::new(connections)
    }

    async fn accept(self, socket: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        socket.set_nodelay(true)?;
        let acceptor = TlsAcceptor::from(self.configs.borrow().1.clone());
        let (mut socket, mut proof) = (acceptor.accept(socket).await?, [0; 32]);
        socket.read_exact(&mut proof).await?;
        let is_right = bool::from(proof.ct_eq(&self.proof));
        socket.write_u8(is_right.into()).await?;
        socket.flush().await?;
        is_right.then_some(socket).ok_or(io::ErrorKind::PermissionDenied.into())
    }
}
