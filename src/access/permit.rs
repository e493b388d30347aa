//! The one check of what a caller may do.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Audit, Denied, Entry, Happening, Mode, name_some};
use crate::domain::{
    Accounts, Caller, ConfigId, ConfigKey, Credentials, Identity, NamespaceId, Pattern, Principal, Right,
    TokenId, User,
};

/// No variant has a tag that is as long, so to cut one here changes nothing but what a listen keeps.
const TAG_BYTES_MAX: usize = 128;

pub enum Need<'a> {
    /// Any user will do.
    Login,
    Config(Right, &'a ConfigKey),
    /// As `Config`, for a caller who has given the id, and must not learn the key from a refusal.
    ConfigById(Right, &'a ConfigKey, ConfigId),
    /// The right to read something in such a namespace. What is found is then checked one by one.
    Browse(&'a Pattern),
    /// The right to write something in this namespace, or with none in any.
    Fill(Option<&'a NamespaceId>),
    /// Any right to anything in it.
    See(&'a NamespaceId),
    /// Only the admin may do what this names.
    Admin(&'a str),
    /// As `Admin`, and also in audit: it bears on the cluster itself, or on the accounts in a backup.
    Operate(&'a str),
    /// As `Admin`, and also with auth off or in audit. This user may too.
    Accounts {
        action: &'a str,
        owner: Option<&'a str>,
    },
}

/// A caller, and the accounts at one moment.
pub struct Permit {
    caller: Caller,
    identity: Result<Identity, Denied>,
    /// The existing user that a wrong password was given for.
    claimed: Option<String>,
    accounts: Arc<Accounts>,
    mode: Mode,
    audit: Arc<Audit>,
    has_logged_a_filter: AtomicBool,
}

impl Permit {
    pub(super) fn new(
        caller: &Caller,
        identity: Result<Identity, Denied>,
        accounts: Arc<Accounts>,
        mode: Mode,
        audit: Arc<Audit>,
    ) -> Self {
        // Any other name may be a password that was typed in the wrong place.
        let claimed = match &caller.credentials {
            Credentials::Password(login) if accounts.users.contains_key(&login.user) => {
                Some(login.user.clone())
            }
            _ => None,
        };
        let caller = Caller {
            credentials: identity.clone().map_or(Credentials::None, Credentials::Proven),
            tag: caller.tag.as_ref().map(|tag| tag[..tag.floor_char_boundary(TAG_BYTES_MAX)].into()),
            ..caller.clone()
        };
        Self { caller, identity, claimed, accounts, mode, audit, has_logged_a_filter: false.into() }
    }

    /// With what is proven in place of a token or a password, so that it can be kept.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn user(&self) -> Result<(&str, &User), Denied> {
        let identity = self.identity.as_ref().map_err(Clone::clone)?;
        Ok((identity.name(), identity.user_in(&self.accounts).ok_or(Denied::BadToken)?))
    }

    /// The user and its token, if it has come with one that is valid.
    pub fn token(&self) -> Option<(&str, TokenId)> {
        self.user().ok().map(|(name, _)| name).zip(self.identity.as_ref().ok()?.token())
    }

    /// Whose rights apply must check again, for a command that has passed [`Self::check`] with this need.
    pub fn principal(&self, need: &Need) -> Option<Principal> {
        self.user().ok().filter(|_| self.enforces(need)).map(|(name, user)| Principal::new(name, user))
    }

    /// Tells the audit log that the caller is given the content of these configs.
    pub fn record_export<'a>(&self, keys: impl ExactSizeIterator<Item = &'a ConfigKey>) {
        if keys.len() > 0 {
            self.record(Happening::Export, format!("read {}", name_some(keys)));
        }
    }

    pub fn record(&self, happening: Happening, action: String) {
        self.audit.write(self.entry(happening, action, None::<&Denied>));
    }

    pub fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    /// For what the caller has asked for. A refusal is logged.
    pub fn check(&self, need: Need) -> Result<(), Denied> {
        let is_enforced = self.enforces(&need);
        if (self.mode == Mode::Off && !is_enforced) || self.is_granted(&need) {
            return Ok(());
        }
        let denied = match self.user() {
            Ok((user, _)) => Denied::NotGranted { user: user.into(), action: need.to_string() },
            Err(denied) => denied,
        };
        let happening = if is_enforced { Happening::Refusal } else { Happening::WouldRefuse };
        self.audit.write(self.entry(happening, need.to_string(), Some(&denied)));
        if is_enforced { Err(denied) } else { Ok(()) }
    }

    /// Whether [`Self::check`] would pass. It logs nothing.
    pub fn allows(&self, need: &Need) -> bool {
        !self.enforces(need) || self.is_granted(need)
    }

    /// For what a search has found. In audit, the first thing that would be left out is logged.
    pub fn shows(&self, need: Need) -> bool {
        match self.mode {
            Mode::Off => true,
            _ if self.is_granted(&need) => true,
            Mode::AuditOnly => {
                self.has_logged_a_filter.swap(true, Ordering::Relaxed) || self.check(need).is_ok()
            }
            Mode::Enforcing => false,
        }
    }

    pub fn may_read(&self, key: &ConfigKey) -> bool {
        self.shows(Need::Config(Right::Read, key))
    }

    /// Whether [`Self::may_read`] holds for everything.
    pub fn reads_all(&self) -> bool {
        self.mode != Mode::Enforcing || self.user().is_ok_and(|(_, user)| user.is_admin())
    }

    pub fn entry(&self, happening: Happening, action: String, failure: Option<&impl ToString>) -> Entry {
        let user = self
            .identity
            .as_ref()
            .ok()
            .map(|identity| identity.name().into())
            .or_else(|| self.claimed.clone());
        Entry {
            happening,
            user,
            address: Some(self.caller.address),
            action,
            failure: failure.map(ToString::to_string),
        }
    }

    fn enforces(&self, need: &Need) -> bool {
        match need {
            Need::Accounts { .. } => true,
            Need::Operate(_) => self.mode != Mode::Off,
            _ => self.mode == Mode::Enforcing,
        }
    }

    fn is_granted(&self, need: &Need) -> bool {
        self.identity.as_ref().is_ok_and(|identity| grants(&self.accounts, identity, need))
    }
}

pub(super) fn grants(accounts: &Accounts, identity: &Identity, need: &Need) -> bool {
    let Some(user) = identity.user_in(accounts) else {
        return false;
    };
    let mut grants = accounts.grants_of(user);
    user.is_admin()
        || match need {
            Need::Login => true,
            Need::Config(right, key) | Need::ConfigById(right, key, _) => accounts.allows(user, *right, key),
            Need::Browse(Pattern::Exact(id)) => {
                grants.any(|grant| grant.rights.include(Right::Read) && grant.keys.namespace.matches(id))
            }
            Need::Browse(_) => grants.any(|grant| grant.rights.include(Right::Read)),
            Need::Fill(id) => grants.any(|grant| {
                grant.rights.include(Right::Write)
                    && id.is_none_or(|id| grant.keys.namespace.matches(id.as_str()))
            }),
            Need::See(id) => grants.any(|grant| grant.keys.namespace.matches(id.as_str())),
            Need::Admin(_) | Need::Operate(_) => false,
            Need::Accounts { owner, .. } => *owner == Some(identity.name()),
        }
}

impl fmt::Display for Need<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = |right: &Right| if *right == Right::Read { "read" } else { "write" };
        match self {
            Self::Login => f.write_str("use this route"),
            Self::Config(right, key) => write!(f, "{} {key}", verb(right)),
            Self::ConfigById(right, _, id) => write!(f, "{} the config with the id {}", verb(right), id.0),
            Self::Browse(Pattern::Exact(id)) => write!(f, "read in the namespace {id}"),
            Self::Browse(_) => f.write_str("read in any namespace"),
            Self::Fill(_) => f.write_str("write there"),
            Self::See(id) => write!(f, "use the namespace {id}"),
            Self::Admin(action) | Self::Operate(action) | Self::Accounts { action, .. } => {
                write!(f, "{action:.1000}")
            }
        }
    }
}
