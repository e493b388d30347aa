//! Every stored record is one byte of format version, then bincode.

use std::io;

use bincode::config::{Config, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const FORMAT_VERSION: u8 = 1;

/// Stops a damaged length from becoming a huge allocation.
const DECODE_BYTES_MAX: usize = 64 << 20;

fn config() -> impl Config {
    standard().with_limit::<DECODE_BYTES_MAX>()
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![FORMAT_VERSION];
    bincode::serde::encode_into_std_write(record, &mut bytes, config())
        .expect("records are plain data, and a Vec takes any write");
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let Some((&FORMAT_VERSION, body)) = bytes.split_first() else {
        return Err(unreadable(format_args!("its format is not {FORMAT_VERSION}")));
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
