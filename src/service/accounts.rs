//! Logins, users, roles and grants.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Service, ServiceError, Unavailable};
use crate::access::{Entry, Happening, ImportedLogin, Mode, Need, Password, Permit, Session, import_secrets};
use crate::budget::{self, cost};
use crate::domain::{
    ADMIN, AccountEdit, AccountRefusal, Caller, Command, Grant, Refusal, RequestHeader, Revision, Secrets,
    TokenSecret,
};

const FOUNDING_PAUSE: Duration = Duration::from_millis(50);
const TOKEN_SECRET_PAUSE: Duration = Duration::from_millis(500);

/// The admin's password, as a node is given it.
pub struct Founding {
    pub password: Password,
    /// Whether it replaces the password of an admin who exists.
    pub resets: bool,
}

/// The accounts without their secrets, each list in order.
pub struct Roster {
    pub users: Vec<String>,
    /// A role and a user.
    pub bindings: Vec<(String, String)>,
    pub grants: Vec<(String, Grant)>,
}

/// An edit of the accounts that has taken effect.
pub struct AccountsChange {
    revision: Revision,
    narrowed_users: HashSet<String>,
}

/// The connected clients that hear no more of some config that they listen to.
#[derive(Default)]
pub struct CutOffClients {
    pub count: u64,
    /// The members whose clients are not counted, as they gave no answer.
    pub silent: Vec<String>,
}

impl Service {
    /// It works without a quorum where reads do, so that applications can start during an outage.
    pub async fn log_in(&self, caller: &Caller) -> Result<Session, ServiceError> {
        self.rates.count_read(caller).await?;
        if self.access.mode() != Mode::Off {
            self.catch_up_if_able().await?;
        }
        if self.access.awaits_admin() {
            return Err(Unavailable::Joining.into());
        }
        Ok(self.access.log_in(caller).await?)
    }

    /// Ends the caller's token on all nodes. One that is not valid has ended already.
    pub async fn log_out(&self, caller: &Caller) -> Result<(), ServiceError> {
        let permit = self.admit_writer(caller).await?;
        let Some((user, token)) = permit.token() else {
            return Ok(());
        };
        let edit = AccountEdit::LogOut { user: user.into(), token };
        let action = edit.to_string();
        self.audited_as(Happening::Login, &permit, action, self.carry_out(Command::EditAccounts(edit)))
            .await?;
        Ok(())
    }

    pub fn has_accounts(&self) -> bool {
        self.access.accounts().has_admin()
    }

    pub async fn roster(&self, caller: &Caller) -> Result<Roster, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Accounts { action: "list the accounts", owner: None })?;
        let accounts = permit.accounts();
        let rows = accounts
            .users
            .values()
            .map(|user| 1 + user.roles.len())
            .chain(accounts.roles.values().map(|role| role.grants().len()));
        budget::wait_for(rows.sum::<usize>() * cost::ITEM / 2).await?;
        Ok(crate::blocking::long(move || {
            let (users, roles) = (&permit.accounts().users, &permit.accounts().roles);
            let bindings = users
                .iter()
                .flat_map(|(name, user)| user.roles.iter().map(|role| (role.clone(), name.clone())));
            let grants = roles
                .iter()
                .flat_map(|(name, role)| role.grants().iter().map(|grant| (name.clone(), grant.clone())));
            let mut roster = Roster {
                users: users.keys().cloned().collect(),
                bindings: bindings.collect(),
                grants: grants.collect(),
            };
            roster.bindings.sort();
            roster
        })
        .await)
    }

    pub async fn create_user(
        &self,
        caller: &Caller,
        user: String,
        password: &str,
    ) -> Result<(), ServiceError> {
        let permit = self.admit_to_accounts(caller, None).await?;
        let secrets = Password::new(password)?.into_secrets().await;
        self.carry_out_edit(&permit, AccountEdit::CreateUser { user, secrets }).await.map(drop)
    }

    /// Creates a user with the hash that Nacos has of its password.
    pub async fn import_user(
        &self,
        caller: &Caller,
        user: String,
        bcrypt_hash: String,
    ) -> Result<(), ServiceError> {
        let permit = self.admit_to_accounts(caller, None).await?;
        let secrets = import_secrets(bcrypt_hash).await?;
        self.carry_out_edit(&permit, AccountEdit::CreateUser { user, secrets }).await.map(drop)
    }

    /// Gives each imported user a hash of our own once its password is seen. Its tokens stay valid.
    pub async fn replace_imported_hashes(self: Arc<Self>) {
        while let Some(ImportedLogin { user, password, secrets }) = self.access.next_to_rehash().await {
            if self.access.accounts().users.get(&user).is_some_and(|known| known.secrets == secrets) {
                let secrets = Secrets { token_key: secrets.token_key, ..password.into_secrets().await };
                // If it fails, the next login tries again.
                self.carry_out(Command::EditAccounts(AccountEdit::Rehash { user, secrets })).await.ok();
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
        let (permit, password) =
            (self.admit_to_accounts(caller, Some(&user)).await?, Password::new(password)?);
        if let Some(known) = permit.accounts().users.get(&user)
            && password.clone().matches(&known.secrets).await
        {
            permit.record(Happening::Admin, format!("keep the password of {user}"));
            return Ok(None);
        }
        let secrets = password.into_secrets().await;
        self.carry_out_edit(&permit, AccountEdit::SetPassword { user, secrets }).await.map(Some)
    }

    /// For the edits that have no password.
    pub async fn edit_accounts(
        &self,
        caller: &Caller,
        edit: AccountEdit,
    ) -> Result<AccountsChange, ServiceError> {
        self.carry_out_edit(&self.admit_to_accounts(caller, None).await?, edit).await
    }

    /// Those of the users whose password or rights it has changed. SDKs show no error when that happens.
    pub async fn count_cut_off(&self, change: AccountsChange) -> CutOffClients {
        if change.narrowed_users.is_empty() {
            return CutOffClients::default();
        }
        match self.consensus.count_cut_off(&change.narrowed_users, change.revision).await {
            Ok((counts, silent)) => {
                CutOffClients { count: counts.iter().map(|(_, count)| count).sum(), silent }
            }
            // The change stands, so this must not fail.
            Err(_) => {
                let silent = self.consensus.status().members.into_iter().map(|member| member.name).collect();
                CutOffClients { count: 0, silent }
            }
        }
    }

    /// Returns once the cluster has its token secret and, if this node is given a password, an admin.
    pub async fn set_up_accounts(self: Arc<Self>, founding: Option<Founding>) {
        while let Some(founding) = &founding
            && self.try_to_found_admin(founding).await.is_err()
        {
            sleep(FOUNDING_PAUSE).await;
        }
        while self.settle_token_secret().await.is_err() {
            sleep(TOKEN_SECRET_PAUSE).await;
        }
    }

    /// Call it before the first users arrive, so that none of their tokens is ever valid without the secret.
    pub(super) async fn settle_token_secret_if_able(&self) -> Result<(), ServiceError> {
        match self.settle_token_secret().await {
            Err(ServiceError::Unavailable(Unavailable::Upgrading)) => Ok(()),
            settled => settled,
        }
    }

    /// It follows the cluster secret, so that tokens outlast a restore into a cluster that has the same.
    async fn settle_token_secret(&self) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
        let (settings, replaces) = (&self.access.settings, self.access.accounts().token_secrets.current);
        let derived = settings.cluster_keys.map(|keys| TokenSecret(keys.token_secret));
        let secret = derived.or(replaces).unwrap_or_else(|| TokenSecret(rand::random()));
        if replaces != Some(secret) {
            let replaced_until =
                self.access.clock.now_seconds().saturating_add(settings.token_life.as_secs());
            let edit = AccountEdit::SetTokenSecret { secret, replaces, replaced_until };
            self.carry_out(Command::EditAccounts(edit)).await?;
        }
        Ok(())
    }

    async fn try_to_found_admin(&self, Founding { password, resets }: &Founding) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
        if !self.has_accounts() {
            self.settle_token_secret_if_able().await?;
        }
        let (accounts, user) = (self.access.accounts(), ADMIN.to_owned());
        let edit = match accounts.users.get(ADMIN) {
            None => AccountEdit::CreateUser { user, secrets: password.clone().into_secrets().await },
            Some(admin) if password.clone().matches(&admin.secrets).await => return Ok(()),
            Some(_) if *resets => {
                AccountEdit::SetPassword { user, secrets: password.clone().into_secrets().await }
            }
            Some(_) => {
                tracing::warn!(
                    "{ADMIN} exists with another password, which stays; --reset-admin-password replaces it"
                );
                return Ok(());
            }
        };
        let action = edit.to_string();
        match self.carry_out(Command::EditAccounts(edit)).await {
            Err(ServiceError::Refused(Refusal::Account(AccountRefusal::UserExists(_)))) => return Ok(()),
            founded => founded?,
        };
        self.access.audit.write(Entry {
            happening: Happening::Admin,
            user: None,
            address: None,
            action,
            failure: None,
        });
        Ok(())
    }

    async fn admit_to_accounts(&self, caller: &Caller, owner: Option<&str>) -> Result<Permit, ServiceError> {
        let permit = self.admit_writer(caller).await?;
        permit.check(Need::Accounts { action: "change the accounts", owner })?;
        Ok(permit)
    }

    async fn carry_out_edit(
        &self,
        permit: &Permit,
        edit: AccountEdit,
    ) -> Result<AccountsChange, ServiceError> {
        edit.check()?;
        let (narrowed_users, edit) =
            (edit.narrowed_users(permit.accounts()), edit.within(self.consensus.commands()));
        let revision = self.administer(permit, edit.to_string(), Command::EditAccounts(edit)).await?;
        Ok(AccountsChange { revision, narrowed_users })
    }

    pub(super) async fn administer(
        &self,
        permit: &Permit,
        action: String,
        command: Command,
    ) -> Result<Revision, ServiceError> {
        let need = match command {
            Command::EditAccounts(_) => Need::Accounts { action: &action, owner: None },
            _ => Need::Admin(&action),
        };
        let header = RequestHeader { principal: permit.principal(&need), attempt: None };
        self.audited(permit, action, self.propose(header, command, 0, Instant::now())).await
    }

    pub(super) async fn audited<T, E: ToString>(
        &self,
        permit: &Permit,
        action: String,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.audited_as(Happening::Admin, permit, action, work).await
    }

    /// Does work that the audit log must tell of, even if the caller hangs up meanwhile.
    pub(super) async fn audited_as<T, E: ToString>(
        &self,
        happening: Happening,
        permit: &Permit,
        action: String,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let entry = permit.entry(happening, format!("{action:.3000}"), Some(&ServiceError::UnknownOutcome));
        let mut entry = scopeguard::guard(entry, |entry| self.access.audit.write(entry));
        let outcome = work.await;
        entry.failure = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }
}
