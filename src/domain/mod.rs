//! Configs and the commands that change them. No I/O and no async.
//!
//! The types that derive `Serialize` are stored by position. Their fields are fixed within a
//! format version, and their enums only ever gain variants at the end.

mod account;
mod address;
mod bcrypt;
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
mod merge;
mod namespace;
mod outcome;
mod owner;
mod release;
mod request;
mod role;
mod search;
mod standing;
mod syntax;
mod token;
mod variant;
mod write;

pub use account::{ADMIN, ADMIN_ROLE, AccountEdit, AccountRefusal, Accounts, Secrets, User};
pub use address::is_same_address;
pub use bcrypt::BcryptHash;
pub use caller::{Caller, Credentials, Identity, Labels, Login};
pub use canary::{Audience, Canary};
pub use change::{Change, ChangeSink, DumpMender};
pub use command::{CheckpointId, Chunk, Command, Parcel, StageId};
pub use config::{Config, ConfigId, ConfigType, DetailsPatch, Revision, Version};
pub use content::{Content, Md5};
pub use draft::Draft;
pub use grant::{Grant, Right, Rights};
pub use history::{Event, Expiry, Intent, Mark};
pub use invalid::Invalid;
pub use key::{ConfigKey, SpelledKey};
pub use ledger::{Counters, Edit, Ledger};
pub use listeners::{Clients, CutOff, Fetch, ListenRecord, ListenerQuery, ListenerSource, Uptake};
pub use merge::{Field, Merge};
pub use namespace::{Namespace, NamespaceEdit, NamespaceId, Quota, QuotaPatch, UnknownNamespace};
pub use outcome::{Outcome, Refusal};
pub use owner::{Claim, FileState, LastApplied, Metadata, OwnerName, Owners};
pub use release::{Alteration, ChangeKind, Release};
pub use request::{Attempt, FirstAttempt, Principal, RequestHeader};
pub use role::Role;
pub use search::{Filter, KeyPattern, Page, Paging, Pattern};
pub use standing::{Alarms, CommandVersion, Standing, VerificationResult};
pub use syntax::{SyntaxError, check_syntax};
pub use token::{Logouts, TokenId, TokenSecret, TokenSecrets};
pub use variant::{Edition, Editions, Record, Rule, VariantName};
pub use write::{Action, Condition, Expected, Operation, Origin, Publication, Write};
