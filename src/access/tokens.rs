//! A token is a JWT, signed with its user's own key. That is replicated, so any node can verify it.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation, get_current_timestamp};
use serde::{Deserialize, Serialize};

use super::Denied;
use crate::domain::{Accounts, Identity, User};

const TOKEN_BYTES_MAX: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    exp: u64,
}

pub fn issue(name: &str, user: &User, life: Duration) -> String {
    let header = Header { kid: Some(name.into()), ..Header::default() };
    let claims = Claims { sub: name.into(), exp: get_current_timestamp().saturating_add(life.as_secs()) };
    jsonwebtoken::encode(&header, &claims, &EncodingKey::from_secret(&user.secrets.token_key))
        .expect("the key suits the default algorithm, HS256")
}

pub fn verify(token: &str, accounts: &Accounts) -> Result<Identity, Denied> {
    let header = Some(token).filter(|token| token.len() <= TOKEN_BYTES_MAX).map(jsonwebtoken::decode_header);
    let name = header.and_then(|header| header.ok()?.kid).ok_or(Denied::BadToken)?;
    let user = accounts.users.get(&name).ok_or(Denied::BadToken)?;
    let mut validation = Validation::default();
    validation.leeway = 0;
    match jsonwebtoken::decode::<Claims>(
        token,
        &DecodingKey::from_secret(&user.secrets.token_key),
        &validation,
    ) {
        Ok(_) => Ok(Identity::new(name, user)),
        Err(error) if *error.kind() == ErrorKind::ExpiredSignature => Err(Denied::ExpiredToken),
        Err(_) => Err(Denied::BadToken),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Secrets;

    #[test]
    fn fuzzed_tokens_pass_only_unchanged() {
        let user = |byte| User {
            secrets: Secrets { password_hash: String::new(), token_key: [byte; 32] },
            roles: [].into(),
        };
        let accounts =
            Accounts { users: [("a".into(), user(1)), ("b".into(), user(2))].into(), ..Accounts::default() };
        let life = Duration::from_secs(86_400);
        let (good, forged) = (issue("a", &user(1), life), issue("b", &user(1), life));
        // The last one says that it needs no signature.
        let unsigned = format!("eyJhbGciOiJub25lIiwia2lkIjoiYSJ9.{}.", good.split('.').nth(1).unwrap());
        crate::fuzz::run_on_text(&[&good, &forged, &unsigned], |token| {
            assert_eq!(verify(token, &accounts).is_ok(), token == good)
        });
    }
}
