//! Authenticates callers against this node's in-memory copy of the accounts.

use std::sync::Arc;
use std::time::Duration;

use base::clock::MajorityClock;
use base::env::Env;
use base::tls::ClusterKeys;
use model::auth::{Accounts, Caller, Credentials, Denied, Right};
use model::config::{CutOff, Key};
use parking_lot::RwLock;
use store::AuthObserver;
use subtle::ConstantTimeEq;

use crate::auth::audit::{AuditEvent, AuditLog};
use crate::auth::context::{AuthContext, AuthMode};
use crate::auth::passwords::{ImportedLogin, PasswordHasher, Passwords};
use crate::auth::tokens;

/// Returned to an SDK that logs in while no login is needed. Its TTL is short, so the SDK soon logs in again.
const PLACEHOLDER_TOKEN: &str = "auth-is-off";
const PLACEHOLDER_TTL: Duration = Duration::from_secs(300);

pub struct AuthSettings {
    /// Whether auth is on even before there is an admin.
    pub expects_admin: bool,
    pub audit_only: bool,
    pub token_ttl: Duration,
    /// `None` on a node that has no cluster secret.
    pub cluster_keys: Option<ClusterKeys>,
}

pub struct Session {
    pub token: String,
    pub ttl: Duration,
    pub is_admin: bool,
}

pub struct AccessControl {
    pub settings: AuthSettings,
    accounts: RwLock<Arc<Accounts>>,
    passwords: Passwords,
    pub audit: Arc<AuditLog>,
    pub clock: Arc<MajorityClock>,
    pub hasher: Arc<PasswordHasher>,
    env: Env,
}

impl AccessControl {
    pub fn new(
        env: Env,
        settings: AuthSettings,
        accounts: Accounts,
        audit: AuditLog,
        clock: Arc<MajorityClock>,
    ) -> Self {
        let hasher = Arc::new(PasswordHasher::new(&env));
        Self {
            clock,
            settings,
            accounts: RwLock::new(accounts.into()),
            passwords: Passwords::new(&env, hasher.clone()),
            hasher,
            env,
            audit: audit.into(),
        }
    }

    pub fn accounts(&self) -> Arc<Accounts> {
        self.accounts.read().clone()
    }

    /// Once the cluster has an admin, auth is on even for a node that is started without the admin's
    /// password.
    pub fn mode(&self) -> AuthMode {
        match self.settings.expects_admin || self.accounts.read().has_admin() {
            false => AuthMode::Off,
            true if self.settings.audit_only => AuthMode::AuditOnly,
            true => AuthMode::Enforcing,
        }
    }

    pub fn awaits_admin(&self) -> bool {
        self.settings.expects_admin && !self.accounts.read().has_admin()
    }

    /// Never fails. Bad credentials give a context that [`AuthContext::check`] refuses.
    pub async fn authenticate(&self, caller: &Caller) -> AuthContext {
        let auth = self.identify(caller).await;
        if matches!(caller.credentials, Credentials::Password(_)) && auth.user().is_ok() {
            let entry = auth.entry(AuditEvent::Login, "call with a password".into(), None::<&Denied>);
            self.audit.write_once_a_minute(entry);
        }
        auth
    }

    pub async fn next_to_rehash(&self) -> Option<ImportedLogin> {
        self.passwords.next_to_rehash().await
    }

    /// Succeeds if `proof` shows that the caller knows the cluster secret. A failure is audited.
    pub fn check_cluster_secret(&self, auth: &AuthContext, proof: &[u8], action: &str) -> Result<(), Denied> {
        if self.settings.cluster_keys.is_some_and(|keys| keys.operator_proof.ct_eq(proof).into()) {
            return Ok(());
        }
        self.audit.write(auth.entry(AuditEvent::Refusal, action.into(), Some(&Denied::WrongSecret)));
        Err(Denied::WrongSecret)
    }

    async fn identify(&self, caller: &Caller) -> AuthContext {
        let identity = match (&caller.credentials, self.mode()) {
            (_, AuthMode::Off) => Err(Denied::NoAccounts),
            (Credentials::None, _) => Err(Denied::NoCredentials),
            (Credentials::Authenticated(identity), _) => Ok(identity.clone()),
            (Credentials::Token(token), _) => {
                tokens::verify(token, &self.accounts(), self.clock.now_seconds())
            }
            (Credentials::Password(login), _) => {
                self.passwords.verify(caller.address, login, &self.accounts()).await
            }
        };
        // Read the accounts again, as they may have changed during a slow password check.
        AuthContext::new(caller, identity, self.accounts(), self.mode(), self.audit.clone())
    }

    pub async fn log_in(&self, caller: &Caller) -> Result<Session, Denied> {
        let auth = self.identify(caller).await;
        let placeholder =
            |is_admin| Session { token: PLACEHOLDER_TOKEN.into(), ttl: PLACEHOLDER_TTL, is_admin };
        if self.mode() == AuthMode::Off {
            return Ok(placeholder(true));
        }
        let (user, ttl) = (auth.user(), self.settings.token_ttl);
        self.audit.write(auth.entry(AuditEvent::Login, "log in".into(), user.as_ref().err()));
        match user {
            Ok((name, user)) => Ok(Session {
                token: tokens::issue(
                    &self.env,
                    name,
                    user,
                    auth.accounts(),
                    self.clock.now_seconds().saturating_add(ttl.as_secs()),
                ),
                ttl,
                is_admin: user.is_admin(),
            }),
            Err(_) if self.mode() == AuthMode::AuditOnly => Ok(placeholder(false)),
            Err(denied) => Err(denied),
        }
    }

    /// Returns why a listener may no longer be notified about `key`, or `None` if it may. `listener` comes
    /// from [`AuthContext::caller`].
    pub fn cut_off(&self, listener: &Caller, key: &impl Key) -> Option<CutOff> {
        if self.mode() != AuthMode::Enforcing {
            return None;
        }
        let Credentials::Authenticated(identity) = &listener.credentials else {
            return Some(CutOff::NoLogin);
        };
        let accounts = self.accounts.read();
        match identity.user_in(&accounts) {
            Some(user) => (!accounts.allows(user, Right::Read, key)).then_some(CutOff::NotGranted),
            None => Some(CutOff::LoginEnded),
        }
    }
}

impl AuthObserver for AccessControl {
    fn accounts_changed(&self, accounts: &Arc<Accounts>) {
        *self.accounts.write() = accounts.clone();
    }
}
