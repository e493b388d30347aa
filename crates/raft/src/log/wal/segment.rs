//! The names of the segment files, and places within them.

use std::io;

use base::directory::Directory;
use itertools::Itertools;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SegmentKind {
    Live,
    /// It holds nothing of use, and becomes a later segment.
    Spare,
    /// It followed damage, and a recovery has left it for the operator.
    Lost,
}

/// Where one frame is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub segment: u64,
    pub offset: u32,
    pub bytes: u32,
}

impl SegmentKind {
    fn suffix(self) -> &'static str {
        match self {
            Self::Live => ".wal",
            Self::Spare => ".spare",
            Self::Lost => ".lost",
        }
    }

    pub fn name(self, number: u64) -> String {
        format!("{number:012}{}", self.suffix())
    }

    /// Returns the numbers of the files of this kind, in ascending order.
    pub fn list(self, directory: &dyn Directory) -> io::Result<Vec<u64>> {
        let number = |name: String| {
            name.strip_suffix(self.suffix())?.parse().ok().filter(|number| self.name(*number) == name)
        };
        Ok(directory.list()?.into_iter().filter_map(number).sorted().collect())
    }
}

impl Place {
    pub fn end(self) -> u64 {
        u64::from(self.offset) + u64::from(self.bytes)
    }
}
