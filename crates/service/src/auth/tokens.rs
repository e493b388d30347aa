//! A token is a JWT. Its key is derived from the user's own key and the cluster's token secret, which are
//! both replicated, so any node can verify it.

use base::env::Env;
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation};
use model::auth::{Accounts, Denied, Identity, TokenId, TokenSecret, User};
use model::config::Md5;
use ring::hmac;
use serde::{Deserialize, Serialize};

const TOKEN_BYTES_MAX: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    exp: u64,
    /// Distinguishes two logins within one second, so that a logout revokes only one.
    #[serde(skip_deserializing)]
    jti: String,
}

/// All times here are in Unix seconds.
pub fn issue(env: &Env, name: &str, user: &User, accounts: &Accounts, expires: u64) -> String {
    let header = Header { kid: Some(name.into()), ..Header::default() };
    let claims = Claims { sub: name.into(), exp: expires, jti: hex::encode(env.random_bytes::<8>()) };
    let key = EncodingKey::from_secret(&signing_key(user, accounts.token_secrets.current));
    jsonwebtoken::encode(&header, &claims, &key).expect("the key suits the default algorithm, HS256")
}

pub fn verify(token: &str, accounts: &Accounts, now: u64) -> Result<Identity, Denied> {
    let header = Some(token).filter(|token| token.len() <= TOKEN_BYTES_MAX).map(jsonwebtoken::decode_header);
    let name = header.and_then(|header| header.ok()?.kid).ok_or(Denied::BadToken)?;
    let user = accounts.users.get(&name).ok_or(Denied::BadToken)?;
    let mut validation = Validation::default();
    // Expiry is checked below against the majority's clock. The library would use this node's own.
    validation.validate_exp = false;
    for secret in accounts.token_secrets.accepted_at(now) {
        let key = DecodingKey::from_secret(&signing_key(user, secret));
        match jsonwebtoken::decode::<Claims>(token, &key, &validation) {
            Ok(decoded) if decoded.claims.exp < now => return Err(Denied::ExpiredToken),
            Ok(decoded) => {
                let id = TokenId { expires: decoded.claims.exp, digest: Md5::of(token.as_bytes()).number() };
                return Ok(Identity::new(name, user, Some(id)));
            }
            Err(_) => {}
        }
    }
    Err(Denied::BadToken)
}

fn signing_key(user: &User, secret: Option<TokenSecret>) -> Vec<u8> {
    let own = &user.credentials.token_key;
    let derive = |TokenSecret(secret)| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), own);
    secret.map_or_else(|| own.into(), |secret| derive(secret).as_ref().into())
}

#[cfg(test)]
mod tests {
    use base::fuzz;
    use model::auth::UserCredentials;

    use super::*;

    #[test]
    fn fuzzed_tokens_pass_only_unchanged() {
        let user = |byte| User {
            credentials: UserCredentials { password_hash: String::new(), token_key: [byte; 32] },
            roles: [].into(),
        };
        let users = [("a".into(), user(1).into()), ("b".into(), user(2).into())].into();
        let accounts = Accounts { users, ..Accounts::default() };
        let [good, forged] = ["a", "b"].map(|name| issue(&Env::system(), name, &user(1), &accounts, 2));
        // This token's header names the algorithm `none`.
        let unsigned = format!("eyJhbGciOiJub25lIiwia2lkIjoiYSJ9.{}.", good.split('.').nth(1).unwrap());
        fuzz::run_on_text(&[&good, &forged, &unsigned], |token| {
            assert_eq!(verify(token, &accounts, 1).is_ok(), token == good)
        });
    }
}
