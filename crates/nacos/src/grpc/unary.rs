//! gRPC framing for unary calls. It is written by hand, because tonic's would cost more than a config read.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use bytes::{Buf, BufMut, Bytes};
use gateway::ReplyBytes;
use http_body_util::StreamBody;
use hyper::body::Frame;
use prost::Message;
use tonic::Status;

use super::pb::Payload;

/// The compression flag and the message length.
const PREFIX_BYTES: usize = 5;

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

pub fn response(reply: &Payload) -> Response {
    let length = reply.encoded_len();
    let mut message = Vec::with_capacity(PREFIX_BYTES + length);
    message.put_u8(0);
    message.put_u32(length as u32);
    reply.encode(&mut message).expect("a Vec takes any write");
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = [Frame::data(Bytes::from(message)), Frame::trailers(trailers)].map(Ok::<_, Infallible>);

    let mut response = Response::new(Body::new(StreamBody::new(futures::stream::iter(frames))));
    response.headers_mut().insert(header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    response.extensions_mut().insert(ReplyBytes(length));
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
