//! Users, their roles, and the grants of those.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, check_line};
use super::{Grant, Rights};

pub const ADMIN: &str = "nacos";
const ADMIN_ROLE: &str = "ROLE_ADMIN";

const NAME_CHARS_MAX: usize = 50;
const USERS_MAX: usize = 10_000;
const ROLES_MAX: usize = 10_000;
const ROLES_PER_USER_MAX: usize = 100;
const GRANTS_PER_ROLE_MAX: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Accounts {
    pub users: BTreeMap<String, User>,
    /// The roles that have grants.
    pub roles: BTreeMap<String, Vec<Grant>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub secrets: Secrets,
    pub roles: BTreeSet<String>,
}

/// Made anew with each password, which so ends all tokens from before.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secrets {
    pub password_hash: String,
    pub token_key: [u8; 32],
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secrets>")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccountEdit {
    CreateUser {
        user: String,
        secrets: Secrets,
    },
    SetPassword {
        user: String,
        secrets: Secrets,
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
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum AccountRefusal {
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
    /// Checks the names that it brings in.
    pub fn check(&self) -> Result<(), Invalid> {
        let (field, name) = match self {
            Self::CreateUser { user, .. } => ("username", user),
            Self::Bind { role, .. } => ("role", role),
            _ => return Ok(()),
        };
        check_line(field, name, NAME_CHARS_MAX)?;
        // Basic authentication ends a name at a colon, and history puts a claimed name in brackets.
        let found = name.chars().find(|&c| c.is_whitespace() || ":()*".contains(c));
        found.map_or(Ok(()), |found| Err(Invalid::Character { field, found }))
    }
}

/// For the audit log.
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
        }
    }
}

impl Accounts {
    pub fn has_admin(&self) -> bool {
        self.users.contains_key(ADMIN)
    }

    pub fn grants_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = &'a Grant> {
        user.roles.iter().filter_map(|role| self.roles.get(role)).flatten()
    }

    /// Removing what is not there is no error, as in Nacos.
    pub fn edited(mut self, edit: AccountEdit) -> Result<Self, AccountRefusal> {
        match edit {
            AccountEdit::RemoveUser { user } if user == ADMIN => return Err(AccountRefusal::Admin),
            AccountEdit::Bind { role, .. }
            | AccountEdit::Unbind { role, .. }
            | AccountEdit::RemoveRole { role }
            | AccountEdit::Grant { role, .. }
                if role == ADMIN_ROLE =>
            {
                return Err(AccountRefusal::Admin);
            }
            AccountEdit::CreateUser { user, secrets } => self.create_user(user, secrets)?,
            AccountEdit::SetPassword { user, secrets } => self.user(&user)?.secrets = secrets,
            AccountEdit::RemoveUser { user } => _ = self.users.remove(&user),
            AccountEdit::Bind { role, user } => self.bind(role, user)?,
            AccountEdit::Unbind { role, user } => _ = self.user(&user).map(|user| user.roles.remove(&role)),
            AccountEdit::RemoveRole { role } => {
                self.users.values_mut().for_each(|user| _ = user.roles.remove(&role));
                self.roles.remove(&role);
            }
            AccountEdit::Grant { role, grant } => self.grant(role, grant)?,
            AccountEdit::Revoke { role, grant } => self.revoke(&role, &grant)?,
        }
        Ok(self)
    }

    fn create_user(&mut self, name: String, secrets: Secrets) -> Result<(), AccountRefusal> {
        if self.users.contains_key(&name) {
            return Err(AccountRefusal::UserExists(name));
        }
        let roles = BTreeSet::from_iter((name == ADMIN).then(|| ADMIN_ROLE.into()));
        self.users.insert(name, User { secrets, roles });
        within("users", self.users.len(), USERS_MAX)
    }

    fn bind(&mut self, role: String, user: String) -> Result<(), AccountRefusal> {
        let roles = &mut self.user(&user)?.roles;
        if !roles.insert(role.clone()) {
            return Err(AccountRefusal::Bound { role, user });
        }
        within("roles for one user", roles.len(), ROLES_PER_USER_MAX)
    }

    fn grant(&mut self, role: String, grant: Grant) -> Result<(), AccountRefusal> {
        if !self.users.values().any(|user| user.roles.contains(&role)) {
            return Err(AccountRefusal::NoSuchRole(role));
        }
        let grants = self.roles.entry(role).or_default();
        if !grants.contains(&grant) {
            grants.push(grant);
        }
        within("grants for one role", grants.len(), GRANTS_PER_ROLE_MAX)?;
        within("roles with grants", self.roles.len(), ROLES_MAX)
    }

    fn revoke(&mut self, role: &str, revoked: &Grant) -> Result<(), AccountRefusal> {
        let Some(grants) = self.roles.get_mut(role) else {
            return Ok(());
        };
        let has_removed = grants.extract_if(.., |grant| grant.is_same_as(revoked)).count() > 0;
        // To call that done would leave the right in force unnoticed.
        if let Some(other) = grants.iter().find(|grant| !has_removed && grant.keys == revoked.keys) {
            return Err(AccountRefusal::GrantedOtherwise(other.rights));
        }
        self.roles.retain(|_, grants| !grants.is_empty());
        Ok(())
    }

    fn user(&mut self, name: &str) -> Result<&mut User, AccountRefusal> {
        self.users.get_mut(name).ok_or_else(|| AccountRefusal::NoSuchUser(format!("{name:.NAME_CHARS_MAX$}")))
    }
}

fn within(what: &str, count: usize, limit: usize) -> Result<(), AccountRefusal> {
    if count > limit { Err(AccountRefusal::TooMany { what: what.into(), limit }) } else { Ok(()) }
}
