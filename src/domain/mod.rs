//! Configs and the commands that change them. No I/O and no async.
//!
//! The types that derive `Serialize` are stored by position. Their fields are fixed within a
//! format version, and their enums only ever gain variants at the end.

mod account;
mod caller;
mod canary;
mod change;
mod command;
mod config;
mod content;
mod draft;
mod epoch;
mod grant;
mod history;
mod invalid;
mod key;
mod ledger;
mod listeners;
mod namespace;
mod outcome;
mod release;
mod request;
mod role;
mod search;
mod standing;
mod syntax;
mod token;
mod variant;
mod write;

pub use account::{ADMIN, AccountEdit, AccountRefusal, Accounts, Secrets, User};
pub use caller::{Caller, Credentials, Identity, Labels, Login};
pub use canary::{Audience, Canary};
pub use change::{Change, ChangeSink, DumpMender};
pub use command::{CheckpointId, Chunk, Command, Parcel, StageId};
pub use config::{Config, ConfigId, ConfigType, DetailsPatch, Revision, Version};
pub use content::{Content, Md5};
pub use draft::Draft;
pub use grant::{Grant, Right, Rights};
pub use history::{Event, Expiry, Mark};
pub use invalid::Invalid;
pub use key::{ConfigKey, SpelledKey};
pub use ledger::{Counters, Edit, Ledger};
pub use listeners::{Clients, Fetch, ListenRecord, ListenerQuery, ListenerSource, Uptake};
pub use namespace::{Namespace, NamespaceEdit, NamespaceId, Quota, QuotaPatch};
pub use outcome::{Outcome, Refusal};
pub use release::{Alteration, Release};
pub use request::{Attempt, FirstAttempt, Principal, RequestHeader};
pub use role::Role;
pub use search::{Filter, KeyPattern, Page, Paging, Pattern};
pub use standing::{Alarms, CommandVersion, Standing, VerificationResult};
pub use syntax::{SyntaxError, check_syntax};
pub use token::{Logouts, TokenId, TokenSecret, TokenSecrets};
pub use variant::{Edition, Editions, Record, Rule, VariantName};
pub use write::{Action, Condition, Expected, Operation, Origin, Publication, Write};
