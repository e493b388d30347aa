//! What all nodes work out alike from the cluster's secret, which itself never travels.

use argon2::Argon2;
use rcgen::{CertificateParams, KeyPair};
use ring::hmac;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::tls::bundle::CertBundle;

/// The name in the derived certificate.
pub const DERIVED_NAME: &str = "raftconf-peer";

const SALT: &[u8] = b"raftconf peers 1";

/// An Ed25519 key in PKCS #8 is this, and then its seed: RFC 8410, section 7.
const PKCS8_PREFIX: [u8; 16] = *b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Each is good for one purpose, and tells nothing of the secret or of the others.
#[derive(Clone, Copy)]
pub struct ClusterKeys {
    pub token_secret: [u8; 32],
    /// An operator shows it in place of the admin's password.
    pub operator_proof: [u8; 32],
}

#[derive(Clone)]
pub struct DerivedKeys {
    seed: [u8; 32],
    /// Shown within TLS, so that the secret counts where the certificates are an operator's too.
    pub auth_token: [u8; 32],
}

impl DerivedKeys {
    /// It is slow on purpose: anyone can fetch the certificate, and try guesses against it.
    pub fn from_secret(secret: &str) -> anyhow::Result<Self> {
        let mut halves = [[0; 32]; 2];
        // These must never change, unlike the library's defaults.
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

    /// One certificate, which is its own authority, and valid whatever a clock says.
    pub fn bundle(&self) -> anyhow::Result<CertBundle> {
        let key = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX[..], &self.seed].concat());
        let certificate =
            CertificateParams::new([DERIVED_NAME.into()])?.self_signed(&KeyPair::try_from(&key)?)?;
        let chain = vec![certificate.der().clone()];
        Ok(CertBundle { authorities: chain.clone(), chain, key: PrivateKeyDer::Pkcs8(key) })
    }
}
