//! Configs and the commands that change them. No I/O and no async.
//!
//! The types that derive `Serialize` are stored by position. Their fields are fixed within a
//! format version, and their enums only ever gain variants at the end.

mod caller;
mod change;
mod command;
mod config;
mod content;
mod history;
mod invalid;
mod key;
mod ledger;
mod listeners;
mod namespace;
mod outcome;
mod search;
mod variant;
mod write;

pub use caller::{Caller, Labels};
pub use change::{Change, ChangeSink};
pub use command::{Chunk, Command, StageId};
pub use config::{Config, ConfigId, ConfigType, DetailsPatch, Revision, Version};
pub use content::{Content, Md5};
pub use history::{Event, Expiry, Mark};
pub use invalid::Invalid;
pub use key::{ConfigKey, SpelledKey};
pub use ledger::{Counters, Edit, Ledger};
pub use listeners::{ListenRecord, ListenerQuery, ListenerSource};
pub use namespace::{Namespace, NamespaceEdit, NamespaceId, Quota, QuotaPatch};
pub use outcome::{Outcome, Refusal};
pub use search::{Filter, KeyPattern, Page, Paging, Pattern};
pub use variant::{Edition, Editions, Rule, VariantName};
pub use write::{Action, Condition, Expected, Operation, Origin, Publication, Write};
