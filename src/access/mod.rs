//! Who a caller is, and what it may do. The accounts are those that apply has last told of.

mod audit;
mod denial;
mod passwords;
mod permit;
mod rate;
mod recent;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use subtle::ConstantTimeEq;

pub use self::audit::{Audit, Entry, Happening, name_some};
pub use self::denial::Denied;
use self::passwords::Passwords;
pub use self::passwords::{ImportedLogin, Password, import_secrets};
pub use self::permit::{Need, Permit};
pub use self::rate::Rate;
use crate::clock::MajorityClock;
use crate::domain::{Accounts, Caller, Change, ChangeSink, ConfigKey, Credentials, CutOff, Right};
use crate::tls::ClusterKeys;

/// For an SDK that is given a user where none is needed. It soon asks again.
const PLACEHOLDER_TOKEN: &str = "auth-is-off";
const PLACEHOLDER_LIFE: Duration = Duration::from_secs(300);

pub struct Settings {
    /// Whether auth is on even before there is an admin.
    pub expects_admin: bool,
    pub audit_only: bool,
    pub token_life: Duration,
    /// `None` on a node that has no cluster secret.
    pub cluster_keys: Option<ClusterKeys>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Off,
    /// What would be refused is logged, and let through.
    AuditOnly,
    Enforcing,
}

pub struct Session {
    pub token: String,
    pub life: Duration,
    pub is_admin: bool,
}

pub struct Access {
    pub settings: Settings,
    accounts: RwLock<Arc<Accounts>>,
    passwords: Passwords,
    pub audit: Arc<Audit>,
    pub clock: Arc<MajorityClock>,
}

impl Access {
    pub fn new(settings: Settings, accounts: Accounts, audit: Audit, clock: Arc<MajorityClock>) -> Self {
        Self {
            clock,
            settings,
            accounts: RwLock::new(accounts.into()),
            passwords: Passwords::new(),
            audit: audit.into(),
        }
    }

    pub fn accounts(&self) -> Arc<Accounts> {
        self.accounts.read().clone()
    }

    /// Once the cluster has an admin, a node that is started without the password stays closed.
    pub fn mode(&self) -> Mode {
        match self.settings.expects_admin || self.accounts.read().has_admin() {
            false => Mode::Off,
            true if self.settings.audit_only => Mode::AuditOnly,
            true => Mode::Enforcing,
        }
    }

    pub fn awaits_admin(&self) -> bool {
        self.settings.expects_admin && !self.accounts.read().has_admin()
    }

    /// Whoever the caller turns out to be. It is [`Permit::check`] that refuses.
    pub async fn permit(&self, caller: &Caller) -> Permit {
        let permit = self.identify(caller).await;
        if matches!(caller.credentials, Credentials::Password(_)) && permit.user().is_ok() {
            let entry = permit.entry(Happening::Login, "call with a password".into(), None::<&Denied>);
            self.audit.write_once_a_minute(entry);
        }
        permit
    }

    pub async fn next_to_rehash(&self) -> Option<ImportedLogin> {
        self.passwords.next_to_rehash().await
    }

    /// Passes whoever knows the cluster secret.
    pub fn check_proof(&self, permit: &Permit, proof: &[u8], action: &str) -> Result<(), Denied> {
        if self.settings.cluster_keys.is_some_and(|keys| keys.operator_proof.ct_eq(proof).into()) {
            return Ok(());
        }
        self.audit.write(permit.entry(Happening::Refusal, action.into(), Some(&Denied::WrongSecret)));
        Err(Denied::WrongSecret)
    }

    async fn identify(&self, caller: &Caller) -> Permit {
        let identity = match (&caller.credentials, self.mode()) {
            (_, Mode::Off) => Err(Denied::NoAccounts),
            (Credentials::None, _) => Err(Denied::NoCredentials),
            (Credentials::Proven(identity), _) => Ok(identity.clone()),
            (Credentials::Token(token), _) => {
                tokens::verify(token, &self.accounts(), self.clock.now_seconds())
            }
            (Credentials::Password(login), _) => {
                self.passwords.verify(caller.address, login, &self.accounts()).await
            }
        };
        // Read anew, as a password takes long to verify.
        Permit::new(caller, identity, self.accounts(), self.mode(), self.audit.clone())
    }

    pub async fn log_in(&self, caller: &Caller) -> Result<Session, Denied> {
        let permit = self.identify(caller).await;
        let placeholder =
            |is_admin| Session { token: PLACEHOLDER_TOKEN.into(), life: PLACEHOLDER_LIFE, is_admin };
        if self.mode() == Mode::Off {
            return Ok(placeholder(true));
        }
        let (user, life) = (permit.user(), self.settings.token_life);
        self.audit.write(permit.entry(Happening::Login, "log in".into(), user.as_ref().err()));
        match user {
            Ok((name, user)) => Ok(Session {
                token: tokens::issue(
                    name,
                    user,
                    permit.accounts(),
                    self.clock.now_seconds().saturating_add(life.as_secs()),
                ),
                life,
                is_admin: user.is_admin(),
            }),
            Err(_) if self.mode() == Mode::AuditOnly => Ok(placeholder(false)),
            Err(denied) => Err(denied),
        }
    }

    /// Why one who began to listen as [`Permit::caller`] is no longer told of this config, if it is not.
    pub fn cut_off(&self, listener: &Caller, key: &ConfigKey) -> Option<CutOff> {
        if self.mode() != Mode::Enforcing {
            return None;
        }
        let Credentials::Proven(identity) = &listener.credentials else {
            return Some(CutOff::NoLogin);
        };
        let accounts = self.accounts.read();
        if permit::grants(&accounts, identity, &Need::Config(Right::Read, key)) {
            return None;
        }
        Some(identity.user_in(&accounts).map_or(CutOff::LoginEnded, |_| CutOff::NotGranted))
    }
}

impl ChangeSink for Access {
    fn accept(&self, _: &[Change]) {}

    fn accept_accounts(&self, accounts: &Arc<Accounts>) {
        *self.accounts.write() = accounts.clone();
    }
}
