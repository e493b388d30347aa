//! The ZIP files of export and import: `group/dataId` for each config, and a metadata file.
//!
//! [`pack()`] writes either [`Layout`] of Nacos. [`unpack()`] reads both, also after a user has edited and
//! zipped the files again. It works in memory, within fixed limits, and returns all configs or an error.

mod entries;
mod error;
mod layout;
mod metadata;
mod pack;
mod unpack;

pub use error::ArchiveError;
pub use layout::Layout;
pub use pack::{pack, warnings_in};
pub use unpack::{Unpacked, unpack};
