//! Explains why a request could not be parsed, in place of hyper's own response, which has no body.

use std::io;
use std::io::IoSlice;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

use crate::gateway::Socket;

/// How long the request is drained. Closing while the client still sends would reset the connection, and the
/// client would lose the response.
const LINGER: Duration = Duration::from_secs(2);
const LINGER_BYTES_MAX: u64 = 16 << 20;

/// Discards what hyper writes before the first request reaches a route. After that, hyper's error responses
/// cannot be distinguished from body data, so they are sent unchanged.
pub struct MutedSocket<'a> {
    pub socket: &'a mut Socket,
    pub has_seen_request: &'a AtomicBool,
}

pub async fn explain(mut socket: Socket, error: &hyper::Error) {
    let (status, cause) = match error.is_parse_too_large() {
        true => (
            "414 URI Too Long",
            "the URL has over 64 KiB, or the headers over 128 KiB; send the parameters as a form in \
             the body, as curl --data-urlencode content@FILE does",
        ),
        false => (
            "400 Bad Request",
            "the request is not valid HTTP; in a URL, write spaces, quotes, < and > with percent \
             signs, or send the parameters as curl --data-urlencode does",
        ),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{cause}\n",
        cause.len() + 1
    );
    let send = async {
        socket.write_all(response.as_bytes()).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket.take(LINGER_BYTES_MAX), &mut tokio::io::sink()).await
    };
    tokio::time::timeout(LINGER, send).await.ok();
}

impl MutedSocket<'_> {
    fn writer(self: Pin<&mut Self>) -> Option<Pin<&mut Socket>> {
        let MutedSocket { socket, has_seen_request } = self.get_mut();
        has_seen_request.load(Ordering::Relaxed).then(|| Pin::new(&mut **socket))
    }
}

impl AsyncRead for MutedSocket<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for MutedSocket<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.writer() {
            Some(socket) => socket.poll_write_vectored(cx, slices),
            None => Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum())),
        }
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer().map_or(Poll::Ready(Ok(())), |socket| socket.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer().map_or(Poll::Ready(Ok(())), |socket| socket.poll_shutdown(cx))
    }
}
