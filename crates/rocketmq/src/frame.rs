//! The frames of the remoting protocol, with their headers in JSON or in binary.
//!
//! A frame is the length of the rest, the header's encoding, the header's length in three bytes, the header and the
//! body. All numbers are big-endian.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::error::Malformed;

/// It holds the longest KV setting, even if each character is escaped.
const HEADER_BYTES_MAX: usize = 256 << 10;
const REPLY_FLAG: i32 = 1;
const ONE_WAY_FLAG: i32 = 2;
/// Clients of 4.9 do not know the code for Rust.
const LANGUAGE: (&str, u8) = ("OTHER", 7);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Json = 0,
    Binary = 1,
}

/// The first eight bytes of a frame.
#[derive(Debug, PartialEq, Eq)]
pub struct Prefix {
    pub encoding: Encoding,
    pub header_bytes: usize,
    pub body_bytes: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The kind of a request, or the result in a reply.
    pub code: i32,
    #[serde(default)]
    pub version: i32,
    /// A reply has that of its request.
    #[serde(default)]
    pub opaque: i32,
    #[serde(default)]
    pub flag: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    #[serde(default, rename = "extFields", deserialize_with = "without_nulls")]
    pub fields: BTreeMap<String, String>,
}

impl Prefix {
    pub const BYTES: usize = 8;

    pub fn decode(bytes: [u8; Self::BYTES]) -> Result<Self, Malformed> {
        let mut rest = &bytes[..];
        let (length, encoding, header_bytes) =
            (rest.get_u32() as usize, rest.get_u8(), rest.get_uint(3) as usize);
        let encoding = [Encoding::Json, Encoding::Binary].into_iter().find(|known| *known as u8 == encoding);
        let (encoding, body_bytes) =
            encoding.zip(length.checked_sub(4 + header_bytes)).ok_or(Malformed::Prefix)?;
        if header_bytes > HEADER_BYTES_MAX {
            return Err(Malformed::TooLarge { part: "header", bytes: header_bytes, limit: HEADER_BYTES_MAX });
        }
        Ok(Self { encoding, header_bytes, body_bytes })
    }
}

impl Header {
    pub fn decode(encoding: Encoding, bytes: &[u8]) -> Result<Self, Malformed> {
        let header = match encoding {
            Encoding::Json => serde_json::from_slice(bytes).ok(),
            Encoding::Binary => Self::decode_binary(bytes),
        };
        header.ok_or(Malformed::Header)
    }

    /// Returns the start of a frame, up to its body.
    pub fn encode(&self, encoding: Encoding, body_bytes: usize) -> Vec<u8> {
        #[derive(Serialize)]
        struct WithLanguage<'a> {
            #[serde(flatten)]
            header: &'a Header,
            language: &'static str,
        }

        let mut frame = Vec::with_capacity(128);
        frame.put_bytes(0, Prefix::BYTES);
        match encoding {
            Encoding::Json => {
                serde_json::to_writer(&mut frame, &WithLanguage { header: self, language: LANGUAGE.0 })
                    .expect("a header has string keys, and a Vec takes any write")
            }
            Encoding::Binary => self.encode_binary(&mut frame),
        }
        let header_bytes = frame.len() - Prefix::BYTES;
        let mut prefix = &mut frame[..Prefix::BYTES];
        prefix.put_u32((4 + header_bytes + body_bytes) as u32);
        prefix.put_u8(encoding as u8);
        prefix.put_uint(header_bytes as u64, 3);
        frame
    }

    pub fn reply_to(request: &Self, code: i32) -> Self {
        Self { code, version: request.version, opaque: request.opaque, flag: REPLY_FLAG, ..Self::default() }
    }

    pub fn is_reply(&self) -> bool {
        self.flag & REPLY_FLAG != 0
    }

    pub fn is_one_way(&self) -> bool {
        self.flag & ONE_WAY_FLAG != 0
    }

    fn decode_binary(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let (code, _language, version) =
            (rest.try_get_i16().ok()?, rest.try_get_u8().ok()?, rest.try_get_i16().ok()?);
        let (opaque, flag) = (rest.try_get_i32().ok()?, rest.try_get_i32().ok()?);
        let remark = Some(take_text(rest, 4)?).filter(|remark| !remark.is_empty());
        let (mut pairs, mut fields) = (take_sized(rest, 4)?, BTreeMap::new());
        while !pairs.is_empty() {
            fields.insert(take_text(&mut pairs, 2)?, take_text(&mut pairs, 4)?);
        }
        Some(Self { code: code.into(), version: version.into(), opaque, flag, remark, fields })
    }

    fn encode_binary(&self, out: &mut Vec<u8>) {
        out.put_i16(self.code as i16);
        out.put_u8(LANGUAGE.1);
        out.put_i16(self.version as i16);
        out.put_i32(self.opaque);
        out.put_i32(self.flag);
        put_sized(out, 4, self.remark.as_deref().unwrap_or_default().as_bytes());
        let mut pairs = Vec::new();
        for (name, value) in &self.fields {
            put_sized(&mut pairs, 2, name.as_bytes());
            put_sized(&mut pairs, 4, value.as_bytes());
        }
        put_sized(out, 4, &pairs);
    }
}

fn without_nulls<'de, D: serde::Deserializer<'de>>(json: D) -> Result<BTreeMap<String, String>, D::Error> {
    let fields = Option::<BTreeMap<String, Option<String>>>::deserialize(json)?.into_iter().flatten();
    Ok(fields.filter_map(|(name, value)| Some((name, value?))).collect())
}

/// Takes a length of `width` bytes, and then that many.
fn take_sized<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = rest.try_get_uint(width).ok()?;
    rest.split_off(..usize::try_from(length).ok()?)
}

fn take_text(rest: &mut &[u8], width: usize) -> Option<String> {
    Some(str::from_utf8(take_sized(rest, width)?).ok()?.into())
}

fn put_sized(out: &mut Vec<u8>, width: usize, bytes: &[u8]) {
    out.put_uint(bytes.len() as u64, width);
    out.put_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(frame: &[u8]) -> Option<(Encoding, Header)> {
        let (prefix, rest) = frame.split_first_chunk()?;
        let Prefix { encoding, header_bytes, .. } = Prefix::decode(*prefix).ok()?;
        Some((encoding, Header::decode(encoding, rest.get(..header_bytes)?).ok()?))
    }

    #[test]
    fn a_binary_header_has_the_layout_that_java_writes() {
        let frame = b"\0\0\0\x27\x01\0\0\x23\0\x69\0\x01\xdf\0\0\0\x07\0\0\0\x02\0\0\0\0\0\0\0\x0e\0\x05topic\0\0\0\x03\xe9\x85\x8d";
        let fields = [("topic".into(), "配".into())].into();
        let header = Header { code: 105, version: 479, opaque: 7, flag: 2, remark: None, fields };
        assert_eq!(decode(frame), Some((Encoding::Binary, header)));
    }

    #[test]
    fn another_protocol_or_a_wrong_length_is_no_frame() {
        for start in [b"GET / HT", b"\0\0\0\x04\0\0\0\x01", b"\0\0\0\x09\x02\0\0\x01"] {
            assert_eq!(Prefix::decode(*start), Err(Malformed::Prefix));
        }
        assert!(matches!(Prefix::decode(*b"\x01\0\0\0\0\x04\0\x01"), Err(Malformed::TooLarge { .. })));
    }

    #[test]
    fn fuzzed_frames_are_refused_or_encode_to_the_same_header() {
        let fields = [("namespace".into(), "N\"".into()), ("key".into(), String::new())].into();
        let header =
            Header { code: 100, version: 401, opaque: -1, flag: 0, remark: Some("r".into()), fields };
        let samples = [Encoding::Json, Encoding::Binary].map(|encoding| header.encode(encoding, 0));
        assert!(samples.iter().all(|sample| decode(sample).is_some_and(|(_, decoded)| decoded == header)));
        base::fuzz::run(&samples, |frame| {
            if let Some((encoding, header)) = decode(frame) {
                assert_eq!(decode(&header.encode(encoding, 0)), Some((encoding, header)));
            }
        });
    }
}
