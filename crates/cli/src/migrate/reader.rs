//! One interface for reading from a server or from a dump of its database.

use std::collections::BTreeMap;

use model::config::Namespace;

use super::dump::Dump;
use super::listing;
use super::listing::Listing;
use super::model::{Accounts, Beta, Key, Version};
use super::nacos_client::Error;
use super::server::Server;

#[derive(Clone, Copy)]
pub enum Reader<'a> {
    Server(&'a Server),
    Dump(&'a Dump),
}

impl<'a> Reader<'a> {
    /// The author name for copies from this source, by which a later migration recognises them.
    pub fn author_tag(self) -> &'a str {
        match self {
            Self::Server(server) => server.author_tag(),
            Self::Dump(dump) => &dump.author_tag,
        }
    }

    /// The namespaces that were explicitly created, by id.
    pub async fn namespaces(self) -> Result<BTreeMap<String, Namespace>, Error> {
        match self {
            Self::Server(server) => server.namespaces().await,
            Self::Dump(dump) => Ok(dump.namespaces.clone()),
        }
    }

    pub async fn lacks_namespace(self, id: &str) -> Result<bool, Error> {
        match self {
            Self::Server(server) => server.lacks_namespace(id).await,
            Self::Dump(dump) => Ok(!dump.namespaces.contains_key(id)),
        }
    }

    /// The namespace `*` lists all namespaces.
    pub async fn list(self, namespace: &str) -> Result<Listing, Error> {
        match self {
            Self::Server(server) if server.aliases_default(namespace) => Err(Error::Other(format!(
                "the {} takes that id for its default namespace; move the configs to a namespace with another id",
                server.role()
            ))),
            Self::Server(server) => listing::list(server, namespace).await,
            Self::Dump(dump) => Ok(dump.list(namespace)),
        }
    }

    /// The number of configs in all namespaces.
    pub async fn count(self) -> Result<usize, Error> {
        match self {
            Self::Server(server) => listing::count(server, "*").await,
            Self::Dump(dump) => Ok(dump.configs.len()),
        }
    }

    pub async fn config(self, key: &Key) -> Result<Option<Version>, Error> {
        match self {
            Self::Server(server) => server.config(key).await,
            Self::Dump(dump) => dump.configs.get(key).cloned().transpose().map_err(Error::Other),
        }
    }

    pub async fn beta(self, key: &Key) -> Result<Beta, Error> {
        let beta = match self {
            Self::Server(server) => server.beta(key).await?,
            Self::Dump(dump) => dump.betas.get(key).cloned().map_or(Beta::None, Beta::Running),
        };
        match beta {
            // A beta without addresses would be published to all clients.
            Beta::Running(beta) if beta.field("betaIps").is_empty() => {
                Err(Error::Other("its beta has no addresses".into()))
            }
            beta => Ok(beta),
        }
    }

    pub async fn accounts(self) -> Result<Accounts, Error> {
        match self {
            Self::Server(server) => server.accounts().read().await,
            Self::Dump(dump) => Ok(dump.accounts.clone()),
        }
    }
}
