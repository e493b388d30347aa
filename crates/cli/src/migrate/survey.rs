//! What both servers list, in every namespace that either has.

use std::collections::{BTreeMap, BTreeSet};

use model::config::{Namespace, NamespaceId};

use super::Rules;
use super::listing::Listing;
use super::model::{Key, namespace_id};
use super::nacos_client::Trouble;
use super::reader::Reader;
use super::server::Server;

#[derive(Default)]
pub struct Survey {
    pub source: Side,
    pub target: Side,
    /// The namespaces that both sides have listed to the end.
    listed: BTreeSet<String>,
    /// Why the configs of a namespace could not be listed.
    pub failures: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Side {
    pub namespaces: BTreeMap<String, Namespace>,
    pub configs: Listing,
}

impl Survey {
    pub async fn take(source: Reader<'_>, target: &Server, rules: &Rules) -> Result<Self, Trouble> {
        let (mut survey, target) = (Self::default(), Reader::Server(target));
        (survey.source.namespaces, survey.target.namespaces) =
            tokio::try_join!(source.namespaces(), target.namespaces())?;
        let mut ids: BTreeSet<String> = rules.namespaces.iter().map(|id| namespace_id(id).into()).collect();
        if ids.is_empty() {
            ids.extend(survey.source.namespaces.keys().chain(survey.target.namespaces.keys()).cloned());
            ids.insert(NamespaceId::DEFAULT.into());
        }
        survey.add(source, target, &ids).await?;
        if let Reader::Server(source) = source
            && ids.contains(NamespaceId::DEFAULT)
        {
            survey.check_public(source).await?;
        }
        if rules.namespaces.is_empty() {
            survey.add_uncreated(source, target, &ids).await?;
        } else {
            survey.check_chosen(&ids);
        }
        survey.source.namespaces.retain(|id, _| ids.contains(id));
        survey.target.namespaces.retain(|id, _| ids.contains(id));
        Ok(survey)
    }

    pub fn only_on_target(&self) -> impl Iterator<Item = &Key> {
        self.target.configs.keys().filter(|key| !self.source.configs.contains_key(key))
    }

    pub fn target_lacks(&self, key: &Key) -> bool {
        self.listed.contains(&key.namespace) && !self.target.configs.contains_key(key)
    }

    /// No config is removed without this, and a read of it that says the same.
    pub fn shows_absence_of(&self, key: &Key) -> bool {
        self.listed.contains(&key.namespace) && !self.source.configs.contains_key(key)
    }

    /// A source with no config at all is not believed.
    pub fn shows_absence_of_namespace(&self, id: &str) -> bool {
        self.listed.contains(id)
            && !self.source.configs.is_empty()
            && !self.source.namespaces.contains_key(id)
    }

    /// The source's configs of which the listings do not show that the target has the same content.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Key> {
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
    ) -> Result<(), Trouble> {
        for id in ids {
            match tokio::try_join!(source.list(id), target.list(id)) {
                Ok((there, here)) => {
                    self.source.configs.extend(there);
                    self.target.configs.extend(here);
                    self.listed.insert(id.clone());
                }
                Err(trouble) => drop(self.failures.insert(id.clone(), trouble.unless_down()?)),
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
    ) -> Result<(), Trouble> {
        let (there, here) =
            tokio::join!(holding_more(source, &self.source), holding_more(target, &self.target));
        let mut ids = here.unwrap_or_default();
        match there {
            Ok(there) => ids.extend(there),
            Err(trouble) => {
                let cause = format!(
                    "{}; to do without them, name the others with --namespace",
                    trouble.unless_down()?
                );
                self.failures.insert("namespaces that were never created".into(), cause);
            }
        }
        self.add(source, target, &(&ids - known)).await
    }

    async fn check_public(&mut self, source: &Server) -> Result<(), Trouble> {
        let cause = match source.keeps_public_apart().await {
            Ok(false) => return Ok(()),
            Ok(true) => {
                "the source keeps some there, apart from its default namespace; move or remove them".into()
            }
            Err(trouble) => trouble.unless_down()?,
        };
        self.failures.insert("the tenant spelled \"public\"".into(), cause);
        Ok(())
    }

    /// A namespace's name is easily taken for its id.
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

/// If the server has more configs than were listed, the namespaces of them all.
async fn holding_more(server: Reader<'_>, listed: &Side) -> Result<BTreeSet<String>, Trouble> {
    if server.count().await? <= listed.configs.len() {
        return Ok(BTreeSet::new());
    }
    Ok(server.list("*").await?.keys().map(|key| namespace_id(&key.namespace).into()).collect())
}
