//! Export, import and clone.

mod from_nacos;
mod invalid;
mod repacked;
mod routes;

use std::io::{Cursor, Read, Write};

use anyhow::Result;
use harness::Http;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::call::{call, column};

pub fn zipped(files: impl IntoIterator<Item = (impl ToString, impl AsRef<[u8]>)>) -> Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        let method =
            if bytes.as_ref().len() > 1000 { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        zip.start_file(name.to_string(), SimpleFileOptions::default().compression_method(method))?;
        zip.write_all(bytes.as_ref())?;
    }
    Ok(zip.finish()?.into_inner())
}

fn replaced(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
    bytes
}

pub fn unzipped(zip: &[u8]) -> Result<Vec<(String, String)>> {
    let mut zip = ZipArchive::new(Cursor::new(zip))?;
    let files = (0..zip.len()).map(|index| {
        let (mut file, mut text) = (zip.by_index(index)?, String::new());
        file.read_to_string(&mut text)?;
        Ok((String::from_utf8(file.name_raw().into())?, text))
    });
    files.collect()
}

/// Imports over v1, expects success, and returns the report. `query` may set `namespace` and `policy`.
pub async fn import(http: &Http, query: &str, zip: Vec<u8>) -> Result<Value> {
    call(http, format!("POST /v1/cs/configs?import=true&{query}"))
        .upload(zip)
        .wrapped(Some("import success"))
        .await
}

/// Lists the configs of a namespace as five columns: group, data id, md5, type and application.
pub async fn inventory(http: &Http, namespace: &str) -> Result<[Value; 5]> {
    let page = call(http, format!("GET /v3/admin/cs/config/list?namespaceId={namespace}&pageSize=50000"))
        .bare()
        .await?;
    Ok(["groupName", "dataId", "md5", "type", "appName"].map(|field| column(&page, field)))
}
