//! The backup file: a line that names its format, a line of JSON, the records, and a checksum.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use serde::{Deserialize, Serialize};

use super::snapshot::Export;
use super::{FORMAT_VERSION, StateRecord, View, keys, restore};
use crate::domain::{CommandVersion, Content};

const MAGIC: &str = "raftconf backup ";
const LINE_BYTES_MAX: usize = 4096;

/// Above the largest record, and below the largest log entry.
const RECORD_BYTES_MAX: usize = Content::BYTES_MAX + (512 << 10);

/// The lengths of a key and of its value. Two zeros end the records.
const LENGTHS_BYTES: usize = 2 * size_of::<u32>();

/// What a backup says about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    #[serde(flatten)]
    pub source: Source,
    pub revision: u64,
    pub command_version: u32,
    pub configs: u64,
    pub users: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub cluster: String,
    pub node: String,
    pub release: String,
    pub time: String,
    /// Whether it was taken without a barrier.
    pub stale: bool,
    /// Whether the node was known to differ from a majority.
    #[serde(default)]
    pub diverged: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("it is no raftconf backup; unpack it first if it is compressed")]
    NoBackup,
    #[error("it was made by a newer raftconf; restore it with that release")]
    Newer,
    #[error("it is cut short; copy it again, or take another")]
    Cut,
    #[error("it is damaged ({0}); copy it again as a binary file, or take another")]
    Damaged(&'static str),
}

pub struct BackupWriter {
    export: Export,
    /// What has yet to be given out.
    pending: Vec<u8>,
    /// `None` once it has been given out.
    checksum: Option<Context>,
}

impl BackupWriter {
    pub fn new(view: View, source: Source) -> io::Result<Self> {
        let label = Label {
            source,
            revision: view.counters()?.revision.0,
            command_version: view.standing()?.commands.0,
            configs: view.count(keys::CONFIGS)?,
            users: view.count(keys::USERS)?,
        };
        let pending = format!("{MAGIC}{FORMAT_VERSION}\n{}\n", serde_json::to_string(&label)?).into();
        Ok(Self { export: view.into_export(), pending, checksum: Some(Context::new(&SHA256)) })
    }

    /// The next bytes of the file, or `None` at its end.
    pub fn next_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(mut checksum) = self.checksum.take() else {
            return Ok(None);
        };
        let (mut bytes, chunk) = (std::mem::take(&mut self.pending), self.export.next_chunk()?);
        let is_data =
            |key| !keys::is_among(&keys::OF_THE_CLUSTER, key) && !keys::is_among(&keys::OF_CALLS, key);
        for StateRecord { key, value } in chunk.iter().filter(|record| is_data(&record.key)) {
            bytes.put_u32(key.len() as u32);
            bytes.put_u32(value.len() as u32);
            bytes.put(key.as_slice().chain(value.as_slice()));
        }
        bytes.put_bytes(0, if chunk.is_empty() { LENGTHS_BYTES } else { 0 });
        checksum.update(&bytes);
        if chunk.is_empty() {
            bytes.put(checksum.finish().as_ref());
        } else {
            self.checksum = Some(checksum);
        }
        Ok(Some(bytes))
    }
}

/// Reads a file in pieces of any size. No record of it counts until [`Self::finish`] has passed.
pub struct BackupReader {
    unread: BytesMut,
    checksum: Context,
    next: Part,
    label: Option<Label>,
    last_key: Vec<u8>,
}

#[derive(PartialEq, Eq)]
enum Part {
    Format,
    Label,
    Record,
    Checksum,
    Nothing,
}

impl Default for BackupReader {
    fn default() -> Self {
        Self {
            unread: BytesMut::new(),
            checksum: Context::new(&SHA256),
            next: Part::Format,
            label: None,
            last_key: Vec::new(),
        }
    }
}

impl BackupReader {
    /// Returns the records that end within these bytes.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<StateRecord>, Flaw> {
        self.unread.extend_from_slice(bytes);
        let mut records = Vec::new();
        while let Some(length) = self.length_of_next()?.filter(|&length| length <= self.unread.len()) {
            let part = self.unread.split_to(length);
            records.extend(self.read(&part)?);
            self.checksum.update(&part);
        }
        Ok(records)
    }

    pub fn finish(self) -> Result<Label, Flaw> {
        self.label.filter(|_| self.next == Part::Nothing).ok_or(Flaw::Cut)
    }

    /// `None` if it takes more bytes to tell.
    fn length_of_next(&self) -> Result<Option<usize>, Flaw> {
        let unread = &self.unread[..];
        match self.next {
            Part::Format if !MAGIC.bytes().zip(unread).all(|(due, &found)| due == found) => {
                Err(Flaw::NoBackup)
            }
            Part::Format | Part::Label => {
                match unread.iter().take(LINE_BYTES_MAX).position(|&byte| byte == b'\n') {
                    None if unread.len() >= LINE_BYTES_MAX => {
                        Err(Flaw::Damaged("its first lines do not end"))
                    }
                    end => Ok(end.map(|end| end + 1)),
                }
            }
            Part::Record => {
                let lengths = unread
                    .get(..LENGTHS_BYTES)
                    .map(|mut both| both.get_u32() as usize + both.get_u32() as usize);
                match lengths {
                    Some(length) if length > RECORD_BYTES_MAX => Err(Flaw::Damaged("a record is too long")),
                    length => Ok(length.map(|length| LENGTHS_BYTES + length)),
                }
            }
            Part::Checksum => Ok(Some(SHA256_OUTPUT_LEN)),
            Part::Nothing if unread.is_empty() => Ok(None),
            Part::Nothing => Err(Flaw::Damaged("bytes follow its end")),
        }
    }

    fn read(&mut self, part: &[u8]) -> Result<Option<StateRecord>, Flaw> {
        self.next = match self.next {
            Part::Format => {
                match String::from_utf8_lossy(&part[MAGIC.len()..part.len() - 1]).parse::<u32>() {
                    Ok(format) if format == u32::from(FORMAT_VERSION) => Part::Label,
                    Ok(format) if format > u32::from(FORMAT_VERSION) => return Err(Flaw::Newer),
                    _ => return Err(Flaw::Damaged("its first line is altered")),
                }
            }
            Part::Label => {
                let label: Label =
                    serde_json::from_slice(part).map_err(|_| Flaw::Damaged("its second line is altered"))?;
                if label.command_version > CommandVersion::LATEST.0 {
                    return Err(Flaw::Newer);
                }
                self.label = Some(label);
                Part::Record
            }
            Part::Record if part.len() == LENGTHS_BYTES => Part::Checksum,
            Part::Record => return self.read_record(part).map(Some),
            Part::Checksum if part == self.checksum.clone().finish().as_ref() => Part::Nothing,
            Part::Checksum | Part::Nothing => return Err(Flaw::Damaged("its checksum is wrong")),
        };
        Ok(None)
    }

    fn read_record(&mut self, part: &[u8]) -> Result<StateRecord, Flaw> {
        let (mut lengths, both) = part.split_at(LENGTHS_BYTES);
        let (key, value) = both.split_at(lengths.get_u32() as usize);
        if *key <= *std::mem::replace(&mut self.last_key, key.into()) {
            return Err(Flaw::Damaged("its records are out of order"));
        }
        let record = StateRecord { key: key.into(), value: value.into() };
        restore::check_record(&record).map_err(|_| Flaw::Damaged("a record cannot be read"))?;
        Ok(record)
    }
}
