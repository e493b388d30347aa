//! The flags of every command that calls a cluster.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::{BoolishValueParser, TypedValueParser};
use client::{Certificates, Client, Connection, ServerList};

use crate::output::Output;
use crate::secret;

#[derive(Args)]
pub struct Format {
    /// Print the result as JSON, and all else to stderr
    #[arg(long, env = "RAFTCONF_JSON", value_parser = BoolishValueParser::new(), help_heading = None)]
    json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Remote {
    #[command(flatten)]
    format: Format,

    /// The HTTP address of any node. Commas separate several
    #[arg(long, env = "RAFTCONF_SERVER", default_value = "http://127.0.0.1:8848", value_name = "URL")]
    server: ServerList,

    /// Who logs in [default: whoever has run `raftconf login`, or with a password nacos]
    #[arg(long, env = "RAFTCONF_USER", value_name = "NAME")]
    user: Option<String>,

    /// That user's password. Prefer the variable, which others on the machine cannot see
    #[arg(
        long,
        env = "RAFTCONF_PASSWORD",
        value_name = "TEXT",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    password: Option<String>,

    /// A file that holds it
    #[arg(long, env = "RAFTCONF_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,

    #[command(flatten)]
    certificates: CertificateFiles,
}

#[derive(Args)]
pub struct CertificateFiles {
    /// An authority to trust for https://, besides those of the system
    #[arg(long, env = "RAFTCONF_CA", value_name = "FILE")]
    ca: Option<PathBuf>,

    /// A client certificate, for nodes that ask for one
    #[arg(long, env = "RAFTCONF_CERT", value_name = "FILE", requires = "cert_key")]
    cert: Option<PathBuf>,

    /// Its key
    #[arg(long = "key", env = "RAFTCONF_KEY", value_name = "FILE", requires = "cert")]
    cert_key: Option<PathBuf>,
}

/// For a command that makes a change and has no dry run. It must not overlook `RAFTCONF_DRY_RUN`.
#[derive(Args)]
pub struct NoDryRun {
    #[arg(long, env = "RAFTCONF_DRY_RUN", hide = true, value_parser = BoolishValueParser::new().try_map(refuse_dry_run))]
    dry_run: bool,
}

fn refuse_dry_run(is_asked_for: bool) -> Result<bool, &'static str> {
    if is_asked_for {
        Err("this command has no dry run; drop the flag, or unset RAFTCONF_DRY_RUN")
    } else {
        Ok(false)
    }
}

impl From<CertificateFiles> for Certificates {
    fn from(CertificateFiles { ca, cert, cert_key }: CertificateFiles) -> Self {
        Self { authority: ca, identity: cert.zip(cert_key) }
    }
}

impl Format {
    pub fn output(&self) -> Output {
        Output { is_json: self.json }
    }
}

impl Remote {
    pub fn run(self, command: impl AsyncFnOnce(&Client, Output) -> Result<()>) -> Result<()> {
        self.connect(async |client, output| {
            client.prefer_ready().await;
            command(client, output).await
        })
    }

    /// For the commands on the cluster itself, which ask the nodes in their order, and fail with 1 alone.
    pub fn administer(self, command: impl AsyncFnOnce(&Client, Output) -> Result<()>) -> Result<()> {
        self.connect(async |client, output| {
            // Ending this way removes the draft of a backup.
            tokio::select! {
                ended = command(client, output) => ended.map_err(|error| anyhow::anyhow!("{error:#}")),
                _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted; a change that was under way may still take effect"),
            }
        })
    }

    fn connect(self, command: impl AsyncFnOnce(&Client, Output) -> Result<()>) -> Result<()> {
        let client = Client::new(Connection {
            servers: self.server,
            user: self.user,
            password: secret::read("--password", self.password, self.password_file)?,
            certificates: self.certificates.into(),
        })?;
        tokio::runtime::Runtime::new()?.block_on(command(&client, self.format.output()))
    }
}
