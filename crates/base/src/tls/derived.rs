//! The keys that every node derives from the cluster secret. The secret itself is never sent.

use argon2::Argon2;
use rcgen::{CertificateParams, KeyPair};
use ring::hmac;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::tls::bundle::CertBundle;

/// The name in the derived certificate.
pub const DERIVED_NAME: &str = "raftconf-peer";

const SALT: &[u8] = b"raftconf peers 1";

/// An Ed25519 key in PKCS #8 is this prefix followed by its seed: RFC 8410, section 7.
const PKCS8_PREFIX: [u8; 16] = *b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Each key has one purpose, and reveals nothing about the secret or the other keys.
#[derive(Clone, Copy)]
pub struct ClusterKeys {
    pub token_secret: [u8; 32],
    /// An operator sends this in place of the admin's password.
    pub operator_proof: [u8; 32],
}

#[derive(Clone)]
pub struct DerivedKeys {
    seed: [u8; 32],
    /// Peers send this inside TLS, so that the secret is required even with certificates from the operator.
    pub auth_token: [u8; 32],
}

impl DerivedKeys {
    /// The derivation is slow on purpose: anyone can fetch the certificate and test guesses against it
    /// offline.
    pub fn from_secret(secret: &str) -> anyhow::Result<Self> {
        let mut halves = [[0; 32]; 2];
        // The parameters are explicit because they must never change, and the library's defaults may.
        let cost = argon2::Params::new(19 << 10, 2, 1, None)?;
        let argon2 = Argon2::new(argon2::Algorithm::Argon2id, argon2::Version::V0x13, cost);
        argon2.hash_password_into(secret.as_bytes(), SALT, halves.as_flattened_mut())?;
        let [seed, auth_token] = halves;
        Ok(Self { seed, auth_token })
    }

    pub fn keys(&self) -> ClusterKeys {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.seed);
        let [token_secret, operator_proof] = ["token secret", "operator proof"].map(|purpose| {
            hmac::sign(&key, purpose.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
        });
        ClusterKeys { token_secret, operator_proof }
    }

    /// Returns a self-signed certificate that is its own CA, and is valid at any plausible clock time.
    pub fn bundle(&self) -> anyhow::Result<CertBundle> {
        let key = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX[..], &self.seed].concat());
        let certificate =
            CertificateParams::new([DERIVED_NAME.into()])?.self_signed(&KeyPair::try_from(&key)?)?;
        let chain = vec![certificate.der().clone()];
        Ok(CertBundle { authorities: chain.clone(), chain, key: PrivateKeyDer::Pkcs8(key) })
    }
}
