use std::path::PathBuf;

use anyhow::{Context, Result};
use base::tls::read_pem;
use reqwest::{Certificate, ClientBuilder, Identity, redirect};

/// The CA and the client certificate for `https://` servers.
#[derive(Default)]
pub struct Certificates {
    pub authority: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Certificates {
    pub fn client(&self) -> Result<ClientBuilder> {
        // Following a redirect could send the password to another host, or turn a write into a GET.
        let mut http = reqwest::Client::builder().use_rustls_tls().redirect(redirect::Policy::none());
        if let Some(path) = &self.authority {
            let roots = Certificate::from_pem_bundle(&read_pem(path)?).ok().filter(|roots| !roots.is_empty());
            let roots =
                roots.with_context(|| format!("--ca {} holds no certificate in PEM", path.display()))?;
            http = roots.into_iter().fold(http, ClientBuilder::add_root_certificate);
        }
        if let Some((certificate, key)) = &self.identity {
            let both = [read_pem(certificate)?, read_pem(key)?].join(&b'\n');
            http = http.identity(
                Identity::from_pem(&both)
                    .context("--cert and --key must be a certificate and its key in PEM")?,
            );
        }
        Ok(http)
    }
}
