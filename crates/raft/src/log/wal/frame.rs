//! The bytes around each record.

pub const HEADER_BYTES: usize = 25;
const CHECKSUM_BYTES: usize = 4;

/// Where a chain of frames ends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ChainEnd {
    /// Each record raises this, in format 2 by one. A segment's first frame repeats it.
    pub sequence: u64,
    pub checksum: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It begins a segment, and sums up all that came before.
    Summary = 1,
    WithinBatch = 2,
    EndOfBatch = 3,
}

pub struct Frame<'a> {
    pub end: ChainEnd,
    previous_checksum: u32,
    pub role: Role,
    pub record: &'a [u8],
}

impl ChainEnd {
    fn next_sequence(self, role: Role) -> u64 {
        self.sequence.saturating_add((role != Role::Summary).into())
    }

    /// Adds a frame to `bytes`, whose record `write` adds, and moves the end to it.
    ///
    /// The `salt` is new in each process. Without it, a record that is written again after a torn write would
    /// link to what followed it the first time.
    pub fn extend(&mut self, bytes: &mut Vec<u8>, salt: u32, role: Role, write: impl FnOnce(&mut Vec<u8>)) {
        let (start, sequence) = (bytes.len(), self.next_sequence(role));
        bytes.resize(start + HEADER_BYTES, 0);
        write(bytes);
        let frame = &mut bytes[start..];
        let length = (frame.len() - HEADER_BYTES) as u32;
        frame[4..8].copy_from_slice(&self.checksum.to_be_bytes());
        frame[8..12].copy_from_slice(&salt.to_be_bytes());
        frame[12..20].copy_from_slice(&sequence.to_be_bytes());
        frame[20..24].copy_from_slice(&length.to_be_bytes());
        frame[24] = role as u8;
        let checksum = crc32fast::hash(&frame[CHECKSUM_BYTES..]);
        frame[..CHECKSUM_BYTES].copy_from_slice(&checksum.to_be_bytes());
        *self = Self { sequence, checksum };
    }
}

impl<'a> Frame<'a> {
    /// Returns the frame at the start of `bytes`, if it is whole and its checksum is right.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, rest) = bytes.split_first_chunk()?;
        let (previous_checksum, rest) = rest.split_first_chunk()?;
        let (_salt, rest) = rest.split_first_chunk::<4>()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (role, rest) = rest.split_first()?;
        let frame = Self {
            end: ChainEnd {
                sequence: u64::from_be_bytes(*sequence),
                checksum: u32::from_be_bytes(*checksum),
            },
            previous_checksum: u32::from_be_bytes(*previous_checksum),
            role: [Role::Summary, Role::WithinBatch, Role::EndOfBatch]
                .into_iter()
                .find(|one| *one as u8 == *role)?,
            record: rest.get(..u32::from_be_bytes(*length) as usize)?,
        };
        (crc32fast::hash(&bytes[CHECKSUM_BYTES..frame.bytes()]) == frame.end.checksum).then_some(frame)
    }

    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.record.len()
    }

    pub fn follows(&self, end: ChainEnd) -> bool {
        self.previous_checksum == end.checksum && self.end.sequence >= end.next_sequence(self.role)
    }
}
