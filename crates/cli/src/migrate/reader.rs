//! The reads of a migration, from a server or from a dump of its database.

use std::collections::BTreeMap;

use model::config::Namespace;

use super::dump::Dump;
use super::listing;
use super::listing::Listing;
use super::model::{Accounts, Beta, Key, Version};
use super::nacos_client::Trouble;
use super::server::Server;

#[derive(Clone, Copy)]
pub enum Reader<'a> {
    Server(&'a Server),
    Dump(&'a Dump),
}

impl<'a> Reader<'a> {
    /// The author of what is copied from here, by which a later migration knows it.
    pub fn mark(self) -> &'a str {
        match self {
            Self::Server(server) => server.mark(),
            Self::Dump(dump) => &dump.mark,
        }
    }

    /// Those that were created, by id.
    pub async fn namespaces(self) -> Result<BTreeMap<String, Namespace>, Trouble> {
        match self {
            Self::Server(server) => server.namespaces().await,
            Self::Dump(dump) => Ok(dump.namespaces.clone()),
        }
    }

    pub async fn lacks_namespace(self, id: &str) -> Result<bool, Trouble> {
        match self {
            Self::Server(server) => server.lacks_namespace(id).await,
            Self::Dump(dump) => Ok(!dump.namespaces.contains_key(id)),
        }
    }

    /// Under `*` it lists all namespaces.
    pub async fn list(self, namespace: &str) -> Result<Listing, Trouble> {
        match self {
            Self::Server(server) if server.takes_for_default(namespace) => Err(Trouble::Other(format!(
                "the {} takes that id for its default namespace; move the configs to a namespace with another id",
                server.role()
            ))),
            Self::Server(server) => listing::list(server, namespace).await,
            Self::Dump(dump) => Ok(dump.list(namespace)),
        }
    }

    /// In all namespaces.
    pub async fn count(self) -> Result<usize, Trouble> {
        match self {
            Self::Server(server) => listing::count(server, "*").await,
            Self::Dump(dump) => Ok(dump.configs.len()),
        }
    }

    pub async fn config(self, key: &Key) -> Result<Option<Version>, Trouble> {
        match self {
            Self::Server(server) => server.config(key).await,
            Self::Dump(dump) => dump.configs.get(key).cloned().transpose().map_err(Trouble::Other),
        }
    }

    pub async fn beta(self, key: &Key) -> Result<Beta, Trouble> {
        let beta = match self {
            Self::Server(server) => server.beta(key).await?,
            Self::Dump(dump) => dump.betas.get(key).cloned().map_or(Beta::None, Beta::Running),
        };
        match beta {
            // It would be published to everyone.
            Beta::Running(beta) if beta.field("betaIps").is_empty() => {
                Err(Trouble::Other("its beta has no addresses".into()))
            }
            beta => Ok(beta),
        }
    }

    pub async fn accounts(self) -> Result<Accounts, Trouble> {
        match self {
            Self::Server(server) => server.accounts().read().await,
            Self::Dump(dump) => Ok(dump.accounts.clone()),
        }
    }
}
