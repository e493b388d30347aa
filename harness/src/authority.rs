use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// A certificate authority. Its files are deleted when it is dropped.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
}

/// The PEM files of a certificate, its key and its issuer.
#[derive(Clone)]
pub struct IssuedCert {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub authority: PathBuf,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, format!("test {}", rand::random::<u32>()));
        let authority = Self {
            issuer: CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?,
            dir: tempfile::tempdir()?,
        };
        fs::write(authority.file(), authority.issuer.pem())?;
        Ok(authority)
    }

    pub fn file(&self) -> PathBuf {
        self.dir.path().join("authority.pem")
    }

    pub fn certify(&self, name: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Result<IssuedCert> {
        self.sign(
            name,
            CertificateParams::new(Vec::from_iter(addresses.into_iter().map(|ip| ip.to_string())))?,
        )
    }

    pub fn certify_expired(&self, name: &str) -> Result<IssuedCert> {
        let mut parameters = CertificateParams::default();
        parameters.not_after = rcgen::date_time_ymd(2000, 1, 1);
        self.sign(name, parameters)
    }

    fn sign(&self, name: &str, parameters: CertificateParams) -> Result<IssuedCert> {
        let key = KeyPair::generate()?;
        let file = |extension| self.dir.path().join(name).with_extension(extension);
        fs::write(file("pem"), parameters.signed_by(&key, &self.issuer)?.pem())?;
        fs::write(file("key"), key.serialize_pem())?;
        Ok(IssuedCert { certificate: file("pem"), key: file("key"), authority: self.file() })
    }
}

impl IssuedCert {
    /// `--PREFIX-cert` and `--PREFIX-key`.
    pub fn flags(&self, prefix: &str) -> [String; 2] {
        [flag(&format!("{prefix}-cert"), &self.certificate), flag(&format!("{prefix}-key"), &self.key)]
    }
}

pub fn flag(name: &str, file: &Path) -> String {
    format!("--{name}={}", file.display())
}
