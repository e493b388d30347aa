//! Keeps strangers off the peer port. Connections are mutual TLS, and nothing is decoded before the
//! caller has shown that it knows the cluster's secret.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, future, stream};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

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
    pub async fn new(secret: Option<String>, files: Option<tls::Files>) -> anyhow::Result<Option<Self>> {
        if secret.is_none() && files.is_none() {
            return Ok(None);
        }
        let derived = blocking::long(move || Derived::from_secret(&secret.unwrap_or_default())).await?;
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

    /// The connections that pass.
    pub(super) fn guard(
        self,
        listener: TcpListener,
    ) -> impl Stream<Item = io::Result<server::TlsStream<TcpStream>>> {
        let sockets = stream::unfold(listener, async |mut listener| {
            Some((axum::serve::Listener::accept(&mut listener).await.0, listener))
        });
        let handshakes =
            sockets.map(move |socket| tokio::time::timeout(HANDSHAKE_TIMEOUT, self.clone().accept(socket)));
        handshakes.buffer_unordered(HANDSHAKES_MAX).filter_map(|ended| {
            let passed = ended.ok().and_then(Result::ok);
            METRICS.peer_refusals.inc_by(passed.is_none().into());
            future::ready(passed.map(Ok))
        })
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
