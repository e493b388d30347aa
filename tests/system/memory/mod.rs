//! What clients can make a node hold in memory, and for how long they can keep it busy.

mod callers;
mod searches;
mod single_calls;
mod walk;

use std::io::{Cursor, Write};

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// As a browser sends it. Unlike `form_urlencoded`, this is quick in a debug build if `text` is one piece repeated.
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
