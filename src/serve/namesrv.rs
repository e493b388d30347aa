//! The flags of RocketMQ's name server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use model::routes::{RouteOptions, Routes};
use service::{Grantee, RouteAccess, RouteSettings};

use crate::node::NamesrvPort;
use crate::serve::address::resolve;
use crate::serve::tls::{Mode, TlsFlags};

#[derive(Args)]
#[command(next_help_heading = "RocketMQ's name server")]
pub struct NamesrvFlags {
    /// Serve as RocketMQ's name server at this address, whose usual port is 9876 [default: off]
    #[arg(long, env = "RAFTCONF_NAMESRV_LISTEN", value_name = "HOST:PORT", value_parser = resolve)]
    namesrv_listen: Option<SocketAddr>,

    /// Who may read routes: networks, cert:NAME or key:ACCESS_KEY. Brokers and admins may too
    #[arg(long, env = "RAFTCONF_NAMESRV_READERS", value_name = "WHO,...", value_delimiter = ',')]
    namesrv_readers: Vec<Grantee>,

    /// Who may register brokers
    #[arg(long, env = "RAFTCONF_NAMESRV_BROKERS", value_name = "WHO,...", value_delimiter = ',')]
    namesrv_brokers: Vec<Grantee>,

    /// Who may delete topics, change write permissions and use the KV settings
    #[arg(long, env = "RAFTCONF_NAMESRV_ADMINS", value_name = "WHO,...", value_delimiter = ',')]
    namesrv_admins: Vec<Grantee>,

    /// A file with a line ACCESS_KEY=SECRET_KEY for each access key
    #[arg(long, env = "RAFTCONF_NAMESRV_KEYS_FILE", value_name = "FILE")]
    namesrv_keys_file: Option<PathBuf>,

    /// The TLS mode of this port, which uses --tls-cert [default: that of --tls]
    #[arg(long, env = "RAFTCONF_NAMESRV_TLS", value_name = "MODE")]
    namesrv_tls: Option<Mode>,

    /// The authorities of the certificates that cert:NAME names. A client of this port need not show one
    #[arg(long, env = "RAFTCONF_NAMESRV_CLIENT_CA", value_name = "FILE")]
    namesrv_client_ca: Option<PathBuf>,

    /// Give ordered topics their queues from the KV settings, as orderMessageEnable does
    #[arg(long, env = "RAFTCONF_NAMESRV_ORDER_MESSAGES", value_parser = BoolishValueParser::new())]
    namesrv_order_messages: bool,

    /// Show the slave that acts for a missing master as the master, as supportActingMaster does
    #[arg(long, env = "RAFTCONF_NAMESRV_ACTING_MASTER", value_parser = BoolishValueParser::new())]
    namesrv_acting_master: bool,

    /// Drop the topics that a registration leaves out, as deleteTopicWithBrokerRegistration does. All brokers must
    /// have enableSingleTopicRegister, and none enableSplitRegistration
    #[arg(long, env = "RAFTCONF_NAMESRV_DELETE_UNLISTED_TOPICS", value_parser = BoolishValueParser::new())]
    namesrv_delete_unlisted_topics: bool,

    /// The most topics, each counted once for each group of brokers that has it
    #[arg(long, env = "RAFTCONF_MAX_TOPICS", default_value_t = Routes::DEFAULT_TOPICS_MAX, value_name = "N")]
    max_topics: u64,
}

impl NamesrvFlags {
    pub fn into_settings(self, tls: &TlsFlags) -> anyhow::Result<(Option<NamesrvPort>, RouteSettings)> {
        let Some(listen) = self.namesrv_listen else {
            return Ok((None, RouteSettings { topics_max: self.max_topics, ..RouteSettings::default() }));
        };
        let tls = tls.for_namesrv(self.namesrv_tls, self.namesrv_client_ca)?;
        let access = RouteAccess {
            readers: self.namesrv_readers,
            brokers: self.namesrv_brokers,
            admins: self.namesrv_admins,
            secrets: self.namesrv_keys_file.as_deref().map(read_keys).transpose()?.unwrap_or_default(),
            is_anonymous: false,
        };
        for grantee in access.grantees() {
            match grantee {
                Grantee::AccessKey(key) if !access.secrets.contains_key(key) => {
                    bail!("key:{key} has no secret; add the line {key}=SECRET_KEY to --namesrv-keys-file")
                }
                Grantee::Certificate(name)
                    if tls.as_ref().is_none_or(|tls| !tls.is_client_certificate_optional) =>
                {
                    bail!("cert:{name} needs TLS on the name server's port, and --namesrv-client-ca")
                }
                _ => {}
            }
        }
        let is_open = access.grantees().next().is_none();
        ensure!(
            !is_open || access.secrets.is_empty(),
            "the access keys have no rights; list them in --namesrv-readers, --namesrv-brokers or --namesrv-admins"
        );
        let open = RouteAccess { is_anonymous: !listen.ip().is_loopback(), ..RouteAccess::open() };
        let settings = RouteSettings {
            is_served: true,
            access: if is_open { open } else { access },
            options: RouteOptions {
                shows_acting_master: self.namesrv_acting_master,
                gives_order: self.namesrv_order_messages,
            },
            deletes_unlisted: self.namesrv_delete_unlisted_topics,
            topics_max: self.max_topics,
        };
        Ok((Some(NamesrvPort { listen, tls, is_open }), settings))
    }
}

fn read_keys(path: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let keys = std::fs::read_to_string(path).map_err(Into::into).and_then(|text| parse_keys(&text));
    keys.with_context(|| format!("cannot read --namesrv-keys-file {}", path.display()))
}

/// No error shows a line, as that may hold a secret.
fn parse_keys(text: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut keys = BTreeMap::new();
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let lines = (1..).zip(lines.map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let pair = line.split_once('=').map(|(key, secret)| (key.trim(), secret.trim()));
        let pair = pair.filter(|(key, secret)| !key.is_empty() && !secret.is_empty());
        let (key, secret) = pair.with_context(|| format!("write line {number} as ACCESS_KEY=SECRET_KEY"))?;
        ensure!(
            keys.insert(key.into(), secret.into()).is_none(),
            "line {number} repeats an access key; keep one"
        );
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_keys_is_read_as_editors_save_it() {
        let keys = parse_keys("\u{feff}# Brokers\r\n\r\nbroker\t= s#cret== \r\napp=x").unwrap();
        assert_eq!(keys, [("broker".into(), "s#cret==".into()), ("app".into(), "x".into())].into());
        for (text, cause) in [
            ("a=1\nhunter2", "line 2 as"),
            ("a=", "line 1 as"),
            ("# Keys\ra=1\ra=2", "line 3 repeats"),
            ("a=1\na=2", "repeats"),
        ] {
            let error = parse_keys(text).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
