//! Hashes and verifies passwords, and slows down whoever guesses.
//!
//! The tries of one client at one name take turns, and wait before they are judged. So giving up
//! early or trying in parallel gains nothing, and other clients of that user do not wait at all.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use ring::hmac;
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::{Instant, sleep_until, timeout};

use super::Denied;
use super::recent::{Recent, client_of};
use crate::blocking;
use crate::domain::{Accounts, BcryptHash, Identity, Invalid, Login, Secrets};

const FREE_FAILURES: u32 = 3;
const PAUSE_STEP: Duration = Duration::from_millis(250);
/// SDKs give a login 3 s or more.
const PAUSE_MAX: Duration = Duration::from_secs(1);
const WAIT_MAX: Duration = Duration::from_secs(5);

const REHASHES_QUEUED_MAX: usize = 64;

/// Each takes 19 MiB and a core.
static HASHERS: Semaphore = Semaphore::const_new(2);

/// One that may be set.
#[derive(Clone)]
pub struct Password(String);

/// Stands for some secret text, within this process.
type Print = [u8; 32];

pub struct Passwords {
    key: hmac::Key,
    tries: Recent<(IpAddr, Print), Arc<Mutex<Tries>>>,
    /// A client has one hash under way at a time, so that it cannot fill the queue.
    lanes: Recent<IpAddr, Arc<Mutex<()>>>,
    /// The Node SDK sends its password with every call.
    verdicts: Recent<Print, Option<bool>>,
    matched: mpsc::Sender<ImportedLogin>,
    to_rehash: Mutex<mpsc::Receiver<ImportedLogin>>,
}

/// A password, and the imported secrets that it has matched.
pub struct ImportedLogin {
    pub user: String,
    pub password: Password,
    pub secrets: Secrets,
}

#[derive(Default)]
struct Tries {
    failures: u32,
    last: Option<Instant>,
}

impl Password {
    const BYTES_MAX: usize = 1024;

    pub fn new(text: &str) -> Result<Self, Invalid> {
        match text.len() {
            _ if text.trim().is_empty() => Err(Invalid::Missing { field: "the password" }),
            length if length > Self::BYTES_MAX => {
                Err(Invalid::TooLong { field: "the password", length, limit: Self::BYTES_MAX })
            }
            _ => Ok(Self(text.into())),
        }
    }

    pub async fn into_secrets(self) -> Secrets {
        Secrets { password_hash: on_a_hasher(move || hash(&self.0)).await, token_key: rand::random() }
    }

    pub async fn matches(self, secrets: &Secrets) -> bool {
        if let Some(imported) = secrets.imported_hash() {
            return on_a_hasher(move || imported.matches(&self.0)).await;
        }
        let stored = PasswordHash::new(&secrets.password_hash).ok();
        on_a_hasher(move || {
            stored.is_some_and(|stored| Argon2::default().verify_password(self.0.as_bytes(), &stored).is_ok())
        })
        .await
    }
}

pub async fn import_secrets(bcrypt_hash: String) -> Result<Secrets, Invalid> {
    let hash = on_a_hasher(move || BcryptHash::importable(&bcrypt_hash)).await?;
    Ok(Secrets { password_hash: hash.into_string(), token_key: rand::random() })
}

impl Passwords {
    pub(super) fn new() -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>());
        let (matched, to_rehash) = mpsc::channel(REHASHES_QUEUED_MAX);
        let (tries, lanes, verdicts) = (Recent::new(), Recent::new(), Recent::new());
        Self { key, tries, lanes, verdicts, matched, to_rehash: to_rehash.into() }
    }

    /// Waits until a password has matched an imported hash.
    pub(super) async fn next_to_rehash(&self) -> Option<ImportedLogin> {
        self.to_rehash.lock().await.recv().await
    }

    pub(super) async fn verify(
        &self,
        address: IpAddr,
        Login { user: name, password }: &Login,
        accounts: &Accounts,
    ) -> Result<Identity, Denied> {
        let password = Password::new(password)
            .ok()
            .filter(|_| name.len() <= Password::BYTES_MAX)
            .ok_or(Denied::WrongPassword)?;
        let (client, user) = (client_of(address), accounts.users.get(name));
        let secrets = user.map(|user| &user.secrets);
        let print = self.print(&[name, &password.0, secrets.map_or("", |secrets| &secrets.password_hash)]);
        let known = || self.verdicts.with(print, |verdict| *verdict);
        // It is no new guess. Applications that repeat an old password must not hold up those beside them.
        if known() == Some(false) {
            return Err(Denied::WrongPassword);
        }

        let tries = self.tries.with((client, self.print(&[name])), |tries| tries.clone());
        let mut tries = timeout(WAIT_MAX, tries.lock()).await.map_err(|_| Denied::TooManyLogins)?;
        if known() == Some(false) {
            return Err(Denied::WrongPassword);
        }
        tries.begin().await;
        let is_right = match known() {
            Some(verdict) => verdict,
            None => timeout(WAIT_MAX, self.judge(client, password.clone(), secrets))
                .await
                .map_err(|_| Denied::TooManyLogins)?,
        };
        self.verdicts.with(print, |verdict| *verdict = Some(is_right));
        let user = user.filter(|_| is_right).ok_or(Denied::WrongPassword)?;
        tries.failures = 0;
        if user.secrets.imported_hash().is_some() {
            // If the queue is full, the next login does it.
            let login = ImportedLogin { user: name.clone(), password, secrets: user.secrets.clone() };
            self.matched.try_send(login).ok();
        }
        Ok(Identity::new(name.clone(), user, None))
    }

    async fn judge(&self, client: IpAddr, password: Password, secrets: Option<&Secrets>) -> bool {
        let lane = self.lanes.with(client, |lane| lane.clone());
        let _turn = lane.lock().await;
        match secrets {
            Some(secrets) => password.matches(secrets).await,
            // As slow as for a user who exists, so that the time does not tell.
            None => (password.into_secrets().await, false).1,
        }
    }

    fn print(&self, parts: &[&str]) -> Print {
        let mut context = hmac::Context::with_key(&self.key);
        for part in parts {
            context.update(&part.len().to_be_bytes());
            context.update(part.as_bytes());
        }
        context.sign().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

impl Tries {
    /// The try counts as failed until it is known to be right.
    async fn begin(&mut self) {
        if let Some(last) = self.last.filter(|_| self.failures > FREE_FAILURES) {
            sleep_until(last + PAUSE_STEP.saturating_mul(self.failures - FREE_FAILURES).min(PAUSE_MAX)).await;
        }
        *self = Self { failures: self.failures.saturating_add(1), last: Some(Instant::now()) };
    }
}

/// Argon2id with 19 MiB and two passes. The hash names its parameters, so they can be raised.
fn hash(password: &str) -> String {
    Argon2::default().hash_password(password.as_bytes()).expect("the length is bounded").to_string()
}

async fn on_a_hasher<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    blocking::in_turn(&HASHERS, work).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_pause_grows_after_a_few_failures_and_has_a_bound() {
        let (mut tries, mut pauses) = (Tries::default(), Vec::new());
        for _ in 0..10 {
            let before = Instant::now();
            tries.begin().await;
            pauses.push(before.elapsed().as_millis());
        }
        assert_eq!(pauses, [0, 0, 0, 0, 250, 500, 750, 1000, 1000, 1000]);
    }
}
