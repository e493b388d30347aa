//! Configs and the commands that change them. No I/O and no async.
//!
//! The types that derive `Serialize` are stored by position. Their fields are fixed within a
//! format version, and their enums only ever gain variants at the end.

mod caller;
mod change;
mod command;
mod config;
mod content;
mod invalid;
mod key;
mod ledger;

pub use caller::{Caller, Labels};
pub use change::{Change, ChangeSink};
pub use command::{Action, Command, Condition, Expected, Operation, Origin, Publication, Write};
pub use config::{Config, ConfigId, ConfigType, DetailsPatch, Revision, Version};
pub use content::{Content, Md5};
pub use invalid::Invalid;
pub use key::{ConfigKey, SpelledKey};
pub use ledger::{Counters, Edit, Ledger, Outcome};
