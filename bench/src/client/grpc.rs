//! A minimal gRPC client on `h2`. The driver shares the cores with the servers, so it must use little CPU.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Request, Uri, header};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// Each message starts with a compression flag and its length.
pub const PREFIX_BYTES: usize = 5;
/// This is the flow-control window of grpc-java.
const WINDOW_BYTES: u32 = 1 << 20;

#[derive(Clone)]
pub struct Connection {
    requests: SendRequest<Bytes>,
    authority: Authority,
}

/// A call with any number of messages in each direction.
pub struct Stream {
    outbound: SendStream<Bytes>,
    inbound: Inbound,
    unread: BytesMut,
}

enum Inbound {
    Pending(ResponseFuture),
    Open(RecvStream),
}

impl Connection {
    pub async fn dial(address: SocketAddr, tls: Option<&TlsConnector>) -> Result<Self> {
        let socket = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
        socket.set_nodelay(true)?;
        match tls {
            Some(tls) => Self::on(tls.connect(address.ip().into(), socket).await?, address).await,
            None => Self::on(socket, address).await,
        }
    }

    async fn on(
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        address: SocketAddr,
    ) -> Result<Self> {
        let mut http2 = h2::client::Builder::new();
        http2.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
        let (requests, connection) = http2.handshake(socket).await?;
        tokio::spawn(connection);
        Ok(Self { requests, authority: address.to_string().parse()? })
    }

    pub async fn call<R: Message + Default>(&self, path: &'static str, request: &impl Message) -> Result<R> {
        let mut stream = self.open(path).await?;
        stream.outbound.send_data(frame(request), true)?;
        let reply = stream.receive().await?;
        // Read to the end, because dropping the stream earlier would reset it.
        while stream.fill().await? {}
        Ok(reply)
    }

    pub async fn open(&self, path: &'static str) -> Result<Stream> {
        let uri = Uri::builder().scheme(Scheme::HTTP).authority(self.authority.clone());
        let request = Request::post(uri.path_and_query(PathAndQuery::from_static(path)).build()?)
            .header(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
            .header(header::TE, HeaderValue::from_static("trailers"));
        let (response, outbound) =
            self.requests.clone().ready().await?.send_request(request.body(())?, false)?;
        Ok(Stream { outbound, inbound: Inbound::Pending(response), unread: BytesMut::new() })
    }
}

impl Stream {
    pub fn send(&mut self, message: &impl Message) -> Result<()> {
        Ok(self.outbound.send_data(frame(message), false)?)
    }

    /// This method is cancel-safe.
    pub async fn receive<R: Message + Default>(&mut self) -> Result<R> {
        loop {
            if let Some(mut length) = self.unread.get(1..PREFIX_BYTES)
                && let end = PREFIX_BYTES + length.get_u32() as usize
                && self.unread.len() >= end
            {
                return Ok(R::decode(self.unread.split_to(end).freeze().slice(PREFIX_BYTES..))?);
            }
            if !self.fill().await? {
                bail!("the call ended with no message");
            }
        }
    }

    /// Returns `false` at the end of the stream.
    async fn fill(&mut self) -> Result<bool> {
        match &mut self.inbound {
            Inbound::Pending(response) => {
                let response = response.await?;
                if let Some(failure) = response.headers().get("grpc-message") {
                    bail!("the call failed: {failure:?}");
                }
                self.inbound = Inbound::Open(response.into_body());
            }
            Inbound::Open(body) => {
                let Some(data) = body.data().await.transpose()? else {
                    return Ok(false);
                };
                body.flow_control().release_capacity(data.len())?;
                self.unread.extend_from_slice(&data);
            }
        }
        Ok(true)
    }
}

pub fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = BytesMut::with_capacity(PREFIX_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    message.encode(&mut frame).expect("the buffer grows");
    frame.freeze()
}
