//! The flags for secrets, auth and proxies.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use base::tls::{CertFiles, DerivedKeys};
use clap::Args;
use clap::builder::BoolishValueParser;
use cli::secret;
use cli::secret::ClusterSecret;
use cli::time_span::parse_span;
use ipnet::IpNet;
use service::{BootstrapAdmin, Password};

use crate::security::Security;

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct AccessFlags {
    #[command(flatten)]
    cluster_secret: ClusterSecret,

    /// Turn on client auth for the cluster, and create the admin nacos with this password if there is none
    #[arg(
        long,
        env = "RAFTCONF_ADMIN_PASSWORD",
        value_name = "TEXT",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    admin_password: Option<String>,

    /// A file that holds the admin's password
    #[arg(long, env = "RAFTCONF_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    admin_password_file: Option<PathBuf>,

    /// Replace the password of an existing admin with --admin-password
    #[arg(long, env = "RAFTCONF_RESET_ADMIN_PASSWORD", value_parser = BoolishValueParser::new())]
    reset_admin_password: bool,

    /// Allow listening beyond loopback without client auth. This does not turn auth off once it is on
    #[arg(long, env = "RAFTCONF_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,

    /// Log the calls that client auth would refuse, and let them through
    #[arg(long, env = "RAFTCONF_AUDIT_ONLY", value_parser = BoolishValueParser::new())]
    audit_only: bool,

    /// The file to append the audit log to [default: stdout]
    #[arg(long, env = "RAFTCONF_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,

    /// How long a login token is valid
    #[arg(long, env = "RAFTCONF_TOKEN_LIFE", default_value = "5h", value_name = "TIME", value_parser = parse_span)]
    token_life: Duration,

    /// The proxies whose X-Forwarded-For and X-Real-IP headers are trusted
    #[arg(long, env = "RAFTCONF_TRUSTED_PROXIES", value_name = "CIDR,...", value_delimiter = ',', value_parser = parse_network)]
    pub trusted_proxies: Vec<IpNet>,

    /// The Host names that a node without client auth accepts, besides localhost and --advertise
    #[arg(long, env = "RAFTCONF_HOST_NAMES", value_name = "NAME,...", value_delimiter = ',')]
    pub host_names: Vec<String>,
}

impl AccessFlags {
    pub fn into_security(self, peer_tls: Option<CertFiles>) -> anyhow::Result<Security> {
        let cluster_secret =
            self.cluster_secret.read()?.as_deref().map(DerivedKeys::from_secret).transpose()?;
        let password = secret::read("--admin-password", self.admin_password, self.admin_password_file)?;
        let password =
            password.as_deref().map(Password::new).transpose().context("cannot use --admin-password")?;
        ensure!(
            password.is_some() || !self.reset_admin_password,
            "--reset-admin-password needs the new one in RAFTCONF_ADMIN_PASSWORD"
        );
        Ok(Security {
            cluster_secret,
            peer_tls,
            bootstrap_admin: password
                .map(|password| BootstrapAdmin { password, resets: self.reset_admin_password }),
            allows_anonymous: self.allow_anonymous,
            audit_only: self.audit_only,
            audit_log: self.audit_log,
            token_ttl: self.token_life,
        })
    }
}

pub fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write it like 10.0.0.1 or 10.0.0.0/8")
}
