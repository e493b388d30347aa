//! Certificates from files, which are read again when they change, and rustls's settings from those.

mod derived;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustls::CertificateError::{ExpiredContext, NotValidYetContext};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::sync::watch;

pub use self::derived::{ClusterKeys, DERIVED_NAME, Derived};
use crate::blocking;

const RELOAD_PAUSE: Duration = Duration::from_secs(1);

/// In PEM.
#[derive(Clone)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The authorities that the other side's certificate must come from, if it must have one.
    pub authorities: Option<PathBuf>,
}

#[derive(PartialEq, Eq)]
pub struct Material {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    authorities: Vec<CertificateDer<'static>>,
}

/// What was last built from the files.
pub type Current<T> = watch::Receiver<T>;

impl Files {
    /// Flawed files fail a start. Later they are logged, and the last good ones stay in use.
    pub async fn watch<T: Send + Sync + 'static>(
        self,
        build: fn(&Material) -> anyhow::Result<T>,
    ) -> anyhow::Result<Current<T>> {
        let context = format!(
            "cannot use the certificate {} (it must be of version 3, come first in its file, and fit the key {})",
            self.certificate.display(),
            self.key.display()
        );
        let mut in_use = self.read().await?;
        let (sender, current) = watch::channel(build(&in_use).context(context.clone())?);
        tokio::spawn(async move {
            let mut told = None;
            while !sender.is_closed() {
                tokio::time::sleep(RELOAD_PAUSE).await;
                let reloaded = self.read().await.and_then(|found| {
                    found.check_dates().with_context(|| self.certificate.display().to_string())?;
                    if found != in_use {
                        sender.send_replace(build(&found).context(context.clone())?);
                        tracing::info!("reloaded the certificate {}", self.certificate.display());
                        in_use = found;
                    }
                    Ok(())
                });
                let trouble = reloaded.err().map(|error| format!("{error:#}"));
                if let Some(trouble) = trouble.as_ref().filter(|_| trouble != told) {
                    tracing::warn!("keeping the certificate in use: {trouble}");
                }
                told = trouble;
            }
        });
        Ok(current)
    }

    async fn read(&self) -> anyhow::Result<Material> {
        let Self { certificate, key, authorities } = self.clone();
        blocking::disk(move || {
            Ok(Material {
                chain: certificates(&certificate)?,
                key: PrivateKeyDer::from_pem_slice(&read_pem(&key)?).ok().with_context(|| {
                    format!("{} holds no private key in PEM, or one with a passphrase", key.display())
                })?,
                authorities: authorities.as_deref().map(certificates).transpose()?.unwrap_or_default(),
            })
        })
        .await
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read_pem(path)?).collect();
    let all = all.with_context(|| format!("cannot read the PEM in {}", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no certificate in PEM", path.display());
    Ok(all)
}

/// Without the byte order mark that Notepad may add, which would hide the first certificate.
pub fn read_pem(path: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, which docs/security.md says")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

impl Material {
    pub fn server(&self, protocol: &str) -> anyhow::Result<Arc<ServerConfig>> {
        let verifier = match self.authorities[..] {
            [] => WebPkiClientVerifier::no_client_auth(),
            _ => WebPkiClientVerifier::builder_with_provider(self.roots()?, provider()).build()?,
        };
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let mut config = builder.with_single_cert(self.chain.clone(), self.key.clone_key())?;
        config.alpn_protocols = vec![protocol.into()];
        Ok(config.into())
    }

    pub fn client(&self) -> anyhow::Result<Arc<ClientConfig>> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots()?);
        Ok(builder.with_client_auth_cert(self.chain.clone(), self.key.clone_key())?.into())
    }

    /// The library judges the dates before it looks for an issuer.
    fn check_dates(&self) -> anyhow::Result<()> {
        let (none, now) = (RootCertStore::empty(), UnixTime::now());
        let own = self.chain.first().and_then(|own| ParsedCertificate::try_from(own).ok());
        match own.map(|own| verify_server_cert_signed_by_trust_anchor(&own, &none, &[], now, &[])) {
            Some(Err(rustls::Error::InvalidCertificate(
                cause @ (ExpiredContext { .. } | NotValidYetContext { .. }),
            ))) => bail!("{cause}"),
            _ => Ok(()),
        }
    }

    fn roots(&self) -> anyhow::Result<Arc<RootCertStore>> {
        let mut roots = RootCertStore::empty();
        self.authorities.iter().try_for_each(|authority| roots.add(authority.clone()))?;
        Ok(roots.into())
    }
}
