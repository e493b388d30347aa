//! Mutual TLS between nodes. Nothing is decoded before the caller has shown that it knows the cluster secret.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use base::env::Env;
use base::net::{Acceptor, ByteStream};
use base::tls::{CertBundle, CertFiles, DERIVED_NAME, DerivedKeys, Reloadable};
use prometheus_client::metrics::counter::Counter;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_stream::wrappers::ReceiverStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKES_MAX: usize = 256;

#[derive(Clone)]
pub struct PeerTls {
    configs: Reloadable<(Arc<ClientConfig>, Arc<ServerConfig>)>,
    /// Whether the certificates are an operator's, which name their hosts.
    names_hosts: bool,
    /// Sent inside TLS, so that the secret is required even with certificates from the operator.
    auth_token: [u8; 32],
}

/// The peer is reachable, but the two nodes do not trust each other.
#[derive(Debug, thiserror::Error)]
#[error(
    "fails the handshake ({0}); give all nodes the same cluster secret, and peer certificates from one authority or none"
)]
pub struct HandshakeError(String);

impl PeerTls {
    /// Returns `None` if there is neither a secret nor a certificate.
    pub async fn new(
        env: &Env,
        secret: Option<DerivedKeys>,
        files: Option<CertFiles>,
    ) -> anyhow::Result<Option<Self>> {
        if secret.is_none() && files.is_none() {
            return Ok(None);
        }
        let derived = env.blocking(move || secret.map_or_else(|| DerivedKeys::from_secret(""), Ok)).await?;
        let build = |bundle: &CertBundle| {
            let mut server = bundle.server()?;
            server.alpn_protocols = vec!["h2".into()];
            Ok((bundle.client()?, Arc::new(server)))
        };
        let (names_hosts, configs) = match files {
            Some(files) => (true, files.watch(env.clone(), build).await?),
            None => (false, watch::channel(build(&derived.bundle()?)?).1),
        };
        Ok(Some(Self { configs, names_hosts, auth_token: derived.auth_token }))
    }

    pub(crate) async fn connect(
        &self,
        host: &str,
        socket: Box<dyn ByteStream>,
    ) -> io::Result<Box<dyn ByteStream>> {
        let name = if self.names_hosts { host.trim_matches(['[', ']']) } else { DERIVED_NAME };
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(self.configs.borrow().0.clone());
        let handshake = async {
            let mut socket = connector.connect(name, socket).await?;
            socket.write_all(&self.auth_token).await?;
            socket.flush().await?;
            let is_accepted = socket.read_u8().await? == 1;
            is_accepted
                .then_some(Box::new(socket) as _)
                .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it has another secret"))
        };
        handshake.await.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => io::Error::other(HandshakeError(error.to_string())),
            _ => error,
        })
    }

    /// Returns the connections that pass the handshake. If too many handshakes are in progress, the oldest is
    /// dropped, because a real peer finishes quickly.
    pub(crate) fn accept_all(
        self,
        mut acceptor: Box<dyn Acceptor>,
        refusals: Counter,
    ) -> ReceiverStream<Box<dyn ByteStream>> {
        let (passed, connections) = mpsc::channel(1);
        tokio::spawn(async move {
            let mut handshakes = VecDeque::new();
            while !passed.is_closed() {
                let socket = acceptor.next_connection().await;
                handshakes.retain(|handshake: &JoinHandle<_>| !handshake.is_finished());
                if handshakes.len() == HANDSHAKES_MAX
                    && let Some(oldest) = handshakes.pop_front()
                {
                    refusals.inc();
                    oldest.abort();
                }
                let (tls, passed, refusals) = (self.clone(), passed.clone(), refusals.clone());
                handshakes.push_back(tokio::spawn(async move {
                    match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
                        Ok(Ok(socket)) => _ = passed.send(socket).await,
                        _ => _ = refusals.inc(),
                    }
                }));
            }
        });
        ReceiverStream::new(connections)
    }

    async fn accept(self, socket: Box<dyn ByteStream>) -> io::Result<Box<dyn ByteStream>> {
        let acceptor = TlsAcceptor::from(self.configs.borrow().1.clone());
        let (mut socket, mut auth_token) = (acceptor.accept(socket).await?, [0; 32]);
        socket.read_exact(&mut auth_token).await?;
        let is_right = bool::from(auth_token.ct_eq(&self.auth_token));
        socket.write_u8(is_right.into()).await?;
        socket.flush().await?;
        is_right.then_some(Box::new(socket) as _).ok_or(io::ErrorKind::PermissionDenied.into())
    }
}
