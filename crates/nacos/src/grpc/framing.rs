//! gRPC framing. It is written by hand, because tonic's would cost more than a config read, and would copy a list
//! of instances for each of its subscribers.

use std::convert::Infallible;
use std::io;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use bytes::{Buf, BufMut, Bytes};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use gateway::ReplyBytes;
use http_body_util::StreamBody;
use hyper::body::Frame;
use prost::Message;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::io::StreamReader;
use tonic::Status;

use super::pb::Payload;

/// The compression flag and the message length.
const PREFIX_BYTES: usize = 5;
/// Clients send only a setup request and acks on a stream.
const STREAM_MESSAGE_BYTES_MAX: usize = 64 << 10;
/// Enough for an ack. The library's default would be a fifth of an idle connection's memory.
const STREAM_BUFFER_BYTES: usize = 512;

/// The messages of a client's stream. They end when the stream does, in whatever way.
pub type Inbound = BoxStream<'static, Result<Payload, Status>>;

pub fn request(mut body: Bytes) -> Result<Payload, Status> {
    let truncated = || Status::internal("the request's message is truncated");
    if body.try_get_u8().map_err(|_| truncated())? != 0 {
        return Err(Status::unimplemented(
            "compressed requests are not served; turn compression off in the SDK",
        ));
    }
    let length = body.try_get_u32().map_err(|_| truncated())? as usize;
    if length > body.len() {
        return Err(truncated());
    }
    Payload::decode(body.split_to(length)).map_err(|error| Status::internal(error.to_string()))
}

pub fn inbound(body: Body) -> Inbound {
    let mut codec = LengthDelimitedCodec::builder();
    codec.length_field_offset(1).length_adjustment(PREFIX_BYTES as isize).num_skip(0);
    let codec = codec.max_frame_length(STREAM_MESSAGE_BYTES_MAX).new_codec();
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let messages = FramedRead::with_capacity(bytes, codec, STREAM_BUFFER_BYTES).filter_map(|message| {
        future::ready(match message {
            Ok(message) => Some(request(message.freeze())),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Some(Err(Status::out_of_range(
                format!("a message has over {STREAM_MESSAGE_BYTES_MAX} bytes"),
            ))),
            Err(_) => None,
        })
    });
    messages.boxed()
}

pub fn frame(message: &Payload) -> Bytes {
    let length = message.encoded_len();
    let mut framed = Vec::with_capacity(PREFIX_BYTES + length);
    framed.put_u8(0);
    framed.put_u32(length as u32);
    message.encode(&mut framed).expect("a Vec takes any write");
    framed.into()
}

pub fn response(reply: &Payload) -> Response {
    let (message, ok) =
        (frame(reply), HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]));
    let bytes = ReplyBytes(message.len());
    let mut response = with_frames(stream::iter([Frame::data(message), Frame::trailers(ok)]));
    response.extensions_mut().insert(bytes);
    response
}

/// `messages` must have come from [`frame`].
pub fn stream_response(
    messages: impl Stream<Item = Bytes> + Send + 'static,
    status: impl Future<Output = Status> + Send + 'static,
) -> Response {
    let trailers = async {
        let mut trailers = HeaderMap::new();
        status.await.add_header(&mut trailers).ok();
        Frame::trailers(trailers)
    };
    with_frames(messages.map(Frame::data).chain(stream::once(trailers)))
}

fn with_frames(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static) -> Response {
    let mut response = Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))));
    response.headers_mut().insert(header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    response
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;

    #[test]
    fn truncated_or_compressed_frames_are_refused() {
        let read = |frame: &'static [u8]| {
            request(frame.into()).map(|payload| payload.metadata).map_err(|status| status.code())
        };
        assert_eq!(read(b"\0\0\0\0\x03\x12\x01a"), Ok("a".into()));
        assert_eq!(read(b"\x01\0\0\0\x03\x12\x01a"), Err(Code::Unimplemented));
        for broken in [&b""[..], b"\0\0", b"\0\xff\xff\xff\xffa", b"\0\0\0\0\x02\x12\x01a"] {
            assert_eq!(read(broken), Err(Code::Internal), "{broken:?}");
        }
    }
}
