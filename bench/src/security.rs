//! The certificate and the login of a cluster that runs with auth and TLS.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use harness::{Authority, Http, IssuedCert, eventually};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

const ADMIN: &str = "nacos";
const PASSWORD: &str = "the benchmark's password";
const CLUSTER_SECRET: &str = "the benchmark's cluster secret";

pub struct Security {
    pub tls: TlsConnector,
    pub token: OnceLock<String>,
    certificate: IssuedCert,
    _authority: Authority,
}

impl Security {
    pub fn new(addresses: impl IntoIterator<Item = IpAddr>) -> Result<Self> {
        let (authority, mut roots) = (Authority::new()?, RootCertStore::empty());
        roots.add(CertificateDer::from_pem_file(authority.file())?)?;
        #[expect(deprecated, reason = "the nodes use ring too")]
        let provider = rustls::crypto::ring::default_provider().into();
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec!["h2".into()];
        let certificate = authority.certify("nodes", addresses)?;
        Ok(Self { tls: Arc::new(config).into(), token: OnceLock::new(), certificate, _authority: authority })
    }

    /// The nodes take plain text too, which the benchmark uses only to ask for their status.
    pub fn flags(&self) -> Vec<String> {
        let access = [format!("--admin-password={PASSWORD}"), format!("--cluster-secret={CLUSTER_SECRET}")];
        [&access[..], &self.certificate.flags("tls"), &["--tls=permissive".into()]].concat()
    }

    pub async fn log_in(&self, node: Http) -> Result<()> {
        let log_in = async || node.logged_in(ADMIN, PASSWORD).await?.token.context("there is no token");
        let token = eventually("a login", log_in).await?;
        self.token.get_or_init(|| token);
        Ok(())
    }
}
