//! Users, their roles, and the grants of each role.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::auth::bcrypt_hash::BcryptHash;
use crate::auth::grant::{Grant, Right, Rights, Scope};
use crate::auth::role::Role;
use crate::auth::token::{Logouts, TokenId, TokenSecret, TokenSecrets};
use crate::cluster::CommandVersion;
use crate::config::content::Md5;
use crate::config::key::Key;
use crate::validation::{ValidationError, check_line};

pub const ADMIN: &str = "nacos";
pub const ADMIN_ROLE: &str = "ROLE_ADMIN";

const NAME_CHARS_MAX: usize = 50;
const USERS_MAX: usize = 10_000;
const ROLES_MAX: usize = 10_000;
const ROLES_PER_USER_MAX: usize = 100;
const GRANTS_PER_ROLE_MAX: usize = 1000;

/// All accounts of the cluster. An edit makes a copy, which shares the unchanged parts with the original.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Accounts {
    pub users: BTreeMap<String, Arc<User>>,
    /// The roles that have grants.
    pub roles: BTreeMap<String, Arc<Role>>,
    /// The logged-out tokens, by user name.
    pub logouts: BTreeMap<String, Arc<Logouts>>,
    pub token_secrets: TokenSecrets,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub credentials: UserCredentials,
    pub roles: BTreeSet<String>,
}

/// Each new password gets a new `token_key`, which invalidates all earlier tokens of the user.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserCredentials {
    pub password_hash: String,
    pub token_key: [u8; 32],
}

impl UserCredentials {
    /// Returns the hash if it was imported from Nacos, and `None` if raftconf made it.
    pub fn imported_hash(&self) -> Option<BcryptHash> {
        BcryptHash::parse(&self.password_hash)
    }

    /// Returns a number that changes with the password and reveals nothing about it.
    pub fn id(&self) -> u64 {
        Md5::of(&self.token_key).number() as u64
    }
}

impl fmt::Debug for UserCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secrets>")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccountEdit {
    CreateUser {
        user: String,
        credentials: UserCredentials,
    },
    SetPassword {
        user: String,
        credentials: UserCredentials,
    },
    RemoveUser {
        user: String,
    },
    Bind {
        role: String,
        user: String,
    },
    /// The role keeps its grants.
    Unbind {
        role: String,
        user: String,
    },
    RemoveRole {
        role: String,
    },
    Grant {
        role: String,
        grant: Grant,
    },
    Revoke {
        role: String,
        grant: Grant,
    },
    LogOut {
        user: String,
        token: TokenId,
    },
    /// Has no effect unless the current secret equals `replaces`, because several nodes may propose it.
    SetTokenSecret {
        secret: TokenSecret,
        replaces: Option<TokenSecret>,
        /// When the last token that was signed with the replaced secret expires.
        replaced_until: u64,
    },
    /// Stores a new hash of the same password. Has no effect if the user's token key has changed.
    Rehash {
        user: String,
        credentials: UserCredentials,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum AccountError {
    #[error("the user {0} exists already; choose another name")]
    UserExists(String),
    #[error("there is no user {0}; create it first")]
    NoSuchUser(String),
    #[error("{user} has the role {role} already")]
    Bound { role: String, user: String },
    #[error("there is no role {0}; give it to a user first")]
    NoSuchRole(String),
    #[error("{ADMIN} is the one admin: it cannot be removed, and its role is not given, taken or changed")]
    Admin,
    #[error("that resource is granted with the action {}; revoke that", .0.name())]
    GrantedOtherwise(Rights),
    #[error("there can be at most {limit} {what}; remove some")]
    TooMany { what: String, limit: usize },
}

impl User {
    pub fn is_admin(&self) -> bool {
        self.roles.contains(ADMIN_ROLE)
    }
}

impl AccountEdit {
    /// Returns the lowest command version that supports this edit.
    pub(crate) fn version(&self) -> CommandVersion {
        match self {
            Self::Grant { grant, .. } | Self::Revoke { grant, .. } => match grant.scope {
                Scope::Configs => CommandVersion::FIRST,
                Scope::All => CommandVersion::REQUESTS,
                Scope::Services => CommandVersion::NAMING,
            },
            Self::CreateUser { credentials, .. } if credentials.imported_hash().is_some() => {
                CommandVersion::REQUESTS
            }
            Self::LogOut { .. } | Self::SetTokenSecret { .. } | Self::Rehash { .. } => {
                CommandVersion::REQUESTS
            }
            _ => CommandVersion::FIRST,
        }
    }

    /// Adapts the edit to the command version in use, so that rights can be managed during an upgrade. Before
    /// version 4, a grant covers only configs.
    pub fn within(mut self, in_use: CommandVersion) -> Self {
        if let Self::Grant { grant, .. } | Self::Revoke { grant, .. } = &mut self
            && grant.scope == Scope::All
            && in_use < CommandVersion::REQUESTS
        {
            grant.scope = Scope::Configs;
        }
        self
    }

    /// Returns the users who may lose access through this edit.
    pub fn narrowed_users(&self, before: &Accounts) -> HashSet<String> {
        match self {
            Self::SetPassword { user, .. } | Self::RemoveUser { user } | Self::Unbind { user, .. } => {
                [user.clone()].into()
            }
            Self::RemoveRole { role } | Self::Revoke { role, .. } => {
                let holders = before.users.iter().filter(|(_, user)| user.roles.contains(role));
                holders.map(|(name, _)| name.clone()).collect()
            }
            _ => HashSet::new(),
        }
    }

    /// Validates the name of a new user or role.
    pub fn check(&self) -> Result<(), ValidationError> {
        let (field, name) = match self {
            Self::CreateUser { user, .. } => ("username", user),
            Self::Bind { role, .. } => ("role", role),
            _ => return Ok(()),
        };
        check_line(field, name, NAME_CHARS_MAX)?;
        // Basic authentication ends a name at a colon, and history puts a claimed name in brackets.
        let found = name.chars().find(|&c| c.is_whitespace() || ":()*".contains(c));
        found.map_or(Ok(()), |found| Err(ValidationError::Character { field, found }))
    }
}

/// Describes the edit for the audit log.
impl fmt::Display for AccountEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateUser { user, .. } => write!(f, "create the user {user}"),
            Self::SetPassword { user, .. } => write!(f, "set the password of {user}"),
            Self::RemoveUser { user } => write!(f, "remove the user {user}"),
            Self::Bind { role, user } => write!(f, "give the role {role} to {user}"),
            Self::Unbind { role, user } => write!(f, "take the role {role} from {user}"),
            Self::RemoveRole { role } => write!(f, "remove the role {role}"),
            Self::Grant { role, grant } => {
                write!(f, "grant {} on {} to {role}", grant.rights.name(), grant.resource)
            }
            Self::Revoke { role, grant } => {
                write!(f, "revoke {} on {} from {role}", grant.rights.name(), grant.resource)
            }
            Self::Rehash { user, .. } => write!(f, "replace the imported hash of {user}"),
            Self::LogOut { .. } => f.write_str("log out"),
            Self::SetTokenSecret { .. } => f.write_str("set the token secret"),
        }
    }
}

impl Accounts {
    pub fn has_admin(&self) -> bool {
        self.users.contains_key(ADMIN)
    }

    /// Returns the user, unless `token` is one that the user has logged out.
    pub(crate) fn logged_in(&self, name: &str, token: Option<TokenId>) -> Option<&User> {
        let has_logged_out = token.zip(self.logouts.get(name)).is_some_and(|(id, all)| all.is_revoked(&id));
        self.users.get(name).filter(|_| !has_logged_out).map(Arc::as_ref)
    }

    pub fn grants_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = &'a Grant> {
        self.roles_of(user).flat_map(Role::grants)
    }

    pub fn allows(&self, user: &User, right: Right, key: &impl Key) -> bool {
        user.is_admin() || self.roles_of(user).any(|role| role.allows(right, key))
    }

    fn roles_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = &'a Role> {
        user.roles.iter().filter_map(|role| self.roles.get(role)).map(Arc::as_ref)
    }

    /// Applies an edit. As in Nacos, removing something that does not exist is not an error.
    pub fn edited(mut self, edit: AccountEdit) -> Result<Self, AccountError> {
        match edit {
            AccountEdit::RemoveUser { user } if user == ADMIN => return Err(AccountError::Admin),
            AccountEdit::Bind { role, .. }
            | AccountEdit::Unbind { role, .. }
            | AccountEdit::RemoveRole { role }
            | AccountEdit::Grant { role, .. }
                if role == ADMIN_ROLE =>
            {
                return Err(AccountError::Admin);
            }
            AccountEdit::CreateUser { user, credentials } => self.create_user(user, credentials)?,
            AccountEdit::SetPassword { user, credentials } => self.user(&user)?.credentials = credentials,
            AccountEdit::RemoveUser { user } => _ = (self.users.remove(&user), self.logouts.remove(&user)),
            AccountEdit::Bind { role, user } => self.bind(role, user)?,
            AccountEdit::Unbind { role, user } => _ = self.user(&user).map(|user| user.roles.remove(&role)),
            AccountEdit::RemoveRole { role } => {
                for user in self.users.values_mut().filter(|user| user.roles.contains(&role)) {
                    Arc::make_mut(user).roles.remove(&role);
                }
                self.roles.remove(&role);
            }
            AccountEdit::Grant { role, grant } => self.grant(role, grant)?,
            AccountEdit::Revoke { role, grant } => self.revoke(role, &grant)?,
            AccountEdit::LogOut { user, token } if self.users.contains_key(&user) => {
                Arc::make_mut(self.logouts.entry(user).or_default()).add(token);
            }
            AccountEdit::SetTokenSecret { secret, replaces, replaced_until }
                if self.token_secrets.current == replaces =>
            {
                // With no users there are no tokens to keep valid.
                let until = if self.users.is_empty() { 0 } else { replaced_until };
                self.token_secrets = self.token_secrets.rotated(secret, until);
            }
            AccountEdit::Rehash { user, credentials } => {
                if let Some(user) =
                    self.user(&user).ok().filter(|user| user.credentials.token_key == credentials.token_key)
                {
                    user.credentials = credentials;
                }
            }
            AccountEdit::LogOut { .. } | AccountEdit::SetTokenSecret { .. } => {}
        }
        Ok(self)
    }

    fn create_user(&mut self, name: String, credentials: UserCredentials) -> Result<(), AccountError> {
        if self.users.contains_key(&name) {
            return Err(AccountError::UserExists(name));
        }
        let roles = BTreeSet::from_iter((name == ADMIN).then(|| ADMIN_ROLE.into()));
        self.users.insert(name, User { credentials, roles }.into());
        check_limit("users", self.users.len(), USERS_MAX)
    }

    fn bind(&mut self, role: String, user: String) -> Result<(), AccountError> {
        let roles = &mut self.user(&user)?.roles;
        if !roles.insert(role.clone()) {
            return Err(AccountError::Bound { role, user });
        }
        check_limit("roles for one user", roles.len(), ROLES_PER_USER_MAX)
    }

    fn grant(&mut self, role: String, grant: Grant) -> Result<(), AccountError> {
        if !self.users.values().any(|user| user.roles.contains(&role)) {
            return Err(AccountError::NoSuchRole(role));
        }
        let mut grants = self.grants_in(&role);
        let is_repeated = |known: &&mut Grant| known.resource == grant.resource && known.is_same_as(&grant);
        match grants.iter_mut().find(is_repeated) {
            Some(known) if grant.scope == Scope::All => known.scope = Scope::All,
            Some(_) => {}
            None => grants.push(grant),
        }
        check_limit("grants for one role", grants.len(), GRANTS_PER_ROLE_MAX)?;
        self.roles.insert(role, Role::new(grants).into());
        check_limit("roles with grants", self.roles.len(), ROLES_MAX)
    }

    fn revoke(&mut self, role: String, revoked: &Grant) -> Result<(), AccountError> {
        let mut grants = self.grants_in(&role);
        let has_removed = grants.extract_if(.., |grant| grant.is_same_as(revoked)).count() > 0;
        // Reporting success would hide that the resource is still granted with another action.
        let is_on_same = |grant: &&Grant| grant.keys == revoked.keys && grant.scope.overlaps(revoked.scope);
        if let Some(other) = grants.iter().find(is_on_same).filter(|_| !has_removed) {
            return Err(AccountError::GrantedOtherwise(other.rights));
        }
        match grants.is_empty() {
            true => self.roles.remove(&role),
            false => self.roles.insert(role, Role::new(grants).into()),
        };
        Ok(())
    }

    fn grants_in(&self, role: &str) -> Vec<Grant> {
        self.roles.get(role).map(|role| role.grants().into()).unwrap_or_default()
    }

    fn user(&mut self, name: &str) -> Result<&mut User, AccountError> {
        self.users
            .get_mut(name)
            .map(Arc::make_mut)
            .ok_or_else(|| AccountError::NoSuchUser(format!("{name:.NAME_CHARS_MAX$}")))
    }
}

fn check_limit(what: &str, count: usize, limit: usize) -> Result<(), AccountError> {
    if count > limit { Err(AccountError::TooMany { what: what.into(), limit }) } else { Ok(()) }
}
