//! Hashes and verifies passwords, and slows down whoever guesses.
//!
//! The tries of one client at one name take turns, and wait before they are judged. So giving up
//! early or trying in parallel gains nothing, and other clients of that user do not wait at all.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher as _, PasswordVerifier};
use base::blocking::WorkQueue;
use base::env::Env;
use model::ValidationError;
use model::auth::{Accounts, BcryptHash, Denied, Identity, Login, UserCredentials};
use ring::hmac;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep_until, timeout};

use crate::auth::lru_map::{LruMap, client_of};

const FREE_FAILURES: u32 = 3;
const PAUSE_STEP: Duration = Duration::from_millis(250);
/// SDKs give a login 3 s or more.
const PAUSE_MAX: Duration = Duration::from_secs(1);
const WAIT_MAX: Duration = Duration::from_secs(5);

const REHASHES_QUEUED_MAX: usize = 64;

/// Each hash takes 19 MiB and a core.
const HASHES_MAX: usize = 2;

/// Runs the slow work on passwords, a bounded amount at a time.
pub struct PasswordHasher {
    env: Env,
    queue: WorkQueue,
}

impl PasswordHasher {
    pub fn new(env: &Env) -> Self {
        Self { env: env.clone(), queue: WorkQueue::new(env, HASHES_MAX) }
    }
}

/// A password that may be set.
#[derive(Clone)]
pub struct Password(String);

/// Stands for some secret text, within this process.
type Fingerprint = [u8; 32];

pub struct Passwords {
    hasher: Arc<PasswordHasher>,
    key: hmac::Key,
    attempts: LruMap<(IpAddr, Fingerprint), Arc<Mutex<LoginAttempts>>>,
    /// A client has one hash under way at a time, so that it cannot fill the queue.
    client_locks: LruMap<IpAddr, Arc<Mutex<()>>>,
    /// The Node SDK sends its password with every call.
    verdicts: LruMap<Fingerprint, Option<bool>>,
    matched: mpsc::Sender<ImportedLogin>,
    to_rehash: Mutex<mpsc::Receiver<ImportedLogin>>,
}

/// A password, and the imported secrets that it has matched.
pub struct ImportedLogin {
    pub user: String,
    pub password: Password,
    pub credentials: UserCredentials,
}

#[derive(Default)]
struct LoginAttempts {
    failures: u32,
    last: Option<Instant>,
}

impl Password {
    const BYTES_MAX: usize = 1024;

    pub fn new(text: &str) -> Result<Self, ValidationError> {
        match text.len() {
            _ if text.trim().is_empty() => Err(ValidationError::Missing { field: "the password" }),
            length if length > Self::BYTES_MAX => {
                Err(ValidationError::TooLong { field: "the password", length, limit: Self::BYTES_MAX })
            }
            _ => Ok(Self(text.into())),
        }
    }

    /// It uses Argon2id with 19 MiB and two passes. The hash names its parameters, so they can be raised.
    pub async fn into_credentials(self, hasher: &PasswordHasher) -> UserCredentials {
        let salt: [u8; 16] = hasher.env.random_bytes();
        let hash = move || {
            Argon2::default()
                .hash_password_with_salt(self.0.as_bytes(), &salt)
                .expect("the lengths are bounded")
                .to_string()
        };
        UserCredentials { password_hash: hasher.queue.run(hash).await, token_key: hasher.env.random_bytes() }
    }

    pub async fn matches(self, hasher: &PasswordHasher, credentials: &UserCredentials) -> bool {
        if let Some(imported) = credentials.imported_hash() {
            return hasher.queue.run(move || imported.matches(&self.0)).await;
        }
        let stored = PasswordHash::new(&credentials.password_hash).ok();
        hasher
            .queue
            .run(move || {
                stored.is_some_and(|stored| {
                    Argon2::default().verify_password(self.0.as_bytes(), &stored).is_ok()
                })
            })
            .await
    }
}

pub async fn import_credentials(
    hasher: &PasswordHasher,
    bcrypt_hash: String,
) -> Result<UserCredentials, ValidationError> {
    let hash = hasher.queue.run(move || BcryptHash::importable(&bcrypt_hash)).await?;
    Ok(UserCredentials { password_hash: hash.into_string(), token_key: hasher.env.random_bytes() })
}

impl Passwords {
    pub(crate) fn new(env: &Env, hasher: Arc<PasswordHasher>) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &env.random_bytes::<32>());
        let (matched, to_rehash) = mpsc::channel(REHASHES_QUEUED_MAX);
        let (attempts, client_locks, verdicts) = (LruMap::new(), LruMap::new(), LruMap::new());
        Self { hasher, key, attempts, client_locks, verdicts, matched, to_rehash: to_rehash.into() }
    }

    /// Waits until a password has matched an imported hash.
    pub(crate) async fn next_to_rehash(&self) -> Option<ImportedLogin> {
        self.to_rehash.lock().await.recv().await
    }

    pub(crate) async fn verify(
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
        let credentials = user.map(|user| &user.credentials);
        let fingerprint = self.fingerprint(&[
            name,
            &password.0,
            credentials.map_or("", |credentials| &credentials.password_hash),
        ]);
        let known = || self.verdicts.with(fingerprint, |verdict| *verdict);
        // It is no new guess. Applications that repeat an old password must not hold up those beside them.
        if known() == Some(false) {
            return Err(Denied::WrongPassword);
        }

        let attempts = self.attempts.with((client, self.fingerprint(&[name])), |attempts| attempts.clone());
        let mut attempts = timeout(WAIT_MAX, attempts.lock()).await.map_err(|_| Denied::TooManyLogins)?;
        if known() == Some(false) {
            return Err(Denied::WrongPassword);
        }
        attempts.begin().await;
        let is_right = match known() {
            Some(verdict) => verdict,
            None => timeout(WAIT_MAX, self.check_hash(client, password.clone(), credentials))
                .await
                .map_err(|_| Denied::TooManyLogins)?,
        };
        self.verdicts.with(fingerprint, |verdict| *verdict = Some(is_right));
        let user = user.filter(|_| is_right).ok_or(Denied::WrongPassword)?;
        attempts.failures = 0;
        if user.credentials.imported_hash().is_some() {
            // If the queue is full, the next login does it.
            let login = ImportedLogin { user: name.clone(), password, credentials: user.credentials.clone() };
            self.matched.try_send(login).ok();
        }
        Ok(Identity::new(name.clone(), user, None))
    }

    async fn check_hash(
        &self,
        client: IpAddr,
        password: Password,
        credentials: Option<&UserCredentials>,
    ) -> bool {
        let client_lock = self.client_locks.with(client, |client_lock| client_lock.clone());
        let _turn = client_lock.lock().await;
        match credentials {
            Some(credentials) => password.matches(&self.hasher, credentials).await,
            // As slow as for a user who exists, so that the time does not tell.
            None => (password.into_credentials(&self.hasher).await, false).1,
        }
    }

    fn fingerprint(&self, parts: &[&str]) -> Fingerprint {
        let mut context = hmac::Context::with_key(&self.key);
        for part in parts {
            context.update(&part.len().to_be_bytes());
            context.update(part.as_bytes());
        }
        context.sign().as_ref().try_into().expect("SHA-256 has 32 bytes")
    }
}

impl LoginAttempts {
    /// The try counts as failed until it is known to be right.
    async fn begin(&mut self) {
        if let Some(last) = self.last.filter(|_| self.failures > FREE_FAILURES) {
            sleep_until(last + PAUSE_STEP.saturating_mul(self.failures - FREE_FAILURES).min(PAUSE_MAX)).await;
        }
        *self = Self { failures: self.failures.saturating_add(1), last: Some(Instant::now()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_pause_grows_after_a_few_failures_and_has_a_bound() {
        let (mut attempts, mut pauses) = (LoginAttempts::default(), Vec::new());
        for _ in 0..10 {
            let before = Instant::now();
            attempts.begin().await;
            pauses.push(before.elapsed().as_millis());
        }
        assert_eq!(pauses, [0, 0, 0, 0, 250, 500, 750, 1000, 1000, 1000]);
    }
}
