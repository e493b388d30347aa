//! How far the log is known to be synced, and committed.
//!
//! The file is written after each sync and is itself synced only once a second, so it may lag, but is never ahead. It fits
//! in one sector, so a power cut leaves the old content or the new.

use std::io;

use base::directory::Directory;

use crate::log::wal::frame::ChainEnd;
use crate::types::{LeaderId, LogId, NodeId};

pub const WATERMARK_FILE: &str = "SYNCED";
const WORDS: usize = 5;
const FILE_BYTES: usize = 8 * WORDS + 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Watermark {
    pub synced: ChainEnd,
    /// A start applies the log up to this entry, as the state loses its last changes in a crash.
    pub committed: Option<LogId>,
}

impl Watermark {
    /// Returns `None` if the file is missing or damaged.
    pub fn read(directory: &dyn Directory) -> io::Result<Option<Self>> {
        match directory.read(WATERMARK_FILE, 0, FILE_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(Self::decode(&read?)),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let committed = self.committed.map(|id| (id.leader_id.term, id.leader_id.node_id.0, id.index + 1));
        let (term, node, entries) = committed.unwrap_or_default();
        let words: [u64; WORDS] = [self.synced.sequence, self.synced.checksum.into(), term, node, entries];
        let body = words.map(u64::to_be_bytes);
        [body.as_flattened(), &crc32fast::hash(body.as_flattened()).to_be_bytes()].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let words: [[u8; 8]; WORDS] = body.as_chunks().0.try_into().ok()?;
        let [sequence, last_checksum, term, node, entries] = words.map(u64::from_be_bytes);
        (crc32fast::hash(body) == u32::from_be_bytes(*checksum)).then(|| Self {
            synced: ChainEnd { sequence, checksum: last_checksum as u32 },
            committed: entries
                .checked_sub(1)
                .map(|index| LogId::new(LeaderId { term, node_id: NodeId(node) }, index)),
        })
    }
}
