//! What apply derives from the state on each node: CacheItems in memory, and files for operators.

mod cache;
mod files;
mod layout;
mod writer;

pub use cache::Cache;
pub use files::DumpFiles;
pub use writer::DumpWriter;
