//! Logins, users, roles and grants.

use std::time::Duration;

use super::{Service, ServiceError, Unavailable};
use crate::access::{Entry, Happening, Mode, Need, Password, Permit, Session};
use crate::domain::{ADMIN, AccountEdit, AccountRefusal, Caller, Command, Grant, Refusal};

const FOUNDING_PAUSE: Duration = Duration::from_millis(50);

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

impl Service {
    /// It works without a quorum where reads do, so that applications can start during an outage.
    pub async fn log_in(&self, caller: &Caller) -> Result<Session, ServiceError> {
        self.rates.count_read(caller)?;
        if self.access.mode() != Mode::Off {
            self.catch_up_if_able().await?;
        }
        if self.access.awaits_admin() {
            return Err(Unavailable::Joining.into());
        }
        Ok(self.access.log_in(caller).await?)
    }

    pub fn has_accounts(&self) -> bool {
        self.access.accounts().has_admin()
    }

    pub async fn roster(&self, caller: &Caller) -> Result<Roster, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Accounts { action: "list the accounts", owner: None })?;
        Ok(crate::blocking::long(move || {
            let (users, roles) = (&permit.accounts().users, &permit.accounts().roles);
            let bindings = users
                .iter()
                .flat_map(|(name, user)| user.roles.iter().map(|role| (role.clone(), name.clone())));
            let grants = roles
                .iter()
                .flat_map(|(role, grants)| grants.iter().map(|grant| (role.clone(), grant.clone())));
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
        self.carry_out_edit(&permit, AccountEdit::CreateUser { user, secrets }).await
    }

    pub async fn set_password(
        &self,
        caller: &Caller,
        user: String,
        password: &str,
    ) -> Result<(), ServiceError> {
        let permit = self.admit_to_accounts(caller, Some(&user)).await?;
        let secrets = Password::new(password)?.into_secrets().await;
        self.carry_out_edit(&permit, AccountEdit::SetPassword { user, secrets }).await
    }

    /// For the edits that have no password.
    pub async fn edit_accounts(&self, caller: &Caller, edit: AccountEdit) -> Result<(), ServiceError> {
        self.carry_out_edit(&self.admit_to_accounts(caller, None).await?, edit).await
    }

    /// Returns once the cluster has an admin, whichever node has made it.
    pub async fn found_admin(&self, founding: Founding) {
        while self.try_to_found_admin(&founding).await.is_err() {
            tokio::time::sleep(FOUNDING_PAUSE).await;
        }
    }

    async fn try_to_found_admin(&self, Founding { password, resets }: &Founding) -> Result<(), ServiceError> {
        self.availability.barrier().await?;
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

    async fn carry_out_edit(&self, permit: &Permit, edit: AccountEdit) -> Result<(), ServiceError> {
        edit.check()?;
        self.administer(permit, edit.to_string(), Command::EditAccounts(edit)).await
    }

    pub(super) async fn administer(
        &self,
        permit: &Permit,
        action: String,
        command: Command,
    ) -> Result<(), ServiceError> {
        self.audited(permit, action, self.carry_out(command)).await.map(drop)
    }

    /// Does work that the audit log must tell of, even if the caller hangs up meanwhile.
    pub(super) async fn audited<T, E: ToString>(
        &self,
        permit: &Permit,
        action: String,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let entry =
            permit.entry(Happening::Admin, format!("{action:.1000}"), Some(&ServiceError::UnknownOutcome));
        let mut entry = scopeguard::guard(entry, |entry| self.access.audit.write(entry));
        let outcome = work.await;
        entry.failure = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }
}
