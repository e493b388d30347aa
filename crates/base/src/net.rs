//! Connections between nodes.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

/// An accept fails for as long as the process has no file descriptor to spare.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

pub trait Network: Send + Sync {
    /// Resolves `HOST:PORT` without a cache, and connects to it.
    ///
    /// The error must be `ConnectionRefused` if and only if the host answered that nothing listens on the
    /// port. Followers conclude from it that their leader's process has died.
    fn connect(&self, address: String) -> BoxFuture<'static, io::Result<Box<dyn ByteStream>>>;
}

pub trait Acceptor: Send {
    /// Waits for the next connection, and retries on errors.
    fn next_connection(&mut self) -> BoxFuture<'_, Box<dyn ByteStream>>;
}

pub struct Tcp;

impl Network for Tcp {
    fn connect(&self, address: String) -> BoxFuture<'static, io::Result<Box<dyn ByteStream>>> {
        Box::pin(async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            Ok(Box::new(socket) as _)
        })
    }
}

impl Acceptor for TcpListener {
    fn next_connection(&mut self) -> BoxFuture<'_, Box<dyn ByteStream>> {
        Box::pin(async { Box::new(accept_tcp(self).await.0) as _ })
    }
}

/// Waits for the next connection, and retries on errors.
pub async fn accept_tcp(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut has_logged = false;
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                socket.set_nodelay(true).ok();
                return (socket, peer);
            }
            // The client closed the connection while it was in the accept queue.
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut has_logged, true) {
                    tracing::error!("cannot accept a connection: {error}");
                }
                sleep(ACCEPT_RETRY_INTERVAL).await;
            }
        }
    }
}
