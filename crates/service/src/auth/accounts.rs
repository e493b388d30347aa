//! Logins, users, roles and grants.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use base::budget::cost;
use base::env::Env;
use base::failpoint::Failpoint;
use base::{blocking, budget};
use model::auth::{ADMIN, AccountEdit, AccountError, Caller, Grant, TokenSecret, UserCredentials};
use model::{ApplyError, Command, Revision};
use raft::Raft;
use tokio::time::sleep;

use crate::auth::access::{AccessControl, Session};
use crate::auth::audit::{AuditEntry, AuditEvent};
use crate::auth::authorizer::Authorizer;
use crate::auth::context::{AuthContext, AuthMode, Permission};
use crate::auth::passwords::{ImportedLogin, Password, import_credentials};
use crate::availability::Availability;
use crate::cluster::queries;
use crate::error::{ServiceError, Unavailable};
use crate::proposer::CommandProposer;

const BOOTSTRAP_RETRY_INTERVAL: Duration = Duration::from_millis(50);
const TOKEN_SECRET_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// The admin's password from the node's flags.
pub struct BootstrapAdmin {
    pub password: Password,
    /// Whether it replaces the password of an admin who exists.
    pub resets: bool,
}

/// The accounts without their secrets. Each list is sorted.
pub struct AccountList {
    pub users: Vec<String>,
    /// Pairs of a role and a user.
    pub bindings: Vec<(String, String)>,
    pub grants: Vec<(String, Grant)>,
}

/// An edit of the accounts that has taken effect.
pub struct AccountsChange {
    revision: Revision,
    narrowed_users: HashSet<String>,
}

/// The connected clients that have lost the right to a config that they listen to.
#[derive(Default)]
pub struct CutOffClients {
    pub count: u64,
    /// The members that did not answer, and whose clients are therefore not counted.
    pub silent: Vec<String>,
}

pub struct AccountService {
    pub(crate) env: Env,
    pub(crate) raft: Arc<Raft>,
    pub(crate) access: Arc<AccessControl>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) availability: Arc<Availability>,
    pub(crate) proposer: Arc<CommandProposer>,
}

impl AccountService {
    /// A login needs no quorum on a node that serves stale reads, so applications can start during an outage.
    pub async fn log_in(&self, caller: &Caller) -> Result<Session, ServiceError> {
        self.authorizer.throttle_read(caller).await?;
        if self.access.mode() != AuthMode::Off {
            self.authorizer.catch_up_if_able().await?;
        }
        if self.access.awaits_admin() {
            return Err(Unavailable::Joining.into());
        }
        Ok(self.access.log_in(caller).await?)
    }

    /// Revokes the caller's token on all nodes. Succeeds without a write if the token is not valid.
    pub async fn log_out(&self, caller: &Caller) -> Result<(), ServiceError> {
        let auth = self.authorizer.authorize_write(caller).await?;
        let Some((user, token)) = auth.token() else {
            return Ok(());
        };
        let edit = AccountEdit::LogOut { user: user.into(), token };
        let action = edit.to_string();
        auth.audited(AuditEvent::Login, action, self.proposer.propose(Command::EditAccounts(edit))).await?;
        Ok(())
    }

    pub fn has_accounts(&self) -> bool {
        self.access.accounts().has_admin()
    }

    pub async fn list_accounts(&self, caller: &Caller) -> Result<AccountList, ServiceError> {
        let auth = self.authorizer.authorize_read(caller).await?;
        auth.check(Permission::Accounts { action: "list the accounts", owner: None })?;
        let accounts = auth.accounts();
        let rows = accounts
            .users
            .values()
            .map(|user| 1 + user.roles.len())
            .chain(accounts.roles.values().map(|role| role.grants().len()));
        budget::wait_for(rows.sum::<usize>() * cost::ITEM / 2).await?;
        Ok(blocking::long(move || {
            let (users, roles) = (&auth.accounts().users, &auth.accounts().roles);
            let bindings = users
                .iter()
                .flat_map(|(name, user)| user.roles.iter().map(|role| (role.clone(), name.clone())));
            let grants = roles
                .iter()
                .flat_map(|(name, role)| role.grants().iter().map(|grant| (name.clone(), grant.clone())));
            let mut list = AccountList {
                users: users.keys().cloned().collect(),
                bindings: bindings.collect(),
                grants: grants.collect(),
            };
            list.bindings.sort();
            list
        })
        .await)
    }

    pub async fn create_user(
        &self,
        caller: &Caller,
        user: String,
        password: &str,
    ) -> Result<(), ServiceError> {
        let auth = self.authorize_account_change(caller, None).await?;
        let credentials = Password::new(password)?.into_credentials(&self.access.hasher).await;
        self.propose_edit(&auth, AccountEdit::CreateUser { user, credentials }).await.map(drop)
    }

    /// Creates a user from the bcrypt hash that Nacos stores.
    pub async fn import_user(
        &self,
        caller: &Caller,
        user: String,
        bcrypt_hash: String,
    ) -> Result<(), ServiceError> {
        let auth = self.authorize_account_change(caller, None).await?;
        let credentials = import_credentials(&self.access.hasher, bcrypt_hash).await?;
        self.propose_edit(&auth, AccountEdit::CreateUser { user, credentials }).await.map(drop)
    }

    /// Replaces an imported user's bcrypt hash with Argon2id after a login. The user's tokens stay valid.
    pub async fn run_rehash(&self) {
        while let Some(ImportedLogin { user, password, credentials }) = self.access.next_to_rehash().await {
            if self.access.accounts().users.get(&user).is_some_and(|known| known.credentials == credentials) {
                let credentials = UserCredentials {
                    token_key: credentials.token_key,
                    ..password.into_credentials(&self.access.hasher).await
                };
                // If the proposal fails, the next login tries again.
                self.proposer
                    .propose(Command::EditAccounts(AccountEdit::Rehash { user, credentials }))
                    .await
                    .ok();
            }
        }
    }

    /// Returns `None` if the user has that password already. Its tokens then stay valid, as some SDKs
    /// log in again only by their timer.
    pub async fn set_password(
        &self,
        caller: &Caller,
        user: String,
        password: &str,
    ) -> Result<Option<AccountsChange>, ServiceError> {
        let (auth, password) =
            (self.authorize_account_change(caller, Some(&user)).await?, Password::new(password)?);
        if let Some(known) = auth.accounts().users.get(&user)
            && password.clone().matches(&self.access.hasher, &known.credentials).await
        {
            auth.record(AuditEvent::Admin, format!("keep the password of {user}"));
            return Ok(None);
        }
        let credentials = password.into_credentials(&self.access.hasher).await;
        self.propose_edit(&auth, AccountEdit::SetPassword { user, credentials }).await.map(Some)
    }

    /// Applies an edit that carries no password.
    pub async fn edit_accounts(
        &self,
        caller: &Caller,
        edit: AccountEdit,
    ) -> Result<AccountsChange, ServiceError> {
        self.propose_edit(&self.authorize_account_change(caller, None).await?, edit).await
    }

    /// Counts the clients that `change` has cut off. SDKs show no error when that happens.
    pub async fn count_cut_off(&self, change: AccountsChange) -> CutOffClients {
        if change.narrowed_users.is_empty() {
            return CutOffClients::default();
        }
        match queries::count_cut_off(&self.raft, &change.narrowed_users, change.revision).await {
            Ok((counts, silent)) => {
                CutOffClients { count: counts.iter().map(|(_, count)| count).sum(), silent }
            }
            // The change has already taken effect, so report all members as unreachable and do not fail.
            Err(_) => {
                let silent =
                    self.raft.cluster().status().members.into_iter().map(|member| member.name).collect();
                CutOffClients { count: 0, silent }
            }
        }
    }

    /// Returns once the cluster has its token secret and, if this node is given a password, an admin.
    pub async fn set_up_accounts(&self, bootstrap: Option<BootstrapAdmin>) {
        while let Some(bootstrap) = &bootstrap
            && self.try_bootstrap_admin(bootstrap).await.is_err()
        {
            sleep(BOOTSTRAP_RETRY_INTERVAL).await;
        }
        while self.ensure_token_secret().await.is_err() {
            sleep(TOKEN_SECRET_RETRY_INTERVAL).await;
        }
    }

    /// Call this before the first users are created, so that no token is ever signed without the secret. It
    /// does nothing while a member is too old to know the command.
    pub(crate) async fn ensure_token_secret_if_supported(&self) -> Result<(), ServiceError> {
        match self.ensure_token_secret().await {
            Err(ServiceError::Unavailable(Unavailable::Upgrading)) => Ok(()),
            result => result,
        }
    }

    /// Derives the token secret from the cluster secret, if there is one. Tokens then stay valid after a
    /// restore into a cluster with the same secret.
    async fn ensure_token_secret(&self) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
        let (settings, replaces) = (&self.access.settings, self.access.accounts().token_secrets.current);
        let derived = settings.cluster_keys.map(|keys| TokenSecret(keys.token_secret));
        let secret = derived.or(replaces).unwrap_or_else(|| TokenSecret(self.env.random_bytes()));
        if replaces != Some(secret) {
            let replaced_until = self.access.clock.now_seconds().saturating_add(settings.token_ttl.as_secs());
            let edit = AccountEdit::SetTokenSecret { secret, replaces, replaced_until };
            self.proposer.propose(Command::EditAccounts(edit)).await?;
        }
        Ok(())
    }

    async fn try_bootstrap_admin(
        &self,
        BootstrapAdmin { password, resets }: &BootstrapAdmin,
    ) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
        if !self.has_accounts() {
            self.ensure_token_secret_if_supported().await?;
        }
        let (accounts, user) = (self.access.accounts(), ADMIN.to_owned());
        let edit = match accounts.users.get(ADMIN) {
            None => AccountEdit::CreateUser {
                user,
                credentials: password.clone().into_credentials(&self.access.hasher).await,
            },
            Some(admin) if password.clone().matches(&self.access.hasher, &admin.credentials).await => {
                return Ok(());
            }
            Some(_) if *resets => AccountEdit::SetPassword {
                user,
                credentials: password.clone().into_credentials(&self.access.hasher).await,
            },
            Some(_) => {
                tracing::warn!(
                    "{ADMIN} exists with another password, which stays; --reset-admin-password replaces it"
                );
                self.env.failpoint(Failpoint::AdminPasswordKept);
                return Ok(());
            }
        };
        let action = edit.to_string();
        match self.proposer.propose(Command::EditAccounts(edit)).await {
            Err(ServiceError::Refused(ApplyError::Account(AccountError::UserExists(_)))) => return Ok(()),
            created => created?,
        };
        self.access.audit.write(AuditEntry::by_node(action));
        Ok(())
    }

    async fn authorize_account_change(
        &self,
        caller: &Caller,
        owner: Option<&str>,
    ) -> Result<AuthContext, ServiceError> {
        let auth = self.authorizer.authorize_write(caller).await?;
        auth.check(Permission::Accounts { action: "change the accounts", owner })?;
        Ok(auth)
    }

    async fn propose_edit(
        &self,
        auth: &AuthContext,
        edit: AccountEdit,
    ) -> Result<AccountsChange, ServiceError> {
        edit.check()?;
        let (narrowed_users, edit) =
            (edit.narrowed_users(auth.accounts()), edit.within(self.proposer.version()));
        let revision =
            self.proposer.propose_as_admin(auth, edit.to_string(), Command::EditAccounts(edit)).await?;
        Ok(AccountsChange { revision, narrowed_users })
    }
}
