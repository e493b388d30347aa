//! The listings of both servers, for every namespace that either has.

use std::collections::{BTreeMap, BTreeSet};

use model::config::{Namespace, NamespaceId};

use super::listing::Listing;
use super::model::{Key, namespace_id};
use super::nacos_client::Error;
use super::reader::Reader;
use super::rules::Rules;
use super::server::Server;

#[derive(Default)]
pub struct Inventory {
    pub source: Side,
    pub target: Side,
    /// The namespaces that both sides listed completely.
    listed: BTreeSet<String>,
    /// Why the configs of a namespace could not be listed.
    pub failures: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Side {
    pub namespaces: BTreeMap<String, Namespace>,
    pub configs: Listing,
}

impl Inventory {
    pub async fn fetch(source: Reader<'_>, target: &Server, rules: &Rules) -> Result<Self, Error> {
        let (mut inventory, target) = (Self::default(), Reader::Server(target));
        (inventory.source.namespaces, inventory.target.namespaces) =
            tokio::try_join!(source.namespaces(), target.namespaces())?;
        let mut ids: BTreeSet<String> = rules.namespaces.iter().map(|id| namespace_id(id).into()).collect();
        if ids.is_empty() {
            ids.extend(inventory.source.namespaces.keys().chain(inventory.target.namespaces.keys()).cloned());
            ids.insert(NamespaceId::DEFAULT.into());
        }
        inventory.add(source, target, &ids).await?;
        if let Reader::Server(source) = source
            && ids.contains(NamespaceId::DEFAULT)
        {
            inventory.check_public(source).await?;
        }
        if rules.namespaces.is_empty() {
            inventory.add_uncreated(source, target, &ids).await?;
        } else {
            inventory.check_chosen(&ids);
        }
        inventory.source.namespaces.retain(|id, _| ids.contains(id));
        inventory.target.namespaces.retain(|id, _| ids.contains(id));
        Ok(inventory)
    }

    pub fn only_on_target(&self) -> impl Iterator<Item = &Key> {
        self.target.configs.keys().filter(|key| !self.source.configs.contains_key(key))
    }

    pub fn target_lacks(&self, key: &Key) -> bool {
        self.listed.contains(&key.namespace) && !self.target.configs.contains_key(key)
    }

    /// A config is removed only if this holds and a direct read confirms that it is absent.
    pub fn shows_absence_of(&self, key: &Key) -> bool {
        self.listed.contains(&key.namespace) && !self.source.configs.contains_key(key)
    }

    /// Always false for a source without any configs, which has probably lost its database.
    pub fn shows_absence_of_namespace(&self, id: &str) -> bool {
        self.listed.contains(id)
            && !self.source.configs.is_empty()
            && !self.source.namespaces.contains_key(id)
    }

    /// The source's configs for which the listings do not prove that the target has the same content.
    pub fn possibly_different(&self) -> impl Iterator<Item = &Key> {
        let listed = self.source.configs.iter();
        listed
            .filter(|(key, md5)| md5.is_none() || self.target.configs.get(key) != Some(md5))
            .map(|(key, _)| key)
    }

    async fn add(
        &mut self,
        source: Reader<'_>,
        target: Reader<'_>,
        ids: &BTreeSet<String>,
    ) -> Result<(), Error> {
        for id in ids {
            match tokio::try_join!(source.list(id), target.list(id)) {
                Ok((on_source, on_target)) => {
                    self.source.configs.extend(on_source);
                    self.target.configs.extend(on_target);
                    self.listed.insert(id.clone());
                }
                Err(error) => drop(self.failures.insert(id.clone(), error.into_nonfatal()?)),
            }
        }
        Ok(())
    }

    /// A config may live in a namespace that was never created.
    async fn add_uncreated(
        &mut self,
        source: Reader<'_>,
        target: Reader<'_>,
        known: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let (on_source, on_target) = tokio::join!(
            unlisted_namespaces(source, &self.source),
            unlisted_namespaces(target, &self.target)
        );
        let mut ids = on_target.unwrap_or_default();
        match on_source {
            Ok(on_source) => ids.extend(on_source),
            Err(error) => {
                let cause = format!(
                    "{}; to do without them, name the others with --namespace",
                    error.into_nonfatal()?
                );
                self.failures.insert("namespaces that were never created".into(), cause);
            }
        }
        self.add(source, target, &(&ids - known)).await
    }

    async fn check_public(&mut self, source: &Server) -> Result<(), Error> {
        let cause = match source.has_separate_public().await {
            Ok(false) => return Ok(()),
            Ok(true) => {
                "the source keeps some there, apart from its default namespace; move or remove them".into()
            }
            Err(error) => error.into_nonfatal()?,
        };
        self.failures.insert("the tenant spelled \"public\"".into(), cause);
        Ok(())
    }

    /// Reports a `--namespace` that the source lacks. Users easily give a namespace's name instead of its id.
    fn check_chosen(&mut self, ids: &BTreeSet<String>) {
        let Side { namespaces, configs } = &self.source;
        for id in ids.iter().filter(|id| *id != NamespaceId::DEFAULT && !namespaces.contains_key(*id)) {
            if self.listed.contains(id) && !configs.keys().any(|key| key.namespace == *id) {
                let meant = namespaces.iter().find(|(_, namespace)| namespace.name == *id);
                let hint =
                    meant.map_or(String::new(), |(meant, _)| format!("; the one of that name is {meant}"));
                self.failures.insert(id.clone(), format!("the source has no namespace with this id{hint}"));
                self.listed.remove(id);
            }
        }
    }
}

/// If the server has more configs than were listed, returns the namespaces of all its configs.
async fn unlisted_namespaces(server: Reader<'_>, listed: &Side) -> Result<BTreeSet<String>, Error> {
    if server.count().await? <= listed.configs.len() {
        return Ok(BTreeSet::new());
    }
    Ok(server.list("*").await?.keys().map(|key| namespace_id(&key.namespace).into()).collect())
}
