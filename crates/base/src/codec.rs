//! The encoding of stored records and of log entries: one byte of version, and then bincode.
//!
//! bincode is positional. So a stored type never gains a field, and an enum gains variants only at its end.

use std::io;
use std::ops::RangeInclusive;

use bincode::config::{Config, standard};
use bincode::enc::write::{SizeWriter, Writer};
use bincode::error::EncodeError;
use ring::digest::{Context, SHA256};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The version in which records are written.
pub const RECORD_VERSION: u8 = 1;
/// The versions that can be read.
pub const RECORD_VERSIONS: RangeInclusive<u8> = 1..=RECORD_VERSION;

/// Stops a damaged length from becoming a huge allocation.
const DECODE_BYTES_MAX: usize = 64 << 20;

fn config() -> impl Config {
    standard().with_limit::<DECODE_BYTES_MAX>()
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut size = SizeWriter::default();
    bincode::serde::encode_into_writer(record, &mut size, config()).expect("records are plain data");
    let mut bytes = Vec::with_capacity(1 + size.bytes_written);
    encode_into(record, &mut bytes);
    bytes
}

/// Encodes a record into `bytes`, replacing their content.
pub fn encode_into(record: &impl Serialize, bytes: &mut Vec<u8>) {
    bytes.clear();
    append(record, bytes);
}

/// Encodes a record at the end of `bytes`.
pub fn append(record: &impl Serialize, bytes: &mut Vec<u8>) {
    bytes.push(RECORD_VERSION);
    bincode::serde::encode_into_std_write(record, bytes, config())
        .expect("records are plain data, and a Vec takes any write");
}

/// Returns the first half of the SHA-256 of the record's bincode, without buffering the encoding.
pub fn digest(record: &impl Serialize) -> [u8; 16] {
    struct Hasher(Context);

    impl Writer for Hasher {
        fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
            self.0.update(bytes);
            Ok(())
        }
    }

    let mut hasher = Hasher(Context::new(&SHA256));
    bincode::serde::encode_into_writer(record, &mut hasher, config()).expect("records are plain data");
    *hasher.0.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let Some((_, body)) = bytes.split_first().filter(|(version, _)| RECORD_VERSIONS.contains(version)) else {
        return Err(unreadable(format_args!("its format is not {RECORD_VERSION}")));
    };
    match bincode::serde::decode_from_slice(body, config()) {
        Ok((record, length)) if length == body.len() => Ok(record),
        Ok(_) => Err(unreadable("bytes follow its end")),
        Err(error) => Err(unreadable(error)),
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("a record is damaged, or from a newer raftconf: {cause}"),
    )
}
