//! The only place where a caller's grants are checked.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use model::Principal;
use model::auth::{Accounts, Caller, Credentials, Denied, Grant, Identity, Right, TokenId, User};
use model::config::{ConfigId, ConfigKey, KeyKind, NamespaceId, Pattern};
use model::naming::ServiceKey;

use crate::auth::audit::{AuditEntry, AuditEvent, AuditLog, AuditedError, summarize_keys};

/// No variant has a tag this long, so truncating one only bounds the memory that a listen holds.
const TAG_BYTES_MAX: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AuthMode {
    Off,
    /// Calls that would be refused are logged and allowed.
    AuditOnly,
    Enforcing,
}

pub enum Permission<'a> {
    /// Any valid user has this permission.
    Login,
    Config(Right, &'a ConfigKey),
    /// As `Config`, for a caller that named the config by id. A refusal must not reveal the key.
    ConfigById(Right, &'a ConfigKey, ConfigId),
    /// The right to read some config in a matching namespace. Each result is then checked separately.
    ReadAnyIn(&'a Pattern),
    /// The right to write some config in this namespace, or in any namespace if it is `None`.
    WriteAnyIn(Option<&'a NamespaceId>),
    Service(Right, &'a ServiceKey),
    /// The right to read some service in a matching namespace. Each result is then checked separately.
    ListServicesIn(&'a Pattern),
    WriteServicesIn(&'a NamespaceId),
    /// Any grant in this namespace.
    UseNamespace(&'a NamespaceId),
    /// An action that only the admin may take. The text describes the action.
    Admin(&'a str),
    /// As `Admin`, but enforced in audit-only mode too. It covers the cluster itself, and backups, which hold
    /// the accounts.
    Operate(&'a str),
    /// As `Admin`, but enforced in every mode. The user `owner` has this permission too.
    Accounts {
        action: &'a str,
        owner: Option<&'a str>,
    },
}

/// An authenticated caller, with a snapshot of the accounts.
pub struct AuthContext {
    caller: Caller,
    identity: Result<Identity, Denied>,
    /// The existing user that a wrong password was given for.
    claimed_user: Option<String>,
    accounts: Arc<Accounts>,
    mode: AuthMode,
    audit: Arc<AuditLog>,
    has_logged_hidden_result: AtomicBool,
}

impl AuthContext {
    pub(crate) fn new(
        caller: &Caller,
        identity: Result<Identity, Denied>,
        accounts: Arc<Accounts>,
        mode: AuthMode,
        audit: Arc<AuditLog>,
    ) -> Self {
        // An unknown name is not logged, as it may be a password that was typed in the wrong field.
        let claimed_user = match &caller.credentials {
            Credentials::Password(login) if accounts.users.contains_key(&login.user) => {
                Some(login.user.clone())
            }
            _ => None,
        };
        let caller = Caller {
            credentials: identity.clone().map_or(Credentials::None, Credentials::Authenticated),
            tag: caller.tag.as_ref().map(|tag| tag[..tag.floor_char_boundary(TAG_BYTES_MAX)].into()),
            ..caller.clone()
        };
        Self { caller, identity, claimed_user, accounts, mode, audit, has_logged_hidden_result: false.into() }
    }

    /// The caller with its verified identity in place of its token or password, so that it is safe to keep.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn user(&self) -> Result<(&str, &User), Denied> {
        let identity = self.identity.as_ref().map_err(Clone::clone)?;
        Ok((identity.name(), identity.user_in(&self.accounts).ok_or(Denied::BadToken)?))
    }

    /// Identifies the accounts by which this context decides.
    pub(crate) fn accounts_version(&self) -> Weak<Accounts> {
        Arc::downgrade(&self.accounts)
    }

    /// The user and the id of its token, if the caller sent a valid token.
    pub fn token(&self) -> Option<(&str, TokenId)> {
        self.user().ok().map(|(name, _)| name).zip(self.identity.as_ref().ok()?.token())
    }

    /// The user whose rights apply must check again, for a command that [`Self::check`] has allowed.
    pub fn principal(&self, permission: &Permission) -> Principal {
        match self.user().ok().filter(|_| self.enforces(permission)) {
            Some((name, user)) => Principal::new(name, user, self.token().map(|(_, token)| token)),
            None => Principal::Trusted,
        }
    }

    /// Audits that the caller has read the content of these configs.
    pub fn record_export<'a>(&self, keys: impl ExactSizeIterator<Item = &'a ConfigKey>) {
        if keys.len() > 0 {
            self.record(AuditEvent::Export, format!("read {}", summarize_keys(keys)));
        }
    }

    pub fn record(&self, event: AuditEvent, action: String) {
        self.audit.write(self.entry(event, action, None::<&Denied>));
    }

    /// See [`AuditLog::audited`].
    pub fn audited<T, E: AuditedError>(
        &self,
        event: AuditEvent,
        action: String,
        work: impl Future<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, E>> {
        self.audit.audited(self.entry(event, action, None::<&Denied>), work)
    }

    pub fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    /// Checks a permission that the call needs, and audits a refusal.
    pub fn check(&self, permission: Permission) -> Result<(), Denied> {
        let is_enforced = self.enforces(&permission);
        if (self.mode == AuthMode::Off && !is_enforced) || self.is_granted(&permission) {
            return Ok(());
        }
        let denied = match self.user() {
            Ok((user, _)) => Denied::NotGranted { user: user.into(), action: permission.to_string() },
            Err(denied) => denied,
        };
        let event = if is_enforced { AuditEvent::Refusal } else { AuditEvent::WouldRefuse };
        self.audit.write(self.entry(event, permission.to_string(), Some(&denied)));
        if is_enforced { Err(denied) } else { Ok(()) }
    }

    /// Whether [`Self::check`] would pass. It logs nothing.
    pub fn allows(&self, permission: &Permission) -> bool {
        !self.enforces(permission) || self.is_granted(permission)
    }

    /// Whether a search result may be shown. Audit-only mode logs the first result that would be hidden.
    pub fn shows(&self, permission: Permission) -> bool {
        match self.mode {
            AuthMode::Off => true,
            _ if self.is_granted(&permission) => true,
            AuthMode::AuditOnly => {
                self.has_logged_hidden_result.swap(true, Ordering::Relaxed) || self.check(permission).is_ok()
            }
            AuthMode::Enforcing => false,
        }
    }

    pub fn may_read(&self, key: &ConfigKey) -> bool {
        self.shows(Permission::Config(Right::Read, key))
    }

    pub fn may_list(&self, service: &ServiceKey) -> bool {
        self.shows(Permission::Service(Right::Read, service))
    }

    /// Whether [`Self::may_read`] holds for everything.
    pub fn reads_all(&self) -> bool {
        self.mode != AuthMode::Enforcing || self.user().is_ok_and(|(_, user)| user.is_admin())
    }

    pub fn entry(&self, event: AuditEvent, action: String, failure: Option<&impl ToString>) -> AuditEntry {
        let user = self
            .identity
            .as_ref()
            .ok()
            .map(|identity| identity.name().into())
            .or_else(|| self.claimed_user.clone());
        AuditEntry {
            event,
            user,
            address: Some(self.caller.address),
            action,
            failure: failure.map(ToString::to_string),
        }
    }

    fn enforces(&self, permission: &Permission) -> bool {
        match permission {
            Permission::Accounts { .. } => true,
            Permission::Operate(_) => self.mode != AuthMode::Off,
            _ => self.mode == AuthMode::Enforcing,
        }
    }

    fn is_granted(&self, permission: &Permission) -> bool {
        self.identity.as_ref().is_ok_and(|identity| is_granted(&self.accounts, identity, permission))
    }
}

fn is_granted(accounts: &Accounts, identity: &Identity, permission: &Permission) -> bool {
    let Some(user) = identity.user_in(accounts) else {
        return false;
    };
    let mut grants = accounts.grants_of(user);
    user.is_admin()
        || match permission {
            Permission::Login => true,
            Permission::Config(right, key) | Permission::ConfigById(right, key, _) => {
                accounts.allows(user, *right, key)
            }
            Permission::Service(right, key) => accounts.allows(user, *right, key),
            Permission::ReadAnyIn(namespace) => {
                grants.any(|grant| reads_in(grant, KeyKind::Config, namespace))
            }
            Permission::ListServicesIn(namespace) => {
                grants.any(|grant| reads_in(grant, KeyKind::Service, namespace))
            }
            Permission::WriteServicesIn(id) => grants.any(|grant| {
                grant.gives(Right::Write, KeyKind::Service) && grant.keys.namespace.matches(id.as_str())
            }),
            Permission::WriteAnyIn(id) => grants.any(|grant| {
                grant.gives(Right::Write, KeyKind::Config)
                    && id.is_none_or(|id| grant.keys.namespace.matches(id.as_str()))
            }),
            Permission::UseNamespace(id) => grants.any(|grant| grant.keys.namespace.matches(id.as_str())),
            Permission::Admin(_) | Permission::Operate(_) => false,
            Permission::Accounts { owner, .. } => *owner == Some(identity.name()),
        }
}

fn reads_in(grant: &Grant, kind: KeyKind, namespace: &Pattern) -> bool {
    let is_elsewhere = matches!(namespace, Pattern::Exact(id) if !grant.keys.namespace.matches(id));
    grant.gives(Right::Read, kind) && !is_elsewhere
}

impl fmt::Display for Permission<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = |right: &Right| if *right == Right::Read { "read" } else { "write" };
        match self {
            Self::Login => f.write_str("use this route"),
            Self::Config(right, key) => write!(f, "{} {key}", verb(right)),
            Self::ConfigById(right, _, id) => write!(f, "{} the config with the id {}", verb(right), id.0),
            Self::ReadAnyIn(Pattern::Exact(id)) => write!(f, "read in the namespace {id}"),
            Self::ReadAnyIn(_) => f.write_str("read in any namespace"),
            Self::Service(right, key) => write!(f, "{} the service {key}", verb(right)),
            Self::ListServicesIn(Pattern::Exact(id)) => write!(f, "list the services of the namespace {id}"),
            Self::ListServicesIn(_) => f.write_str("list services"),
            Self::WriteAnyIn(_) | Self::WriteServicesIn(_) => f.write_str("write there"),
            Self::UseNamespace(id) => write!(f, "use the namespace {id}"),
            Self::Admin(action) | Self::Operate(action) | Self::Accounts { action, .. } => {
                write!(f, "{action:.1000}")
            }
        }
    }
}
