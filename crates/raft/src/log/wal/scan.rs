//! Reads a write-ahead log from its start to its last whole batch, and changes nothing.

use std::io;

use base::damage::Damage;
use base::directory::Directory;
use base::planted::Bug;

use crate::log::wal::frame::{ChainEnd, Frame, Role};
use crate::log::wal::segment::{Place, SegmentKind};
use crate::log::wal::watermark::Watermark;

/// Where the intact part of a log ends.
#[derive(Clone)]
pub struct ScanEnd {
    pub chain: ChainEnd,
    pub segment: u64,
    pub offset: u64,
    /// From here to `offset`, the last segment is not known to be synced.
    pub unsynced_from: u64,
    pub watermark: Watermark,
    /// Why records after this end may have been synced, if they may.
    pub lost_tail: Option<Damage>,
}

/// Gives `visit` the summary of the first segment, and then each record of each whole batch.
pub fn scan(
    directory: &dyn Directory,
    mut visit: impl FnMut(&Frame, Place) -> io::Result<()>,
) -> io::Result<ScanEnd> {
    let numbers = match SegmentKind::Live.list(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed?,
    };
    // Old segments may vanish in any order. The caller finds out whether one that is needed has gone.
    let unbroken = numbers.chunk_by(|one, next| one + 1 == *next).next_back().unwrap_or_default();
    let found = Watermark::read(directory)?;
    let (mut last, mut problem, mut has_met_watermark) = (None::<ScanEnd>, None, false);

    for &segment in unbroken {
        let name = SegmentKind::Live.name(segment);
        let bytes = directory.read(&name, 0, directory.size(&name)? as usize)?;
        let summary = Frame::decode(&bytes).filter(|frame| frame.role == Role::Summary);
        let Some(summary) =
            summary.filter(|frame| last.as_ref().is_none_or(|last| frame.follows(last.chain)))
        else {
            problem = Some(format!("wal/{name} does not continue the log before it"));
            break;
        };
        let (watermark, offset) = (found.unwrap_or_default(), summary.bytes() as u64);
        if last.is_none() {
            visit(&summary, Place { segment, offset: 0, bytes: offset as u32 })?;
            // The watermark may lag so far that its record is in a segment that has gone.
            has_met_watermark = watermark.synced.sequence <= summary.end.sequence;
        }
        let end = ScanEnd {
            chain: summary.end,
            segment,
            offset,
            unsynced_from: offset,
            watermark,
            lost_tail: None,
        };
        let end = last.insert(end);
        has_met_watermark |= end.chain == watermark.synced;
        while let Some(batch) = end.next_batch(&bytes) {
            for (frame, place) in batch {
                visit(&frame, place)?;
                (end.chain, end.offset) = (frame.end, place.end());
            }
            if end.chain == watermark.synced {
                (has_met_watermark, end.unsynced_from) = (true, end.offset);
            }
        }
    }

    let Some(end) = last else {
        return Err(Damage::throughout(problem.as_deref().unwrap_or("wal/ has no segment of the log")));
    };
    let problem = problem.or_else(|| match found {
        None => Some("wal/SYNCED is missing or damaged, so nothing shows that the log is whole".into()),
        Some(_) => (!has_met_watermark).then(|| "its log lacks records that were synced".into()),
    });
    Ok(ScanEnd { lost_tail: problem.map(Damage::at_the_end), ..end })
}

impl ScanEnd {
    /// Returns the batch that follows this end in its segment, if that is whole.
    fn next_batch<'a>(&self, segment: &'a [u8]) -> Option<Vec<(Frame<'a>, Place)>> {
        let (mut batch, mut chain, mut offset) = (Vec::new(), self.chain, self.offset);
        loop {
            let frame = Frame::decode(&segment[offset as usize..])
                .filter(|frame| frame.follows(chain) || Bug::StaleRecord.is_planted())?;
            let place = Place { segment: self.segment, offset: offset as u32, bytes: frame.bytes() as u32 };
            let is_last = frame.role == Role::EndOfBatch;
            (chain, offset) = (frame.end, place.end());
            batch.push((frame, place));
            if is_last {
                return Some(batch);
            }
        }
    }
}
