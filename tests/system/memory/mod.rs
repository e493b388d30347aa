//! Bounds on the memory and the CPU time that clients can make a node use.

mod raw_calls;
mod route_flood;
mod searches;
mod single_calls;

use std::io::{Cursor, Write};

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Form-encodes `piece` repeated `count` times. Encoding the piece once keeps this fast in a debug build.
fn form_encoded(piece: &str, count: usize) -> String {
    utf8_percent_encode(piece, NON_ALPHANUMERIC).to_string().repeat(count)
}

fn uncompressed_zip<'a>(files: impl IntoIterator<Item = (String, &'a str)>) -> Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in files {
        zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        zip.write_all(text.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}
