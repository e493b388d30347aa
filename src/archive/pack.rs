use std::io::{Cursor, Write};

use itertools::Itertools;
use zip::ZipWriter;
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;

use super::{Layout, metadata};
use crate::file_names::path_part;
use crate::service::Record;

/// The error says what the layout cannot hold.
pub fn pack(layout: Layout, records: Vec<Record>) -> Result<Vec<u8>, String> {
    let path =
        |Record { key, .. }: &Record| format!("{}/{}", path_part(key.group()), path_part(key.data_id()));
    if let Some(path) = records.iter().map(path).duplicates().next() {
        return Err(format!("{path} is selected in two namespaces; export one namespace at a time"));
    }
    let metadata = match layout {
        Layout::V1 => metadata::write_v1(&records)?,
        Layout::V2 => metadata::write_v2(&records)?,
    };
    let configs = records.into_iter().map(|record| (path(&record), record.content.into_string()));
    // Nacos cannot read a metadata file that is empty.
    let metadata = (!metadata.is_empty()).then(|| (layout.metadata_name().into(), metadata));
    zip(configs.chain(metadata)).map_err(|error| error.to_string())
}

fn zip(files: impl Iterator<Item = (String, String)>) -> ZipResult<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in files {
        crate::budget::check().map_err(std::io::Error::other)?;
        zip.start_file(path, SimpleFileOptions::default())?;
        zip.write_all(text.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}
